//! Writes knobs, and puts them back.
//!
//! No knob is written before its earlier value is durable in the undo file, and the first value
//! saved for a knob stays until it is back. The file counts only during the boot that wrote it.

use std::fs::{self, File, OpenOptions, TryLockError};
use std::io::{self, ErrorKind, Read, Write};
use std::os::unix::fs::{MetadataExt, OpenOptionsExt};
use std::path::{self, Path, PathBuf};

use nix::libc::O_NONBLOCK;
use nix::unistd::geteuid;
use serde::{Deserialize, Serialize};

use super::profile::Knobs;
use super::tree::{Tree, Unread};
use crate::host::{create_durably, lock_patiently, sync_directory};
use crate::limits::{MAX_KNOB_VALUE_BYTES, MAX_UNDO_FILE_BYTES};

/// Not in a directory of the node's, whose user must not decide what root writes.
pub const DEFAULT_UNDO_FILE: &str = "/var/lib/corelog-doctor/undo.json";
const FORMAT_VERSION: u32 = 1;

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Setting {
    pub path: String,
    pub value: String,
}

#[derive(Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct Saved {
    format: u32,
    boot_id: String,
    earlier: Vec<Setting>,
}

/// What became of one knob.
#[derive(Debug)]
pub struct Outcome {
    pub path: String,
    /// `None` if the knob is gone or cannot be read.
    pub from: Option<String>,
    pub to: String,
    pub error: Option<String>,
}

#[derive(Debug, thiserror::Error)]
pub enum UndoError {
    #[error("cannot tell this boot from another: {0}")]
    NoBootId(Unread),
    #[error("cannot use the undo file {0}: {1}; run this as root, or choose another --undo-file")]
    Unusable(PathBuf, io::Error),
    #[error("the directory of {0} is locked by another `corelog doctor`, or by a node")]
    Locked(PathBuf),
    #[error("the undo file {0} is refused, and nothing was changed: {1}; correct or remove it")]
    Refused(PathBuf, String),
}

/// While this lives, no other doctor uses the same file.
pub struct UndoFile<'a> {
    tree: &'a Tree,
    path: PathBuf,
    saved: Saved,
    /// The file was written before the last reboot, which has reset its knobs.
    pub is_stale: bool,
    _lock: File,
}

impl<'a> UndoFile<'a> {
    pub fn open(tree: &'a Tree, path: &Path) -> Result<UndoFile<'a>, UndoError> {
        let boot_id = tree.value("/proc/sys/kernel/random/boot_id").map_err(UndoError::NoBootId)?;
        let unusable = |error| UndoError::Unusable(path.to_owned(), error);
        let path = path::absolute(path).map_err(unusable)?;
        create_durably(directory_of(&path)).map_err(unusable)?;
        let _lock = File::open(directory_of(&path)).map_err(unusable)?;
        match lock_patiently(|| _lock.try_lock()) {
            Ok(()) => {}
            Err(TryLockError::WouldBlock) => return Err(UndoError::Locked(path)),
            Err(TryLockError::Error(error)) => return Err(unusable(error)),
        }
        let found = match OpenOptions::new().read(true).custom_flags(O_NONBLOCK).open(&path) {
            Ok(file) => Some(read(file).map_err(|why| UndoError::Refused(path.clone(), why))?),
            Err(error) if error.kind() == ErrorKind::NotFound => None,
            Err(error) => return Err(unusable(error)),
        };
        let is_stale = found.as_ref().is_some_and(|saved| saved.boot_id != boot_id);
        let earlier = found.filter(|_| !is_stale).map_or(Vec::new(), |saved| saved.earlier);
        let saved = Saved { format: FORMAT_VERSION, boot_id, earlier };
        Ok(UndoFile { tree, path, saved, is_stale, _lock })
    }

    /// Goes on after a knob that fails.
    pub fn apply(mut self, wanted: Vec<Setting>) -> Result<Vec<Outcome>, UndoError> {
        let knobs = Knobs::of_all_profiles();
        let saved_before = self.saved.earlier.len();
        // All are read before any is written, since two paths may lead to one knob.
        let mut outcomes = Vec::from_iter(wanted.into_iter().map(|Setting { path, value }| {
            let from = self.tree.value(&path).map_err(|unread| unread.to_string());
            let kept = from.clone().and_then(|value| self.keep(&knobs, &path, value));
            Outcome { path, from: from.ok(), to: value, error: kept.err() }
        }));
        self.save()?;
        for outcome in outcomes.iter_mut().filter(|outcome| outcome.error.is_none()) {
            // A mask is read back with other padding, so any change counts.
            let has_changed = |now: &str| Some(now) != outcome.from.as_deref() || now == outcome.to;
            outcome.error = set(self.tree, &outcome.path, &outcome.to, has_changed).err();
        }
        // What was not changed after all is not for an undo to touch.
        let added = self.saved.earlier.split_off(saved_before);
        self.saved.earlier.extend(added.into_iter().filter(|earlier| {
            !self.tree.value(&earlier.path).is_ok_and(|now| now == earlier.value)
        }));
        // If this fails the file above stands, and the outcomes matter more than the error.
        _ = self.save();
        Ok(outcomes)
    }

    fn keep(&mut self, knobs: &Knobs, path: &str, value: String) -> Result<(), String> {
        if self.saved.earlier.iter().all(|earlier| earlier.path != path) {
            let earlier = Setting { path: path.to_owned(), value };
            earlier.check(knobs).map_err(|why| format!("it could not be undone: {why}"))?;
            self.saved.earlier.push(earlier);
        }
        Ok(())
    }

    /// The knobs that fail stay in the file, for another try.
    pub fn undo(mut self) -> Result<Vec<Outcome>, UndoError> {
        let mut outcomes = Vec::new();
        for earlier in std::mem::take(&mut self.saved.earlier).into_iter().rev() {
            let Setting { path, value } = earlier.clone();
            let from = self.tree.value(&path);
            let error = match &from {
                Err(Unread::Absent(_)) => None,
                Ok(now) if *now == value => None,
                _ => set(self.tree, &path, &value, |now| now == value).err(),
            };
            if error.is_some() {
                self.saved.earlier.insert(0, earlier);
            }
            outcomes.push(Outcome { path, from: from.ok(), to: value, error });
        }
        self.save()?;
        Ok(outcomes)
    }

    /// Replaces the file, or removes it if it would be empty. Returns once that is durable.
    fn save(&self) -> Result<(), UndoError> {
        let replace = || {
            let draft = self.path.with_added_extension("new");
            remove(&draft)?;
            let mut file =
                OpenOptions::new().write(true).create_new(true).mode(0o644).open(&draft)?;
            file.write_all((serde_json::to_string_pretty(&self.saved)? + "\n").as_bytes())?;
            file.sync_all()?;
            fs::rename(draft, &self.path)
        };
        let done = if self.saved.earlier.is_empty() { remove(&self.path) } else { replace() };
        done.and_then(|()| sync_directory(directory_of(&self.path)))
            .map_err(|error| UndoError::Unusable(self.path.clone(), error))
    }
}

impl Setting {
    fn check(&self, knobs: &Knobs) -> Result<(), String> {
        let is_plain = |c: char| c.is_ascii_alphanumeric() || " ,+-_".contains(c);
        if !knobs.contains(&self.path) {
            Err(format!("{:?} is not a knob of any profile", self.path))
        } else if !(1..=MAX_KNOB_VALUE_BYTES).contains(&self.value.len())
            || !self.value.chars().all(is_plain)
        {
            Err(format!("the value for {} is not one that a knob has", self.path))
        } else {
            Ok(())
        }
    }
}

fn read(file: File) -> Result<Saved, String> {
    let metadata = file.metadata().map_err(|error| error.to_string())?;
    if !metadata.is_file() || metadata.len() > MAX_UNDO_FILE_BYTES {
        return Err(format!("it is not a plain file of at most {MAX_UNDO_FILE_BYTES} bytes"));
    }
    if ![0, geteuid().as_raw()].contains(&metadata.uid()) || metadata.mode() & 0o022 != 0 {
        return Err("another user may write to it".to_owned());
    }
    let mut text = String::new();
    file.take(MAX_UNDO_FILE_BYTES).read_to_string(&mut text).map_err(|error| error.to_string())?;
    let saved: Saved = serde_json::from_str(text.trim_start_matches('\u{feff}'))
        .map_err(|error| format!("it is not what --apply writes ({error})"))?;
    if saved.format != FORMAT_VERSION {
        return Err(format!("it is in format {}, from another corelog", saved.format));
    }
    let knobs = Knobs::of_all_profiles();
    saved.earlier.iter().try_for_each(|earlier| earlier.check(&knobs))?;
    Ok(saved)
}

/// The kernel may take a write and ignore it, so the knob is read again.
fn set(tree: &Tree, path: &str, value: &str, is_set: impl Fn(&str) -> bool) -> Result<(), String> {
    tree.write(path, value).map_err(|error| error.to_string())?;
    match tree.value(path).map_err(|unread| unread.to_string())? {
        now if is_set(&now) => Ok(()),
        now => Err(format!("after the write it is {now:?}")),
    }
}

fn remove(path: &Path) -> io::Result<()> {
    match fs::remove_file(path) {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(()),
        removed => removed,
    }
}

fn directory_of(path: &Path) -> &Path {
    path.parent().unwrap_or(path)
}
