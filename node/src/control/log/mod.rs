//! The node's copy of the metadata log, and the directory id under which it is a member.
//!
//! A directory id never outlives anything that was synced under it: with the log goes the id.

mod error;
mod format;
mod inspect;
mod lost_quorum;
mod recovery;
mod room;
mod store;
#[cfg(test)]
mod tests;
mod writer;

use std::collections::BTreeMap;
use std::fs;
use std::io::ErrorKind;
use std::path::Path;

use corelog_coordination::control::Stored;
use corelog_wire::{DirectoryId, NodeId};
use tracing::warn;

use self::error::AtPath;
pub use self::error::MetadataError;
#[cfg(test)]
pub use self::format::{Body, Frame, Mark};
pub use self::inspect::{is_in, read_image};
pub use self::lost_quorum::{Standing, read_standing, recover_quorum};
pub use self::room::Room;
use self::store::Store;
pub use self::writer::{Done, Writer};
use crate::host::{DataDirError, identity, sync_directory};
use crate::settings::Settings;

/// The log's place in the data directory.
const DIRECTORY: &str = "metadata";
/// Where a log that could not be used is kept, until the next one takes its place.
const SET_ASIDE: &str = "metadata.damaged";

pub struct MetadataLog {
    store: Store,
    /// It has been in a cluster, and lost its log. It must not pass for a new directory.
    pub(super) is_rejoining: bool,
}

impl MetadataLog {
    /// Returns once the directory's id, and all that the log holds, is synced.
    pub fn open(data_dir: &Path, settings: &Settings) -> Result<MetadataLog, MetadataError> {
        let mut voters = settings.peers.iter().flat_map(|peers| peers.voters.keys());
        let has_others = voters.any(|voter| *voter != settings.node_id);
        let store = match open(data_dir, settings.node_id, has_others) {
            Err(error) if has_others && error.is_loss() => {
                warn!(
                    "{}: setting the metadata aside as {SET_ASIDE}, and joining the cluster under \
                     a new directory id",
                    error.finding()
                );
                set_aside(data_dir)?;
                open(data_dir, settings.node_id, has_others)?
            }
            opened => opened?,
        };
        let stored = store.stored();
        let others = stored.members().iter().filter(|member| member.node != settings.node_id);
        // A voter that is being replaced is a member twice, and the later one has its address.
        let others = BTreeMap::from_iter(others.map(|member| (member.node, &member.address)));
        let others = Vec::from_iter(others.iter().map(|(node, at)| format!("{node}@{at}")));
        if settings.peers.is_none() && !others.is_empty() {
            return Err(MetadataError::NotAlone {
                path: data_dir.to_owned(),
                others: others.join(","),
            });
        }
        let is_rejoining = stored.charter.is_none() && data_dir.join(SET_ASIDE).exists();
        if is_rejoining && !has_others {
            return Err(MetadataError::Rejoining(data_dir.to_owned()));
        }
        if is_rejoining {
            warn!("while {SET_ASIDE} exists, this node joins a cluster but helps to found none");
        }
        Ok(MetadataLog { store, is_rejoining })
    }

    pub fn directory_id(&self) -> DirectoryId {
        self.store.owner().directory_id
    }

    pub(super) fn stored(&self) -> Stored {
        self.store.stored().clone()
    }
}

fn open(data_dir: &Path, node_id: NodeId, has_others: bool) -> Result<Store, MetadataError> {
    let directory = data_dir.join(DIRECTORY);
    let was_used = identity::exists(data_dir).at(data_dir)?;
    let identity = identity::check_or_draft(data_dir, node_id)?;
    if !directory.try_exists().at(&directory)? {
        if was_used {
            return Err(MetadataError::Missing(directory));
        }
        Store::create(&directory, identity)?;
    }
    let store = Store::open(&directory)?;
    let owner = store.owner();
    if owner.node_id != node_id {
        return Err(MetadataError::OtherNode { path: directory, owner: owner.node_id });
    }
    if owner != identity {
        if was_used {
            return Err(MetadataError::OtherDirectory(directory));
        }
        // Whatever took the identity may have taken records too, and other nodes have copies.
        if has_others && store.stored().charter.is_some() {
            return Err(MetadataError::Missing(data_dir.join(identity::FILE)));
        }
        identity::draft(data_dir, owner).map_err(|error| DataDirError::from_io(data_dir, error))?;
    }
    identity::confirm(data_dir).at(data_dir)?;
    Ok(store)
}

/// The log goes first, so that a start which is cut short finds a loss again.
fn set_aside(data_dir: &Path) -> Result<(), MetadataError> {
    let (directory, aside) = (data_dir.join(DIRECTORY), data_dir.join(SET_ASIDE));
    let unless_missing = |result: std::io::Result<()>| match result {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(()),
        result => result,
    };
    if directory.exists() {
        unless_missing(fs::remove_dir_all(&aside)).at(&aside)?;
        fs::rename(&directory, &aside).at(&directory)?;
    }
    fs::create_dir_all(&aside).at(&aside)?;
    sync_directory(data_dir).at(data_dir)?;
    unless_missing(fs::remove_file(data_dir.join(identity::FILE))).at(data_dir)?;
    sync_directory(data_dir).at(data_dir)
}
