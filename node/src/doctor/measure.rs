//! Measures a disk as the node uses it. The file never has a name, so not even a kill leaves it behind.

use std::fs::{File, OpenOptions, TryLockError};
use std::io::{self, ErrorKind};
use std::os::fd::AsRawFd;
use std::os::unix::fs::{FileExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicU64, Ordering};
use std::thread;
use std::time::Instant;

use clap::ValueEnum;
use corelog_shard::buffer::Buffer;
use nix::errno::Errno;
use nix::fcntl::{FallocateFlags, fallocate};
use nix::libc::{O_DIRECT, O_TMPFILE};
use nix::sys::statvfs::fstatvfs;

use crate::host::{BLOCK_BYTES, BlockFile};
use crate::limits::{
    MAX_MEASURED_SYNCS, MEASURED_FILE_BYTES, MEASURED_TRANSFER_BYTES, MEASURED_TRANSFERS_AT_ONCE,
    MEASUREMENT_PHASE, MEASUREMENT_SPARE_BYTES,
};

#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum)]
pub enum Measure {
    /// Unless a node is running in the data directory
    Auto,
    Always,
    Never,
}

#[derive(Debug)]
pub struct Figures {
    pub sync_p50_us: u64,
    pub sync_p99_us: u64,
    pub write_megabytes_per_second: u64,
    pub read_megabytes_per_second: u64,
}

#[derive(Debug, thiserror::Error)]
pub enum Unmeasured {
    #[error("--measure never was given")]
    Unwanted,
    #[error("a node is running here; --measure always would slow it for a few seconds")]
    InUse,
    #[error("the disk has {free_mib} MiB free, and measuring needs {needed_mib} MiB")]
    NearlyFull { free_mib: u64, needed_mib: u64 },
    #[error("the file system does not support O_DIRECT")]
    NoDirectIo,
    #[error("cannot make a temporary file in {0}: {1}")]
    NoFile(PathBuf, io::Error),
    #[error("the disk failed: {0}")]
    Failed(#[from] io::Error),
}

/// Holds the lock only for a moment, so that a node can start during the measurement.
pub fn is_in_use(data_dir: &Path) -> bool {
    File::open(data_dir)
        .is_ok_and(|directory| matches!(directory.try_lock_shared(), Err(TryLockError::WouldBlock)))
}

/// Leaves `reserve_bytes` free at all times, and a margin above that.
pub fn measure(directory: &Path, reserve_bytes: u64) -> Result<Figures, Unmeasured> {
    let mut options = OpenOptions::new();
    options.read(true).write(true).mode(0o600).custom_flags(O_TMPFILE | O_DIRECT);
    let file = options.open(directory).map_err(|error| match error.kind() {
        ErrorKind::InvalidInput => Unmeasured::NoDirectIo,
        _ => Unmeasured::NoFile(directory.to_owned(), error),
    })?;
    let disk = fstatvfs(&file).map_err(io::Error::from)?;
    let free = disk.blocks_available() * disk.fragment_size();
    let needed = reserve_bytes.saturating_add(MEASURED_FILE_BYTES + MEASUREMENT_SPARE_BYTES);
    if free < needed {
        return Err(Unmeasured::NearlyFull { free_mib: free >> 20, needed_mib: needed >> 20 });
    }
    // Writes that extend a file would take turns.
    match fallocate(&file, FallocateFlags::empty(), 0, MEASURED_FILE_BYTES as i64) {
        Ok(()) => {}
        Err(Errno::EOPNOTSUPP) => file.set_len(MEASURED_FILE_BYTES)?,
        Err(errno) => return Err(Unmeasured::NoFile(directory.to_owned(), errno.into())),
    }

    let mut buffers =
        Vec::from_iter((0..MEASURED_TRANSFERS_AT_ONCE).map(|_| noise(MEASURED_TRANSFER_BYTES)));
    let mut fill = |end| -> io::Result<u64> {
        let written = transfer(&mut buffers, end, |bytes, position| {
            // No two blocks are alike, in case the disk would keep only one.
            for block in bytes.chunks_mut(BLOCK_BYTES as usize) {
                block[..8].copy_from_slice(&position.to_le_bytes());
            }
            file.write_all_at(bytes, position)
        })?;
        file.sync_data().map(|()| written)
    };

    // The syncs come first, since a disk may be busy for a while after the large writes.
    let times = sync_times_us(&file, fill(MAX_MEASURED_SYNCS as u64 * BLOCK_BYTES)?)?;
    let percentile = |percent: usize| times[(times.len() * percent).div_ceil(100) - 1];
    let (sync_p50_us, sync_p99_us) = (percentile(50), percentile(99));

    let start = Instant::now();
    let written = fill(MEASURED_FILE_BYTES)?;
    let write_megabytes_per_second = megabytes_per_second(written, start);

    let start = Instant::now();
    let read =
        transfer(&mut buffers, written, |bytes, position| file.read_exact_at(bytes, position))?;
    let read_megabytes_per_second = megabytes_per_second(read, start);

    Ok(Figures { sync_p50_us, sync_p99_us, write_megabytes_per_second, read_megabytes_per_second })
}

fn noise(bytes: usize) -> Buffer {
    let mut buffer = Buffer::with_capacity(bytes);
    fastrand::fill(&mut buffer.unfilled()[..bytes]);
    buffer.advance(bytes);
    buffer
}

fn megabytes_per_second(bytes: u64, start: Instant) -> u64 {
    (bytes as f64 / 1e6 / start.elapsed().as_secs_f64()).round() as u64
}

/// Goes through the file from its start with a thread for each buffer, up to `end` or until the
/// time is up. Returns how far it got, which is never nowhere.
fn transfer(
    buffers: &mut [Buffer],
    end: u64,
    once: impl Fn(&mut [u8], u64) -> io::Result<()> + Sync,
) -> io::Result<u64> {
    let deadline = Instant::now() + MEASUREMENT_PHASE;
    let next = AtomicU64::new(0);
    let work = |bytes: &mut [u8]| -> io::Result<()> {
        loop {
            let position = next.fetch_add(bytes.len() as u64, Ordering::Relaxed);
            if position < end {
                once(bytes, position)?;
            }
            if position >= end || Instant::now() >= deadline {
                return Ok(());
            }
        }
    };
    thread::scope(|scope| {
        let threads =
            Vec::from_iter(buffers.iter_mut().map(|buffer| {
                thread::Builder::new().spawn_scoped(scope, || work(buffer.as_mut()))
            }));
        threads.into_iter().try_for_each(|thread| thread?.join().expect("it does not panic"))
    })?;
    Ok(next.into_inner().min(end))
}

/// In rising order. Like the journal's, each write goes to the next block of a file that has been
/// written before, so its sync has no metadata to save.
fn sync_times_us(file: &File, written: u64) -> io::Result<Vec<u64>> {
    // An open file cannot be given O_DSYNC, and this one has no other name.
    let again = format!("/proc/self/fd/{}", file.as_raw_fd());
    let file = BlockFile::open(Path::new(&again))?;
    let block = noise(BLOCK_BYTES as usize);
    let deadline = Instant::now() + MEASUREMENT_PHASE;
    let mut times = Vec::new();
    for position in (0..written).step_by(BLOCK_BYTES as usize) {
        let start = Instant::now();
        file.write(position, block.as_ref())?;
        times.push(start.elapsed().as_micros() as u64);
        if start >= deadline {
            break;
        }
    }
    times.sort_unstable();
    Ok(times)
}
