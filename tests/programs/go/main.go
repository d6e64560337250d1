// Three Go clients in one program. The first argument names the client, and the rest of the
// command line is described in ../__init__.py.
package main

import (
	"context"
	"fmt"
	"io"
	"log"
	"os"
	"time"
)

const (
	sessionTimeout    = 6 * time.Second
	heartbeatInterval = 200 * time.Millisecond
	commitInterval    = 100 * time.Millisecond
	fetchWait         = 100 * time.Millisecond
)

type client interface {
	produce(address, topic string, records []record) error
	// consume leaves the group and returns when the context ends.
	consume(ctx context.Context, address, topic string, self member) error
}

var clients = map[string]client{"franz-go": franzGo{}, "sarama": saramaClient{}, "kafka-go": kafkaGo{}}

type record struct {
	partition int32
	value     []byte
}

type member struct{ group, name string }

func (m member) reportPartitions(event string, partitions []int32) {
	words := []any{m.name, event}
	for _, partition := range partitions {
		words = append(words, partition)
	}
	fmt.Println(words...)
}

func (m member) reportRecord(partition int32, offset int64, value []byte) {
	fmt.Println(m.name, "record", partition, offset, string(value))
}

func readRecords() (records []record) {
	for {
		var next record
		if _, err := fmt.Scanln(&next.partition, &next.value); err == io.EOF {
			return records
		} else if err != nil {
			log.Fatal(err)
		}
		records = append(records, next)
	}
}

func untilEndOfInput() context.Context {
	ctx, cancel := context.WithCancel(context.Background())
	go func() {
		defer cancel()
		io.Copy(io.Discard, os.Stdin)
	}()
	return ctx
}

func main() {
	chosen, command, address, topic := clients[os.Args[1]], os.Args[2], os.Args[3], os.Args[4]
	var err error
	if command == "produce" {
		err = chosen.produce(address, topic, readRecords())
	} else if command == "transact" {
		err = chosen.(franzGo).transact(address, topic)
	} else {
		err = chosen.consume(untilEndOfInput(), address, topic, member{group: os.Args[5], name: os.Args[7]})
	}
	if err != nil {
		log.Fatal(err)
	}
}
