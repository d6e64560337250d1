package main

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"log"
	"sync"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"
)

// A committer is a group of one consumer, which commits one partition and waits for the answer.
type committer struct {
	*connection
	group   string
	request *kmsg.OffsetCommitRequest
	// Encoded once. Each commit overwrites the offset, which is a slice of the frame.
	frame, encodedOffset []byte
	// The first answer, which is decoded. The others must be the same bytes.
	success []byte
	offset  int64
}

func newCommitter(address, topic, group string) *committer {
	const placeholder = 0x7172737475767778
	partition := kmsg.NewOffsetCommitRequestTopicPartition()
	partition.Offset = placeholder
	request := kmsg.NewPtrOffsetCommitRequest()
	request.Version = 9
	request.Group = group
	request.Topics = []kmsg.OffsetCommitRequestTopic{
		{Topic: topic, Partitions: []kmsg.OffsetCommitRequestTopicPartition{partition}},
	}
	frame := formatter.AppendRequest(nil, request, 0)
	at := bytes.LastIndex(frame, binary.BigEndian.AppendUint64(nil, placeholder))
	c := &committer{connection: dial(address), group: group, request: request, frame: frame, encodedOffset: frame[at:]}
	c.offset = c.committed(group, topic)
	return c
}

func (c *committer) commitNext() {
	c.offset++
	binary.BigEndian.PutUint64(c.encodedOffset, uint64(c.offset))
	if reply := c.exchange(c.frame); !bytes.Equal(reply, c.success) {
		response := decode[*kmsg.OffsetCommitResponse](c.request, reply)
		expectSuccess("a commit", response.Topics[0].Partitions[0].ErrorCode)
		c.success = bytes.Clone(reply)
	}
}

func commit(address, topic string, groups int, duration time.Duration) {
	var committers []*committer
	for index := range groups {
		committers = append(committers, newCommitter(address, topic, fmt.Sprint("committer-", index)))
	}

	var commits atomic.Int64
	var isOver atomic.Bool
	var running sync.WaitGroup
	began := ready()
	time.AfterFunc(duration, func() { isOver.Store(true) })
	for _, each := range committers {
		running.Go(func() {
			for !isOver.Load() {
				each.commitNext()
				commits.Add(1)
			}
		})
	}
	running.Wait()
	report(map[string]float64{"commits": float64(commits.Load()), "seconds": time.Since(began).Seconds()})

	waitForInput()
	for _, each := range committers {
		if found := each.committed(each.group, topic); found != each.offset {
			log.Fatalf("%s committed %d and has %d", each.group, each.offset, found)
		}
	}
}
