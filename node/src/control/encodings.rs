//! Holds what is stored or sent in postcard's encoding to the bytes of format 1.
//!
//! postcard writes no names, so moving a field or a variant changes the format and still compiles.
//! If a test here fails, see docs/formats.md.

use std::collections::BTreeSet;
use std::time::Duration;

use corelog_coordination::control::{QuorumStatus, VoterChange};
use corelog_coordination::metadata::security::{
    AlterQuotas, AlterUsers, ChangeAcls, Direction, Part, SecurityRecord, UserChange,
};
use corelog_coordination::metadata::{
    AllocateProducerIds, AlterSettings, Command, CreateMode, CreatePartitions, CreateTopics,
    Decommission, DeleteTopics, ElectLeaders, Election, NodeState, Reassign, Recommission, Record,
    Removal, RemoveNode, TopicRef,
};
use corelog_wire::acl;
use corelog_wire::peer::Role;
use corelog_wire::sasl::scram::Hash;
use kafka_protocol::ResponseError::UnsupportedVersion;
use serde::de::{DeserializeOwned, Error, Visitor, value};
use serde::{Deserializer, Serialize, forward_to_deserialize_any};
use serde_json::Value;

use super::log::{Body, Frame, Mark};
use super::request::{Intent, Letter, Order, Request, Response, decode, encode};
use crate::host::identity::Identity;
use crate::settings::{Operation, Others};

const ENCODINGS: &str = include_str!("../../../tests/samples/format-1/encodings.txt");

/// Each line of the section must be read as its value, and written as its bytes. An enum needs a
/// line for every variant.
#[track_caller]
pub fn check<T: Serialize + DeserializeOwned>(section: &str) {
    let (heading, mut positions) = (format!("[{section}]"), BTreeSet::new());
    let lines = ENCODINGS.lines().skip_while(|line| *line != heading).skip(1);
    for line in lines.take_while(|line| !line.is_empty()) {
        let (hex, json) = line.split_once(' ').unwrap();
        let byte = |at: usize| u8::from_str_radix(&hex[2 * at..2 * at + 2], 16).unwrap();
        let bytes = Vec::from_iter((0..hex.len() / 2).map(byte));
        let read: T = postcard::from_bytes(&bytes)
            .unwrap_or_else(|error| panic!("{heading} {line}: {error}"));
        let meant: Value = serde_json::from_str(json).unwrap();
        assert_eq!(
            serde_json::to_value(&read).unwrap(),
            meant,
            "{heading} {hex} is read otherwise"
        );
        assert_eq!(encode(&read), bytes, "{heading} {json} is written otherwise");
        positions.insert(usize::from(bytes[0]));
    }
    assert!(!positions.is_empty(), "there is no section {heading}");
    for (position, name) in variants::<T>().iter().enumerate() {
        assert!(positions.contains(&position), "{heading} has no line for the variant {name}");
    }
}

fn check_answer<C: Command<Answer: Serialize + DeserializeOwned>>(section: &str) {
    check::<C::Answer>(section);
}

/// None, unless it is an enum.
fn variants<T: DeserializeOwned>() -> &'static [&'static str] {
    let mut names: &'static [&'static str] = &[];
    assert!(T::deserialize(Variants(&mut names)).is_err());
    names
}

/// Gives no value, and notes the names that an enum asks with.
struct Variants<'a>(&'a mut &'static [&'static str]);

impl<'de> Deserializer<'de> for Variants<'_> {
    type Error = value::Error;

    fn deserialize_any<V: Visitor<'de>>(self, _: V) -> Result<V::Value, value::Error> {
        Err(Error::custom("there is no value"))
    }

    fn deserialize_enum<V: Visitor<'de>>(
        self,
        _: &'static str,
        names: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value, value::Error> {
        *self.0 = names;
        self.deserialize_any(visitor)
    }

    forward_to_deserialize_any! {
        bool i8 i16 i32 i64 u8 u16 u32 u64 f32 f64 char str string bytes byte_buf option unit
        unit_struct newtype_struct seq tuple tuple_struct map struct identifier ignored_any
    }
}

#[test]
fn the_metadata_logs_files_keep_their_encoding() {
    check::<Identity>("Identity");
    check::<Mark>("Mark");
    check::<Frame>("Frame");
    check::<Body>("Body");
    check::<Role>("Role");
}

#[test]
fn metadata_records_keep_their_encoding() {
    check::<Record>("Record");
    check::<Removal>("Removal");
    check::<NodeState>("NodeState");
    check::<SecurityRecord>("SecurityRecord");
    check::<acl::ResourceType>("acl::ResourceType");
    check::<acl::PatternType>("acl::PatternType");
    check::<acl::Operation>("acl::Operation");
    check::<acl::Permission>("acl::Permission");
    check::<Hash>("Hash");
    check::<Part>("Part");
}

#[test]
fn requests_to_the_controller_keep_their_encoding() {
    check::<Letter>("Letter");
    check::<Request>("Request");
    check::<Order>("Order");
    check::<Intent>("Intent");
    check::<VoterChange>("VoterChange");
    check::<CreateMode>("CreateMode");
    check::<TopicRef>("TopicRef");
    check::<Operation>("Operation");
    check::<Others>("Others");
    check::<Election>("Election");
    check::<UserChange>("UserChange");
    check::<Direction>("Direction");
}

#[test]
fn the_controllers_answers_keep_their_encoding() {
    check::<Response>("Response");
    check::<(Duration, QuorumStatus)>("the quorum");
    check_answer::<AllocateProducerIds>("producer ids");
    check_answer::<CreateTopics>("topics");
    check_answer::<DeleteTopics>("topics");
    check_answer::<CreatePartitions>("topics");
    check_answer::<AlterSettings>("topics");
    check_answer::<ElectLeaders>("outcomes");
    check_answer::<Reassign>("outcomes");
    check_answer::<AlterUsers>("outcomes");
    check_answer::<AlterQuotas>("outcomes");
    check_answer::<Decommission>("an outcome");
    check_answer::<Recommission>("an outcome");
    check_answer::<RemoveNode>("an outcome");
    check_answer::<ChangeAcls>("an outcome");
}

#[test]
#[should_panic(expected = "no line for the variant Later")]
fn a_variant_without_bytes_is_noticed() {
    #[derive(serde::Serialize, serde::Deserialize)]
    enum Grown {
        Commit,
        ValidateOnly,
        Later,
    }
    check::<Grown>("Intent");
}

#[test]
fn an_order_of_a_later_release_can_be_refused_at_its_senders_address() {
    let letter = encode(&("two:9093", [0_u8, 127]));
    assert_eq!(decode::<String>(&letter).unwrap(), "two:9093");
    assert_eq!(decode::<Letter>(&letter).err().map(|it| it.error), Some(UnsupportedVersion));
}
