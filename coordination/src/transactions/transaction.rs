//! One transactional id, and the rules by which it changes. They are Kafka's.

use std::collections::{BTreeMap, BTreeSet};

use corelog_wire::{LeaderEpoch, PartitionId, ProducerId, TopicId};
use kafka_protocol::ResponseError::{self, *};

use super::{Answer, Enlisted, Producer, Step};
use crate::coordinator::Name;
use crate::limits::TRANSACTION_OVERHEAD_BYTES;
use crate::metadata::Image;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum State {
    Empty,
    Ongoing,
    /// It is decided, and its markers are being written.
    Ending {
        is_commit: bool,
    },
    Ended {
        is_commit: bool,
    },
}

impl State {
    /// With Kafka's names, in the order of its numbers for them.
    pub const ALL: [(State, &str); 6] = [
        (State::Empty, "Empty"),
        (State::Ongoing, "Ongoing"),
        (State::Ending { is_commit: true }, "PrepareCommit"),
        (State::Ending { is_commit: false }, "PrepareAbort"),
        (State::Ended { is_commit: true }, "CompleteCommit"),
        (State::Ended { is_commit: false }, "CompleteAbort"),
    ];

    pub fn name(self) -> &'static str {
        State::ALL[self.number()].1
    }

    pub(super) fn number(self) -> usize {
        State::ALL.iter().position(|(state, _)| *state == self).expect("all are listed")
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct Transaction {
    /// While it is ending, as its markers name it.
    pub producer: Producer,
    /// Who the client was before the last new epoch, if it may not have heard of that.
    pub(super) previous: Option<Producer>,
    /// Replaces an exhausted id once the markers are written.
    pub(super) next_id: Option<ProducerId>,
    /// Of the latest transaction.
    pub(super) number: u64,
    pub state: State,
    pub timeout_ms: i32,
    /// -1 before the first.
    pub started_ms: i64,
    pub(super) updated_ms: i64,
    pub topics: BTreeMap<TopicId, (Name, BTreeSet<i32>)>,
}

/// `None` if the step must wait until the markers are written.
type Outcome = Result<Option<Answer>, ResponseError>;

impl Transaction {
    pub(super) fn new(id: ProducerId, timeout_ms: i32) -> Transaction {
        Transaction {
            producer: Producer { id, epoch: 0 },
            previous: None,
            next_id: None,
            number: 0,
            state: State::Empty,
            timeout_ms,
            started_ms: -1,
            updated_ms: 0,
            topics: BTreeMap::new(),
        }
    }

    pub(super) fn bytes(&self, id: &str) -> usize {
        let (each, topic, partition) = TRANSACTION_OVERHEAD_BYTES;
        let topics =
            self.topics.values().map(|(name, all)| topic + name.len() + all.len() * partition);
        each + id.len() + topics.sum::<usize>()
    }

    pub(super) fn partitions(&self) -> impl Iterator<Item = PartitionId> {
        (self.topics.iter()).flat_map(|(&topic, (_, all))| {
            all.iter().map(move |&index| PartitionId { topic, index })
        })
    }

    /// `epoch` is the coordinator's. After an error the transaction must be thrown away.
    pub(super) fn take(
        &mut self,
        step: &Step,
        epoch: LeaderEpoch,
        image: &Image,
        now_ms: i64,
    ) -> Outcome {
        match *step {
            Step::Init { timeout_ms, known, spare } => self.init(timeout_ms, known, spare),
            Step::Enlist { producer, ref partitions, adds } => {
                self.check(producer)?;
                if let State::Ending { .. } = self.state {
                    return Ok(None);
                }
                if adds {
                    self.add(partitions, epoch, image, now_ms)?;
                }
                Ok(Some(Answer::Enlisted(self.enlisted(partitions))))
            }
            Step::End { producer, is_commit, bumps, spare } => {
                self.end(producer, is_commit, bumps, spare, now_ms)
            }
        }
    }

    /// Aborts it under a new epoch, so that its producer can add nothing more.
    pub(super) fn fence(&mut self) {
        self.bump(None);
        self.state = State::Ending { is_commit: false };
    }

    pub(super) fn complete(&mut self) {
        if let State::Ending { is_commit } = self.state {
            (self.producer, self.next_id) = (self.current(), None);
            self.state = State::Ended { is_commit };
            self.topics.clear();
        }
    }

    fn current(&self) -> Producer {
        self.next_id.map_or(self.producer, |id| Producer { id, epoch: 0 })
    }

    fn check(&self, producer: Producer) -> Result<(), ResponseError> {
        let current = self.current();
        if producer.id != current.id {
            return Err(InvalidProducerIdMapping);
        }
        if producer == current && producer.epoch < i16::MAX { Ok(()) } else { Err(ProducerFenced) }
    }

    fn bump(&mut self, spare: Option<ProducerId>) {
        self.next_id = spare.filter(|_| self.producer.is_exhausted());
        self.previous = Some(self.producer);
        self.producer.epoch = self.producer.epoch.saturating_add(1);
    }

    fn init(&mut self, timeout_ms: i32, known: Option<Producer>, spare: ProducerId) -> Outcome {
        let is_retry = known.is_some() && known == self.previous;
        if !is_retry && known.is_some_and(|known| known != self.current()) {
            return Err(ProducerFenced);
        }
        if self.state == State::Ongoing {
            self.fence();
            self.previous = known;
        }
        if let State::Ending { .. } = self.state {
            return Ok(None);
        }
        if !is_retry || self.producer.epoch == i16::MAX {
            self.bump(Some(spare));
            (self.producer, self.next_id, self.previous) = (self.current(), None, known);
        }
        (self.state, self.timeout_ms, self.started_ms) = (State::Empty, timeout_ms, -1);
        Ok(Some(Answer::Producer(self.producer)))
    }

    fn add(
        &mut self,
        new: &[PartitionId],
        epoch: LeaderEpoch,
        image: &Image,
        now_ms: i64,
    ) -> Result<(), ResponseError> {
        if self.state != State::Ongoing {
            (self.state, self.started_ms, self.previous) = (State::Ongoing, now_ms, None);
            // A coordinator that lost records in an unclean election must not reuse their numbers.
            self.number = self.number.max((epoch.0.max(0) as u64) << 32) + 1;
        }
        for id in new {
            // The node that asks may have newer metadata. A partition that is missing later is deleted.
            let topic = image.topic_by_id(id.topic).filter(|it| it.partition(id.index).is_some());
            let topic = topic.ok_or(CoordinatorLoadInProgress)?;
            let first = || (topic.name.as_str().into(), BTreeSet::new());
            self.topics.entry(id.topic).or_insert_with(first).1.insert(id.index);
        }
        Ok(())
    }

    fn enlisted(&self, partitions: &[PartitionId]) -> Enlisted {
        let has = |id: &PartitionId| {
            self.topics.get(&id.topic).is_some_and(|it| it.1.contains(&id.index))
        };
        let mut strangers = Vec::from_iter(partitions.iter().copied().filter(|id| !has(id)));
        strangers.sort_unstable();
        Enlisted { number: self.number, strangers }
    }

    fn end(
        &mut self,
        producer: Producer,
        is_commit: bool,
        bumps: bool,
        spare: Option<ProducerId>,
        now_ms: i64,
    ) -> Outcome {
        let is_retry = bumps && self.previous == Some(producer) && self.state != State::Empty;
        if !is_retry {
            self.check(producer)?;
        }
        match self.state {
            State::Ongoing => {}
            State::Ending { is_commit: decided } | State::Ended { is_commit: decided }
                if is_retry || !bumps =>
            {
                return if decided == is_commit {
                    self.repeat_end(spare)
                } else {
                    Err(InvalidTxnState)
                };
            }
            _ if is_commit || !bumps => return Err(InvalidTxnState),
            State::Ending { .. } => return Ok(None),
            // The client may have a produce on its way, which the new epoch refuses.
            State::Empty | State::Ended { .. } => self.started_ms = now_ms,
        }
        if bumps {
            self.bump(spare);
        }
        self.state = State::Ending { is_commit };
        Ok(Some(Answer::Producer(self.current())))
    }

    fn repeat_end(&mut self, spare: Option<ProducerId>) -> Outcome {
        // It was fenced when there was no id to spare.
        if self.current().epoch == i16::MAX {
            if let State::Ending { .. } = self.state {
                return Ok(None);
            }
            self.producer = Producer { id: spare.ok_or(ProducerFenced)?, epoch: 0 };
        }
        Ok(Some(Answer::Producer(self.current())))
    }
}
