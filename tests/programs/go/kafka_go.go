package main

import (
	"context"
	"log"
	"sync"

	"github.com/segmentio/kafka-go"
)

type kafkaGo struct{}

func (kafkaGo) produce(address, topic string, records []record) error {
	writer := kafka.Writer{
		Addr:         kafka.TCP(address),
		Topic:        topic,
		RequiredAcks: kafka.RequireAll,
		BatchTimeout: fetchWait,
		Balancer:     kafka.BalancerFunc(func(message kafka.Message, _ ...int) int { return message.Partition }),
	}
	defer writer.Close()
	var messages []kafka.Message
	for _, each := range records {
		messages = append(messages, kafka.Message{Partition: int(each.partition), Value: each.value})
	}
	return writer.WriteMessages(context.Background(), messages...)
}

// A Reader with a GroupID is built from the same parts, but does not tell what it owns.
func (kafkaGo) consume(ctx context.Context, address, topic string, self member) error {
	group, err := kafka.NewConsumerGroup(kafka.ConsumerGroupConfig{
		ID:                self.group,
		Brokers:           []string{address},
		Topics:            []string{topic},
		SessionTimeout:    sessionTimeout,
		HeartbeatInterval: heartbeatInterval,
		JoinGroupBackoff:  heartbeatInterval,
	})
	if err != nil {
		return err
	}
	for ctx.Err() == nil {
		generation, err := group.Next(ctx)
		if err != nil {
			// The group tries again by itself.
			log.Print(err)
			continue
		}
		generation.Start(func(ctx context.Context) {
			var partitions []int32
			for _, each := range generation.Assignments[topic] {
				partitions = append(partitions, int32(each.ID))
			}
			self.reportPartitions("assigned", partitions)
			var readers sync.WaitGroup
			for _, each := range generation.Assignments[topic] {
				config := kafka.ReaderConfig{Brokers: []string{address}, Topic: topic, Partition: each.ID, MaxWait: fetchWait}
				readers.Go(func() { readPartition(ctx, config, each.Offset, generation, self) })
			}
			<-ctx.Done()
			readers.Wait()
			self.reportPartitions("revoked", partitions)
		})
	}
	return group.Close()
}

func readPartition(ctx context.Context, config kafka.ReaderConfig, offset int64, generation *kafka.Generation, self member) {
	reader := kafka.NewReader(config)
	defer reader.Close()
	if err := reader.SetOffset(offset); err != nil {
		log.Fatal(err)
	}
	for {
		message, err := reader.ReadMessage(ctx)
		if ctx.Err() != nil {
			return
		}
		if err != nil {
			log.Fatal(err)
		}
		self.reportRecord(int32(message.Partition), message.Offset, message.Value)
		next := map[string]map[int]int64{config.Topic: {config.Partition: message.Offset + 1}}
		if err := generation.CommitOffsets(next); err != nil {
			// A commit may be refused during a rebalance. The next owner reads the record again.
			log.Print(err)
		}
	}
}
