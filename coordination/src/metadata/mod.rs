//! What the cluster knows about itself: its nodes, its topics, its users and their rights, and the
//! ids that it has given out.
//!
//! The [`Controller`] turns a [`Command`] into [`Record`]s, and the [`Image`] changes only by
//! replaying records. A running node and a recovering one therefore share one path.
//!
//! # What a driver must do
//!
//! - Decide one command at a time, on an image that holds every earlier decision. Commit its
//!   records as one log entry, and give the answer only then. No records means nothing to write.
//! - At each start, run [`RegisterNode`], and [`UnfenceNode`] once the node's image holds that
//!   registration. Until then the node leads nothing and removes nothing, whatever its image says.
//! - Keep a loss of data on record, durably, until an image shows that the controller knows of it.
//! - On the controller, run [`SetDefaults`] on taking office, [`GrowInternalTopics`] when a node
//!   becomes active, and [`ReturnLeaders`] now and then. None yields records when all is in order.
//!
//! # Elections
//!
//! A node that is fenced, stops or registers again leaves every in-sync set, even as its last
//! member. While a set is below its minimum the high watermark stands still, so those who left it
//! on the way down stay *eligible*. A replica that lost data is neither. A partition without a
//! leader takes the first active replica, in the order of its replicas, of the first row that has
//! one:
//!
//! | candidate | when | unclean |
//! |---|---|---|
//! | in sync | always | no |
//! | eligible | always | no |
//! | lost no data | `unclean.leader.election.enable`, or an operator's election | yes |
//! | lost data | that setting, if every replica lost data; an operator's election | yes |
//!
//! An unclean election prefers a replica that is not being added, leaves the leader alone in sync
//! with nobody eligible, and is recorded in [`Partition::unclean_epoch`]. A sole replica is no
//! exception: to lead after a loss it would use offsets again, and that is for an operator to allow.
//!
//! # Reassignments
//!
//! A reassignment adds the new replicas at once and keeps the old. It completes, in the decision
//! that makes this true, when every new replica is in sync, and dropping the old ones either drops
//! no complete copy or leaves the minimum in sync. Nothing is dropped without a leader. The leader
//! epoch then rises, and a leader that was dropped hands over. Until then the minimum is that of
//! the old replicas, so that adding replicas never stops writes.
//!
//! A new target replaces the earlier one, and cancelling makes the old replicas the target. An
//! added replica that is no longer wanted goes at once, unless it is a complete copy: then it waits
//! like an old one.

mod alter_settings;
mod changes;
mod controller;
mod create_partitions;
mod create_topics;
mod delete_topics;
mod departed;
mod draft;
mod elections;
mod encoding;
mod image;
mod in_sync;
mod losses;
mod nodes;
mod placement;
mod planning;
mod reassignment;
mod record;
pub mod security;
#[cfg(test)]
pub(crate) mod tests;
mod topic_name;

pub(crate) use alter_settings::SetDefaults;
pub use alter_settings::{AlterSettings, Revision};
pub use controller::{AllocateProducerIds, Command, Controller, Decision, Refusal};
pub use create_partitions::{CreatePartitions, Growth};
pub use create_topics::{Assignment, CreateMode, CreateTopics, NewTopic, TopicDefaults};
pub(crate) use delete_topics::Purge;
pub use delete_topics::{DeleteTopics, TopicRef};
pub(crate) use elections::ReturnLeaders;
pub use elections::{ElectLeaders, Election};
pub(crate) use encoding::encode_records;
pub use encoding::{DecodeError, decode_records};
pub use image::{Image, TopicChange};
pub(crate) use in_sync::{ChangeInSync, ReportLoss, Resign};
pub use losses::loss_warnings;
pub(crate) use nodes::StopNode;
pub use nodes::{FenceNodes, RegisterNode, RemoveNode, UnfenceNode};
pub use placement::check_replicas;
pub use planning::{
    is_under_replicated, partitions_that_need, plan_decommission, plan_growth, plan_rebalance,
};
pub(crate) use reassignment::GrowInternalTopics;
pub use reassignment::{Decommission, Reassign, Reassignment, Recommission};
pub use record::{ClusterDefaults, ClusterId, Node, NodeState, Partition, Record, Removal, Topic};
pub use topic_name::{OFFSETS_TOPIC, TRANSACTIONS_TOPIC, check_topic_name, is_reserved_topic_name};
