//! The generator's bounds and fixed intervals.

use std::time::Duration;

/// Far above any real workload file, so that a wrong path is refused before it is read.
pub const MAX_WORKLOAD_FILE_BYTES: u64 = 1 << 20;

/// As many as one Fetch can name.
pub const MAX_PARTITIONS: u64 = 100_000;

/// Each producer and consumer has a connection to each broker.
pub const MAX_CLIENTS: u64 = 10_000;

/// Each producer and each consumer keeps some tens of bytes for each partition.
pub const MAX_CLIENTS_TIMES_PARTITIONS: u64 = 4 << 20;

/// A key and a stamp.
pub const MIN_RECORD_BYTES: u64 = 24;

/// For a record, a batch and a request. Brokers refuse requests of over 100 MiB by default.
pub const MAX_PAYLOAD_BYTES: u64 = 32 << 20;

/// What all producers together may have in flight to one broker, since it is all in memory.
pub const MAX_IN_FLIGHT_BYTES: u64 = 4 << 30;

/// Requests on one connection. More would only wait in a broker's socket.
pub const MAX_IN_FLIGHT: u64 = 1_000;

/// For a total and a backlog: beyond any disk, and far from where counts of bytes overflow.
pub const MAX_TOTAL_BYTES: u64 = 1 << 50;

/// A broker recognises a retry only among a producer's last five batches.
pub const MAX_IDEMPOTENT_IN_FLIGHT: u64 = 5;

/// Keeps a schedule's arithmetic exact enough, and is beyond any one generator.
pub const MAX_RECORDS_PER_SECOND: f64 = 1e9;

/// For any time in a workload. A week's samples take about 100 MB.
pub const MAX_TIME: Duration = Duration::from_secs(7 * 24 * 3600);

/// For a window and a rest: one step of the CPU times in `/proc`.
pub const MIN_MEASURED_TIME: Duration = Duration::from_millis(10);

/// Twice [`FETCH_WAIT`], for which a healthy broker may hold a fetch.
pub const MIN_TIMEOUT: Duration = Duration::from_secs(1);

/// Kafka's controller writes at most 10,000 records for one request, and a partition takes one.
pub const PARTITIONS_PER_CREATION: usize = 5_000;

/// Keeps a request for a first write to each partition at about 100 KB.
pub const PROBES_PER_REQUEST: usize = 1_000;

/// How often the end of a phase, or a broker's return, is looked for.
pub const POLL: Duration = Duration::from_millis(5);

/// Added to a retry's pause for each partition, so that asking for metadata is not itself a load.
pub const RETRY_PAUSE_PER_PARTITION: Duration = Duration::from_micros(10);

/// A broker that has been silent for this long no longer holds up the batches for the others.
pub const STALLED_AFTER: Duration = Duration::from_millis(100);

/// After this much silence from a leader, a producer asks whether it still leads, as the SDK does.
pub const SUSPECT_AFTER: Duration = Duration::from_secs(1);

/// How often a producer with several brokers looks for silence.
pub const SILENCE_CHECK: Duration = Duration::from_millis(50);

/// What all producers together keep for failing brokers, before they stop sending to the others too.
pub const MAX_HELD_BYTES: usize = 256 << 20;

/// The partitions that are probed until one has a new leader. Refusing them all would be a load.
pub const SCOUTS: usize = 16;

/// Between looks at the leaders and in-sync sets, and what each partition adds to that.
pub const WATCH_PAUSE: Duration = Duration::from_millis(100);
pub const WATCH_PAUSE_PER_PARTITION: Duration = Duration::from_micros(200);

/// Flat out, producers wait while a consumer is further behind than this. It is two full fetches.
pub const MAX_CONSUMER_LAG_BYTES: u64 = 32 << 20;

/// Java's `max.partition.fetch.bytes`.
pub const FETCH_PARTITION_BYTES: i32 = 1 << 20;

/// Small enough that the connection reuses the response's buffer.
pub const FETCH_BYTES: i32 = 16 << 20;

/// Java's `fetch.max.wait.ms`.
pub const FETCH_WAIT: Duration = Duration::from_millis(500);

/// Unread batches that the ledger lists one by one, at 48 bytes each. Further ones share entries.
pub const EXACT_LEDGER_ENTRIES: usize = 2 << 20;

/// Entries that some reader has begun cannot be shared. At this many the run is given up.
pub const MAX_LEDGER_ENTRIES: usize = 4 << 20;

/// A saved ledger has about this many entries at most, so that it loads in milliseconds.
pub const SAVED_LEDGER_ENTRIES: usize = 1 << 16;

/// A batch's records were due at different times. Their latencies go into this many groups at most.
pub const LATENCY_GROUPS: u64 = 32;

/// How long after the window a producer goes on sending records that were due within it.
pub const CATCH_UP: Duration = Duration::from_secs(5);

/// How long a high watermark may stay below an acknowledged offset once the producers have stopped.
pub const WATERMARK_WAIT: Duration = Duration::from_secs(10);

/// How long deleting the topic may hold up the report of a failure.
pub const CLEAN_UP_AFTER_FAILURE: Duration = Duration::from_secs(5);

/// In one report: ten colours, solid and dashed. More lines could not be told apart.
pub const MAX_RESULTS: usize = 20;

/// A result grows by under 1 KiB a second, so this holds a run of [`MAX_TIME`].
pub const MAX_RESULT_BYTES: u64 = 768 << 20;
