//! Writes the metadata log's files.
//!
//! A frame is synced before the mark that covers it is written, and the mark before the next frame.
//! Both log files are kept large enough for all that the log can come to, so only a change that
//! makes the metadata larger ever needs space from the file system.

use std::fs::{self, File};
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt};
use std::path::Path;

use corelog_coordination::control::{Stored, Write};
use corelog_wire::envelope;
use uuid::Uuid;

use super::error::AtPath;
use super::format::{Body, Contents, Frame, Generation, LOG_FILES, MARKS_FILE, Mark};
use super::{MetadataError, recovery};
use crate::host::identity::Identity;
use crate::host::{BLOCK_BYTES, BlockFile, sync_directory};
use crate::limits::{MAX_METADATA_BYTES, METADATA_FRAMES_BYTES, METADATA_GROWTH_BYTES};

/// A file has room for the metadata this many times: the snapshot, entries of the same size before
/// the log is trimmed, and one more entry that rewrites every partition.
const COPIES: u64 = 3;

#[derive(Debug)]
pub struct Store {
    marks: BlockFile,
    logs: [BlockFile; 2],
    /// The newest mark.
    mark: Mark,
    base_bytes: u64,
    /// Where the next frame goes.
    end: u64,
    contents: Contents,
}

impl Store {
    /// Makes an empty log. The directory appears whole and durable, or not at all.
    pub fn create(directory: &Path, owner: Identity) -> Result<(), MetadataError> {
        let draft = directory.with_extension("new");
        // It will hold the users' credentials.
        fs::DirBuilder::new().recursive(true).mode(0o700).create(&draft).at(&draft)?;
        for name in LOG_FILES.into_iter().chain([MARKS_FILE]) {
            File::options()
                .write(true)
                .create(true)
                .truncate(true)
                .mode(0o600)
                .open(draft.join(name))
                .at(&draft)?;
        }
        let (marks, logs) = open_files(&draft)?;
        let mark =
            Mark { sequence: 0, generation: Generation { number: 0, salt: 0 }, synced_bytes: 0 };
        let contents = Contents { owner, stored: Stored::default() };
        let mut store = Store { marks, logs, mark, base_bytes: 0, end: 0, contents };
        store.reserve(BLOCK_BYTES)?;
        store.begin_generation()?;
        sync_directory(&draft).at(&draft)?;
        fs::rename(&draft, directory).at(directory)?;
        let parent = directory.parent().expect("the log is inside the data directory");
        sync_directory(parent).at(parent)
    }

    /// Returns once everything that it found is synced and marked as such.
    pub fn open(directory: &Path) -> Result<Store, MetadataError> {
        let (marks, logs) = open_files(directory)?;
        for file in logs.iter().chain([&marks]) {
            file.sync().at(file.path())?;
        }
        let mark = recovery::newest_mark(&marks)?;
        let (contents, extent) = recovery::read_log(&logs[mark.generation.file()], mark)?;
        let (base_bytes, end) = (extent.base_bytes, extent.end);
        let mut store = Store { marks, logs, mark, base_bytes, end, contents };
        store.write_mark(mark.generation)?;
        Ok(store)
    }

    pub fn owner(&self) -> Identity {
        self.contents.owner
    }

    pub fn stored(&self) -> &Stored {
        &self.contents.stored
    }

    /// The size of metadata that the files have room for.
    pub fn reserved_bytes(&self) -> Result<u64, MetadataError> {
        let [first, second] = self.logs.each_ref().map(|log| log.length().at(log.path()));
        let length = first?.min(second?);
        Ok((length.saturating_sub(METADATA_FRAMES_BYTES) / COPIES).min(MAX_METADATA_BYTES))
    }

    /// Makes room for metadata whose snapshot takes `state_bytes`. It writes only beyond the log,
    /// so a failure leaves the log as it was.
    pub fn reserve(&mut self, state_bytes: u64) -> Result<(), MetadataError> {
        if state_bytes > MAX_METADATA_BYTES {
            return Err(MetadataError::TooLarge);
        }
        for log in &self.logs {
            let mut length = log.length().at(log.path())?;
            while length < COPIES * state_bytes + METADATA_FRAMES_BYTES {
                // Written, not merely allocated: filling an unwritten extent can itself need space.
                log.write(length, &vec![0; METADATA_GROWTH_BYTES as usize]).at(log.path())?;
                length += METADATA_GROWTH_BYTES;
            }
        }
        Ok(())
    }

    /// Returns once `writes` are synced, all or none of them. [`Store::seal`] must follow. After an
    /// error of either, the store must not be used.
    pub fn append(&mut self, writes: Vec<Write>) -> Result<(), MetadataError> {
        assert_eq!(self.end, self.mark.synced_bytes, "the last frame has no mark");
        writes.iter().for_each(|write| self.contents.stored.apply(write.clone()));
        let (generation, position) = (self.mark.generation, self.end);
        let sealed = envelope::seal(&Frame { generation, position, body: Body::Writes(writes) });
        let log = &self.logs[generation.file()];
        let limit = self.base_bytes + self.base_bytes.max(METADATA_FRAMES_BYTES);
        if position + sealed.len() as u64 > limit.min(log.length().at(log.path())?) {
            return self.begin_generation();
        }
        self.write_frame(generation, position, &sealed)
    }

    /// From now on, damage to the last frame is told from a write that a crash tore.
    pub fn seal(&mut self) -> Result<(), MetadataError> {
        if self.end == self.mark.synced_bytes {
            return Ok(());
        }
        self.write_mark(self.mark.generation)
    }

    /// Both marks name the new file, so that losing either leads nobody back to the old one.
    fn begin_generation(&mut self) -> Result<(), MetadataError> {
        let number = self.mark.generation.number + 1;
        let generation = Generation { number, salt: Uuid::new_v4().as_u64_pair().1 };
        let body = Body::Base(self.contents.clone().into());
        self.write_frame(generation, 0, &envelope::seal(&Frame { generation, position: 0, body }))?;
        self.base_bytes = self.end;
        self.write_mark(generation)?;
        self.write_mark(generation)
    }

    fn write_frame(
        &mut self,
        generation: Generation,
        position: u64,
        sealed: &[u8],
    ) -> Result<(), MetadataError> {
        let log = &self.logs[generation.file()];
        log.write(position, sealed).at(log.path())?;
        self.end = position + (sealed.len() as u64).next_multiple_of(BLOCK_BYTES);
        Ok(())
    }

    fn write_mark(&mut self, generation: Generation) -> Result<(), MetadataError> {
        let mark = Mark { sequence: self.mark.sequence + 1, generation, synced_bytes: self.end };
        self.marks.write(mark.position(), &envelope::seal(&mark)).at(self.marks.path())?;
        self.mark = mark;
        Ok(())
    }

    #[cfg(test)]
    pub fn break_writes(&mut self) {
        self.logs.iter_mut().for_each(BlockFile::break_writes);
    }
}

fn open_files(directory: &Path) -> Result<(BlockFile, [BlockFile; 2]), MetadataError> {
    let open = |name| {
        let path = directory.join(name);
        BlockFile::open(&path).at(&path)
    };
    Ok((open(MARKS_FILE)?, [open(LOG_FILES[0])?, open(LOG_FILES[1])?]))
}
