//! Makes a stopped node the only voter of its cluster. Its caller holds the data directory's lock.

use std::path::Path;

use corelog_coordination::lost_quorum;
use corelog_wire::NodeId;
use corelog_wire::peer::{EntryId, Member};

use super::format::Contents;
use super::{MetadataError, inspect};

/// What an operator chooses a survivor by.
pub struct Standing {
    /// As clients know it. Empty in a node that never got the metadata.
    pub cluster: String,
    pub node: NodeId,
    pub last: EntryId,
    pub members: Vec<Member>,
}

/// Writes nothing.
pub fn read_standing(data_dir: &Path) -> Result<Standing, MetadataError> {
    let (Contents { owner, stored }, image, _) = inspect::read(data_dir)?;
    Ok(Standing {
        cluster: image.cluster_id().to_owned(),
        node: owner.node_id,
        last: stored.last(),
        members: stored.members().to_vec(),
    })
}

/// Returns once the change is synced. It is one write, so a crash leaves all of it or none.
pub fn recover_quorum(data_dir: &Path) -> Result<(), MetadataError> {
    let (Contents { owner, stored }, image, _) = inspect::read(data_dir)?;
    let write = lost_quorum::recover(&stored, &image, owner.node_id, owner.directory_id)
        .map_err(|cause| MetadataError::Unrecoverable { path: data_dir.to_owned(), cause })?;
    // As a lone node does, since nobody could give this log back if it were set aside.
    let has_others = false;
    let mut store = super::open(data_dir, owner.node_id, has_others)?;
    store.append(vec![write])?;
    store.seal()
}
