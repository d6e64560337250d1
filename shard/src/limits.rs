//! The bounds of a shard's storage, each with its reason.
//!
//! `BLOCK_BYTES`, `INDEX_INTERVAL_BYTES` and `PAGE_MARKS` are also part of the format on disk. No
//! file records them, so a change needs a new format version.

use std::time::Duration;

/// The unit of O_DIRECT transfers, and the most that a torn write garbles around what it names.
pub const BLOCK_BYTES: usize = 4096;

/// Bytes that a shard commits, by either path, between a partition's oldest unchecked entry and
/// its checkpoint. A start reads them again, so this bounds its time.
pub const REPLAY_BYTES: u64 = 256 << 20;

/// The largest journal write, and the most that one partition gathers for a flush. Past a few
/// MiB a write gains no bandwidth and only delays the acknowledgements that wait for it.
pub(crate) const FLUSH_BYTES: usize = 4 << 20;

/// A partition's journaled bytes go to its segment in pieces of about this size. A frame may have
/// to wait for one, and a smaller one would cost more in metadata than in data.
pub(crate) const WRITE_BACK_BYTES: usize = 512 << 10;

/// What a new journal is filled with between two frames, which may have to wait for it.
pub(crate) const ZEROS_BYTES: usize = if cfg!(test) { 32 << 10 } else { 512 << 10 };

/// Partitions in one journal write. The next write repeats their headers, in room kept for it.
pub(crate) const FRAME_ENTRIES: usize = 1024;

/// Segment writes and checkpoints in flight on a shard: enough to fill an NVMe queue.
pub(crate) const CONCURRENT_WRITES: usize = 32;

/// A write counts as one more of those for each time that it has this size, which bounds their
/// buffers.
pub(crate) const WRITE_SLOT_BYTES: usize = if cfg!(test) { 16 << 10 } else { 512 << 10 };

/// Of those, checkpoints. The rest of the queue stays free for flushes that clients wait for.
pub(crate) const CONCURRENT_CHECKPOINTS: usize = 8;

/// The kernel's threads for a shard's file operations that block. A write that makes a file longer
/// holds one to its end, and the kernel's own bound can be as low as one.
pub(crate) const RING_WORKERS: u32 = CONCURRENT_WRITES as u32 + 8;

/// Partitions that a start recovers at once, each with one [`SCAN_BYTES`] buffer.
pub(crate) const CONCURRENT_RECOVERIES: usize = 16;

/// One read of a scan over a journal or a segment.
pub(crate) const SCAN_BYTES: usize = 32 * INDEX_INTERVAL_BYTES as usize;

/// Those reads in flight while a journal is searched.
pub(crate) const CONCURRENT_SCANS: usize = 4;

/// The distance between index marks. A read from disk takes whole intervals.
pub(crate) const INDEX_INTERVAL_BYTES: u64 = if cfg!(test) { 1 << 10 } else { 32 << 10 };

/// Marks in an index page: as many as fit a block at their longest encoding. The simulation takes
/// fewer, and a shorter interval, so that its small logs have indexes of many pages.
pub(crate) const PAGE_MARKS: usize = if cfg!(test) { 8 } else { 112 };

/// Index pages that a shard keeps: 4 MiB, which cover at least 3.5 GiB of segments.
pub(crate) const CACHED_PAGES: usize = if cfg!(test) { 4 } else { 1024 };

/// Batches in memory are grouped into runs of about this size, so that finding an offset walks
/// few headers and a send takes few slices.
pub(crate) const CHUNK_BYTES: usize = 2 * INDEX_INTERVAL_BYTES as usize;

/// What the read path takes from disk at a time for a sequential reader. Small O_DIRECT reads run
/// at a tenth of the device's rate.
pub(crate) const READ_AHEAD_BYTES: usize = 32 * INDEX_INTERVAL_BYTES as usize;

/// The most that one read from disk takes, unless a single batch is larger.
pub(crate) const READ_BYTES: usize = 4 << 20;

/// What a shard has the disk read at once: the first figure while it also writes, since each step
/// of a synced write waits behind those reads, and otherwise the second.
pub(crate) const READ_QUEUE_BYTES: (usize, usize) = (512 << 10, 8 << 20);

/// Ranges that wait in that queue to be read ahead of their splices. Further ones are not.
pub(crate) const CONCURRENT_PREFETCHES: usize = 16;

/// A read of up to this size, such as of an index page, does not wait for room in that queue.
pub(crate) const SMALL_READ_BYTES: usize = 64 << 10;

/// After this long without a write, reads have the disk to themselves.
pub(crate) const WRITES_PAUSED_AFTER: Duration = Duration::from_millis(200);

/// Below this a splice costs more in opens and wake-ups than the copy that it saves.
pub(crate) const MIN_SPLICE_BYTES: u64 = 2 * INDEX_INTERVAL_BYTES;

/// Batches remembered per producer: as many as Kafka's clients keep in flight.
pub(crate) const PRODUCER_BATCHES: usize = 5;

/// That many are remembered for each of this many leader epochs: enough for a failover and a return.
pub(crate) const PRODUCER_LEADER_EPOCHS: usize = 3;

/// Producers remembered per partition. Every checkpoint stores them all.
pub(crate) const PARTITION_PRODUCERS: usize = 8192;

/// Producers of which a partition remembers, in memory, the last batch that it turned away.
pub(crate) const TURNED_AWAY_PRODUCERS: usize = 1024;

/// Compaction gives a batch with more bytes, before or after decompression, to another thread.
/// gzip takes about 2 ms to compress this much.
pub(crate) const INLINE_BATCH_BYTES: usize = if cfg!(test) { 2 << 10 } else { 128 << 10 };

/// Compaction rests after it has worked for this long.
pub(crate) const COMPACTION_TURN_MS: u64 = 20;

/// A shard with an append or a read this often is busy, and compaction rests for longer.
pub(crate) const BUSY_REQUEST_MS: u64 = 5;

/// The passes whose tombstones a partition tells apart by age. Past that, some stay longer.
pub(crate) const TOMBSTONE_AGES: usize = 32;

/// How often a removal looks whether the reads of its segments have ended.
pub(crate) const READERS_POLL_INTERVAL: Duration = Duration::from_millis(5);

/// After this long without a write, an empty one records that the last was synced.
pub(crate) const SEAL_AFTER: Duration = Duration::from_millis(100);

/// After this long without a write, a shard checkpoints everything and closes its files.
pub(crate) const DRAIN_AFTER: Duration = Duration::from_secs(30);

/// How long a stop spends on checkpoints. What is left stays in the journal for the next start.
pub(crate) const STOP_WITHIN: Duration = Duration::from_secs(5);

/// How stale the figure for free space may be, and the pause before a write that found no space is
/// tried again.
pub(crate) const SPACE_CHECK_INTERVAL: Duration = Duration::from_millis(100);

/// Bytes that a shard accepts between two looks at the free space.
pub(crate) const SPACE_CHECK_BYTES: u64 = 8 << 20;

/// What a partition's first checkpoint takes beyond its records: a directory, two copies of the
/// checkpoint, and a last block.
pub(crate) const PARTITION_OVERHEAD_BYTES: u64 = 4 * BLOCK_BYTES as u64;

/// How often recovery waits for released space: XFS frees a removed file in the background.
pub(crate) const RECOVERY_SPACE_ATTEMPTS: u32 = 20;

/// The pause before a partition that met an I/O error is recovered, doubling to the second figure.
pub(crate) const REPAIR_BACKOFF: (Duration, Duration) =
    (Duration::from_millis(100), Duration::from_secs(30));

/// A fault that lasts, or that a client can repeat, is logged once in this time for each file.
pub(crate) const LOG_INTERVAL: Duration = Duration::from_secs(60);

/// The files that one kind of fault is logged for in that time.
pub(crate) const LOGGED_FILES: usize = 256;

/// What a frame to a peer gathers before it is sent. One read may go beyond. A larger frame would
/// only delay the follower's first write.
pub(crate) const PEER_FRAME_BYTES: u64 = 1 << 20;

/// Reads from disk that a shard has under way for one peer.
pub(crate) const PEER_DISK_READS: usize = 4;

/// How much of its rate a catch-up can save up while it reads nothing.
pub(crate) const CATCH_UP_BURST: Duration = Duration::from_millis(100);

/// A node that is restarted more often than `log.scrub.interval.ms` must still be scrubbed.
pub(crate) const FIRST_SCRUB_WITHIN: Duration = Duration::from_secs(60);

/// The shortest pause of the scrub, so that a high rate does not mean many wake-ups.
pub(crate) const SCRUB_STEP: Duration = Duration::from_millis(10);

/// The pause after a segment could not be mended, doubling to the second figure.
pub(crate) const MEND_BACKOFF: (Duration, Duration) =
    (Duration::from_millis(50), Duration::from_secs(5));

/// How long a replica that mends waits for a peer's answer before it asks the next.
pub(crate) const SUPPLY_WITHIN: Duration = Duration::from_secs(2);

/// Reads that a shard has under way for replicas that mend, of about [`SCAN_BYTES`] each.
pub(crate) const CONCURRENT_SUPPLIES: usize = 4;

/// How long a leader waits for damaged records to be committed before it gives up the partition.
/// Followers that have them say so within moments, and those that lack them never get them.
pub(crate) const UNCOMMITTED_DAMAGE_WAIT: Duration = Duration::from_secs(5);

/// How long a node with peers holds back its start after it has cut a journal's last write, so that
/// after an outage of all nodes one that cut nothing is elected. The write may have been damaged.
pub(crate) const TORN_WRITE_PAUSE: Duration = Duration::from_secs(3);

/// The calls in one frame. They go ahead of its batches.
pub(crate) const PEER_FRAME_CALLS: usize = 128;
