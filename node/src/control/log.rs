//! The metadata log: the controller, its Raft group and its files, kept in step.
//!
//! The image holds exactly the records that are synced. After a failed write the log takes no
//! more, since only a recovery can tell what reached the disk.

use std::sync::Arc;

use corelog_coordination::control::{MemberStatus, QuorumStatus};
use corelog_coordination::metadata::{Controller, Image, Record, RegisterNode, UnfenceNode};
use corelog_wire::NodeId;
use corelog_wire::peer::{Identity, Member, Registration, Role};
use postcard::ser_flavors::Size;

use super::error::AtPath;
use super::format::{EntryId, Snapshot};
use super::ids::{new_cluster_id, new_incarnation};
use super::quorum::Quorum;
use super::store::Store;
use super::{Control, MetadataError, thread};
use crate::host::DataDir;
use crate::limits::METADATA_PARTITION_SLACK_BYTES;
use crate::settings::{Address, Settings, warn_about_topics};

pub struct MetadataLog {
    pub(super) settings: Arc<Settings>,
    node_id: NodeId,
    controller: Controller,
    quorum: Quorum,
    store: Store,
    /// The room that the image's snapshot needed when it was last measured, plus what was added since.
    state_bytes: u64,
    offline: bool,
}

impl MetadataLog {
    /// Replays the log, or founds a cluster in a new directory. Returns once this start, and so a
    /// new epoch for every partition that the node leads, is synced.
    pub fn open(
        data_dir: &DataDir,
        settings: &Arc<Settings>,
        advertised: &Address,
    ) -> Result<MetadataLog, MetadataError> {
        let node_id = settings.node_id;
        let directory = data_dir.path().join(super::DIRECTORY);
        if !directory.try_exists().at(&directory)? {
            if data_dir.was_used().at(data_dir.path())? {
                return Err(MetadataError::Missing(directory));
            }
            let last = EntryId { index: 1, term: 1 };
            let records = vec![Record::ClusterFounded(new_cluster_id())];
            Store::create(&directory, Snapshot { last, voters: vec![node_id], records })?;
        }
        let (store, contents) = Store::open(&directory)?;
        if let Some(&owner) = contents.snapshot.voters.iter().find(|voter| **voter != node_id) {
            return Err(MetadataError::OtherNode { path: directory, owner });
        }

        let last = contents.entries.last().map_or(contents.snapshot.last, |entry| entry.id);
        let ballot = contents.ballot;
        let controller = contents.replay();
        let known = controller.image().node(node_id).map(|node| (node.directory, node.epoch));
        let (registered, replaces) = known.unzip();
        let directory_id = data_dir.mark_used(registered).at(data_dir.path())?;
        if registered.is_some_and(|registered| registered != directory_id) {
            return Err(MetadataError::OtherDirectory(directory));
        }
        warn_about_topics(controller.image().topics().map(Arc::as_ref));

        let mut log = MetadataLog {
            settings: settings.clone(),
            node_id,
            state_bytes: room_bytes(&controller.image().snapshot()),
            controller,
            quorum: Quorum::campaign(node_id, ballot, last),
            store,
            offline: false,
        };
        log.start(Registration {
            node: node_id,
            directory: directory_id,
            incarnation: new_incarnation(),
            replaces,
            client_address: advertised.to_string(),
            // A lone node does not listen for peers, and has no other replica to give way to.
            peer_address: String::new(),
            rack: settings.rack.clone(),
            lost: Vec::new(),
        })?;
        Ok(log)
    }

    /// Registering takes the node's partitions from it, and unfencing gives them back.
    fn start(&mut self, registration: Registration) -> Result<(), MetadataError> {
        let decision = self.controller.decide(RegisterNode { registration });
        let epoch = decision.answer.map_err(MetadataError::Unregistered)?;
        self.commit(&decision.records)?;
        self.commit(&self.controller.decide(UnfenceNode(self.node_id, epoch)).records)
    }

    pub(super) fn identity(&self) -> (Identity, u64) {
        let image = self.controller.image();
        let own = image.node(self.node_id).expect("it has registered");
        let cluster = Some(image.cluster_id().to_owned());
        (Identity { cluster, node: own.id, directory: own.directory }, own.incarnation)
    }

    pub(super) fn status(&self) -> QuorumStatus {
        let (Identity { node, directory, .. }, last) = (self.identity().0, self.quorum.last());
        let member = Member { node, directory, address: String::new(), role: Role::Voter };
        let own = MemberStatus { member, matched: last.index, heard_at: None, caught_up_at: None };
        QuorumStatus { leader: node, term: last.term, committed: last.index, members: vec![own] }
    }

    pub(super) fn node_id(&self) -> NodeId {
        self.node_id
    }

    pub fn image(&self) -> Arc<Image> {
        Arc::new(self.controller.image().clone())
    }

    /// Moves the log to a thread of its own. That thread calls `publish` after each commit, and
    /// answers the command when it has returned.
    pub fn spawn(self, publish: impl FnMut(Arc<Image>) + Send + 'static) -> Control {
        thread::spawn(self, Box::new(publish))
    }

    pub(super) fn controller(&self) -> &Controller {
        &self.controller
    }

    /// Returns once `records` are synced and applied.
    pub(super) fn commit(&mut self, records: &[Record]) -> Result<(), MetadataError> {
        if self.offline {
            return Err(MetadataError::Offline);
        }
        if records.iter().any(Record::needs_room) {
            self.reserve(room_bytes(records))
                .inspect_err(|error| self.offline = matches!(error, MetadataError::Io { .. }))?;
        }
        let last = self.quorum.last();
        let image = self.controller.image();
        let snapshot = || Snapshot { last, voters: vec![self.node_id], records: image.snapshot() };
        let committed = self
            .quorum
            .commit(records, |ballot, entries| self.store.append(ballot, entries, snapshot))
            .inspect_err(|_| self.offline = true)?;
        committed.into_iter().for_each(|record| self.controller.apply(record));
        Ok(())
    }

    fn reserve(&mut self, more_bytes: u64) -> Result<(), MetadataError> {
        if !self.store.has_reserved(self.state_bytes + more_bytes)? {
            // The estimate knows nothing of deletes, so measure before asking the disk for more.
            self.state_bytes = room_bytes(&self.controller.image().snapshot());
            self.store.reserve(self.state_bytes + more_bytes)?;
        }
        self.state_bytes += more_bytes;
        Ok(())
    }

    #[cfg(test)]
    pub(super) fn store(&mut self) -> &mut Store {
        &mut self.store
    }
}

/// The room that these records take in a snapshot, however far their partitions' epochs rise.
fn room_bytes(records: &[Record]) -> u64 {
    let bytes: usize = postcard::serialize_with_flavor(records, Size::default())
        .expect("records have known lengths");
    let partitions = records.iter().map(|record| match record {
        Record::TopicCreated(topic) => topic.partitions.len(),
        Record::PartitionsAdded { partitions, .. } => partitions.len(),
        _ => 0,
    });
    bytes as u64 + partitions.sum::<usize>() as u64 * METADATA_PARTITION_SLACK_BYTES
}
