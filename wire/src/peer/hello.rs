//! How a link begins: each end sends a [`Hello`], and both come to the same verdict on the two.

use super::Identity;
use crate::NodeId;

/// The versions of the peer protocol that this build speaks. With only one, no link needs to keep
/// the version that it agreed on.
pub const OLDEST_VERSION: u16 = 1;
pub const NEWEST_VERSION: u16 = 1;

/// The caller sends its Hello first. The other end answers with its own, for the same purpose, even
/// if it is about to refuse: that is how the caller learns why.
///
/// `from` holds for every frame on the link, so a node whose cluster changes opens its links again.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Hello {
    pub oldest_version: u16,
    pub newest_version: u16,
    pub from: Identity,
    /// The node that the sender takes the other end for.
    pub to: NodeId,
    pub purpose: Purpose,
}

/// What a link carries after the Hellos. Each has its own, so that none waits behind another.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Purpose {
    /// The control messages that are not [bulk](super::ControlMessage::is_bulk).
    Liveness,
    /// The other control messages.
    Control,
    /// [Data frames](super::DataFrame).
    Data,
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum HelloRefusal {
    #[error(
        "node {node} speaks versions {} to {} of the peer protocol, and this node {} to {}. \
         Upgrade the older of the two",
        theirs.0, theirs.1, ours.0, ours.1
    )]
    NoCommonVersion { node: NodeId, ours: (u16, u16), theirs: (u16, u16) },
    #[error(
        "node {node} belongs to cluster {theirs:?}, and this node to {ours:?}. \
         Check the voters' addresses and both data directories"
    )]
    OtherCluster { node: NodeId, ours: String, theirs: String },
    #[error("a link meant for node {expected} reached node {found}. Check the voters' addresses")]
    WrongNode { expected: NodeId, found: NodeId },
    #[error("node {node} takes this link for {theirs:?}, and this node for {ours:?}")]
    OtherPurpose { node: NodeId, ours: Purpose, theirs: Purpose },
}

impl Hello {
    /// Offers every version of this build.
    pub fn new(from: Identity, to: NodeId, purpose: Purpose) -> Hello {
        Hello { oldest_version: OLDEST_VERSION, newest_version: NEWEST_VERSION, from, to, purpose }
    }

    /// The newest version that both ends speak. A node that has no cluster yet may talk to any. So
    /// may any node on a liveness link: the quorum's probes are how one that was started in the
    /// wrong cluster finds out, and the quorum heeds nothing else from another cluster.
    pub fn agree(&self, theirs: &Hello) -> Result<u16, HelloRefusal> {
        let node = theirs.from.node;
        let version = self.newest_version.min(theirs.newest_version);
        if version < self.oldest_version.max(theirs.oldest_version) {
            let [ours, theirs] = [self, theirs].map(|end| (end.oldest_version, end.newest_version));
            return Err(HelloRefusal::NoCommonVersion { node, ours, theirs });
        }
        if let (Some(ours), Some(theirs)) = (&self.from.cluster, &theirs.from.cluster)
            && ours != theirs
            && self.purpose != Purpose::Liveness
        {
            let (ours, theirs) = (ours.clone(), theirs.clone());
            return Err(HelloRefusal::OtherCluster { node, ours, theirs });
        }
        for (expected, found) in [(self.to, node), (theirs.to, self.from.node)] {
            if expected != found {
                return Err(HelloRefusal::WrongNode { expected, found });
            }
        }
        if self.purpose != theirs.purpose {
            let (ours, theirs) = (self.purpose, theirs.purpose);
            return Err(HelloRefusal::OtherPurpose { node, ours, theirs });
        }
        Ok(version)
    }
}
