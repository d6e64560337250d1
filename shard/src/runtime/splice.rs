//! From a segment to a socket without passing through this process: file to pipe on the ring,
//! where a cold page may block, then pipe to socket without blocking.

use std::cell::RefCell;
use std::fs::File;
use std::io::{self, ErrorKind};
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::path::PathBuf;
use std::rc::Rc;
use std::sync::Arc;

use nix::fcntl::{FcntlArg, OFlag, PosixFadviseAdvice, SpliceFFlags, fcntl, posix_fadvise, splice};
use nix::unistd::pipe2;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use super::socket::unless_blocked;
use super::{Ring, Socket, spawn};
use crate::FileRange;
use crate::buffer::align_down;
use crate::limits::CONCURRENT_PREFETCHES;

/// The most that an ordinary user may give a pipe by default.
const PIPE_BYTES: usize = 1 << 20;

/// A range of a segment, open. It stays readable if the segment is removed, on any shard.
pub struct SpliceFile {
    file: File,
    pub path: PathBuf,
    pub position: u64,
    pub len: usize,
    settled_end: u64,
    _descriptor: OwnedSemaphorePermit,
}

impl AsFd for SpliceFile {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.file.as_fd()
    }
}

/// Opens ranges for splicing, within a bound on descriptors.
pub struct SpliceFiles {
    ring: Rc<Ring>,
    descriptors: Arc<Semaphore>,
}

impl SpliceFiles {
    pub fn new(ring: Rc<Ring>, max_descriptors: usize) -> SpliceFiles {
        SpliceFiles { ring, descriptors: Arc::new(Semaphore::new(max_descriptors)) }
    }

    /// `None` if no descriptor is free or the file lacks the range. The read path then serves it,
    /// or reports why not.
    pub async fn open(&self, range: FileRange) -> Option<Arc<SpliceFile>> {
        let FileRange { path, position, len, settled_after, lease: _until_open } = range;
        let _descriptor = self.descriptors.clone().try_acquire_owned().ok()?;
        let file = File::from(self.ring.open(&path, OFlag::O_RDONLY).await.ok()?);
        // The kernel's read-ahead would cache blocks that O_DIRECT writes have yet to fill.
        posix_fadvise(&file, 0, 0, PosixFadviseAdvice::POSIX_FADV_RANDOM).ok()?;
        let end = position + len as u64;
        let settled_end = align_down(end + settled_after);
        (file.metadata().ok()?.len() >= end)
            .then(|| Arc::new(SpliceFile { file, path, position, len, settled_end, _descriptor }))
    }
}

/// A shard's pipes, each lent to one response at a time.
pub struct Pipes {
    ring: Rc<Ring>,
    idle: RefCell<Vec<Ends>>,
    leases: Arc<Semaphore>,
    prefetches: Arc<Semaphore>,
}

struct Ends {
    read: OwnedFd,
    write: Rc<OwnedFd>,
}

pub struct Pipe {
    pipes: Rc<Pipes>,
    ends: Option<Ends>,
    /// `None` while a fill is under way.
    held_bytes: Option<usize>,
    _lease: OwnedSemaphorePermit,
}

impl Pipes {
    pub fn new(ring: Rc<Ring>, max_pipes: usize) -> Rc<Pipes> {
        let leases = Arc::new(Semaphore::new(max_pipes));
        let prefetches = Arc::new(Semaphore::new(CONCURRENT_PREFETCHES));
        Rc::new(Pipes { ring, idle: RefCell::default(), leases, prefetches })
    }

    /// `None` if all are in use.
    pub fn lend(self: &Rc<Self>) -> Option<Pipe> {
        let _lease = self.leases.clone().try_acquire_owned().ok()?;
        let ends = self.idle.borrow_mut().pop().or_else(|| {
            let (read, write) = pipe2(OFlag::O_CLOEXEC).ok()?;
            // If the user's pipes have used up their memory, a small one still works.
            let _ = fcntl(&write, FcntlArg::F_SETPIPE_SZ(PIPE_BYTES as i32));
            Some(Ends { read, write: Rc::new(write) })
        })?;
        Some(Pipe { pipes: self.clone(), ends: Some(ends), held_bytes: Some(0), _lease })
    }
}

impl Pipe {
    /// Moves the next part of `file`, after `done` bytes, into the empty pipe. Returns its length.
    pub async fn fill(&mut self, file: &Arc<SpliceFile>, done: usize) -> io::Result<usize> {
        assert_eq!(self.held_bytes.take(), Some(0));
        let (ring, position) = (&self.pipes.ring, file.position + done as u64);
        let len = PIPE_BYTES.min(file.len - done);
        let moved = ring.splice((file.clone(), position), self.ends().write.clone(), len).await?;
        if moved == 0 {
            return Err(ErrorKind::UnexpectedEof.into());
        }
        // The disk fetches the next part while this one goes out.
        let next = position + moved as u64;
        let ahead = file.settled_end.saturating_sub(next).min(file.len.min(2 * PIPE_BYTES) as u64);
        if ahead > 0
            && let Ok(running) = self.pipes.prefetches.clone().try_acquire_owned()
        {
            let (ring, file) = (ring.clone(), file.clone());
            // An error is reported by the splice that needs these bytes.
            spawn(async move { drop((ring.prefetch(file, next..next + ahead).await, running)) });
        }
        self.held_bytes = Some(moved);
        Ok(moved)
    }

    /// Sends what the socket takes, and says whether the pipe is empty now.
    pub fn drain(&mut self, socket: &Socket) -> io::Result<bool> {
        let held = self.held_bytes.expect("no fill is under way");
        let sent =
            splice(&self.ends().read, None, socket, None, held, SpliceFFlags::SPLICE_F_NONBLOCK);
        let left = held - unless_blocked(sent.map_err(io::Error::from))?.unwrap_or(0);
        self.held_bytes = Some(left);
        Ok(left == 0)
    }

    fn ends(&self) -> &Ends {
        self.ends.as_ref().expect("taken only by drop")
    }
}

impl Drop for Pipe {
    fn drop(&mut self) {
        // A pipe that may hold one client's bytes is never lent to another.
        if self.held_bytes == Some(0) {
            self.pipes.idle.borrow_mut().extend(self.ends.take());
        }
    }
}
