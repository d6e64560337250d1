//! A disk that keeps only what [`Disk`] promises.
//!
//! At a power cut each unsynced block is kept, lost or garbled, and each unsynced name and length is
//! kept or forgotten, all independently. It also flips bits, fills up, and returns EIO.

use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;
use std::io::{self, ErrorKind};
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::rc::Rc;

use bytes::Bytes;

use super::executor::Executor;
use crate::disk::{Change, Disk, Io};
use crate::limits::BLOCK_BYTES;

const CAPACITY_BYTES: u64 = 1 << 40;

/// A kind of sync, for the runs that leave one out.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Sync {
    Journal,
    Segment,
    Checkpoint,
    Directory,
    All,
}

#[derive(Default)]
pub struct File {
    pub bytes: Vec<u8>,
    synced_len: usize,
    /// What each unsynced block held before.
    unsynced: BTreeMap<usize, Vec<u8>>,
    /// The last write that was synced.
    pub last_write: Range<usize>,
    pub writes: usize,
}

#[derive(Default)]
struct Directory {
    names: BTreeMap<String, Node>,
    synced_names: BTreeMap<String, Node>,
}

#[derive(Clone)]
enum Node {
    File(Rc<RefCell<File>>),
    Directory(Rc<RefCell<Directory>>),
}

type Refusal = dyn FnMut(&Path, &Change) -> Option<ErrorKind>;

pub struct SimulatedDisk {
    executor: Rc<Executor>,
    root: Node,
    pub removed_sync: Cell<Option<Sync>>,
    /// One operation in this many fails with EIO; 0 for none.
    pub eio_one_in: Cell<usize>,
    /// Every operation on a path that ends so fails with EIO.
    pub broken_suffix: Cell<Option<&'static str>>,
    /// Says which changes fail, before they do anything, and how.
    pub refusal: RefCell<Option<Box<Refusal>>>,
    capacity_bytes: Cell<u64>,
    pub eio_count: Cell<u64>,
    pub enospc_count: Cell<u64>,
    pub read_bytes: Cell<u64>,
}

impl SimulatedDisk {
    pub fn new(executor: Rc<Executor>) -> Rc<SimulatedDisk> {
        Rc::new(SimulatedDisk {
            executor,
            root: Node::Directory(Rc::default()),
            removed_sync: Cell::new(None),
            eio_one_in: Cell::new(0),
            broken_suffix: Cell::new(None),
            refusal: RefCell::default(),
            capacity_bytes: Cell::new(CAPACITY_BYTES),
            eio_count: Cell::new(0),
            enospc_count: Cell::new(0),
            read_bytes: Cell::new(0),
        })
    }

    /// Lets something else take all of the disk but `free` bytes, or with `None` give it back.
    pub fn leave_free(&self, free: Option<u64>) {
        self.capacity_bytes.set(free.map_or(CAPACITY_BYTES, |free| self.root.bytes() + free));
    }

    pub fn cut_power(&self) {
        self.root.cut_power(&self.executor);
    }

    pub fn files(&self) -> Vec<(PathBuf, Rc<RefCell<File>>)> {
        let mut files = Vec::new();
        self.root.collect(Path::new("/"), &mut files);
        files
    }

    pub fn file(&self, path: &Path) -> io::Result<Rc<RefCell<File>>> {
        match self.node(path)? {
            Node::File(file) => Ok(file),
            Node::Directory(_) => Err(ErrorKind::IsADirectory.into()),
        }
    }

    fn node(&self, path: &Path) -> io::Result<Node> {
        let Some(parent) = path.parent() else { return Ok(self.root.clone()) };
        let found = self.directory(parent)?.borrow().names.get(&name(path)).cloned();
        found.ok_or(ErrorKind::NotFound.into())
    }

    fn directory(&self, path: &Path) -> io::Result<Rc<RefCell<Directory>>> {
        match self.node(path)? {
            Node::Directory(directory) => Ok(directory),
            Node::File(_) => Err(ErrorKind::NotADirectory.into()),
        }
    }

    async fn delay(&self) {
        let longest = if self.executor.one_in(30) { 20_000 } else { 300 };
        self.executor.pause_up_to(longest).await;
    }

    fn may_fail(&self, path: &Path) -> io::Result<()> {
        let chances = self.eio_one_in.get();
        let is_broken = self.broken_suffix.get().is_some_and(|suffix| name(path).ends_with(suffix));
        if is_broken || (chances > 0 && self.executor.one_in(chances)) {
            self.eio_count.set(self.eio_count.get() + 1);
            return Err(io::Error::from_raw_os_error(nix::libc::EIO));
        }
        Ok(())
    }

    fn free(&self) -> u64 {
        match self.capacity_bytes.get() {
            CAPACITY_BYTES => CAPACITY_BYTES,
            capacity => capacity.saturating_sub(self.root.bytes()),
        }
    }

    fn take_space(&self, bytes: usize) -> io::Result<()> {
        if bytes as u64 > self.free() {
            self.enospc_count.set(self.enospc_count.get() + 1);
            return Err(ErrorKind::StorageFull.into());
        }
        Ok(())
    }

    fn create(&self, path: &Path, node: Node) -> io::Result<()> {
        if self.node(path).is_err() {
            self.take_space(1)?;
            self.directory(path.parent().unwrap())?.borrow_mut().names.insert(name(path), node);
        }
        Ok(())
    }

    pub fn erase(&self, path: &Path) {
        self.remove(path).expect("it exists");
        self.root.sync_all();
    }

    fn remove(&self, path: &Path) -> Option<Node> {
        self.directory(path.parent()?).ok()?.borrow_mut().names.remove(&name(path))
    }

    fn apply(&self, path: &Path, change: Change) -> io::Result<()> {
        let skips = |sync| self.removed_sync.get() == Some(sync);
        match change {
            Change::CreateFile => self.create(path, Node::File(Rc::default()))?,
            Change::CreateDirectory => self.create(path, Node::Directory(Rc::default()))?,
            Change::RenameTo(to) => {
                let node = self.remove(path).ok_or(ErrorKind::NotFound)?;
                self.directory(to.parent().unwrap())?.borrow_mut().names.insert(name(&to), node);
            }
            Change::RemoveFile | Change::RemoveDirectory => drop(self.remove(path)),
            Change::RemoveEmptyDirectory => {
                if self.directory(path).is_ok_and(|directory| directory.borrow().names.is_empty()) {
                    self.remove(path);
                }
            }
            Change::SetLength(len) => {
                let file = self.file(path)?;
                let mut file = file.borrow_mut();
                file.bytes.resize(len as usize, 0);
                if !skips(Sync::Segment) {
                    file.sync();
                }
            }
            Change::Allocate(len) => {
                self.create(path, Node::File(Rc::default()))?;
                let file = self.file(path)?;
                let more = (len as usize).saturating_sub(file.borrow().bytes.len());
                self.take_space(more)?;
                file.borrow_mut().bytes.extend(std::iter::repeat_n(0, more));
            }
            Change::SyncDirectory if skips(Sync::Directory) => {}
            Change::SyncDirectory => self.directory(path)?.borrow_mut().sync(),
            Change::SyncAll if skips(Sync::All) => self.directory(path)?.borrow_mut().sync(),
            Change::SyncAll => self.root.sync_all(),
        }
        Ok(())
    }
}

impl Disk for Rc<SimulatedDisk> {
    fn read<'a>(&'a self, path: &'a Path, position: u64, len: usize) -> Io<'a, Bytes> {
        Box::pin(async move {
            let blocks = whole_blocks(position, len);
            let file = self.file(path)?;
            self.delay().await;
            self.may_fail(path)?;
            self.read_bytes.set(self.read_bytes.get() + len as u64);
            let bytes = &file.borrow().bytes;
            Ok(bytes[blocks.start.min(bytes.len())..blocks.end.min(bytes.len())].to_vec().into())
        })
    }

    fn write<'a>(&'a self, path: &'a Path, position: u64, bytes: Bytes) -> Io<'a, ()> {
        Box::pin(async move {
            assert_eq!(
                bytes.as_ptr().align_offset(BLOCK_BYTES),
                0,
                "O_DIRECT needs aligned memory"
            );
            let blocks = whole_blocks(position, bytes.len());
            let file = self.file(path)?;
            self.delay().await;
            let growth = blocks.end.saturating_sub(file.borrow().bytes.len());
            if let Err(full) = self.take_space(growth) {
                // A real write takes the blocks that fit before it finds no more.
                let room = file.borrow().bytes.len() + self.free() as usize;
                let fitting = room.saturating_sub(blocks.start) / BLOCK_BYTES * BLOCK_BYTES;
                if fitting > 0 {
                    file.borrow_mut()
                        .write(blocks.start..blocks.start + fitting, &bytes[..fitting]);
                }
                return Err(full);
            }
            file.borrow_mut().write(blocks.clone(), &bytes);
            self.delay().await;
            let mut file = file.borrow_mut();
            if let Err(error) = self.may_fail(path) {
                if self.executor.one_in(2) {
                    self.executor.fill(&mut file.bytes[blocks]);
                }
                return Err(error);
            }
            let sync = match path.extension().and_then(|extension| extension.to_str()) {
                Some("journal") => Some(Sync::Journal),
                Some("log") => Some(Sync::Segment),
                Some("checkpoint") => Some(Sync::Checkpoint),
                _ => None,
            };
            if sync.is_none() || sync != self.removed_sync.get() {
                file.unsynced.retain(|start, _| !blocks.contains(start));
                file.synced_len = file.synced_len.max(blocks.end);
            }
            file.last_write = blocks;
            file.writes += 1;
            Ok(())
        })
    }

    fn change<'a>(&'a self, path: &'a Path, change: Change) -> Io<'a, ()> {
        Box::pin(async move {
            self.delay().await;
            self.may_fail(path)?;
            if let Some(kind) = self.refusal.borrow_mut().as_mut().and_then(|f| f(path, &change)) {
                return Err(kind.into());
            }
            self.apply(path, change)?;
            self.delay().await;
            Ok(())
        })
    }

    fn list<'a>(&'a self, path: &'a Path) -> Io<'a, Vec<(String, u64)>> {
        Box::pin(async move {
            self.delay().await;
            self.may_fail(path)?;
            let directory = self.directory(path)?;
            let names = &directory.borrow().names;
            Ok(names.iter().map(|(name, node)| (name.clone(), node.bytes())).collect())
        })
    }

    fn free_bytes(&self, _: &Path) -> io::Result<u64> {
        Ok(self.free())
    }

    fn close_files(&self) {}
}

impl File {
    pub fn is_unsynced(&self, at: usize) -> bool {
        self.unsynced.contains_key(&(at - at % BLOCK_BYTES))
    }

    fn write(&mut self, blocks: Range<usize>, bytes: &[u8]) {
        self.bytes.resize(self.bytes.len().max(blocks.end), 0);
        for start in blocks.clone().step_by(BLOCK_BYTES) {
            let before = || self.bytes[start..start + BLOCK_BYTES].to_vec();
            self.unsynced.entry(start).or_insert_with(before);
        }
        self.bytes[blocks].copy_from_slice(bytes);
    }

    fn sync(&mut self) {
        self.unsynced.clear();
        self.synced_len = self.bytes.len();
    }

    fn cut_power(&mut self, executor: &Executor) {
        // Often a write lands whole or not at all; those cases must not drown in the mixed ones.
        let same_fate = executor.one_in(2).then(|| executor.below(3));
        for (&start, before) in &self.unsynced {
            let Some(block) = self.bytes.get_mut(start..start + BLOCK_BYTES) else { continue };
            match same_fate.unwrap_or_else(|| executor.below(3)) {
                0 => block.copy_from_slice(before),
                1 => executor.fill(block),
                _ => {}
            }
        }
        if executor.one_in(2) {
            self.bytes.truncate(self.synced_len);
        }
        self.sync();
    }
}

impl Directory {
    fn sync(&mut self) {
        self.synced_names = self.names.clone();
    }
}

impl Node {
    fn bytes(&self) -> u64 {
        match self {
            Node::File(file) => file.borrow().bytes.len() as u64,
            Node::Directory(directory) => directory.borrow().names.values().map(Node::bytes).sum(),
        }
    }

    fn sync_all(&self) {
        match self {
            Node::File(file) => file.borrow_mut().sync(),
            Node::Directory(directory) => {
                directory.borrow_mut().sync();
                directory.borrow().names.values().for_each(Node::sync_all);
            }
        }
    }

    fn cut_power(&self, executor: &Executor) {
        match self {
            Node::File(file) => file.borrow_mut().cut_power(executor),
            Node::Directory(directory) => {
                let directory = &mut *directory.borrow_mut();
                let all = directory.names.keys().chain(directory.synced_names.keys()).cloned();
                for name in all.collect::<Vec<_>>() {
                    if executor.one_in(3) {
                        match directory.synced_names.get(&name) {
                            Some(synced) => directory.names.insert(name, synced.clone()),
                            None => directory.names.remove(&name),
                        };
                    }
                }
                directory.sync();
                directory.names.values().for_each(|node| node.cut_power(executor));
            }
        }
    }

    fn collect(&self, path: &Path, files: &mut Vec<(PathBuf, Rc<RefCell<File>>)>) {
        match self {
            Node::File(file) => files.push((path.to_owned(), file.clone())),
            Node::Directory(directory) => {
                directory
                    .borrow()
                    .names
                    .iter()
                    .for_each(|(name, node)| node.collect(&path.join(name), files));
            }
        }
    }
}

fn name(path: &Path) -> String {
    path.file_name().unwrap_or_default().display().to_string()
}

fn whole_blocks(position: u64, len: usize) -> Range<usize> {
    let position = position as usize;
    assert!(position.is_multiple_of(BLOCK_BYTES) && len.is_multiple_of(BLOCK_BYTES) && len > 0);
    position..position + len
}
