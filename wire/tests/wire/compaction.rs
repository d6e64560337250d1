//! Copying a batch without some of its records.

use bytes::Bytes;
use corelog_wire::ProducerId;
use corelog_wire::batch::{self, Batch, BatchBuilder, BatchError, HEADER_BYTES};
use corelog_wire::compression::{Compression, DecompressError};

const RECORDS: i64 = 200;

fn original(codec: Compression) -> Bytes {
    let mut builder = BatchBuilder::new(codec).producer(ProducerId(7), 1, 40);
    for n in 0..RECORDS {
        let value = (n % 5 > 0).then_some(&b"value"[..]);
        builder.push(1000 + n, Some(&n.to_be_bytes()), value, &[("header", Some(b"h"))]);
    }
    builder.finish()
}

fn retained(batch: &Bytes, keeps: impl Fn(i64) -> bool) -> Bytes {
    let mut out = b"before".to_vec();
    batch::retain(batch, usize::MAX, &mut out, |some| some.retain(|r| keeps(r.offset.0))).unwrap();
    Bytes::from(out).split_off(b"before".len())
}

#[test]
fn kept_records_are_unchanged_and_the_batch_keeps_its_offsets_codec_and_sequence() {
    for codec in Compression::ALL {
        let whole = Batch::parse(original(codec)).unwrap();
        let keeps = |offset| offset % 3 == 2;
        let part = Batch::parse(retained(&original(codec), keeps)).unwrap();
        let mut expected = whole.records().unwrap();
        expected.retain(|record| keeps(record.offset.0));
        assert_eq!(part.records().unwrap(), expected);
        assert_eq!(part.header.max_timestamp, expected.last().unwrap().timestamp);
        let identity = |Batch { header, .. }: &Batch| {
            (header.end_offset(), header.compression(), header.producer_id, header.last_sequence())
        };
        assert_eq!(identity(&part), identity(&whole));
    }
}

#[test]
fn a_batch_that_loses_nothing_is_copied_and_one_that_loses_all_is_a_header() {
    for codec in Compression::ALL {
        assert_eq!(retained(&original(codec), |_| true), original(codec));
        let empty = Batch::parse(retained(&original(codec), |_| false)).unwrap();
        assert_eq!((empty.header.size_bytes, empty.header.end_offset().0), (HEADER_BYTES, RECORDS));
        assert_eq!(empty.records().unwrap(), []);
    }
}

#[test]
fn a_batch_that_cannot_be_read_adds_nothing() {
    let mut out = Vec::new();
    let too_large = batch::retain(&original(Compression::Zstd), 100, &mut out, |_| panic!());
    assert_eq!(too_large, Err(DecompressError::TooLarge { max_bytes: 100 }.into()));
    let mut malformed = original(Compression::None).to_vec();
    malformed[HEADER_BYTES - 1] += 1;
    let short = batch::retain(&malformed, 100, &mut out, |_| {});
    assert_eq!(short, Err(BatchError::Record { index: RECORDS as i32 }));
    assert!(out.is_empty());
}
