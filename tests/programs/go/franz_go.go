package main

import (
	"context"

	"github.com/twmb/franz-go/pkg/kgo"
)

type franzGo struct{}

func (franzGo) produce(address, topic string, records []record) error {
	producer, err := kgo.NewClient(kgo.SeedBrokers(address), kgo.RecordPartitioner(kgo.ManualPartitioner()))
	if err != nil {
		return err
	}
	defer producer.Close()
	var messages []*kgo.Record
	for _, each := range records {
		messages = append(messages, &kgo.Record{Topic: topic, Partition: each.partition, Value: each.value})
	}
	return producer.ProduceSync(context.Background(), messages...).FirstErr()
}

func (franzGo) consume(ctx context.Context, address, topic string, self member) error {
	reporter := func(event string) func(context.Context, *kgo.Client, map[string][]int32) {
		return func(_ context.Context, _ *kgo.Client, partitions map[string][]int32) {
			self.reportPartitions(event, partitions[topic])
		}
	}
	consumer, err := kgo.NewClient(
		kgo.SeedBrokers(address),
		kgo.ClientID(self.name),
		kgo.ConsumerGroup(self.group),
		kgo.ConsumeTopics(topic),
		kgo.Balancers(kgo.RangeBalancer()),
		kgo.SessionTimeout(sessionTimeout),
		kgo.HeartbeatInterval(heartbeatInterval),
		kgo.AutoCommitInterval(commitInterval),
		kgo.FetchMaxWait(fetchWait),
		kgo.BlockRebalanceOnPoll(),
		kgo.OnPartitionsAssigned(reporter("assigned")),
		kgo.OnPartitionsRevoked(reporter("revoked")),
		kgo.OnPartitionsLost(reporter("revoked")),
	)
	if err != nil {
		return err
	}
	defer consumer.CloseAllowingRebalance()
	for {
		fetches := consumer.PollFetches(ctx)
		if ctx.Err() != nil {
			return nil
		}
		if err := fetches.Err(); err != nil {
			return err
		}
		fetches.EachRecord(func(each *kgo.Record) { self.reportRecord(each.Partition, each.Offset, each.Value) })
		consumer.AllowRebalance()
	}
}
