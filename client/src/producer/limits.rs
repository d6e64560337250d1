//! The producer's bounds, and the defaults of its settings.

use std::time::Duration;

/// As Java's `linger.ms`.
pub const DEFAULT_LINGER: Duration = Duration::from_millis(5);

/// Half of what a topic takes by default. A batch only grows as large as the traffic makes it.
pub const DEFAULT_BATCH_BYTES: usize = 512 << 10;

/// As Java's `max.request.size`, and about what a topic takes by default.
pub const DEFAULT_MAX_RECORD_BYTES: usize = 1 << 20;

/// As Java's `buffer.memory`.
pub const DEFAULT_MEMORY_BYTES: usize = 32 << 20;

/// As Java's `delivery.timeout.ms`.
pub const DEFAULT_DELIVERY_TIMEOUT: Duration = Duration::from_secs(120);

/// As Java's `transaction.timeout.ms`.
pub const DEFAULT_TRANSACTION_TIMEOUT: Duration = Duration::from_secs(60);

/// The most that a batch or a record can be set to. With [`FULL_REQUEST_BYTES`] it stays under the
/// 100 MiB at which a broker hangs up by default, without saying why.
pub const MAX_BATCH_BYTES: usize = 90 << 20;

/// Room for a few of the smallest batches.
pub const MIN_MEMORY_BYTES: usize = 4 << 10;

/// A batch grows to no more than this part of the memory, so that one fills while others are in flight.
pub const MIN_BATCHES_IN_MEMORY: usize = 4;

/// What a batch is charged beside its buffer: its receipt and its places in queues.
pub const BATCH_OVERHEAD_BYTES: usize = 512;

/// The buffers kept for reuse, within the memory bound: fresh pages cost more than filling them.
pub const SPARE_BUFFERS: usize = 64;

/// For a partition, and for a connection. A broker knows a retry of the last five batches only.
pub const MAX_IN_FLIGHT: usize = 5;

/// A request takes no further batch once it holds this much.
pub const FULL_REQUEST_BYTES: usize = 2 << 20;

/// How long after an acknowledgement a broker is trusted to remember the producer. Far below the
/// day after which it forgets by default.
pub const REMEMBERED_FOR: Duration = Duration::from_secs(30);

/// How often waiting batches are checked against the delivery timeout.
pub const SWEEP_INTERVAL: Duration = Duration::from_millis(100);

/// How often metadata is asked for while a leader is silent, which adds to the time of a failover.
pub const SILENT_REFRESH_INTERVAL: Duration = Duration::from_millis(200);

/// How soon new partitions are noticed when nothing fails.
pub const METADATA_INTERVAL: Duration = Duration::from_secs(30);

/// Topics and partitions that go unused for this long are forgotten, which bounds their tables.
pub const FORGET_AFTER: Duration = Duration::from_secs(300);

/// How long a topic may be reported missing at its first use: news of it may not have reached every broker.
pub const NEW_TOPIC_GRACE: Duration = Duration::from_secs(1);

/// The same for a topic that is being created on demand, or that was there before. Kafka gives one
/// answer whether it is creating a topic or never will.
pub const EXPECTED_TOPIC_GRACE: Duration = Duration::from_secs(5);

/// A task that enqueues in a loop lets others run at least this often.
pub const RECORDS_BETWEEN_YIELDS: u32 = 2048;

/// A thread keeps no larger buffer for serializers.
pub const MAX_SCRATCH_BYTES: usize = 1 << 20;
