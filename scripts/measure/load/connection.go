package main

import (
	"bufio"
	"encoding/binary"
	"io"
	"log"
	"net"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"
)

const (
	coordinatorLoadInProgress = 14
	coordinatorNotAvailable   = 15
	notCoordinator            = 16
	rebalanceInProgress       = 27
	memberIDRequired          = 79
)

var formatter = kmsg.NewRequestFormatter(kmsg.FormatterClientID("load"))

// A connection has one request in flight.
type connection struct {
	socket  net.Conn
	replies *bufio.Reader
	buffer  []byte
}

func dial(address string) *connection {
	socket := must(net.Dial("tcp", address))
	return &connection{socket: socket, replies: bufio.NewReader(socket)}
}

// exchange returns the reply after its correlation id. It is valid until the next exchange.
func (c *connection) exchange(frame []byte) []byte {
	must(c.socket.Write(frame))
	length := int(binary.BigEndian.Uint32(must(c.replies.Peek(4))))
	c.buffer = slices.Grow(c.buffer[:0], 4+length)[:4+length]
	must(io.ReadFull(c.replies, c.buffer))
	return c.buffer[8:]
}

func call[R kmsg.Response](c *connection, version int16, request kmsg.Request) R {
	request.SetVersion(version)
	return decode[R](request, c.exchange(formatter.AppendRequest(nil, request, 0)))
}

func decode[R kmsg.Response](request kmsg.Request, reply []byte) R {
	response := request.ResponseKind()
	if response.IsFlexible() {
		reply = reply[1:] // The header's tagged fields, of which there are none.
	}
	if err := response.ReadFrom(reply); err != nil {
		log.Fatal(err)
	}
	return response.(R)
}

func expectSuccess(what string, code int16) {
	if code != 0 {
		log.Fatalf("%s failed with error %d", what, code)
	}
}

// committed returns the group's offset in partition 0, once its coordinator is there and loaded.
func (c *connection) committed(group, topic string) int64 {
	for ; ; time.Sleep(20 * time.Millisecond) {
		find := kmsg.NewPtrFindCoordinatorRequest()
		find.CoordinatorKey = group
		code := call[*kmsg.FindCoordinatorResponse](c, 3, find).ErrorCode
		if code == 0 {
			fetch := kmsg.NewPtrOffsetFetchRequest()
			fetch.Group = group
			fetch.Topics = []kmsg.OffsetFetchRequestTopic{{Topic: topic, Partitions: []int32{0}}}
			response := call[*kmsg.OffsetFetchResponse](c, 7, fetch)
			if code = response.ErrorCode; code == 0 {
				return response.Topics[0].Partitions[0].Offset
			}
		}
		if code != coordinatorLoadInProgress && code != coordinatorNotAvailable && code != notCoordinator {
			expectSuccess("reading an offset", code)
		}
	}
}
