//! A shard's second io_uring, for what glommio lacks: transfers on our own buffers, and splice.
//!
//! An operation owns its buffer and descriptors until the kernel has completed it, even if the
//! future that waited for it is dropped.

#![allow(unsafe_code)]

use std::cell::RefCell;
use std::collections::VecDeque;
use std::ffi::CString;
use std::future::poll_fn;
use std::ops::Range;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, FromRawFd, OwnedFd};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::rc::Rc;
use std::task::{Poll, Waker};
use std::time::Duration;
use std::{io, mem};

use bytes::Bytes;
use futures_util::future::try_join_all;
use glommio::io::{PollState, PollableFd};
use io_uring::{IoUring, opcode, squeue, types};
use nix::fcntl::OFlag;
use nix::libc;
use nix::sched::CpuSet;
use slab::Slab;
use tokio::sync::oneshot;

use super::read_queue::ReadQueue;
use super::{beat, spawn, uptime};
use crate::buffer::Buffer;
use crate::limits::RING_WORKERS;

/// Operations that one submission takes. More than this wait for the next; none is refused.
const RING_ENTRIES: u32 = 128;

/// The kernel cuts longer advice to the device's read-ahead or largest request, often this small.
const ADVICE_BYTES: usize = 128 << 10;

type Completion = Box<dyn FnOnce(i32)>;

pub struct Ring {
    uring: RefCell<IoUring>,
    unsubmitted: RefCell<VecDeque<squeue::Entry>>,
    /// Each with the `uptime` at which it was queued.
    in_flight: RefCell<Slab<(Duration, Completion)>>,
    driver: RefCell<Option<Waker>>,
    reads: ReadQueue,
}

impl Ring {
    /// The ring keeps `lock` open until its last operation has ended, which the kernel may do
    /// after the process has. So no later start can overtake a write of a killed one.
    pub fn start(cpu: usize, lock: BorrowedFd<'_>) -> io::Result<Rc<Ring>> {
        let uring = IoUring::new(RING_ENTRIES)?;
        uring.submitter().register_files(&[lock.as_raw_fd()])?;
        let mut own_cpu = CpuSet::new();
        own_cpu.set(cpu)?;
        // SAFETY: nix's CpuSet is a transparent wrapper of cpu_set_t.
        let own_cpu = unsafe { mem::transmute::<CpuSet, libc::cpu_set_t>(own_cpu) };
        // The kernel's workers would otherwise run on any core, another shard's included.
        uring.submitter().register_iowq_aff(&own_cpu)?;
        uring.submitter().register_iowq_max_workers(&mut [RING_WORKERS, 0])?;
        let completions = PollableFd::new(uring.as_raw_fd())?;
        let ring = Rc::new(Ring {
            uring: RefCell::new(uring),
            unsubmitted: RefCell::default(),
            in_flight: RefCell::default(),
            driver: RefCell::default(),
            reads: ReadQueue::new(),
        });
        spawn(ring.clone().drive(completions));
        Ok(ring)
    }

    /// The `uptime` at which the oldest unfinished operation was queued.
    pub fn oldest_start(&self) -> Option<Duration> {
        self.in_flight.borrow().iter().map(|(_, (start, _))| *start).min()
    }

    pub(crate) async fn open(&self, path: &Path, flags: OFlag) -> io::Result<OwnedFd> {
        let path = CString::new(path.as_os_str().as_bytes())?;
        let entry = opcode::OpenAt::new(types::Fd(libc::AT_FDCWD), path.as_ptr())
            .flags((flags | OFlag::O_CLOEXEC).bits())
            .build();
        // SAFETY: the entry points into `path` only, and its result is a new descriptor.
        unsafe { self.run(entry, path, |_, fd| OwnedFd::from_raw_fd(fd as i32)) }.await
    }

    /// Adds at most `len` bytes to `buffer`.
    pub(crate) async fn read(
        &self,
        file: impl AsFd + 'static,
        position: u64,
        mut buffer: Buffer,
        len: usize,
    ) -> io::Result<Buffer> {
        let (len, _queued) = self.reads.admit(len).await;
        let room = buffer.unfilled()[..len].as_mut_ptr();
        let entry = opcode::Read::new(fd(&file), room, transfer_len(len)).offset(position).build();
        let filled = |(_, mut buffer): (_, Buffer), read| {
            buffer.advance(read);
            buffer
        };
        // SAFETY: the entry names `file`, and `len` bytes of the heap memory that `buffer` owns.
        unsafe { self.run(entry, (file, buffer), filled) }.await
    }

    pub(crate) async fn write(
        &self,
        file: impl AsFd + 'static,
        position: u64,
        bytes: Bytes,
    ) -> io::Result<usize> {
        self.reads.note_write();
        let len = transfer_len(bytes.len());
        let entry = opcode::Write::new(fd(&file), bytes.as_ptr(), len).offset(position).build();
        // SAFETY: the entry names `file`, and memory that `bytes` keeps alive and unchanged.
        unsafe { self.run(entry, (file, bytes), |_, written| written) }.await
    }

    pub(super) async fn splice(
        &self,
        (file, position): (impl AsFd + 'static, u64),
        pipe: impl AsFd + 'static,
        len: usize,
    ) -> io::Result<usize> {
        let entry =
            opcode::Splice::new(fd(&file), position as i64, fd(&pipe), -1, transfer_len(len));
        // SAFETY: the entry names `file` and `pipe`, and no memory.
        unsafe { self.run(entry.build(), (file, pipe), |_, moved| moved) }.await
    }

    /// Reads a range into the page cache, in its turn among the shard's reads.
    pub(super) async fn prefetch(
        &self,
        file: impl AsFd + Clone + 'static,
        mut range: Range<u64>,
    ) -> io::Result<()> {
        while !range.is_empty() {
            let (len, _queued) = self.reads.admit((range.end - range.start) as usize).await;
            let end = range.start + len as u64;
            let advise = |start: u64| {
                let len = ADVICE_BYTES.min((end - start) as usize) as i64;
                let advice = opcode::Fadvise::new(fd(&file), len, libc::POSIX_FADV_WILLNEED);
                // SAFETY: the entry names `file`, and no memory.
                unsafe { self.run(advice.offset(start).build(), file.clone(), |_, _| ()) }
            };
            try_join_all((range.start..end).step_by(ADVICE_BYTES).map(advise)).await?;
            range.start = end;
            // The advice only starts the reads. This one ends when their last has.
            self.read(file.clone(), range.start - 1, Buffer::with_capacity(1), 1).await?;
        }
        Ok(())
    }

    /// Queues `entry` at once, and gives its result and `owned` to `finish`.
    ///
    /// # Safety
    /// Every descriptor and address in `entry` must stay valid for as long as `owned` lives,
    /// wherever it is moved.
    unsafe fn run<O: 'static, T: 'static, F: FnOnce(O, usize) -> T + 'static>(
        &self,
        entry: squeue::Entry,
        owned: O,
        finish: F,
    ) -> impl Future<Output = io::Result<T>> + use<O, T, F> {
        let (sender, result) = oneshot::channel();
        let completion: Completion = Box::new(move |result| {
            let count = usize::try_from(result).map_err(|_| io::Error::from_raw_os_error(-result));
            // Nobody may be waiting any more.
            let _ = sender.send(count.map(|count| finish(owned, count)));
        });
        let key = self.in_flight.borrow_mut().insert((uptime(), completion));
        self.unsubmitted.borrow_mut().push_back(entry.user_data(key as u64));
        if let Some(driver) = self.driver.take() {
            driver.wake();
        }
        async { result.await.expect("the ring outlives its operations") }
    }

    /// Submits what the shard's tasks queued in one system call, and completes what has ended.
    async fn drive(self: Rc<Self>, completions: PollableFd<i32>) {
        let mut poll_state = PollState::default();
        poll_fn(|context| {
            loop {
                self.submit();
                self.complete();
                if !self.unsubmitted.borrow().is_empty() {
                    context.waker().wake_by_ref();
                    return Poll::Pending;
                }
                let idle = self.in_flight.borrow().is_empty();
                if idle || completions.poll_readable(context, &mut poll_state).is_pending() {
                    self.driver.replace(Some(context.waker().clone()));
                    return Poll::Pending;
                }
            }
        })
        .await
    }

    fn submit(&self) {
        let (mut uring, mut unsubmitted) = (self.uring.borrow_mut(), self.unsubmitted.borrow_mut());
        let mut queue = uring.submission();
        while let Some(entry) = unsubmitted.front() {
            // SAFETY: what the entry names is owned by its completion, by the contract of `run`.
            if unsafe { queue.push(entry) }.is_err() {
                break;
            }
            unsubmitted.pop_front();
        }
        let needs_kernel = !queue.is_empty() || queue.cq_overflow();
        drop(queue);
        if needs_kernel {
            beat::note_traffic();
            match uring.submit() {
                Ok(_) if uring.submission().is_empty() => {}
                Err(error) if !is_passing(&error) => {
                    panic!("io_uring refused a submission: {error}")
                }
                // What the kernel did not take stays in its queue: this entry brings us back.
                _ => unsubmitted.push_back(opcode::Nop::new().build().user_data(u64::MAX)),
            }
        }
    }

    fn complete(&self) {
        loop {
            let Some(entry) = self.uring.borrow_mut().completion().next() else { return };
            let completion = self.in_flight.borrow_mut().try_remove(entry.user_data() as usize);
            if let Some((_, completion)) = completion {
                completion(entry.result());
            }
        }
    }
}

impl Drop for Ring {
    fn drop(&mut self) {
        // The kernel may still use these buffers.
        mem::forget(self.in_flight.take());
    }
}

fn is_passing(error: &io::Error) -> bool {
    matches!(error.raw_os_error(), Some(libc::EINTR | libc::EAGAIN | libc::EBUSY))
}

fn fd(file: &impl AsFd) -> types::Fd {
    types::Fd(file.as_fd().as_raw_fd())
}

/// A longer transfer comes back short, and is continued by its caller.
fn transfer_len(len: usize) -> u32 {
    len.min(1 << 30) as u32
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::runtime::executor::on_a_shard;

    #[test]
    fn the_kernel_may_start_a_worker_for_each_write_that_a_shard_has_in_flight() {
        on_a_shard(async || {
            let (cpu, lock) = (nix::sched::sched_getcpu().unwrap(), tempfile::tempfile().unwrap());
            let (ring, mut bounds) = (Ring::start(cpu, lock.as_fd()).unwrap(), [0, 0]);
            ring.uring.borrow().submitter().register_iowq_max_workers(&mut bounds).unwrap();
            assert!(bounds[0] as usize > crate::limits::CONCURRENT_WRITES);
        });
    }
}
