package main

import (
	"bufio"
	"context"
	"crypto/tls"
	"crypto/x509"
	"log"
	"os"
	"strings"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/sasl"
	"github.com/twmb/franz-go/pkg/sasl/oauth"
	"github.com/twmb/franz-go/pkg/sasl/plain"
	"github.com/twmb/franz-go/pkg/sasl/scram"
)

type franzGo struct{}

func connect(address string, options ...kgo.Opt) (*kgo.Client, error) {
	options = append(options, kgo.SeedBrokers(address))
	if authority := os.Getenv("CLIENT_CA"); authority != "" {
		options = append(options, kgo.DialTLSConfig(tlsConfig(authority, os.Getenv("CLIENT_IDENTITY"))))
	}
	user, secret := os.Getenv("CLIENT_USER"), os.Getenv("CLIENT_SECRET")
	for _, mechanism := range []sasl.Mechanism{
		scram.Auth{User: user, Pass: secret}.AsSha256Mechanism(),
		scram.Auth{User: user, Pass: secret}.AsSha512Mechanism(),
		plain.Auth{User: user, Pass: secret}.AsMechanism(),
		oauth.Auth{Token: secret}.AsMechanism(),
	} {
		if mechanism.Name() == os.Getenv("CLIENT_MECHANISM") {
			options = append(options, kgo.SASL(mechanism))
		}
	}
	return kgo.NewClient(options...)
}

func tlsConfig(authority, identity string) *tls.Config {
	config := &tls.Config{RootCAs: x509.NewCertPool()}
	if pem, err := os.ReadFile(authority); err != nil || !config.RootCAs.AppendCertsFromPEM(pem) {
		log.Fatal("cannot read ", authority)
	}
	if identity != "" {
		pair, err := tls.LoadX509KeyPair(identity, identity)
		if err != nil {
			log.Fatal(err)
		}
		config.Certificates = []tls.Certificate{pair}
	}
	return config
}

func (franzGo) produce(address, topic string, records []record) error {
	producer, err := connect(address, kgo.RecordPartitioner(kgo.ManualPartitioner()))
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

func (franzGo) transact(address, topic string) error {
	producer, err := connect(address, kgo.RecordPartitioner(kgo.ManualPartitioner()), kgo.TransactionalID(topic))
	if err != nil {
		return err
	}
	defer producer.Close()
	ctx := context.Background()
	lines := bufio.NewScanner(os.Stdin)
	for lines.Scan() {
		words := strings.Fields(lines.Text())
		var messages []*kgo.Record
		for partition, value := range words[1:] {
			messages = append(messages, &kgo.Record{Topic: topic, Partition: int32(partition), Value: []byte(value)})
		}
		if err := producer.BeginTransaction(); err != nil {
			return err
		}
		if err := producer.ProduceSync(ctx, messages...).FirstErr(); err != nil {
			return err
		}
		if err := producer.EndTransaction(ctx, kgo.TransactionEndTry(words[0] == "commit")); err != nil {
			return err
		}
	}
	return lines.Err()
}

func (franzGo) consume(ctx context.Context, address, topic string, self member) error {
	isolation := kgo.ReadUncommitted()
	if os.Getenv("CLIENT_ISOLATION") == "read_committed" {
		isolation = kgo.ReadCommitted()
	}
	reporter := func(event string) func(context.Context, *kgo.Client, map[string][]int32) {
		return func(_ context.Context, _ *kgo.Client, partitions map[string][]int32) {
			self.reportPartitions(event, partitions[topic])
		}
	}
	consumer, err := connect(
		address,
		kgo.ClientID(self.name),
		kgo.ConsumerGroup(self.group),
		kgo.ConsumeTopics(topic),
		kgo.Balancers(kgo.RangeBalancer()),
		kgo.SessionTimeout(sessionTimeout),
		kgo.HeartbeatInterval(heartbeatInterval),
		kgo.AutoCommitInterval(commitInterval),
		kgo.FetchMaxWait(fetchWait),
		kgo.FetchIsolationLevel(isolation),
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
