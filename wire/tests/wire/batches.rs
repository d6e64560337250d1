//! Building, parsing and searching batches.

use bytes::Bytes;
use corelog_wire::batch::{
    Batch, BatchBuilder, BatchError, BatchHeader, HEADER_BYTES, first_at_or_after,
    first_at_or_after_within, verify,
};
use corelog_wire::compression::Compression;
use corelog_wire::{LeaderEpoch, Offset, ProducerId};
use kafka_protocol::records::RecordBatchDecoder;

/// A batch with one keyed record for each timestamp.
pub fn timed(codec: Compression, timestamps: &[i64]) -> Bytes {
    let mut builder = BatchBuilder::new(codec);
    for &timestamp in timestamps {
        builder.push(timestamp, Some(b"key"), Some(b"value"), &[("header", Some(b"x"))]);
    }
    builder.finish()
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

#[test]
fn another_decoder_reads_what_the_builder_writes() {
    let mut builder = BatchBuilder::new(Compression::None).producer(ProducerId(7), 3, 40);
    builder.push(5_000, None, Some(&[9; 300]), &[("h", None)]);
    builder.push(4_000, Some(b"k"), None, &[]);
    let records = RecordBatchDecoder::decode(&mut builder.finish()).unwrap().records;
    let fields: Vec<_> = records
        .iter()
        .map(|r| {
            (r.offset, r.timestamp, r.producer_id, r.producer_epoch, r.sequence, r.headers.len())
        })
        .collect();
    assert_eq!(fields, [(0, 5_000, 7, 3, 40, 1), (1, 4_000, 7, 3, 41, 0)]);
    assert_eq!(records[0].value.as_deref(), Some(&[9; 300][..]));
    assert_eq!(records[1].key.as_deref(), Some(&b"k"[..]));
}

#[test]
fn null_and_empty_fields_stay_different_in_every_codec() {
    let fields: [Option<&[u8]>; 3] = [None, Some(b""), Some(b"x")];
    for codec in Compression::ALL {
        let mut builder = BatchBuilder::new(codec);
        for field in fields {
            builder.push(1, field, field, &[("", field), ("twice", None), ("twice", field)]);
        }
        let records = Batch::parse(builder.finish()).unwrap().records().unwrap();
        assert_eq!(records.len(), fields.len());
        for (record, field) in records.iter().zip(fields) {
            assert_eq!((record.key.as_deref(), record.value.as_deref()), (field, field));
            let headers: Vec<_> =
                record.headers.iter().map(|h| (&h.key[..], h.value.as_deref())).collect();
            assert_eq!(headers, [(&b""[..], field), (b"twice", None), (b"twice", field)]);
        }
    }
}

#[test]
fn offset_and_epoch_can_be_set_without_a_new_crc() {
    let Batch { mut header, body } = Batch::parse(timed(Compression::Lz4, &[1, 2, 3])).unwrap();
    header.base_offset = Offset(100);
    header.leader_epoch = LeaderEpoch(4);
    let stored =
        Batch::parse([&header.encode()[..], &body, b"the next batch"].concat().into()).unwrap();
    assert_eq!((stored.header, &stored.body), (header, &body));
    assert_eq!(header.end_offset(), Offset(103));
    assert_eq!(stored.records().unwrap()[2].offset, Offset(102));
}

#[test]
fn sequences_wrap_to_zero() {
    let mut header = BatchHeader::parse(&timed(Compression::None, &[1, 2, 3])).unwrap();
    for (base, last) in
        [(-1, -1), (0, 2), (i32::MAX - 2, i32::MAX), (i32::MAX - 1, 0), (i32::MAX, 1)]
    {
        header.base_sequence = base;
        assert_eq!(header.last_sequence(), last);
    }
}

#[test]
fn an_end_offset_that_overflows_is_refused() {
    let batch = timed(Compression::None, &[1, 2]);
    let at = |base| verify(&edited(&batch, |header, _| header.base_offset = Offset(base)));
    assert_eq!(at(i64::MAX - 2).unwrap().end_offset(), Offset(i64::MAX));
    assert!(matches!(at(i64::MAX - 1), Err(BatchError::Offsets { .. })));
}

#[test]
fn every_cut_and_every_flipped_bit_under_the_crc_is_noticed() {
    let batch = timed(Compression::None, &[1, 2]);
    for end in 0..batch.len() {
        assert!(matches!(verify(&batch[..end]), Err(BatchError::Truncated { .. })));
    }
    for at in (8..12).chain(16..batch.len()) {
        for bit in 0..8 {
            let mut damaged = batch.to_vec();
            damaged[at] ^= 1 << bit;
            assert!(verify(&damaged).is_err(), "byte {at}, bit {bit}");
        }
    }
}

#[test]
fn a_batch_without_records_can_be_read() {
    for codec in Compression::ALL {
        let batch = Batch::parse(BatchBuilder::new(codec).finish()).unwrap();
        assert_eq!((batch.header.end_offset(), batch.records()), (Offset(1), Ok(Vec::new())));
    }
}

#[test]
fn search_finds_the_first_match_in_offset_order() {
    for codec in Compression::ALL {
        let batch =
            edited(&timed(codec, &[20, 50, 10, 30]), |header, _| header.base_offset = Offset(100));
        let find = |timestamp, from| first_at_or_after(&batch, timestamp, Offset(from)).unwrap();
        assert_eq!(find(0, 0), Some((Offset(100), 20)));
        assert_eq!(find(30, 0), Some((Offset(101), 50)));
        assert_eq!(find(50, 101), Some((Offset(101), 50)));
        assert_eq!(find(15, 102), Some((Offset(103), 30)));
        assert_eq!([find(51, 0), find(31, 102), find(0, 104)], [None; 3]);
    }
}

#[test]
fn search_uses_the_append_time_where_there_is_one() {
    let batch = edited(&timed(Compression::Gzip, &[20, 5_000]), |header, _| {
        header.attributes |= 0x08;
        header.max_timestamp = 900;
    });
    assert_eq!(first_at_or_after(&batch, 800, Offset(0)), Ok(Some((Offset(0), 900))));
    assert_eq!(first_at_or_after(&batch, 800, Offset(1)), Ok(Some((Offset(1), 900))));
    assert_eq!(first_at_or_after(&batch, 901, Offset(0)), Ok(None));
}

#[test]
fn a_bounded_search_gives_up_on_a_large_batch() {
    let batch = timed(Compression::Zstd, &[7; 1000]);
    assert_eq!(first_at_or_after_within(&batch, 7, Offset(0), 1000), None);
    assert_eq!(
        first_at_or_after_within(&batch, 7, Offset(0), 100_000),
        Some(Ok(Some((Offset(0), 7))))
    );
}
