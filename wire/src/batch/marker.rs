//! The batch that ends a transaction in one partition.

use bytes::Bytes;
use serde::{Deserialize, Serialize};

use super::{Batch, BatchBuilder, BatchHeader};
use crate::ProducerId;
use crate::compression::Compression;

/// Of the record header that has [`Marker::number`]. Kafka has none, and its clients ignore it.
const NUMBER: &str = "transaction";

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Marker {
    pub producer_id: ProducerId,
    pub producer_epoch: i16,
    pub is_commit: bool,
    pub coordinator_epoch: i32,
    /// Which of its producer's transactions it ends. An operator's abort ends whichever is open.
    pub number: Option<u64>,
}

impl Marker {
    /// `None` for any other batch, and for a marker that compaction has emptied.
    #[inline]
    pub fn parse(header: &BatchHeader, body: &[u8]) -> Option<Marker> {
        if header.is_control() { Marker::parse_control(header, body) } else { None }
    }

    fn parse_control(header: &BatchHeader, body: &[u8]) -> Option<Marker> {
        let batch = Batch { header: *header, body: Bytes::copy_from_slice(body) };
        let record = batch.records().ok()?.into_iter().next()?;
        let [_, _, 0, kind @ (0 | 1), ..] = record.key?[..] else { return None };
        let number = record.headers.iter().find(|it| it.key == NUMBER.as_bytes());
        let number = number.and_then(|it| it.value.as_deref()?.try_into().ok());
        Some(Marker {
            producer_id: header.producer_id,
            producer_epoch: header.producer_epoch,
            is_commit: kind == 1,
            coordinator_epoch: i32::from_be_bytes(*record.value?.get(2..)?.first_chunk()?),
            number: number.map(u64::from_be_bytes),
        })
    }

    pub fn to_batch(&self, now_ms: i64) -> Batch {
        let mut builder = BatchBuilder::new(Compression::None)
            .producer(self.producer_id, self.producer_epoch, -1)
            .transactional()
            .control();
        // Each begins with its version, 0.
        let key = [0, 0, 0, self.is_commit.into()];
        let value = [&[0, 0], &self.coordinator_epoch.to_be_bytes()[..]].concat();
        let number = self.number.map(u64::to_be_bytes);
        let header = number.as_ref().map(|number| (NUMBER, Some(&number[..])));
        builder.push(now_ms, Some(&key), Some(&value), header.as_slice());
        Batch::parse(builder.finish()).expect("the builder makes whole batches")
    }
}
