//! Puts a batch's records into another codec, for a topic that names one.
//!
//! The records' bytes and every other field of the header stay as they are.

use super::{Batch, BatchError, HEADER_BYTES, Refusal};
use crate::compression::{Compression, DecompressError};
use crate::limits::{MAX_BYTES_AT_HIGH_LEVEL, MAX_DECOMPRESSED_BYTES};

/// How a topic stores its batches.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Encoding {
    pub codec: Compression,
    /// `None` for the codec's default. Only gzip and zstd have levels.
    pub level: Option<i32>,
}

impl Encoding {
    fn has_high_level(self) -> bool {
        self.level.zip(self.codec.default_level()).is_some_and(|(level, usual)| level > usual)
    }
}

/// Returns a validated batch in another encoding, unless it would then exceed `max_batch_bytes`.
pub fn recompress(batch: &Batch, to: Encoding, max_batch_bytes: usize) -> Result<Batch, Refusal> {
    convert(batch, to, max_batch_bytes, MAX_DECOMPRESSED_BYTES)
}

/// [`recompress`] for a thread that must not stall: `None` if the records have more than
/// `max_plain_bytes`, or the level is a slow one.
pub fn recompress_within(
    batch: &Batch,
    to: Encoding,
    max_batch_bytes: usize,
    max_plain_bytes: usize,
) -> Option<Result<Batch, Refusal>> {
    if batch.body.len() > max_plain_bytes || to.has_high_level() {
        return None;
    }
    match convert(batch, to, max_batch_bytes, max_plain_bytes) {
        Err(Refusal::Malformed(BatchError::Decompress(DecompressError::TooLarge { .. }))) => None,
        verdict => Some(verdict),
    }
}

fn convert(
    batch: &Batch,
    to: Encoding,
    max_bytes: usize,
    max_plain_bytes: usize,
) -> Result<Batch, Refusal> {
    let check_size = |body: &[u8]| match HEADER_BYTES + body.len() {
        size_bytes if size_bytes > max_bytes => Err(Refusal::TooLarge { size_bytes, max_bytes }),
        size_bytes => Ok(size_bytes),
    };
    let encode = |plain: &[u8]| {
        if to.codec == Compression::None {
            check_size(plain)?;
        }
        let is_too_costly = to.has_high_level() && plain.len() > MAX_BYTES_AT_HIGH_LEVEL;
        let mut body = Vec::new();
        to.codec.compress_at(to.level.filter(|_| !is_too_costly), plain, &mut body);
        Ok::<_, Refusal>(body.into_boxed_slice())
    };
    let mut header = batch.header;
    let body = (header.compression().with_decompressed(&batch.body, max_plain_bytes, encode))
        .map_err(BatchError::from)??;
    header.size_bytes = check_size(&body)?;
    header.attributes = header.attributes - header.compression() as i16 + to.codec as i16;
    header.seal(&body);
    Ok(Batch { header, body: body.into() })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::ProducerId;
    use crate::batch::BatchBuilder;

    fn sample(codec: Compression, records: usize) -> Batch {
        let mut builder = BatchBuilder::new(codec).producer(ProducerId(7), 1, 20);
        for n in 0..records {
            let value = format!("value {} of {}", n * n % 1009, n % 13);
            builder.push(n as i64, None, Some(value.as_bytes()), &[("header", None)]);
        }
        Batch::parse(builder.finish()).unwrap()
    }

    fn encoding(codec: Compression) -> Encoding {
        Encoding { codec, level: None }
    }

    #[test]
    fn the_result_is_what_a_producer_would_have_sent_in_that_codec() {
        for (from, to) in
            Compression::ALL.into_iter().flat_map(|a| Compression::ALL.map(|b| (a, b)))
        {
            let converted = recompress(&sample(from, 50), encoding(to), usize::MAX).unwrap();
            let expected = sample(to, 50);
            assert_eq!((converted.header, converted.body), (expected.header, expected.body));
        }
    }

    #[test]
    fn the_size_limit_applies_to_the_result() {
        for to in [Compression::None, Compression::Snappy] {
            let (batch, size_bytes) =
                (sample(Compression::Zstd, 500), sample(to, 500).header.size_bytes);
            assert!(recompress(&batch, encoding(to), size_bytes).is_ok());
            let refusal = recompress(&batch, encoding(to), size_bytes - 1).unwrap_err();
            assert_eq!(refusal, Refusal::TooLarge { size_bytes, max_bytes: size_bytes - 1 });
        }
    }

    #[test]
    fn a_higher_level_gives_a_smaller_batch() {
        let batch = sample(Compression::None, 2000);
        for (codec, levels) in [(Compression::Gzip, [1, 9]), (Compression::Zstd, [-131_072, 22])] {
            let [low, high] = levels.map(|level| {
                recompress(&batch, Encoding { codec, level: Some(level) }, usize::MAX).unwrap()
            });
            assert!(high.body.len() < low.body.len());
            assert_eq!(high.records(), low.records());
        }
    }

    #[test]
    fn long_work_is_declined() {
        let plain_bytes = sample(Compression::None, 500).body.len();
        let gzip = encoding(Compression::Gzip);
        for batch in [Compression::None, Compression::Zstd].map(|codec| sample(codec, 500)) {
            let within = |to, bytes| recompress_within(&batch, to, usize::MAX, bytes).is_some();
            assert!(within(gzip, plain_bytes));
            assert!(!within(gzip, plain_bytes - 1));
            assert!(!within(Encoding { level: Some(9), ..gzip }, plain_bytes));
        }
    }
}
