//! Checks a host against a profile of `tuning/`, and measures its disk. Only [`UndoFile`] changes
//! anything.

mod checks;
mod finding;
mod knobs;
mod measure;
mod network;
mod profile;
mod storage;
mod tree;
mod undo;

use std::collections::BTreeSet;
use std::io::ErrorKind;
use std::path::{self, Path, PathBuf};

pub use finding::{Finding, Status};
pub use measure::{Figures, Measure, Unmeasured};
pub use profile::{Item, Profile};
pub use tree::{Tree, ranges};
pub use undo::{DEFAULT_UNDO_FILE, Outcome, Setting, UndoError, UndoFile};

use crate::host::shard_cores;
use crate::settings::Settings;
use storage::{Devices, Mount};
use tree::Unread;

/// The parts of a host that a node with some settings would use.
pub struct Host<'a> {
    tree: &'a Tree,
    pub data_dir: PathBuf,
    /// The data directory, or the nearest one above it while it does not exist.
    directory: PathBuf,
    reserve_bytes: u64,
    online: Vec<usize>,
    /// Those of the shards, each once and in order.
    pub cpus: Vec<usize>,
    shards: usize,
    mount: Result<Mount, Unread>,
    devices: Result<Devices, Unread>,
}

pub type Checked = (Item, Vec<Finding>);

impl<'a> Host<'a> {
    /// An error is one line for the operator.
    pub fn survey(tree: &'a Tree, settings: &Settings) -> Result<Host<'a>, String> {
        let online = (tree.list("/sys/devices/system/cpu/online"))
            .and_then(|online| knobs::some_or_absent(online, "CPU online"))
            .map_err(|unread| format!("cannot list the CPUs: {unread}"))?;
        // Chosen cores need not be in this process's affinity mask: the node may be given another.
        let cores = match &settings.cores {
            Some(cores) => cores.clone(),
            None if tree.is_own() => shard_cores(None, u64::MAX).map_err(|e| e.to_string())?,
            None => online.clone(),
        };
        if let Some(cpu) = settings.cores.iter().flatten().find(|cpu| !online.contains(cpu)) {
            return Err(format!("--cores names CPU {cpu}, but the host has {}", ranges(&online)));
        }
        let unusable = |error| {
            format!("cannot use the data directory {}: {error}", settings.data_dir.display())
        };
        let data_dir = path::absolute(&settings.data_dir).map_err(unusable)?;
        let directory = nearest_directory(&data_dir).map_err(unusable)?;
        let mount = Mount::holding(tree, &directory);
        let devices = mount.as_ref().map_err(Unread::clone).and_then(|mount| mount.devices(tree));
        Ok(Host {
            tree,
            data_dir,
            directory,
            reserve_bytes: settings.disk_reserve_bytes,
            online,
            shards: cores.len(),
            cpus: BTreeSet::from_iter(cores).into_iter().collect(),
            mount,
            devices,
        })
    }

    pub fn measure(&self, when: Measure) -> Result<Figures, Unmeasured> {
        match when {
            Measure::Never => Err(Unmeasured::Unwanted),
            Measure::Auto if measure::is_in_use(&self.data_dir) => Err(Unmeasured::InUse),
            _ => measure::measure(&self.directory, self.reserve_bytes),
        }
    }

    pub fn check(&self, profile: Profile, disk: &Result<Figures, Unmeasured>) -> Vec<Checked> {
        let checked = |item| {
            let findings = checks::check(self, &item, disk);
            (item, findings)
        };
        profile.items().into_iter().map(checked).collect()
    }

    /// What `--apply` is to write.
    pub fn changes(&self, profile: Profile) -> Vec<Setting> {
        let checked = self.check(profile, &Err(Unmeasured::Unwanted));
        (checked.into_iter().flat_map(|(_, findings)| findings))
            .filter(|finding| finding.status == Status::Change)
            .filter_map(|finding| Some(Setting { path: finding.subject?, value: finding.wanted? }))
            .collect()
    }

    pub fn mount_point(&self) -> Option<&str> {
        self.mount().ok().map(|mount| &*mount.point)
    }

    pub fn disks(&self) -> Vec<&str> {
        self.devices.iter().flat_map(|devices| &devices.disks).map(|disk| &*disk.name).collect()
    }

    fn mount(&self) -> Result<&Mount, Unread> {
        self.mount.as_ref().map_err(Unread::clone)
    }

    fn devices(&self) -> Result<&Devices, Unread> {
        self.devices.as_ref().map_err(Unread::clone)
    }
}

fn nearest_directory(path: &Path) -> std::io::Result<PathBuf> {
    match (path.canonicalize(), path.parent()) {
        (Ok(found), _) if !found.is_dir() => Err(ErrorKind::NotADirectory.into()),
        (Err(error), Some(above)) if error.kind() == ErrorKind::NotFound => {
            nearest_directory(above)
        }
        (found, _) => found,
    }
}
