//! Block-aligned buffers, recycled by the thread that drops them.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::mem;

use bytes::Bytes;

use crate::limits::BLOCK_BYTES;

pub(crate) fn align_down(position: u64) -> u64 {
    position - position % BLOCK_BYTES as u64
}

pub(crate) fn align_up(position: u64) -> u64 {
    position.next_multiple_of(BLOCK_BYTES as u64)
}

/// A buffer that starts on a block boundary and is filled from the front.
pub struct Buffer {
    /// One block longer than the capacity, so that it holds an aligned run of that size.
    memory: Vec<u8>,
    start: usize,
    len: usize,
}

impl Buffer {
    pub fn with_capacity(bytes: usize) -> Buffer {
        let size = Self::capacity_for(bytes) + BLOCK_BYTES;
        let memory = POOL.with_borrow_mut(|pool| pool.take(size)).unwrap_or_else(|| vec![0; size]);
        let start = memory.as_ptr().align_offset(BLOCK_BYTES);
        Buffer { memory, start, len: 0 }
    }

    /// What a request for `bytes` takes: four sizes per doubling, so at most a quarter is waste.
    pub fn capacity_for(bytes: usize) -> usize {
        let step = (bytes.next_power_of_two() / 8).max(BLOCK_BYTES);
        bytes.max(1).next_multiple_of(step)
    }

    pub fn extend(&mut self, bytes: &[u8]) {
        self.unfilled()[..bytes.len()].copy_from_slice(bytes);
        self.len += bytes.len();
    }

    /// The room after what is filled. It holds whatever an earlier use left there.
    pub fn unfilled(&mut self) -> &mut [u8] {
        let end = self.start + self.memory.len() - BLOCK_BYTES;
        &mut self.memory[self.start + self.len..end]
    }

    /// Counts `bytes` of [`Self::unfilled`] as filled.
    pub fn advance(&mut self, bytes: usize) {
        assert!(bytes <= self.unfilled().len());
        self.len += bytes;
    }

    pub fn filled(&self) -> usize {
        self.len
    }

    pub(crate) fn pad_to_block(&mut self) {
        let padding = self.len.next_multiple_of(BLOCK_BYTES) - self.len;
        self.unfilled()[..padding].fill(0);
        self.len += padding;
    }

    pub fn freeze(self) -> Bytes {
        Bytes::from_owner(self)
    }

    /// `len`, a number of whole blocks, of zeros.
    pub(crate) fn zeros(len: usize) -> Bytes {
        let mut buffer = Buffer::with_capacity(len);
        buffer.unfilled()[..len].fill(0);
        buffer.advance(len);
        buffer.freeze()
    }

    /// `parts`, joined and padded with zeros to whole blocks.
    pub(crate) fn blocks_of(parts: &[&[u8]]) -> Bytes {
        let mut buffer = Buffer::with_capacity(parts.iter().map(|part| part.len()).sum());
        parts.iter().for_each(|part| buffer.extend(part));
        buffer.pad_to_block();
        buffer.freeze()
    }
}

impl AsRef<[u8]> for Buffer {
    fn as_ref(&self) -> &[u8] {
        &self.memory[self.start..self.start + self.len]
    }
}

impl AsMut<[u8]> for Buffer {
    fn as_mut(&mut self) -> &mut [u8] {
        &mut self.memory[self.start..self.start + self.len]
    }
}

impl Drop for Buffer {
    fn drop(&mut self) {
        let memory = mem::take(&mut self.memory);
        // While a thread ends its pool may be gone, and the memory is simply freed.
        let _ = POOL.try_with(|pool| pool.borrow_mut().give(memory));
    }
}

thread_local! {
    static POOL: RefCell<Pool> = RefCell::default();
}

/// Lets this thread keep `max_bytes` of free buffers: a fresh page costs more to touch than to fill.
pub fn keep_idle(max_bytes: usize) {
    POOL.with_borrow_mut(|pool| pool.max_idle_bytes = max_bytes);
}

#[derive(Default)]
struct Pool {
    by_size: BTreeMap<usize, SizeClass>,
    idle_bytes: usize,
    max_idle_bytes: usize,
    takes: u64,
}

#[derive(Default)]
struct SizeClass {
    /// Last in, first out: the last one is the likeliest to be in the CPU's cache.
    free: Vec<Vec<u8>>,
    last_take: u64,
}

impl Pool {
    fn take(&mut self, size: usize) -> Option<Vec<u8>> {
        self.takes += 1;
        let class = self.by_size.entry(size).or_default();
        class.last_take = self.takes;
        let memory = class.free.pop()?;
        self.idle_bytes -= size;
        Some(memory)
    }

    fn give(&mut self, memory: Vec<u8>) {
        if memory.len() > self.max_idle_bytes / 2 {
            return;
        }
        self.idle_bytes += memory.len();
        self.by_size.entry(memory.len()).or_default().free.push(memory);
        while self.idle_bytes > self.max_idle_bytes {
            let stalest = (self.by_size.values_mut())
                .filter(|class| !class.free.is_empty())
                .min_by_key(|class| class.last_take);
            let freed = stalest.and_then(|class| class.free.pop()).expect("idle bytes are listed");
            self.idle_bytes -= freed.len();
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn buffers_are_aligned_and_padded_with_zeros_after_reuse() {
        keep_idle(1 << 20);
        drop(Buffer::blocks_of(&[&[0xff; 8192]]));
        let blocks = Buffer::blocks_of(&[&[1; 4000], &[2; 100]]);
        assert_eq!(blocks.as_ptr().align_offset(BLOCK_BYTES), 0);
        assert_eq!(blocks.len(), 8192);
        assert!(blocks[4100..].iter().all(|&byte| byte == 0));
    }

    #[test]
    fn the_pool_keeps_no_more_than_its_bound() {
        keep_idle(16 << 20);
        let buffers: Vec<_> = (1..80).map(|n| Buffer::with_capacity(n << 14)).collect();
        drop(buffers);
        let idle = POOL.with_borrow(|pool| pool.idle_bytes);
        assert!((8 << 20..=16 << 20).contains(&idle));
    }
}
