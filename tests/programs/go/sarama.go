package main

import (
	"context"

	"github.com/IBM/sarama"
)

type saramaClient struct{}

func (saramaClient) produce(address, topic string, records []record) error {
	config := sarama.NewConfig()
	config.Producer.Partitioner = sarama.NewManualPartitioner
	config.Producer.Return.Successes = true
	producer, err := sarama.NewSyncProducer([]string{address}, config)
	if err != nil {
		return err
	}
	defer producer.Close()
	var messages []*sarama.ProducerMessage
	for _, each := range records {
		value := sarama.ByteEncoder(each.value)
		messages = append(messages, &sarama.ProducerMessage{Topic: topic, Partition: each.partition, Value: value})
	}
	return producer.SendMessages(messages)
}

func (saramaClient) consume(ctx context.Context, address, topic string, self member) error {
	config := sarama.NewConfig()
	config.ClientID = self.name
	config.Consumer.Group.Session.Timeout = sessionTimeout
	config.Consumer.Group.Heartbeat.Interval = heartbeatInterval
	config.Consumer.Offsets.AutoCommit.Interval = commitInterval
	config.Consumer.Offsets.Initial = sarama.OffsetOldest
	config.Consumer.MaxWaitTime = fetchWait
	group, err := sarama.NewConsumerGroup([]string{address}, self.group, config)
	if err != nil {
		return err
	}
	for ctx.Err() == nil {
		if err := group.Consume(ctx, []string{topic}, saramaHandler{self, topic}); err != nil && ctx.Err() == nil {
			return err
		}
	}
	return group.Close()
}

type saramaHandler struct {
	member
	topic string
}

func (h saramaHandler) Setup(session sarama.ConsumerGroupSession) error {
	h.reportPartitions("assigned", session.Claims()[h.topic])
	return nil
}

func (h saramaHandler) Cleanup(session sarama.ConsumerGroupSession) error {
	h.reportPartitions("revoked", session.Claims()[h.topic])
	return nil
}

func (h saramaHandler) ConsumeClaim(session sarama.ConsumerGroupSession, claim sarama.ConsumerGroupClaim) error {
	for message := range claim.Messages() {
		h.reportRecord(message.Partition, message.Offset, message.Value)
		session.MarkMessage(message, "")
	}
	return nil
}
