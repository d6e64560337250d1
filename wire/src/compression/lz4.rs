//! LZ4's frame format, as far as Kafka's Java client reads it: one frame of independent blocks.
//!
//! The frame is walked here, because lz4_flex's frame reader allocates buffers of the size that
//! the sender names, and takes a frame that has no end mark, which consumers do not.

use std::io::Write;

use bytes::Buf;
use lz4_flex::block;
use lz4_flex::frame::{BlockSize, FrameEncoder, FrameInfo};
use twox_hash::XxHash32;

use super::{Compression, DecompressError, Output};

const MAGIC: [u8; 4] = 0x184d_2204_u32.to_le_bytes();
/// Version 1 with independent blocks. Of the other flags, only the three below may be set.
const REQUIRED_FLAGS: u8 = 0b0110_0000;
const BLOCK_CHECKSUMS: u8 = 0b0001_0000;
const CONTENT_SIZE: u8 = 0b0000_1000;
const CONTENT_CHECKSUM: u8 = 0b0000_0100;
/// Set in a block's length if the block is stored plain.
const STORED: u32 = 1 << 31;
/// One more byte of a match's length adds at most this many bytes of output.
const MAX_EXPANSION: usize = 255;
const MALFORMED: DecompressError = DecompressError::Malformed(Compression::Lz4);

pub(super) fn compress(plain: &[u8], out: &mut Vec<u8>) {
    let info = FrameInfo::new().block_size(BlockSize::Max64KB);
    let mut encoder = FrameEncoder::with_frame_info(info, out);
    encoder.write_all(plain).expect("a Vec takes every write");
    encoder.finish().expect("a Vec takes every write");
}

pub(super) fn decompress(input: &[u8], output: &mut Output) -> Result<(), DecompressError> {
    let mut input = input.strip_prefix(&MAGIC).ok_or(MALFORMED)?;
    let frame = Descriptor::take(&mut input).ok_or(MALFORMED)?;
    loop {
        let length = input.try_get_u32_le().map_err(|_| MALFORMED)?;
        let block_bytes = (length & !STORED) as usize;
        if length == 0 {
            break;
        }
        // Java takes an empty stored block for the end mark, and other readers do not.
        if block_bytes == 0 || block_bytes > frame.max_block_bytes {
            return Err(MALFORMED);
        }
        let block = input.split_off(..block_bytes).ok_or(MALFORMED)?;
        if frame.flags & BLOCK_CHECKSUMS != 0 {
            take_checksum(&mut input, block)?;
        }
        if length & STORED == 0 {
            decompress_block(block, frame.max_block_bytes, output)?;
        } else {
            output.exactly(block_bytes)?.copy_from_slice(block);
            output.advance(block_bytes)?;
        }
    }
    if frame.flags & CONTENT_CHECKSUM != 0 {
        take_checksum(&mut input, output.filled())?;
    }
    let size_is_true =
        frame.content_bytes.is_none_or(|bytes| bytes == output.filled().len() as u64);
    if size_is_true && input.is_empty() { Ok(()) } else { Err(MALFORMED) }
}

struct Descriptor {
    flags: u8,
    max_block_bytes: usize,
    content_bytes: Option<u64>,
}

impl Descriptor {
    fn take(input: &mut &[u8]) -> Option<Descriptor> {
        let start = *input;
        let flags = input.try_get_u8().ok()?;
        if flags & !(BLOCK_CHECKSUMS | CONTENT_SIZE | CONTENT_CHECKSUM) != REQUIRED_FLAGS {
            return None;
        }
        let max_block_bytes = match input.try_get_u8().ok()? {
            0x40 => 64 << 10,
            0x50 => 256 << 10,
            0x60 => 1 << 20,
            0x70 => 4 << 20,
            _ => return None,
        };
        let content_bytes = match flags & CONTENT_SIZE {
            0 => None,
            // The reference library reads a size of zero as unknown.
            _ => Some(input.try_get_u64_le().ok()?).filter(|&bytes| bytes != 0),
        };
        let checksum = (XxHash32::oneshot(0, &start[..start.len() - input.len()]) >> 8) as u8;
        (input.try_get_u8().ok()? == checksum).then_some(Descriptor {
            flags,
            max_block_bytes,
            content_bytes,
        })
    }
}

fn take_checksum(input: &mut &[u8], covered: &[u8]) -> Result<(), DecompressError> {
    match input.try_get_u32_le() {
        Ok(checksum) if checksum == XxHash32::oneshot(0, covered) => Ok(()),
        _ => Err(MALFORMED),
    }
}

fn decompress_block(
    block: &[u8],
    max_block_bytes: usize,
    output: &mut Output,
) -> Result<(), DecompressError> {
    let worst_case_bytes = max_block_bytes.min(block.len() * MAX_EXPANSION);
    let space = output.up_to(worst_case_bytes);
    let cut_by_the_bound = space.len() < worst_case_bytes;
    match block::decompress_into(block, space) {
        Ok(bytes) => output.advance(bytes),
        Err(block::DecompressError::OutputTooSmall { .. }) if cut_by_the_bound => {
            Err(output.too_large())
        }
        Err(_) => Err(MALFORMED),
    }
}
