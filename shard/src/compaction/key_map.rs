//! The latest offset of each key, in a table whose size is fixed when it is made.
//!
//! A key is known by its SipHash-2-4 under a random 128-bit secret that never leaves the process, so
//! nobody can aim at a collision. 32 bits of the hash choose a slot, and the other 96 are stored.

use std::hint::black_box;

use corelog_wire::Offset;
use corelog_wire::batch::Keyed;
use siphasher::sip128::SipHasher24;

/// A slot has 96 bits of hash, then the offset's distance from `base` plus one. Zero is empty.
const SLOT_BYTES: usize = size_of::<u128>();
const LOW_BITS: u128 = u32::MAX as u128;
const LINE_SLOTS: usize = 64 / SLOT_BYTES;

pub(crate) struct KeyMap {
    hasher: SipHasher24,
    slots: Vec<u128>,
    keys: usize,
    /// The first offset that was put.
    base: Offset,
}

#[derive(Clone, Copy)]
pub(crate) struct KeyHash(u128);

impl KeyMap {
    /// The size of a map for this many records, up to `max_bytes`.
    pub fn bytes_for(records: u64, max_bytes: usize) -> usize {
        let slots = records.saturating_mul(2).min((max_bytes / SLOT_BYTES) as u64);
        slots.clamp(2, u32::MAX.into()) as usize * SLOT_BYTES
    }

    pub fn new(bytes: usize, secret: [u64; 2]) -> KeyMap {
        let hasher = SipHasher24::new_with_keys(secret[0], secret[1]);
        KeyMap { hasher, slots: vec![0; bytes / SLOT_BYTES], keys: 0, base: Offset(0) }
    }

    pub fn clear(&mut self) {
        self.slots.fill(0);
        self.keys = 0;
    }

    /// Replaces `hashes` with those of the records' keys, and brings their slots into the cache.
    pub fn hash_all(&self, records: &[Keyed<'_>], hashes: &mut Vec<Option<KeyHash>>) {
        hashes.clear();
        hashes.extend(records.iter().map(|record| record.key.map(|key| self.hash(key))));
        // These loads depend on nothing, so their cache misses overlap. A probe's would not.
        let load = |at: usize| self.slots.get(at).copied().unwrap_or(0);
        let homes = hashes.iter().flatten().map(|&hash| self.home(hash));
        let three_lines = |at| load(at) ^ load(at + LINE_SLOTS) ^ load(at + 2 * LINE_SLOTS);
        black_box(homes.fold(0, |all, at| all ^ three_lines(at)));
    }

    fn hash(&self, key: &[u8]) -> KeyHash {
        KeyHash(self.hasher.hash(key).as_u128())
    }

    /// Offsets must rise from call to call. False, with nothing changed, if there is no room for the
    /// key or its offset. An empty map always has room.
    pub fn put(&mut self, hash: KeyHash, offset: Offset) -> bool {
        if self.keys == 0 {
            self.base = offset;
        }
        let Ok(distance) = u32::try_from(offset - self.base + 1) else { return false };
        let at = self.find(hash);
        if self.slots[at] == 0 {
            // Probes grow long when a table is fuller than this.
            if self.keys >= self.slots.len() * 4 / 5 {
                return false;
            }
            self.keys += 1;
        }
        self.slots[at] = hash.0 & !LOW_BITS | u128::from(distance);
        true
    }

    pub fn latest(&self, hash: KeyHash) -> Option<Offset> {
        let slot = self.slots[self.find(hash)];
        (slot != 0).then(|| self.base + (i64::from(slot as u32) - 1))
    }

    fn home(&self, hash: KeyHash) -> usize {
        ((u64::from(hash.0 as u32) * self.slots.len() as u64) >> 32) as usize
    }

    /// The key's slot, or the empty one where it would go.
    fn find(&self, hash: KeyHash) -> usize {
        let mut at = self.home(hash);
        while self.slots[at] != 0 && (self.slots[at] ^ hash.0) > LOW_BITS {
            at = if at + 1 == self.slots.len() { 0 } else { at + 1 };
        }
        at
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_full_map_takes_no_new_key_and_still_follows_the_known() {
        let mut map = KeyMap::new(KeyMap::bytes_for(u64::MAX, 1000 * SLOT_BYTES), [1, 2]);
        let hashes: Vec<_> = (0..900_u32).map(|key| map.hash(&key.to_le_bytes())).collect();
        let taken = (50..).zip(&hashes).filter(|&(at, &hash)| map.put(hash, Offset(at))).count();
        assert_eq!(taken, 800);
        assert!(map.put(hashes[0], Offset(2000)));
        assert_eq!(map.latest(hashes[0]), Some(Offset(2000)));
        for (key, &hash) in (0..).zip(&hashes).skip(1) {
            assert_eq!(map.latest(hash), (key < 800).then_some(Offset(50 + key)));
        }
    }

    #[test]
    fn an_offset_too_far_from_the_first_waits_for_an_empty_map() {
        let mut map = KeyMap::new(KeyMap::bytes_for(0, 0), [1, 2]);
        let (hash, far) = (map.hash(b"key"), Offset(7 + i64::from(u32::MAX)));
        assert!(map.put(hash, Offset(7)) && map.put(hash, far + -1) && !map.put(hash, far));
        assert_eq!(map.latest(hash), Some(far + -1));
        map.clear();
        assert!(map.put(hash, far));
        assert_eq!(map.latest(hash), Some(far));
    }
}
