//! Fetching records and finding offsets.

use corelog_wire::ProducerId;
use corelog_wire::batch::{Batch, BatchHeader};
use kafka_protocol::messages::{FetchRequest, FetchResponse};

use super::transactions;
use crate::session::Session;
use crate::support::*;

/// Masks the producer id, and of a marker the broker's time and the header that corelog adds.
fn describe(batch: &Batch) -> String {
    let producer_id = ProducerId(batch.header.producer_id.0.min(0));
    let mut header = BatchHeader { size_bytes: 0, crc: 0, producer_id, ..batch.header };
    let mut records = batch.records().unwrap();
    if header.is_control() {
        (header.base_timestamp, header.max_timestamp) = (0, 0);
        for record in &mut records {
            record.timestamp = 0;
            record.headers.retain(|it| it.key != "transaction");
        }
    }
    format!("{header:?} {records:?}; ")
}

/// Compares the batches by their contents, since two compressors give different bytes.
pub fn ask_fetch(s: &mut Session, label: &str, request: &FetchRequest) -> FetchResponse {
    s.ask_and_trim(label, request, |_, answer| {
        let partitions = answer.responses.iter_mut().flat_map(|topic| &mut topic.partitions);
        for partition in partitions.filter(|row| row.error_code == 0 && row.records.is_some()) {
            let contents: String = batches_in(partition).iter().map(describe).collect();
            partition.records = Some(contents.into());
        }
    })
}

/// Partition 0 has six records in two batches, partition 1 has one, and partition 2 has none.
fn filled_topic(s: &mut Session) -> Topic {
    let (topic, now) = (s.topic("t", 3, &[]), s.now_ms);
    s.client.append(&topic, 0, timed(Compression::None, &[now - 50, now - 30, now - 40]));
    s.client.append(&topic, 0, timed(Compression::Gzip, &[now - 20, now, now - 10]));
    s.client.append(&topic, 1, timed(Compression::Lz4, &[now]));
    topic
}

pub fn fetch(s: &mut Session) {
    let topic = filled_topic(s);
    let all = topic.fetch(&[(0, 0), (1, 0), (2, 0)]);
    let mut tight = all.clone();
    tight.topics[0].partitions.iter_mut().for_each(|partition| partition.partition_max_bytes = 1);
    for (label, request) in [
        ("everything", all.clone()),
        ("read committed", all.clone().with_isolation_level(1)),
        ("inside a batch", topic.fetch(&[(0, 4)])),
        ("at the end", topic.fetch(&[(0, 6)])),
        ("a wait that runs out", topic.fetch(&[(0, 6)]).with_min_bytes(1).with_max_wait_ms(20)),
        ("out of range", topic.poll(&[(0, 7), (1, -1)])),
        ("missing partitions", topic.poll(&[(3, 0), (-1, 0)])),
        ("a missing topic", s.missing_topic().poll(&[(0, 0)])),
        ("a tight limit on the answer", all.clone().with_max_bytes(1)),
        ("a tight limit on each partition", tight),
        ("no topics", FetchRequest::default()),
    ] {
        ask_fetch(s, label, &request);
    }
    let zstd = s.topic("zstd", 1, &[("compression.type", "zstd")]);
    s.client.append(&zstd, 0, timed(Compression::Zstd, &[s.now_ms]));
    ask_fetch(s, "a zstd topic", &zstd.fetch(&[(0, 0)]));
    if s.version < 10 {
        s.differs("zstd-fetch", &["partitions[0]"]);
    }
    if s.version >= 7 {
        sessions(s, &topic);
    }
    if s.version >= 9 {
        let mut request = topic.fetch(&[(0, 0), (1, 0), (2, 0)]);
        for (partition, epoch) in request.topics[0].partitions.iter_mut().zip([0, 1, -2]) {
            partition.current_leader_epoch = epoch;
        }
        ask_fetch(s, "leader epochs", &request);
    }
    if s.version >= 12 {
        for (label, offset, epoch) in
            [("in step", 3, 0), ("diverged", 9, 0), ("a later epoch", 3, 1)]
        {
            let mut request = topic.fetch(&[(0, offset)]);
            request.topics[0].partitions[0].last_fetched_epoch = epoch;
            ask_fetch(s, label, &request);
        }
    }
    transactions::records::fetch(s);
}

fn sessions(s: &mut Session, topic: &Topic) {
    let opening = topic.fetch(&[(0, 6), (2, 0)]).with_session_epoch(0);
    let id = ask_fetch(s, "opening a session", &opening).session_id;
    let next = |epoch| FetchRequest::default().with_session_id(id).with_session_epoch(epoch);
    ask_fetch(s, "no news", &next(1));
    s.client.append(topic, 2, timed(Compression::None, &[s.now_ms]));
    ask_fetch(s, "news in one partition", &next(2));
    ask_fetch(s, "a wrong session epoch", &next(9));
    ask_fetch(s, "an unknown session", &next(3).with_session_id(id ^ 1));
    s.client = s.connect();
    ask_fetch(s, "a session on another connection", &next(3));
    s.differs("fetch-sessions", &["error_code", "session_id", "responses"]);
    ask_fetch(s, "closing a session", &next(-1));
}

pub fn list_offsets(s: &mut Session) {
    let (topic, now) = (filled_topic(s), s.now_ms);
    for (label, time) in [
        ("latest", LATEST),
        ("earliest", EARLIEST),
        ("largest timestamp", MAX_TIMESTAMP),
        ("earliest local", -4),
        ("latest tiered", -5),
        ("an unknown query", -9),
        ("before all", 0),
        ("out of order", now - 40),
        ("inside a compressed batch", now - 15),
        ("after all", now + 1),
    ] {
        s.ask(label, &topic.list_offsets(&[(0, time), (2, time)]));
    }
    s.ask("a partition twice", &topic.list_offsets(&[(0, LATEST), (0, EARLIEST), (1, LATEST)]));
    s.ask("missing partitions", &topic.list_offsets(&[(3, LATEST), (-1, LATEST)]));
    s.ask("a missing topic", &s.missing_topic().list_offsets(&[(0, LATEST)]));
    let mut request = topic.list_offsets(&[(0, LATEST), (1, LATEST), (2, LATEST)]);
    if s.version >= 2 {
        s.ask("read committed", &request.clone().with_isolation_level(1));
    }
    if s.version >= 4 {
        for (partition, epoch) in request.topics[0].partitions.iter_mut().zip([0, 1, -2]) {
            partition.current_leader_epoch = epoch;
        }
        s.ask("leader epochs", &request);
    }
    if s.version >= 2 {
        transactions::records::list_offsets(s, &topic);
    }
}

pub fn offset_for_leader_epoch(s: &mut Session) {
    let topic = filled_topic(s);
    for (label, index, epoch, current) in [
        ("the current epoch", 0, 0, -1),
        ("a later epoch", 0, 1, -1),
        ("no epoch", 0, -1, -1),
        ("an empty partition", 2, 0, 0),
        ("a missing partition", 3, 0, -1),
        ("a client that is ahead", 0, 0, 1),
        ("a client that is behind", 0, 0, -2),
    ] {
        let mut request = topic.epoch_end(epoch);
        let asked = &mut request.topics[0].partitions[0];
        (asked.partition, asked.current_leader_epoch) = (index, current);
        s.ask(label, &request);
    }
    s.ask("a missing topic", &s.missing_topic().epoch_end(0));
}
