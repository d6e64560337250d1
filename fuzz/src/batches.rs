//! Record batches. Whatever a produce may store, every later reader must be able to read.

use bytes::Bytes;
use corelog_wire::Offset;
use corelog_wire::batch::{
    self, Batch, BatchBuilder, BatchHeader, Encoding, HEADER_BYTES, Rules, TimestampType,
};
use corelog_wire::compression::Compression;

const MAX_BYTES: usize = 1 << 20;

/// The first byte says whether the rest is a batch as it is, a body, or records to compress.
pub fn check(input: &[u8]) {
    let [how, count, rest @ ..] = input else { return };
    let codec = Compression::from_id((how % 8).into()).unwrap_or(Compression::None);
    let mut template = BatchBuilder::new(codec);
    (0..=count % 4).for_each(|_| template.push(0, None, None, &[]));
    let (mut header, mut body) = (BatchHeader::parse(&template.finish()).unwrap(), Vec::new());
    match (how / 8 % 4, BatchHeader::parse(rest)) {
        (0, _) => return validate(Bytes::copy_from_slice(rest)),
        (1, Ok(own)) => (header, body) = (own, rest[HEADER_BYTES..].to_vec()),
        (2, _) => body.extend(rest),
        _ => codec.compress(rest, &mut body),
    }
    header.size_bytes = HEADER_BYTES + body.len();
    header.seal(&body);
    validate([&header.encode()[..], &body].concat().into());
}

fn validate(bytes: Bytes) {
    let rules = Rules {
        max_batch_bytes: MAX_BYTES,
        timestamp_type: TimestampType::CreateTime,
        timestamp_before_max_ms: i64::MAX,
        timestamp_after_max_ms: i64::MAX,
        require_keys: false,
        allow_zstd: true,
    };
    let Some(verdict) = batch::validate_within(bytes.clone(), &rules, 0, MAX_BYTES) else { return };
    let Ok(mut valid) = verdict else {
        // A consumer may get it from another broker.
        return drop(Batch::parse(bytes).map(|batch| batch.records()));
    };
    valid.header.base_offset = Offset(7);
    let records = valid.records().unwrap();
    assert_eq!(records.len(), valid.header.record_count as usize);
    let stored = [&valid.header.encode()[..], &valid.body].concat();
    batch::verify(&stored).unwrap();
    batch::first_at_or_after(&stored, valid.header.max_timestamp, Offset(0)).unwrap();
    let to = Encoding { codec: Compression::Lz4, level: None };
    assert_eq!(batch::recompress(&valid, to, 2 * MAX_BYTES).unwrap().records().unwrap(), records);
    let mut compacted = Vec::new();
    let kept =
        batch::retain(&stored, MAX_BYTES, &mut compacted, |some| some.retain(|it| it.offset.0 > 7));
    assert_eq!(kept.unwrap() as usize, records.len() - 1);
    assert_eq!(Batch::parse(compacted.into()).unwrap().records().unwrap(), records[1..]);
}
