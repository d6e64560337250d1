//! Producing and deleting records.

use bytes::Bytes;
use corelog_wire::batch::{BatchBuilder, HEADER_BYTES};
use corelog_wire::{Offset, ProducerId};
use kafka_protocol::messages::delete_records_request::{
    DeleteRecordsPartition, DeleteRecordsTopic,
};
use kafka_protocol::messages::describe_producers_request::TopicRequest;
use kafka_protocol::messages::{
    DeleteRecordsRequest, DescribeProducersRequest, InitProducerIdRequest, ProduceRequest,
};
use kafka_protocol::protocol::Message;

use super::reading::ask_fetch;
use super::transactions;
use crate::session::Session;
use crate::support::*;

fn send(s: &mut Session, label: &str, topic: &Topic, batch: Bytes) {
    s.ask(label, &topic.produce([(0, batch)]));
}

/// Two records of an idempotent producer.
fn numbered(s: &Session, producer: ProducerId, epoch: i16, sequence: i32) -> Bytes {
    let mut builder = BatchBuilder::new(Compression::None).producer(producer, epoch, sequence);
    (0..2).for_each(|_| builder.push(s.now_ms, Some(b"key"), None, &[]));
    builder.finish()
}

pub fn produce(s: &mut Session) {
    if s.version < ProduceRequest::VERSIONS.min {
        return s.ask_without_body("listed but not served", s.version);
    }
    let topic = s.topic("t", 2, &[("max.message.bytes", "1000")]);
    let good = timed(Compression::None, &[s.now_ms; 2]);
    for codec in Compression::ALL {
        send(s, &format!("{codec:?}"), &topic, timed(codec, &[s.now_ms, s.now_ms - 5]));
    }
    let request = topic.produce([(0, good.clone())]);
    s.ask("acks=1", &request.clone().with_acks(1));
    s.ask("acks=2", &request.with_acks(2));
    s.ask("several partitions", &topic.produce([-1, 1, 2].map(|index| (index, good.clone()))));
    send(s, "a missing topic", &s.missing_topic(), good.clone());
    let name = text(OFFSETS_TOPIC);
    let internal = Topic { id: s.client.describe(&name).topic_id, name };
    send(s, "an internal topic", &internal, good.clone());

    bad_batches(s, &topic, &good);
    ask_fetch(s, "what was stored", &topic.fetch(&[(0, 0), (1, 0)]));
    batches_that_only_kafka_takes(s, &topic, &good);
    idempotence(s);
    topic_settings(s, &good);
    transactions::records::produce(s);
}

fn bad_batches(s: &mut Session, topic: &Topic, good: &Bytes) {
    let with_byte = |at: usize, byte| {
        let mut bytes = good.to_vec();
        bytes[at] = byte;
        Bytes::from(bytes)
    };
    for (label, bad) in [
        ("nothing", Bytes::new()),
        ("cut short", good.slice(..good.len() - 1)),
        ("two batches", [&good[..], good].concat().into()),
        ("too large", filled(0, 1000)),
        ("a negative length", with_byte(8, 0xff)),
        ("an old format", with_byte(16, 1)),
        ("an unknown format", with_byte(16, 3)),
        ("damage", with_byte(good.len() - 2, b'?')),
    ] {
        send(s, label, topic, bad);
    }
    for (label, bad) in [
        ("no records", BatchBuilder::new(Compression::None).finish()),
        ("a base offset", edited(good, |header, _| header.base_offset = Offset(5))),
        ("a wrong count", edited(good, |header, _| header.record_count = 3)),
        ("a control batch", edited(good, |header, _| header.attributes = 0x20)),
        ("no sequence", edited(good, |header, _| header.producer_id = ProducerId(0))),
        ("a wrong record length", edited(good, |_, body| body[0] += 2)),
        ("a time far ahead", timed(Compression::None, &[s.now_ms, s.now_ms + 86_400_000])),
    ] {
        send(s, label, topic, bad);
        s.differs("refusal-log-start", &["log_start_offset"]);
    }
    let mut short = good[..40].to_vec();
    short[11] = 28;
    send(s, "a length below the header's", topic, short.into());
    s.differs("malformed-batches", &["error_code"]);
    send(s, "not gzip", topic, edited(good, |header, _| header.attributes = 1));
    s.differs("refusal-log-start", &["log_start_offset"]);
    s.differs("malformed-batches", &["error_code"]);
}

fn batches_that_only_kafka_takes(s: &mut Session, topic: &Topic, good: &Bytes) {
    let record = timed(Compression::None, &[s.now_ms]).slice(HEADER_BYTES..);
    send(s, "wrong offset deltas", topic, edited(good, |_, body| *body = record.repeat(2)));
    s.differs("offset-deltas", &["error_code", "_offset", "record_errors"]);
    send(s, "bytes after the batch", topic, [&good[..], b"tail"].concat().into());
    s.differs("trailing-bytes", &["error_code", "_offset"]);
}

fn idempotence(s: &mut Session) {
    let (topic, producer) = (s.topic("idempotent", 2, &[]), s.client.new_producer());
    for (label, epoch, sequence) in [
        ("the first batch", 0, 0),
        ("the second batch", 0, 2),
        ("a new epoch", 1, 0),
        ("its second batch", 1, 2),
    ] {
        send(s, label, &topic, numbered(s, producer, epoch, sequence));
    }
    send(s, "a retry", &topic, numbered(s, producer, 1, 0));
    s.differs("retry-time", &["log_append_time_ms"]);
    for (label, epoch, sequence) in
        [("a gap", 1, 9), ("a new epoch that skips", 2, 4), ("the old epoch", 0, 4)]
    {
        send(s, label, &topic, numbered(s, producer, epoch, sequence));
        s.differs("refusal-log-start", &["log_start_offset"]);
    }
    let other = s.client.new_producer();
    send(s, "an unknown producer", &topic, numbered(s, other, 0, 7));
    let transactional = edited(&numbered(s, other, 0, 9), |header, _| header.attributes = 0x10);
    send(s, "transactional without an id", &topic, transactional);
    s.ask("a late start on an empty partition", &topic.produce([(1, numbered(s, other, 0, 7))]));
    s.differs("first-sequence", &["error_code", "_offset"]);
}

fn topic_settings(s: &mut Session, good: &Bytes) {
    let settings = [
        ("cleanup.policy", "compact"),
        ("message.timestamp.type", "LogAppendTime"),
        ("min.insync.replicas", "2"),
    ];
    let strict = s.topic("strict", 1, &settings);
    s.ask("log append time", &strict.produce([(0, good.clone())]).with_acks(1));
    s.ask("a null key", &strict.produce([(0, batch(&["value"]))]).with_acks(1));
    s.differs("refusal-log-start", &["log_start_offset"]);
    send(s, "too few replicas", &strict, good.clone());
    s.differs("min-insync-replicas", &["error_code", "_offset", "log_append_time_ms"]);

    let zstd = s.topic("zstd", 1, &[("compression.type", "zstd")]);
    for codec in [Compression::None, Compression::Gzip] {
        send(s, &format!("{codec:?} into zstd"), &zstd, timed(codec, &[s.now_ms, s.now_ms - 5]));
    }
    ask_fetch(s, "what was recompressed", &zstd.fetch(&[(0, 0)]));
}

pub fn init_producer_id(s: &mut Session) {
    let request = InitProducerIdRequest::default().with_transactional_id(None);
    let id = s.ask("a new producer", &request).producer_id;
    s.ask("an empty transactional id", &request.clone().with_transactional_id(Some(text(""))));
    if s.version >= 3 {
        s.ask("an id without an epoch", &request.clone().with_producer_id(id));
        s.ask("an id and an epoch", &request.with_producer_id(id).with_producer_epoch(0));
    }
    transactions::beginning::init_producer_id(s);
}

pub fn describe_producers(s: &mut Session) {
    let (topic, producer) = (s.topic("t", 2, &[]), s.client.new_producer());
    for sequence in [0, 2] {
        s.client.append(&topic, 0, numbered(s, producer, 3, sequence));
    }
    s.client.append(&topic, 1, batch(&["not idempotent"]));
    for (label, name, partitions) in [
        ("with and without producers", topic.name.clone(), vec![0, 1]),
        ("missing partitions", topic.name.clone(), vec![-1, 2]),
        ("no partitions", topic.name, vec![]),
        ("a missing topic", s.name("missing"), vec![0]),
        ("a bad name", text("a/b"), vec![0]),
    ] {
        let asked = TopicRequest::default().with_name(name).with_partition_indexes(partitions);
        s.ask(label, &DescribeProducersRequest::default().with_topics(vec![asked]));
    }
    transactions::records::describe_producers(s);
}

pub fn delete_records(s: &mut Session) {
    let topic = s.topic("t", 2, &[]);
    let compacted = s.topic("compacted", 1, &[("cleanup.policy", "compact")]);
    for _ in 0..2 {
        s.client.append(&topic, 0, timed(Compression::None, &[s.now_ms; 3]));
    }
    let deleting = |topic: &Topic, index, offset| {
        let partition =
            DeleteRecordsPartition::default().with_partition_index(index).with_offset(offset);
        let topic = DeleteRecordsTopic::default()
            .with_name(topic.name.clone())
            .with_partitions(vec![partition]);
        DeleteRecordsRequest::default().with_timeout_ms(TIMEOUT_MS).with_topics(vec![topic])
    };
    for (label, request) in [
        ("into a batch", deleting(&topic, 0, 2)),
        ("below the start", deleting(&topic, 0, 1)),
        ("beyond the end", deleting(&topic, 0, 7)),
        ("a negative offset", deleting(&topic, 0, -2)),
        ("an empty partition", deleting(&topic, 1, -1)),
        ("a missing partition", deleting(&topic, 2, 0)),
        ("a missing topic", deleting(&s.missing_topic(), 0, 0)),
        ("a compacted topic", deleting(&compacted, 0, 0)),
        ("an internal topic", deleting(&Topic { name: text(OFFSETS_TOPIC), ..topic }, 0, 0)),
    ] {
        s.ask(label, &request);
    }
    ask_fetch(s, "fetching what is gone", &topic.fetch(&[(0, 1)]));
    ask_fetch(s, "fetching from the start", &topic.fetch(&[(0, 2)]));
    s.ask("the earliest offset", &topic.list_offsets(&[(0, EARLIEST)]));
    s.ask("the first by time", &topic.list_offsets(&[(0, 0)]));
    s.ask("everything", &deleting(&topic, 0, -1));
    ask_fetch(s, "fetching from the end", &topic.fetch(&[(0, 6)]));
    send(s, "producing afterwards", &topic, batch(&["value"]));
}
