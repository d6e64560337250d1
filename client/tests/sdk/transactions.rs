//! Transactions, as producers, consumers and the admin client see them.

use std::time::Duration;

use corelog_client::admin::NewTopic;
use corelog_client::{
    Client, Commits, Consumer, ErrorKind, GroupProtocol, Isolation, Position, Record,
    TopicPartition, TransactionalProducer,
};
use corelog_testbed::Kind;

use crate::support::{connect, in_time, unique};

on_both_brokers!(
    only_committed_records_are_read_committed,
    offsets_are_committed_with_the_output_or_not_at_all,
    a_failed_record_fails_the_commit_but_not_the_next_transaction,
    calls_out_of_turn_are_refused,
    a_new_producer_fences_the_old_and_aborts_its_transaction,
    a_transaction_that_has_timed_out_is_not_committed,
    an_open_transaction_is_listed_described_and_aborted,
);

/// A topic of one partition, whose name is also a transactional id.
struct Scene {
    client: Client,
    name: String,
}

impl Scene {
    async fn new(kind: Kind) -> Scene {
        let (client, name) = (connect(kind).await, unique("transactions"));
        let topic = NewTopic::new(name.as_str()).partitions(1);
        client.admin().create_topic(topic).await.unwrap();
        Scene { client, name }
    }

    fn partition(&self) -> TopicPartition {
        TopicPartition::new(self.name.as_str(), 0)
    }

    fn record(&self, value: &'static str) -> Record<'_, (), &'static str> {
        Record::new(self.name.as_str(), value)
    }

    async fn producer(&self) -> TransactionalProducer {
        self.client.producer().build_transactional(&self.name).await.unwrap()
    }

    /// Leaves a transaction open, with one record in the log.
    async fn write(&self, producer: &mut TransactionalProducer, value: &'static str) {
        producer.begin().unwrap();
        producer.send(self.record(value)).await.unwrap();
    }

    async fn write_plainly(&self, value: &'static str) {
        let producer = self.client.producer().build().unwrap();
        producer.send(self.record(value)).await.unwrap();
    }

    fn reader(&self, isolation: Isolation, from: Position) -> Consumer {
        let mut consumer = self.client.consumer().isolation(isolation).build().unwrap();
        consumer.assign([(self.partition(), from)]).unwrap();
        consumer
    }

    async fn first_committed(&self, count: usize) -> Vec<String> {
        read(&mut self.reader(Isolation::ReadCommitted, Position::Start), count).await
    }
}

async fn read(consumer: &mut Consumer, count: usize) -> Vec<String> {
    let mut values = Vec::new();
    for _ in 0..count {
        let record = in_time("a record", consumer.recv()).await.unwrap();
        values.push(record.value_as::<String>().unwrap());
    }
    values
}

async fn until(what: &str, condition: impl AsyncFn() -> bool) {
    let wait = async {
        while !condition().await {
            tokio::time::sleep(Duration::from_millis(20)).await;
        }
    };
    in_time(what, wait).await;
}

async fn only_committed_records_are_read_committed(kind: Kind) {
    let scene = Scene::new(kind).await;
    let mut producer = scene.producer().await;
    scene.write(&mut producer, "a").await;
    producer.enqueue(scene.record("b")).await.unwrap();
    producer.commit().await.unwrap();
    scene.write(&mut producer, "aborted").await;
    scene.write_plainly("c").await;
    producer.abort().await.unwrap();
    producer.begin().unwrap();
    let open_at = producer.send(scene.record("d")).await.unwrap().offset().unwrap();

    let mut all = scene.reader(Isolation::ReadUncommitted, Position::Start);
    assert_eq!(read(&mut all, 5).await, ["a", "b", "aborted", "c", "d"]);
    let mut committed = scene.reader(Isolation::ReadCommitted, Position::Start);
    assert_eq!(read(&mut committed, 3).await, ["a", "b", "c"]);
    assert!(in_time("the end", committed.poll_to_end()).await.unwrap().is_none());
    let mut late = scene.reader(Isolation::ReadCommitted, Position::End);
    assert_eq!(late.position(&scene.partition()).await.unwrap(), open_at);

    producer.commit().await.unwrap();
    assert_eq!(read(&mut committed, 1).await, ["d"]);
    assert_eq!(scene.first_committed(4).await, ["a", "b", "c", "d"]);
}

async fn offsets_are_committed_with_the_output_or_not_at_all(kind: Kind) {
    for protocol in [GroupProtocol::Classic, GroupProtocol::Consumer] {
        let (input, output) = (Scene::new(kind).await, Scene::new(kind).await);
        input.write_plainly("in").await;
        let builder = input.client.consumer().group(&input.name).group_protocol(protocol);
        let mut consumer = builder.commits(Commits::Manual).build().unwrap();
        consumer.subscribe([&input.name]).unwrap();
        let mut producer = output.producer().await;

        let record = in_time("the input", consumer.recv()).await.unwrap();
        output.write(&mut producer, "aborted").await;
        producer.add_offsets(&mut consumer, [&record]).await.unwrap();
        producer.abort().await.unwrap();
        consumer.seek(&input.partition(), Position::Committed).unwrap();

        let record = in_time("the input again", consumer.recv()).await.unwrap();
        output.write(&mut producer, "out").await;
        producer.add_offsets(&mut consumer, [&record]).await.unwrap();
        assert!(input.client.admin().group_offsets(&input.name).await.unwrap().is_empty());
        producer.commit().await.unwrap();
        consumer.seek(&input.partition(), Position::Committed).unwrap();
        assert_eq!(consumer.position(&input.partition()).await.unwrap(), 1);
        assert_eq!(output.first_committed(1).await, ["out"]);
    }
}

async fn a_failed_record_fails_the_commit_but_not_the_next_transaction(kind: Kind) {
    let scene = Scene::new(kind).await;
    let builder = scene.client.producer().max_record_bytes(4 << 20);
    let mut producer = builder.build_transactional(&scene.name).await.unwrap();
    // The broker refuses the first, and the producer the second.
    for bytes in [2 << 20, 8 << 20] {
        scene.write(&mut producer, "aborted").await;
        let sent = producer.send(Record::new(scene.name.as_str(), vec![0_u8; bytes])).await;
        assert_eq!(sent.unwrap_err().kind(), ErrorKind::TooLarge);
        assert_eq!(producer.commit().await.unwrap_err().kind(), ErrorKind::Abortable);
        producer.abort().await.unwrap();
    }
    scene.write(&mut producer, "next").await;
    producer.commit().await.unwrap();
    assert_eq!(scene.first_committed(1).await, ["next"]);
}

async fn calls_out_of_turn_are_refused(kind: Kind) {
    let scene = Scene::new(kind).await;
    let mut producer = scene.producer().await;
    let outside = producer.send(scene.record("outside")).await;
    assert_eq!(outside.unwrap_err().kind(), ErrorKind::InvalidInput);
    producer.begin().unwrap();
    assert_eq!(producer.begin().unwrap_err().kind(), ErrorKind::InvalidInput);
    producer.commit().await.unwrap();
    assert_eq!(producer.abort().await.unwrap_err().kind(), ErrorKind::InvalidInput);
}

async fn a_new_producer_fences_the_old_and_aborts_its_transaction(kind: Kind) {
    let scene = Scene::new(kind).await;
    let mut first = scene.producer().await;
    scene.write(&mut first, "first").await;
    let mut second = scene.producer().await;
    assert_eq!(first.commit().await.unwrap_err().kind(), ErrorKind::Fenced);
    assert_eq!(first.abort().await.unwrap_err().kind(), ErrorKind::Fenced);

    scene.write(&mut second, "second").await;
    let mut third = scene.producer().await;
    assert_eq!(second.send(scene.record("late")).await.unwrap_err().kind(), ErrorKind::Fenced);
    assert_eq!(second.commit().await.unwrap_err().kind(), ErrorKind::Fenced);

    scene.write(&mut third, "third").await;
    third.commit().await.unwrap();
    assert_eq!(scene.first_committed(1).await, ["third"]);
}

async fn a_transaction_that_has_timed_out_is_not_committed(kind: Kind) {
    let scene = Scene::new(kind).await;
    let builder = scene.client.producer().transaction_timeout(Duration::from_secs(1));
    let mut producer = builder.build_transactional(&scene.name).await.unwrap();
    scene.write(&mut producer, "slow").await;
    scene.write_plainly("plain").await;
    assert_eq!(scene.first_committed(1).await, ["plain"]);
    let admin = scene.client.admin();
    let state = async || admin.describe_transaction(&scene.name).await.unwrap().state;
    until("the abort", async || state().await == "CompleteAbort").await;

    assert_eq!(producer.commit().await.unwrap_err().kind(), ErrorKind::Abortable);
    producer.abort().await.unwrap();
    scene.write(&mut producer, "quick").await;
    producer.commit().await.unwrap();
    assert_eq!(scene.first_committed(2).await, ["plain", "quick"]);
}

async fn an_open_transaction_is_listed_described_and_aborted(kind: Kind) {
    let scene = Scene::new(kind).await;
    let (admin, partition) = (scene.client.admin(), scene.partition());
    let unknown = admin.describe_transaction(&scene.name).await.unwrap_err();
    assert_eq!(unknown.kind(), ErrorKind::NotFound);
    let mut producer = scene.producer().await;
    scene.write(&mut producer, "open").await;
    scene.write_plainly("plain").await;

    let info = admin.describe_transaction(&scene.name).await.unwrap();
    assert_eq!((info.state.as_str(), info.timeout.as_secs()), ("Ongoing", 60));
    assert_eq!(info.partitions, [scene.partition()]);
    let listings = admin.list_transactions().await.unwrap();
    let listed = listings.iter().find(|listing| listing.id == scene.name).unwrap();
    assert_eq!((listed.state.as_str(), listed.producer_id), ("Ongoing", info.producer_id));

    for wrong in [-1, 1] {
        let refused = admin.abort_transaction(&partition, wrong).await.unwrap_err();
        assert_eq!(refused.kind(), ErrorKind::NotFound);
    }
    admin.abort_transaction(&partition, 0).await.unwrap();
    assert_eq!(scene.first_committed(1).await, ["plain"]);
}
