//! Seeded bad input, and a measure of the memory that it makes a parser take.

use fastrand::Rng;

/// Runs `case` once per seed, and names the seed if it fails. `CORELOG_TEST_SCALE` multiplies the
/// number of seeds.
pub fn for_seeds(seeds: u64, mut case: impl FnMut(&mut Rng)) {
    struct Seed(u64);
    impl Drop for Seed {
        fn drop(&mut self) {
            if std::thread::panicking() {
                eprintln!("failed with seed {}", self.0);
            }
        }
    }
    let scale = std::env::var("CORELOG_TEST_SCALE").map_or(1, |scale| scale.parse().unwrap());
    for seed in (0..seeds * scale).map(Seed) {
        case(&mut Rng::with_seed(seed.0));
    }
}

/// Runs `work`, and fails if this thread holds more than `max_bytes` of new memory meanwhile.
/// zstd's context comes from C's allocator and is not counted.
#[track_caller]
pub fn within_memory<T>(max_bytes: usize, work: impl FnOnce() -> T) -> T {
    let mut result = None;
    let peak_bytes = allocation_counter::measure(|| result = Some(work())).bytes_max;
    assert!(peak_bytes <= max_bytes as u64, "took {peak_bytes} bytes, and the cap is {max_bytes}");
    result.unwrap()
}

/// Random bytes, with many of the small values that get a parser past its first lengths.
pub fn arbitrary(rng: &mut Rng, max_bytes: usize) -> Vec<u8> {
    let length = rng.usize(..=max_bytes);
    (0..length).map(|_| if rng.bool() { rng.u8(..3) } else { rng.u8(..) }).collect()
}

/// Makes a few edits of the kinds that break lengths and counts.
pub fn mutate(rng: &mut Rng, original: &[u8]) -> Vec<u8> {
    const EXTREMES: [&[u8]; 7] = [
        &[0x7f, 0xff, 0xff, 0xff],
        &[0xff, 0xff, 0xff, 0xff],
        &[0x00, 0x10, 0x00, 0x00],
        &[0xff, 0xff, 0xff, 0xff, 0x07],
        &[0xff, 0xff, 0x7f],
        &[0x80, 0x80, 0x80, 0x80, 0x80, 0x7f],
        &[0x00],
    ];
    let mut bytes = original.to_vec();
    for _ in 0..rng.usize(1..=3) {
        let at = rng.usize(..=bytes.len());
        let extreme = rng.choice(EXTREMES).unwrap();
        let (removed, inserted) = match rng.u8(..8) {
            0 => (bytes.len(), Vec::new()),
            1 => (rng.usize(1..4), Vec::new()),
            2 => (0, arbitrary(rng, 4)),
            3 => (1, extreme.to_vec()),
            4 | 5 => (extreme.len(), extreme.to_vec()),
            _ => (1, vec![bytes.get(at).unwrap_or(&0) ^ (1 << rng.u8(..8))]),
        };
        bytes.splice(at..bytes.len().min(at + removed), inserted);
    }
    bytes
}
