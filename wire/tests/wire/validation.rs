//! What a producer's batch must satisfy, and the code for each fault.

use bytes::Bytes;
use corelog_wire::batch::{
    Batch, BatchBuilder, HEADER_BYTES, Rules, TimestampType, first_at_or_after, validate,
    validate_within, verify,
};
use corelog_wire::compression::Compression;
use corelog_wire::limits::MAX_DECOMPRESSED_BYTES;
use corelog_wire::{Offset, ProducerId};
use kafka_protocol::ResponseError::{self, *};

use crate::batches::{edited, timed};
use crate::codecs::CODECS;
use crate::hostile::{arbitrary, for_seeds, mutate, within_memory};

const NOW: i64 = 1_000_000;
const RULES: Rules = Rules {
    max_batch_bytes: 1 << 20,
    timestamp_type: TimestampType::CreateTime,
    timestamp_before_max_ms: i64::MAX,
    timestamp_after_max_ms: i64::MAX,
    require_keys: false,
    allow_zstd: true,
};

fn refusal(batch: Bytes, rules: Rules) -> Option<(ResponseError, Option<i32>)> {
    validate(batch, &rules, NOW).err().map(|refusal| (refusal.code(), refusal.record_index()))
}

fn stored(batch: &Batch) -> Bytes {
    [&batch.header.encode()[..], &batch.body].concat().into()
}

/// A batch that declares `count` records and holds `plain`.
fn holding(codec: Compression, count: usize, plain: &[u8]) -> Bytes {
    edited(&timed(codec, &vec![NOW; count]), |_, body| {
        body.clear();
        codec.compress(plain, body);
    })
}

#[test]
fn a_good_batch_is_kept_as_it_is_without_a_copy() {
    for codec in Compression::ALL {
        let input = timed(codec, &[5, 9, 7]);
        let batch = validate(input.clone(), &RULES, NOW).unwrap();
        assert_eq!(stored(&batch), input);
        assert_eq!(batch.body.as_ptr(), input[HEADER_BYTES..].as_ptr());
    }
}

#[test]
fn validation_allocates_nothing_once_warm_except_for_gzip() {
    for codec in Compression::ALL.into_iter().filter(|&codec| codec != Compression::Gzip) {
        let input = timed(codec, &[5; 500]);
        validate(input.clone(), &RULES, NOW).unwrap();
        assert!(within_memory(0, || validate(input, &RULES, NOW)).is_ok());
    }
}

#[test]
fn a_wrong_max_timestamp_is_put_right() {
    for (codec, claimed) in Compression::ALL.into_iter().zip([-1, 0, 8, 10, i64::MAX]) {
        let honest = timed(codec, &[5, 9, 7]);
        let input = edited(&honest, |header, _| header.max_timestamp = claimed);
        assert_eq!(stored(&validate(input, &RULES, NOW).unwrap()), honest);
    }
}

#[test]
fn log_append_time_is_set_by_the_log_alone() {
    let rules =
        Rules { timestamp_type: TimestampType::LogAppendTime, timestamp_before_max_ms: 0, ..RULES };
    let input = timed(Compression::Snappy, &[5, 9]);
    let stamped = stored(&validate(input.clone(), &rules, NOW).unwrap());
    let records = Batch::parse(stamped.clone()).unwrap().records().unwrap();
    assert_eq!([records[0].timestamp, records[1].timestamp], [NOW; 2]);

    assert_eq!(refusal(stamped.clone(), rules), Some((InvalidTimestamp, Some(0))));
    assert_eq!(stored(&validate(stamped, &RULES, NOW).unwrap()), input);
}

#[test]
fn timestamp_limits_are_inclusive_and_spare_records_without_one() {
    let rules = Rules { timestamp_before_max_ms: 100, timestamp_after_max_ms: 10, ..RULES };
    for codec in Compression::ALL {
        assert_eq!(refusal(timed(codec, &[NOW - 100, -1, NOW + 10]), rules), None);
        for bad in [NOW - 101, NOW + 11, i64::MIN, i64::MAX] {
            assert_eq!(
                refusal(timed(codec, &[NOW, bad]), rules),
                Some((InvalidTimestamp, Some(1)))
            );
        }
    }
}

#[test]
fn a_compacted_topic_takes_an_empty_key_but_not_a_null_one() {
    let rules = Rules { require_keys: true, timestamp_after_max_ms: 0, ..RULES };
    for codec in Compression::ALL {
        let mut builder = BatchBuilder::new(codec);
        builder.push(NOW, Some(b""), None, &[]);
        assert_eq!(refusal(builder.clone().finish(), rules), None);
        builder.push(NOW, None, Some(b"v"), &[]);
        assert_eq!(refusal(builder.clone().finish(), rules), Some((InvalidRecord, Some(1))));
        builder.push(NOW + 1, Some(b"k"), None, &[]);
        assert_eq!(refusal(builder.finish(), rules), Some((InvalidTimestamp, Some(2))));
    }
}

#[test]
fn size_and_codec_are_limited_by_the_rules() {
    let batch = timed(Compression::Zstd, &[1]);
    let sized = |max_batch_bytes| refusal(batch.clone(), Rules { max_batch_bytes, ..RULES });
    assert_eq!(sized(batch.len()), None);
    assert_eq!(sized(batch.len() - 1), Some((MessageTooLarge, None)));
    assert_eq!(
        refusal(batch, Rules { allow_zstd: false, ..RULES }),
        Some((UnsupportedCompressionType, None))
    );
}

#[test]
fn each_fault_in_the_header_has_its_code() {
    let good = timed(Compression::None, &[1, 2]);
    let with_byte = |at: usize, byte| {
        let mut bytes = good.to_vec();
        bytes[at] = byte;
        Bytes::from(bytes)
    };
    let cases = [
        ("nothing", Bytes::new(), InvalidRecord),
        ("cut short", good.slice(..good.len() - 1), InvalidRecord),
        ("two batches", [&good[..], &good].concat().into(), InvalidRecord),
        ("no records", BatchBuilder::new(Compression::None).finish(), InvalidRecord),
        ("negative length", with_byte(8, 0xff), CorruptMessage),
        ("old format", with_byte(16, 1), InvalidRecord),
        ("unknown format", with_byte(16, 3), CorruptMessage),
        ("damage", with_byte(good.len() - 1, b'?'), CorruptMessage),
        ("base offset", with_byte(7, 1), InvalidRecord),
        ("count", edited(&good, |h, _| h.record_count = 3), InvalidRecord),
        ("last delta", edited(&good, |h, _| h.last_offset_delta = i32::MAX), InvalidRecord),
        ("negative delta", edited(&good, |h, _| h.last_offset_delta = -1), InvalidRecord),
        ("control", edited(&good, |h, _| h.attributes = 0x20), InvalidRecord),
        ("codec", edited(&good, |h, _| h.attributes = 5), InvalidRecord),
        ("not gzip", edited(&good, |h, _| h.attributes = 1), InvalidRecord),
        ("sequence", edited(&good, |h, _| h.producer_id = ProducerId(0)), InvalidRecord),
    ];
    for (fault, batch, code) in cases {
        assert_eq!(refusal(batch, RULES), Some((code, None)), "{fault}");
    }
}

#[test]
fn faults_in_records_are_found_inside_every_codec() {
    // Length, attributes, timestamp delta, offset delta, key, value, headers; numbers are zigzag.
    let first: &[u8] = &[12, 0, 0, 0, 1, 1, 0];
    let cases: [(&str, &[u8]); 11] = [
        ("missing", &[]),
        ("one too many", &[12, 0, 0, 2, 1, 1, 0, 12, 0, 0, 4, 1, 1, 0]),
        ("repeated offset", first),
        ("skipped offset", &[12, 0, 0, 4, 1, 1, 0]),
        ("negative length", &[1, 0, 0, 2, 1, 1, 0]),
        ("length past the end", &[14, 0, 0, 2, 1, 1, 0]),
        ("spare byte", &[14, 0, 0, 2, 1, 1, 0, 0]),
        ("value past the end", &[12, 0, 0, 2, 1, 4, 0]),
        ("negative header count", &[12, 0, 0, 2, 1, 1, 1]),
        ("missing header", &[12, 0, 0, 2, 1, 1, 2]),
        ("null header key", &[16, 0, 0, 2, 1, 1, 2, 1, 1]),
    ];
    for codec in Compression::ALL {
        let code = |second| {
            refusal(holding(codec, 2, &[first, second].concat()), RULES).map(|found| found.0)
        };
        assert_eq!(code(&[16, 0, 0, 2, 1, 1, 2, 0, 1]), None);
        for (fault, second) in cases {
            assert_eq!(code(second), Some(InvalidRecord), "{fault} in {codec:?}");
        }
    }
}

#[test]
fn bounded_validation_gives_up_only_on_large_compressed_batches() {
    let large = |codec| {
        let mut builder = BatchBuilder::new(codec);
        builder.push(NOW, None, Some(&[0; 900_000]), &[]);
        builder.finish()
    };
    let within =
        |batch| validate_within(batch, &RULES, NOW, 100_000).map(|verdict| verdict.is_ok());
    assert_eq!(within(large(Compression::None)), Some(true));
    for codec in CODECS {
        let batch = large(codec);
        assert_eq!(within_memory(400_000, || within(batch.clone())), None);
        assert_eq!(refusal(batch, RULES), None);
        assert_eq!(within(timed(codec, &[NOW])), Some(true));
        assert_eq!(within(holding(codec, 1, b"junk")), Some(false));
    }
    let all_work_and_no_output = edited(&timed(Compression::Gzip, &[NOW]), |_, body| {
        let mut empty_member = Vec::new();
        Compression::Gzip.compress(b"", &mut empty_member);
        body.extend(empty_member.repeat(10_000));
    });
    assert_eq!(within(all_work_and_no_output), None);
}

#[test]
fn a_batch_that_decompresses_past_the_limit_is_too_large() {
    let bomb = edited(&timed(Compression::Zstd, &[NOW]), |_, body| {
        body.clear();
        Compression::Zstd.compress(&vec![0; 1 << 20], body);
        *body = body.repeat(4096);
    });
    // The counter sees a growing buffer twice: at its old size and at its new one.
    let found = within_memory(2 * MAX_DECOMPRESSED_BYTES + 1024, || refusal(bomb, RULES));
    assert_eq!(found, Some((MessageTooLarge, None)));
}

#[test]
fn whatever_is_accepted_can_be_read_and_agrees_with_its_header() {
    let plain = timed(Compression::None, &[5, 900, 7]).slice(HEADER_BYTES..);
    for codec in Compression::ALL {
        let good = timed(codec, &[5, 900, 7]);
        let mut accepted = 0;
        for_seeds(4000, |rng| {
            let input = match rng.u8(..6) {
                0 => arbitrary(rng, 200).into(),
                1 => mutate(rng, &good).into(),
                2 => with_length_and_crc_repaired(mutate(rng, &good)),
                3 => holding(codec, rng.usize(1..3), &arbitrary(rng, 30)),
                _ => holding(codec, 3, &mutate(rng, &plain)),
            };
            let (verdict, listed) = within_memory(1 << 20, || {
                let found = first_at_or_after(&input, 6, Offset(0));
                assert!(found.is_err() || verify(&input).is_ok());
                (
                    validate(input.clone(), &RULES, NOW),
                    Batch::parse(input).and_then(|batch| batch.records()),
                )
            });
            let Ok(batch) = verdict else { return };
            accepted += 1;
            let records = Batch::parse(stored(&batch)).unwrap().records().unwrap();
            assert_eq!(records.len(), listed.unwrap().len());
            assert!(
                records.iter().map(|record| record.offset.0).eq(0..batch.header.end_offset().0)
            );
            let max_timestamp = records.iter().map(|record| record.timestamp).fold(-1, i64::max);
            assert_eq!(batch.header.max_timestamp, max_timestamp);
        });
        assert!(accepted > 50, "only {accepted} mutations of {codec:?} got through");
    }
}

fn with_length_and_crc_repaired(mut bytes: Vec<u8>) -> Bytes {
    if bytes.len() >= HEADER_BYTES {
        let length = bytes.len() as u32 - 12;
        let crc = crc_fast::crc32_iscsi(&bytes[21..]);
        bytes[8..12].copy_from_slice(&length.to_be_bytes());
        bytes[17..21].copy_from_slice(&crc.to_be_bytes());
    }
    bytes.into()
}
