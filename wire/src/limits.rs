//! The bounds on what a peer's bytes can make this crate allocate.

/// The most that one batch may hold once decompressed. It is above Kafka's largest default frame
/// (100 MiB), so whatever could be sent plain can be sent compressed.
pub const MAX_DECOMPRESSED_BYTES: usize = 128 << 20;

/// The decompression memory that a thread keeps between batches, for its output buffer and again
/// for its zstd context. It covers a batch of the default maximum size at an ordinary ratio.
pub const RETAINED_SCRATCH_BYTES: usize = 4 << 20;

/// The least free space that a streaming decoder is given: a whole batch of Java's default size.
pub(crate) const MIN_OUTPUT_STEP_BYTES: usize = 16 << 10;

/// Larger batches are recompressed at no more than the codec's default level. Beyond this size
/// zstd's highest levels take many seconds and hundreds of megabytes.
pub(crate) const MAX_BYTES_AT_HIGH_LEVEL: usize = 4 << 20;

/// The largest zstd window, as a power of two. Consumers refuse larger ones by default, so such a
/// batch could never be read. Only as much of a window is touched as the batch decompresses to.
pub(crate) const MAX_ZSTD_WINDOW_LOG: u32 = 27;

/// The most fields (numbers, lengths and strings) in one request. A field can reserve up to 200
/// bytes of memory however few it took on the wire, so the size of the frame is no bound. This is
/// enough for a Fetch of 130,000 partitions or a Produce to 200,000.
pub const MAX_REQUEST_FIELDS: usize = 1 << 20;

/// The most fields in one response: the metadata of a million partitions with three replicas.
pub(crate) const MAX_RESPONSE_FIELDS: usize = 16 << 20;

/// The most fields in a header. It has five of its own, and no tagged field is defined.
pub const MAX_HEADER_FIELDS: usize = 256;

/// Array lengths up to this one are believed unchecked, which risks about 100 KiB. Tags and most
/// partition numbers lie below it, and so are not mistaken for lengths that need checking.
pub(crate) const TRUSTED_ARRAY_LENGTH: usize = 1024;

/// The records of a batch that compaction is shown together: more than the cache misses that a CPU
/// can have in flight.
pub(crate) const KEYED_RECORDS_AT_ONCE: usize = 64;

/// A Produce whose partitions hold less than this on average is copied into one piece, which costs
/// less than sending its pieces apart.
pub(crate) const MIN_UNCOPIED_RECORDS_BYTES: usize = 2 << 10;

/// A Hello holds one text and a few numbers. This is all that a stranger can make a node reserve.
pub const MAX_HELLO_HEADER_BYTES: usize = 8 << 10;

/// It fits a change of the in-sync set, with seven members, of every partition that a node can hold.
pub const MAX_CONTROL_HEADER_BYTES: usize = 32 << 20;

/// Decoding a data frame holds up its shard. This bounds for how long.
pub const MAX_DATA_MESSAGES: usize = 4096;

/// It fits the most messages of the largest kind, so that a sender need only count them.
pub const MAX_DATA_HEADER_BYTES: usize = 256 * MAX_DATA_MESSAGES;

/// What follows the header of a peer's frame. It fits the largest batch that recompression can make,
/// and a forwarded request of Kafka's largest default size.
pub const MAX_PEER_PAYLOAD_BYTES: usize = 256 << 20;

/// Any other list in a peer's message. It is above the most partitions that a node can hold.
pub const MAX_PEER_LIST_ITEMS: usize = 128 << 10;

/// An address, a rack, a cluster's id or the reason for a refusal.
pub const MAX_PEER_TEXT_BYTES: usize = 4 << 10;

/// How deeply a header's tables may nest. The members in a Raft entry, at 9, lie deepest.
pub(crate) const MAX_PEER_TABLE_DEPTH: usize = 12;

/// A table takes 4 bytes, and the reference to it 4 more. A header with more tables than that allows
/// refers to some of them many times over.
pub(crate) const MIN_PEER_TABLE_BYTES: usize = 8;

/// How often the verifier may visit a header's bytes, on average. Shared vtables bring an honest
/// header to about 3; one that refers to a list or a text many times over goes beyond.
pub(crate) const MAX_PEER_HEADER_VISITS: usize = 8;

/// Kafka's range. Fewer make a stolen credential cheap to crack, and more make a login a burden.
pub const SCRAM_ITERATIONS: std::ops::RangeInclusive<u32> = 4096..=16384;

/// Of a SCRAM salt or nonce: as many letters and digits as Kafka draws, for 130 bits.
pub const SCRAM_RANDOM_BYTES: usize = 26;
