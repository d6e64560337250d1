//! gzip, with any number of members.

use std::io::{Read, Write};

use flate2::bufread::MultiGzDecoder;
use flate2::write::GzEncoder;

use super::{Compression, DecompressError, Output};

pub(super) const DEFAULT_LEVEL: i32 = 6;

pub(super) fn compress(level: i32, plain: &[u8], out: &mut Vec<u8>) {
    let mut encoder = GzEncoder::new(out, flate2::Compression::new(level.clamp(1, 9) as u32));
    encoder.write_all(plain).and_then(|()| encoder.try_finish()).expect("a Vec takes every write");
}

pub(super) fn decompress(input: &[u8], output: &mut Output) -> Result<(), DecompressError> {
    // flate2 ties a gzip decoder to the lifetime of its input, so this one cannot be kept.
    let mut decoder = MultiGzDecoder::new(input);
    loop {
        match decoder.read(output.step()) {
            Ok(0) => return Ok(()),
            Ok(bytes) => output.advance(bytes)?,
            Err(_) => return Err(DecompressError::Malformed(Compression::Gzip)),
        }
    }
}
