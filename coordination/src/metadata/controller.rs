//! The one writer of the metadata. Deciding changes nothing; only applying a record does.

use std::ops::Range;

use corelog_wire::ProducerId;
use kafka_protocol::ResponseError;
use serde::{Deserialize, Serialize};

use super::{Image, Record};
use crate::limits::PRODUCER_ID_BLOCK;

/// Decides commands against the records applied so far.
#[derive(Debug, Default)]
pub struct Controller {
    image: Image,
}

impl Controller {
    /// The records of one decision must be applied, or dropped, before the next is made.
    pub fn decide<C: Command>(&self, command: C) -> Decision<C::Answer> {
        command.decide(&self.image)
    }

    pub fn apply(&mut self, record: Record) {
        self.image.apply(record);
    }

    pub fn image(&self) -> &Image {
        &self.image
    }
}

/// A request to change the metadata.
pub trait Command {
    type Answer;

    fn decide(self, image: &Image) -> Decision<Self::Answer>;
}

/// What to commit as one unit, and what to answer once it is committed.
#[derive(Debug)]
pub struct Decision<A> {
    pub records: Vec<Record>,
    pub answer: A,
}

impl<A> Decision<A> {
    /// An answer that changes nothing.
    pub(super) fn only(answer: A) -> Decision<A> {
        Decision { records: Vec::new(), answer }
    }
}

/// Why a command, or one topic of it, was turned down.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error, Serialize, Deserialize)]
#[error("{message}")]
pub struct Refusal {
    #[serde(with = "code")]
    pub error: ResponseError,
    pub message: String,
}

impl Refusal {
    pub fn new(error: ResponseError, message: impl Into<String>) -> Refusal {
        Refusal { error, message: message.into() }
    }
}

mod code {
    use kafka_protocol::ResponseError;
    use serde::de::Error;
    use serde::{Deserialize, Deserializer, Serializer};

    pub fn serialize<S: Serializer>(error: &ResponseError, to: S) -> Result<S::Ok, S::Error> {
        to.serialize_i16(error.code())
    }

    pub fn deserialize<'a, D: Deserializer<'a>>(from: D) -> Result<ResponseError, D::Error> {
        ResponseError::try_from_code(i16::deserialize(from)?)
            .ok_or_else(|| D::Error::custom("a refusal has no error"))
    }
}

/// Takes a block of producer ids that nobody has had.
#[derive(Debug)]
pub struct AllocateProducerIds;

impl Command for AllocateProducerIds {
    type Answer = Range<i64>;

    fn decide(self, image: &Image) -> Decision<Range<i64>> {
        let start = image.next_producer_id().0;
        let end = start + PRODUCER_ID_BLOCK;
        Decision {
            records: vec![Record::ProducerIdsAllocated { end: ProducerId(end) }],
            answer: start..end,
        }
    }
}
