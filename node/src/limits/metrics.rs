//! The metrics.

use std::time::Duration;

/// The series that a scrape spends on named topics, and as many on groups. It fits a node of 10,000
/// partitions with room to spare, in about 2 MB of text for each kind.
pub const MAX_NAMED_SERIES: usize = 20_000;

/// Each of a group's series repeats its id, which a client may make 32 KiB long.
pub const MAX_SHOWN_GROUP_ID_BYTES: usize = 255;

/// Scrapes within this time after one has ended share its result. However many there are, the
/// shards then rest for as long.
pub const SCRAPE_REUSE: Duration = Duration::from_millis(500);

/// The same for the console's plots, which cost a shard one message.
pub const PULSE_REUSE: Duration = Duration::from_millis(100);

/// Scrapes in line for the thread that makes them. Further ones wait for a place.
pub const MAX_QUEUED_SCRAPES: usize = 16;

/// How long a shard may take to give its counters. It is two beats of an idle shard.
pub const VITALS_PATIENCE: Duration = Duration::from_secs(1);

/// How long it may take to go through its partitions and groups. With the figure above, that is
/// well within Prometheus's timeout of 10 s.
pub const SURVEY_PATIENCE: Duration = Duration::from_secs(3);

/// A scrape works for the first figure, and then leaves the core alone for the second. So it delays
/// a request by less than a sync takes.
pub const SCRAPE_PACE: (Duration, Duration) =
    (Duration::from_micros(100), Duration::from_micros(100));

/// The offsets that are read between two looks at the clock: a few microseconds' worth.
pub const OFFSETS_PER_STEP: usize = 64;

/// The thread that makes scrapes shares the shards' CPUs. It gets a tenth of a busy one, so that an
/// overloaded node can still be watched.
pub const SCRAPE_NICENESS: i32 = 10;
