//! Snappy: one raw block, as librdkafka writes it, or blocks in xerial's framing, as Java does.

use super::{Compression, DecompressError, Output};

const XERIAL_MAGIC: &[u8] = b"\x82SNAPPY\0";
/// The format's version, then the oldest version that can read it.
const XERIAL_VERSIONS: [u8; 8] = [0, 0, 0, 1, 0, 0, 0, 1];
const XERIAL_BLOCK_BYTES: usize = 32 << 10;
/// Snappy's densest element makes 64 bytes of 3, so a block that claims more is lying.
const MAX_EXPANSION: usize = 22;
const MALFORMED: DecompressError = DecompressError::Malformed(Compression::Snappy);

pub(super) fn compress(plain: &[u8], out: &mut Vec<u8>) {
    out.extend_from_slice(XERIAL_MAGIC);
    out.extend_from_slice(&XERIAL_VERSIONS);
    let mut encoder = snap::raw::Encoder::new();
    for piece in plain.chunks(XERIAL_BLOCK_BYTES) {
        let start = out.len() + 4;
        out.resize(start + snap::raw::max_compress_len(piece.len()), 0);
        let bytes = encoder.compress(piece, &mut out[start..]).expect("room for the worst case");
        out[start - 4..start].copy_from_slice(&(bytes as u32).to_be_bytes());
        out.truncate(start + bytes);
    }
}

pub(super) fn decompress(input: &[u8], output: &mut Output) -> Result<(), DecompressError> {
    let Some(framed) = input.strip_prefix(XERIAL_MAGIC) else {
        return decompress_block(input, output);
    };
    let mut blocks = framed.get(XERIAL_VERSIONS.len()..).ok_or(MALFORMED)?;
    while !blocks.is_empty() {
        let (length, rest) = blocks.split_first_chunk().ok_or(MALFORMED)?;
        let length = u32::from_be_bytes(*length) as usize;
        let (block, rest) = rest.split_at_checked(length).ok_or(MALFORMED)?;
        decompress_block(block, output)?;
        blocks = rest;
    }
    Ok(())
}

fn decompress_block(block: &[u8], output: &mut Output) -> Result<(), DecompressError> {
    let claimed_bytes = snap::raw::decompress_len(block).map_err(|_| MALFORMED)?;
    if claimed_bytes > block.len().saturating_mul(MAX_EXPANSION) {
        return Err(MALFORMED);
    }
    let space = output.exactly(claimed_bytes)?;
    let bytes = snap::raw::Decoder::new().decompress(block, space).map_err(|_| MALFORMED)?;
    output.advance(bytes)
}
