//! What the doctor reads, writes and measures.

use std::time::Duration;

use super::{KIB, MIB};

/// The most that is read of a file in /proc or /sys. It fits the mounts of a busy container host.
pub const MAX_KERNEL_FILE_BYTES: u64 = 16 * MIB as u64;

/// Far more than a partition under RAID under encryption under LVM.
pub const MAX_DEVICE_LAYERS: usize = 16;

/// The most that sysfs gives or takes.
pub const MAX_KNOB_VALUE_BYTES: usize = 4 * KIB;

/// Several times the earlier values of every knob on the most CPUs.
pub const MAX_UNDO_FILE_BYTES: u64 = 16 * MIB as u64;

/// The commands that are printed for one item. Its JSON has all of them.
pub const MAX_LISTED_KNOBS: usize = 4;

/// The file in which the disk is measured: a third of a second for a fast one.
pub const MEASURED_FILE_BYTES: u64 = 1024 * MIB as u64;

/// What stays free beside that file and `disk.reserve.bytes`, for a node that is writing meanwhile.
pub const MEASUREMENT_SPARE_BYTES: u64 = 1024 * MIB as u64;

/// No write, read or sync begins later than this after the first of its kind.
pub const MEASUREMENT_PHASE: Duration = Duration::from_secs(1);

/// The size of a write or read for the rates: a large flush, or the store's read-ahead.
pub const MEASURED_TRANSFER_BYTES: usize = MIB;

/// As many as `scripts/compare` keeps in flight for the machine's limits.
pub const MEASURED_TRANSFERS_AT_ONCE: usize = 8;

/// Enough to put 40 above the p99. Their blocks make whole transfers.
pub const MAX_MEASURED_SYNCS: usize = 4096;
