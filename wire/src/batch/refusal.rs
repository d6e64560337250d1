//! Why a produced batch is refused, and Kafka's error code for each reason.

use kafka_protocol::ResponseError;

use super::BatchError;
use crate::Offset;
use crate::compression::DecompressError;

#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Refusal {
    #[error(transparent)]
    Malformed(#[from] BatchError),
    #[error("a produce must carry exactly one record batch for each partition")]
    NotOneBatch,
    #[error("zstd needs version 7 or later of the produce request")]
    ZstdNotAllowed,
    #[error("the batch's base offset is {0}, and must be 0")]
    BaseOffset(Offset),
    #[error("the batch has {size_bytes} bytes, and max.message.bytes is {max_bytes}")]
    TooLarge { size_bytes: usize, max_bytes: usize },
    #[error(
        "the batch declares {record_count} records, but its last offset delta is {last_offset_delta}"
    )]
    OffsetRange { record_count: i32, last_offset_delta: i32 },
    #[error("clients may not write control batches")]
    Control,
    #[error("the batch has a producer id and the negative sequence {0}")]
    Sequence(i32),
    #[error("record {index} has the offset delta {offset_delta}")]
    OffsetDelta { index: i32, offset_delta: i32 },
    #[error("record {index} has no key, and the topic is compacted")]
    NullKey { index: i32 },
    #[error("the timestamp {timestamp} of record {index} is outside [{earliest}, {latest}]")]
    Timestamp { index: i32, timestamp: i64, earliest: i64, latest: i64 },
    #[error("a producer may not set the timestamp type to LogAppendTime")]
    TimestampType,
}

impl Refusal {
    pub fn code(&self) -> ResponseError {
        match self {
            // The one code here that clients retry: these may be damage on the way.
            Self::Malformed(BatchError::Crc { .. } | BatchError::Length(_)) => {
                ResponseError::CorruptMessage
            }
            Self::Malformed(BatchError::Magic(magic)) if !matches!(magic, 0 | 1) => {
                ResponseError::CorruptMessage
            }
            Self::TooLarge { .. }
            | Self::Malformed(BatchError::Decompress(DecompressError::TooLarge { .. })) => {
                ResponseError::MessageTooLarge
            }
            Self::ZstdNotAllowed => ResponseError::UnsupportedCompressionType,
            Self::Timestamp { .. } | Self::TimestampType => ResponseError::InvalidTimestamp,
            Self::Malformed(_)
            | Self::NotOneBatch
            | Self::BaseOffset(_)
            | Self::OffsetRange { .. }
            | Self::Control
            | Self::Sequence(_)
            | Self::OffsetDelta { .. }
            | Self::NullKey { .. } => ResponseError::InvalidRecord,
        }
    }

    /// The first record at fault, for a Produce response's `record_errors`. `None` where Kafka
    /// blames the batch as a whole.
    pub fn record_index(&self) -> Option<i32> {
        match *self {
            Self::OffsetDelta { index, .. }
            | Self::NullKey { index }
            | Self::Timestamp { index, .. } => Some(index),
            Self::TimestampType => Some(0),
            _ => None,
        }
    }
}
