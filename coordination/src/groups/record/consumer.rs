//! The records of a group that uses the consumer protocol.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use bytes::Bytes;
use corelog_wire::{PartitionId, TopicId};

use super::{
    ASSIGNMENT_EPOCH, Client, Encoded, GROUP_EPOCH, MATCHES, PROFILE, PROGRESS, Protocol, TARGET,
    decode, encode,
};
use crate::coordinator::codec::{Reader, Writer};
use crate::coordinator::{Name, ReplayError};
use crate::groups::Partitions;
use crate::groups::consumer_protocol::by_topic;

#[derive(Clone)]
pub enum ConsumerRecord {
    GroupEpoch(Option<GroupEpoch>),
    AssignmentEpoch(Option<i32>),
    Profile(Name, Option<Profile>),
    Target(Name, Option<Partitions>),
    Progress(Name, Option<Progress>),
    /// The topics that a regular expression matches.
    Matches(Name, Option<BTreeSet<Name>>),
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct GroupEpoch {
    pub epoch: i32,
    /// Of the ids and sizes of the subscribed topics.
    pub topics_hash: i64,
}

/// Who a member of a consumer group is, and what it subscribes to.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Profile {
    pub client: Client,
    pub rack_id: Option<Name>,
    /// Shared, so that a heartbeat copies and compares a profile in constant time.
    pub topics: Arc<BTreeSet<Name>>,
    pub regex: Option<Name>,
    pub assignor: Option<Name>,
    pub classic: Option<ClassicProfile>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ClassicProfile {
    pub session_timeout_ms: i32,
    pub protocols: Vec<Protocol>,
}

/// Partitions, each with the epoch at which its member got it.
pub type Held = BTreeMap<PartitionId, i32>;

/// How far a member has come towards its target.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Progress {
    pub epoch: i32,
    pub previous_epoch: i32,
    pub step: Step,
    pub assigned: Held,
    pub revoking: Held,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Step {
    #[default]
    Stable = 0,
    /// The member has yet to confirm that it gave up `revoking`.
    Revoking = 1,
    /// Other members still hold part of the member's target.
    Waiting = 2,
}

impl ConsumerRecord {
    pub fn encode(&self, group: &str) -> Encoded {
        match self {
            Self::GroupEpoch(epoch) => encode(GROUP_EPOCH, group, |_| (), *epoch, write_epoch),
            Self::AssignmentEpoch(epoch) => {
                encode(ASSIGNMENT_EPOCH, group, |_| (), *epoch, write_assignment_epoch)
            }
            Self::Profile(id, profile) => {
                encode(PROFILE, group, |key| key.string(id), profile.as_ref(), write_profile)
            }
            Self::Target(id, target) => {
                encode(TARGET, group, |key| key.string(id), target.as_ref(), write_target)
            }
            Self::Progress(id, progress) => {
                encode(PROGRESS, group, |key| key.string(id), progress.as_ref(), write_progress)
            }
            Self::Matches(regex, topics) => {
                encode(MATCHES, group, |key| key.string(regex), topics.as_ref(), write_matches)
            }
        }
    }

    /// `key` is what follows the group id.
    pub(super) fn decode(
        kind: i16,
        key: &mut Reader,
        value: Option<&[u8]>,
    ) -> Result<Self, ReplayError> {
        let mut name = || key.name().ok_or(ReplayError::Malformed);
        Ok(match kind {
            GROUP_EPOCH => Self::GroupEpoch(decode(kind, value, read_epoch)?),
            ASSIGNMENT_EPOCH => Self::AssignmentEpoch(decode(kind, value, |value| value.i32())?),
            PROFILE => Self::Profile(name()?, decode(kind, value, read_profile)?),
            TARGET => Self::Target(name()?, decode(kind, value, read_target)?),
            PROGRESS => Self::Progress(name()?, decode(kind, value, read_progress)?),
            MATCHES => Self::Matches(name()?, decode(kind, value, read_names)?),
            _ => return Err(ReplayError::UnknownType(kind)),
        })
    }
}

fn write_epoch(out: &mut Writer, epoch: GroupEpoch) {
    out.i32(epoch.epoch);
    out.varint(1);
    out.tag(0, |out| out.i64(epoch.topics_hash));
}

fn read_epoch(value: &mut Reader) -> Option<GroupEpoch> {
    let mut epoch = GroupEpoch { epoch: value.i32()?, topics_hash: 0 };
    value.tags(|tag, mut field| {
        if tag == 0 {
            epoch.topics_hash = field.i64()?;
        }
        Some(())
    })?;
    Some(epoch)
}

fn write_assignment_epoch(out: &mut Writer, epoch: i32) {
    out.i32(epoch);
    out.no_tags();
}

fn write_profile(out: &mut Writer, profile: &Profile) {
    out.nullable_string(profile.client.instance_id.as_deref());
    out.nullable_string(profile.rack_id.as_deref());
    out.string(&profile.client.id);
    out.string(&profile.client.host);
    out.array(profile.topics.iter(), |out, topic| out.string(topic));
    out.string(profile.regex.as_deref().unwrap_or_default());
    out.i32(profile.client.rebalance_timeout_ms);
    out.nullable_string(profile.assignor.as_deref());
    out.varint(profile.classic.is_some().into());
    if let Some(classic) = &profile.classic {
        out.tag(0, |out| {
            let is_present = 1;
            out.i8(is_present);
            out.i32(classic.session_timeout_ms);
            out.array(&classic.protocols, |out, protocol| {
                out.string(&protocol.name);
                out.bytes(&protocol.metadata);
                out.no_tags();
            });
            out.no_tags();
        });
    }
}

fn read_profile(value: &mut Reader) -> Option<Profile> {
    let (instance_id, rack_id) = (value.nullable_name()?, value.nullable_name()?);
    let (id, host) = (value.name()?, value.name()?);
    let topics = Arc::new(read_names(value)?);
    let regex = value.nullable_name()?.filter(|regex| !regex.is_empty());
    let client = Client { instance_id, id, host, rebalance_timeout_ms: value.i32()? };
    let assignor = value.nullable_name()?;
    let mut classic = None;
    value.tags(|tag, mut field| {
        if tag == 0 && field.i8()? > 0 {
            let session_timeout_ms = field.i32()?;
            let protocols = field.array(|field| {
                let (name, metadata) = (field.name()?, Bytes::copy_from_slice(field.bytes()?));
                field.skip_tags()?;
                Some(Protocol { name, metadata })
            })?;
            classic = Some(ClassicProfile { session_timeout_ms, protocols });
        }
        Some(())
    })?;
    Some(Profile { client, rack_id, topics, regex, assignor, classic })
}

fn write_target(out: &mut Writer, target: &Partitions) {
    out.array(by_topic(target), |out, (topic, indexes)| {
        out.uuid(topic.0);
        out.array(indexes, Writer::i32);
        out.no_tags();
    });
    out.no_tags();
}

fn read_target(value: &mut Reader) -> Option<Partitions> {
    Some(read_held(value, 0)?.into_keys().collect())
}

fn write_progress(out: &mut Writer, progress: &Progress) {
    out.i32(progress.epoch);
    out.i32(progress.previous_epoch);
    out.i8(progress.step as i8);
    for held in [&progress.assigned, &progress.revoking] {
        let mut epochs = held.values().copied();
        out.array(by_topic(held.keys()), |out, (topic, indexes)| {
            out.uuid(topic.0);
            out.array(indexes.iter().copied(), Writer::i32);
            out.varint(1);
            out.tag(0, |out| out.array(epochs.by_ref().take(indexes.len()), Writer::i32));
        });
    }
    out.no_tags();
}

fn read_progress(value: &mut Reader) -> Option<Progress> {
    let (epoch, previous_epoch) = (value.i32()?, value.i32()?);
    let step = *[Step::Stable, Step::Revoking, Step::Waiting].get(value.i8()? as usize)?;
    let (assigned, revoking) = (read_held(value, epoch)?, read_held(value, epoch)?);
    Some(Progress { epoch, previous_epoch, step, assigned, revoking })
}

fn read_held(value: &mut Reader, default_epoch: i32) -> Option<Held> {
    let mut held = Held::new();
    value.array::<(), ()>(|value| {
        let topic = TopicId(value.uuid()?);
        let indexes: Vec<i32> = value.array(Reader::i32)?;
        let mut epochs = Vec::new();
        value.tags(|tag, mut field| {
            if tag == 0 {
                epochs = field.array(Reader::i32)?;
            }
            Some(())
        })?;
        let epochs = epochs.into_iter().chain(std::iter::repeat(default_epoch));
        held.extend(indexes.into_iter().map(|index| PartitionId { topic, index }).zip(epochs));
        Some(())
    })?;
    Some(held)
}

fn write_matches(out: &mut Writer, topics: &BTreeSet<Name>) {
    out.array(topics, |out, topic| out.string(topic));
    // Kafka notes the metadata version and the time. Here every load matches afresh.
    out.i64(0);
    out.i64(0);
    out.no_tags();
}

fn read_names(value: &mut Reader) -> Option<BTreeSet<Name>> {
    value.array(Reader::name)
}
