//! The records of `__consumer_offsets`, in Kafka's formats, so that its tools can read them.
//!
//! A key is a type, the group id, and what else names the slot. A value is a version and a
//! flexible structure. `None` stands for a tombstone throughout.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use bytes::Bytes;
use corelog_wire::{PartitionId, TopicId};

use super::codec::{Lengths, Reader, Writer};
use super::consumer_protocol::by_topic;
use super::{Name, Partitions, ReplayError};

const OFFSET: i16 = 1;
const GENERATION: i16 = 2;
const GROUP_EPOCH: i16 = 3;
const PROFILE: i16 = 5;
const ASSIGNMENT_EPOCH: i16 = 6;
const TARGET: i16 = 7;
const PROGRESS: i16 = 8;
const MATCHES: i16 = 16;

/// Kafka has no value version with both an expiry time and a topic id. Its readers skip this tag.
const EXPIRY_TAG: usize = 10_000;

fn value_version(kind: i16) -> i16 {
    if matches!(kind, OFFSET | GENERATION) { 4 } else { 0 }
}

pub enum Record {
    Offset(OffsetRecord),
    Classic(Option<Generation>),
    Consumer(ConsumerRecord),
}

pub struct OffsetRecord {
    pub topic: Name,
    pub partition: i32,
    pub committed: Option<Committed>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Committed {
    pub offset: i64,
    pub leader_epoch: i32,
    pub metadata: Box<str>,
    pub commit_ms: i64,
    /// Only old versions of OffsetCommit can choose one.
    pub expiry_ms: Option<i64>,
    pub topic_id: TopicId,
}

/// A classic group as it was when its last rebalance ended.
#[derive(Clone, Debug, PartialEq)]
pub struct Generation {
    pub protocol_type: Name,
    pub id: i32,
    pub protocol: Option<Name>,
    /// A generation with members and no leader must rebalance.
    pub leader: Option<Name>,
    pub since_ms: i64,
    pub members: BTreeMap<Name, GenerationMember>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct GenerationMember {
    pub client: Client,
    pub session_timeout_ms: i32,
    pub subscription: Bytes,
    pub assignment: Bytes,
}

/// What a member of either protocol tells about itself.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Client {
    pub instance_id: Option<Name>,
    pub id: Name,
    pub host: Name,
    pub rebalance_timeout_ms: i32,
}

/// One of the ways in which a classic member can be assigned, such as "range".
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Protocol {
    pub name: Name,
    pub metadata: Bytes,
}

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

type Encoded = (Bytes, Option<Bytes>);

fn encode<T>(
    kind: i16,
    group_id: &str,
    write_key: impl FnOnce(&mut Writer),
    value: Option<T>,
    write_value: impl FnOnce(&mut Writer, T),
) -> Encoded {
    let mut key = Writer::starting_with(kind, Lengths::Fixed);
    key.string(group_id);
    write_key(&mut key);
    let value = value.map(|value| {
        let mut writer = Writer::starting_with(value_version(kind), Lengths::Compact);
        write_value(&mut writer, value);
        writer.finish()
    });
    (key.finish(), value)
}

impl OffsetRecord {
    pub fn encode(&self, group_id: &str) -> Encoded {
        let write_key = |key: &mut Writer| {
            key.string(&self.topic);
            key.i32(self.partition);
        };
        encode(OFFSET, group_id, write_key, self.committed.as_ref(), write_committed)
    }
}

pub fn encode_generation(group_id: &str, generation: Option<&Generation>) -> Encoded {
    encode(GENERATION, group_id, |_| (), generation, write_generation)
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
}

impl Record {
    /// Gives the group id too.
    pub fn decode<'a>(
        key: &'a [u8],
        value: Option<&[u8]>,
    ) -> Result<(&'a str, Record), ReplayError> {
        use ConsumerRecord as Consumer;
        use ReplayError::Malformed;

        let mut key = Reader::new(key, Lengths::Fixed);
        let kind = key.i16().ok_or(Malformed)?;
        let group_id = key.string().ok_or(Malformed)?;
        let mut name = || key.name().ok_or(Malformed);
        let record = match kind {
            OFFSET => Record::Offset(OffsetRecord {
                topic: name()?,
                partition: key.i32().ok_or(Malformed)?,
                committed: decode(kind, value, read_committed)?,
            }),
            GENERATION => Record::Classic(decode(kind, value, read_generation)?),
            _ => Record::Consumer(match kind {
                GROUP_EPOCH => Consumer::GroupEpoch(decode(kind, value, read_epoch)?),
                ASSIGNMENT_EPOCH => {
                    Consumer::AssignmentEpoch(decode(kind, value, |value| value.i32())?)
                }
                PROFILE => Consumer::Profile(name()?, decode(kind, value, read_profile)?),
                TARGET => Consumer::Target(name()?, decode(kind, value, read_target)?),
                PROGRESS => Consumer::Progress(name()?, decode(kind, value, read_progress)?),
                MATCHES => Consumer::Matches(name()?, decode(kind, value, read_names)?),
                _ => return Err(ReplayError::UnknownType(kind)),
            }),
        };
        Ok((group_id, record))
    }
}

fn decode<T>(
    kind: i16,
    value: Option<&[u8]>,
    read: impl FnOnce(&mut Reader) -> Option<T>,
) -> Result<Option<T>, ReplayError> {
    let Some(value) = value else {
        return Ok(None);
    };
    let mut value = Reader::new(value, Lengths::Compact);
    let version = value.i16().ok_or(ReplayError::Malformed)?;
    if version != value_version(kind) {
        return Err(ReplayError::UnknownVersion { kind, version });
    }
    read(&mut value).map(Some).ok_or(ReplayError::Malformed)
}

pub fn write_committed(out: &mut Writer, committed: &Committed) {
    out.i64(committed.offset);
    out.i32(committed.leader_epoch);
    out.string(&committed.metadata);
    out.i64(committed.commit_ms);
    out.varint(1 + usize::from(committed.expiry_ms.is_some()));
    out.tag(0, |out| out.uuid(committed.topic_id.0));
    if let Some(expiry_ms) = committed.expiry_ms {
        out.tag(EXPIRY_TAG, |out| out.i64(expiry_ms));
    }
}

pub fn read_committed(value: &mut Reader) -> Option<Committed> {
    let mut committed = Committed {
        offset: value.i64()?,
        leader_epoch: value.i32()?,
        metadata: value.string()?.into(),
        commit_ms: value.i64()?,
        expiry_ms: None,
        topic_id: TopicId::default(),
    };
    value.tags(|tag, mut field| {
        match tag {
            0 => committed.topic_id = TopicId(field.uuid()?),
            EXPIRY_TAG => committed.expiry_ms = Some(field.i64()?),
            _ => {}
        }
        Some(())
    })?;
    Some(committed)
}

fn write_generation(out: &mut Writer, generation: &Generation) {
    out.string(&generation.protocol_type);
    out.i32(generation.id);
    out.nullable_string(generation.protocol.as_deref());
    out.nullable_string(generation.leader.as_deref());
    out.i64(generation.since_ms);
    out.array(&generation.members, |out, (id, member)| {
        out.string(id);
        out.nullable_string(member.client.instance_id.as_deref());
        out.string(&member.client.id);
        out.string(&member.client.host);
        out.i32(member.client.rebalance_timeout_ms);
        out.i32(member.session_timeout_ms);
        out.bytes(&member.subscription);
        out.bytes(&member.assignment);
        out.no_tags();
    });
    out.no_tags();
}

fn read_generation(value: &mut Reader) -> Option<Generation> {
    Some(Generation {
        protocol_type: value.name()?,
        id: value.i32()?,
        protocol: value.nullable_name()?,
        leader: value.nullable_name()?,
        since_ms: value.i64()?,
        members: value.array(|value| {
            let id = value.name()?;
            let member = GenerationMember {
                client: Client {
                    instance_id: value.nullable_name()?,
                    id: value.name()?,
                    host: value.name()?,
                    rebalance_timeout_ms: value.i32()?,
                },
                session_timeout_ms: value.i32()?,
                subscription: Bytes::copy_from_slice(value.bytes()?),
                assignment: Bytes::copy_from_slice(value.bytes()?),
            };
            value.skip_tags()?;
            Some((id, member))
        })?,
    })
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
