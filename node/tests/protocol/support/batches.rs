//! Batches to send, and the records in what comes back.

use std::time::{SystemTime, UNIX_EPOCH};

use bytes::Bytes;
use corelog_wire::ProducerId;
use corelog_wire::batch::{Batch, BatchBuilder, BatchHeader, HEADER_BYTES, Record};
use kafka_protocol::messages::fetch_response::PartitionData;

use super::{Compression, error};

pub fn now_ms() -> i64 {
    SystemTime::now().duration_since(UNIX_EPOCH).unwrap().as_millis() as i64
}

/// An uncompressed batch of records without keys.
pub fn batch(values: &[impl AsRef<[u8]>]) -> Bytes {
    let mut builder = BatchBuilder::new(Compression::None);
    for value in values {
        builder.push(now_ms(), None, Some(value.as_ref()), &[]);
    }
    builder.finish()
}

/// A batch of one record whose value is `value_bytes` times `fill`.
pub fn filled(fill: u8, value_bytes: usize) -> Bytes {
    batch(&[vec![fill; value_bytes]])
}

/// A batch with one record for each timestamp.
pub fn timed(codec: Compression, timestamps: &[i64]) -> Bytes {
    let mut builder = BatchBuilder::new(codec);
    for &timestamp in timestamps {
        builder.push(timestamp, Some(b"key"), Some(b"value"), &[]);
    }
    builder.finish()
}

/// An idempotent producer's batch of `count` records.
pub fn sequenced(producer: ProducerId, epoch: i16, base_sequence: i32, count: usize) -> Bytes {
    edited(&batch(&vec!["value"; count]), |header, _| {
        header.producer_id = producer;
        header.producer_epoch = epoch;
        header.base_sequence = base_sequence;
    })
}

/// Changes a batch's header or body, then makes its length and CRC right again.
pub fn edited(batch: &Bytes, edit: impl FnOnce(&mut BatchHeader, &mut Vec<u8>)) -> Bytes {
    let mut header = BatchHeader::parse(batch).unwrap();
    let mut body = batch[HEADER_BYTES..].to_vec();
    edit(&mut header, &mut body);
    header.size_bytes = HEADER_BYTES + body.len();
    header.seal(&body);
    [&header.encode()[..], &body].concat().into()
}

/// The whole batches of a fetched partition, with their CRCs checked. The protocol allows a part of
/// one more at the end.
#[track_caller]
pub fn batches_in(partition: &PartitionData) -> Vec<Batch> {
    assert_eq!(error(partition.error_code), None);
    let mut bytes = partition.records.clone().expect("records are never null");
    let mut batches = Vec::new();
    while bytes.len() >= HEADER_BYTES {
        let size_bytes = BatchHeader::parse(&bytes).unwrap().size_bytes;
        if size_bytes > bytes.len() {
            break;
        }
        batches.push(Batch::parse(bytes.split_to(size_bytes)).unwrap());
    }
    batches
}

#[track_caller]
pub fn records_in(partition: &PartitionData) -> Vec<Record> {
    batches_in(partition).iter().flat_map(|batch| batch.records().unwrap()).collect()
}

#[track_caller]
pub fn offsets_in(partition: &PartitionData) -> Vec<i64> {
    records_in(partition).iter().map(|record| record.offset.0).collect()
}

pub fn values_of(records: &[Record]) -> Vec<Bytes> {
    records.iter().map(|record| record.value.clone().unwrap()).collect()
}
