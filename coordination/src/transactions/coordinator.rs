//! The transactional ids of one partition of `__transaction_state`, their deadlines, and the
//! requests that wait for markers.

use std::collections::{BTreeMap, BTreeSet};

use corelog_wire::LeaderEpoch;
use corelog_wire::batch::Marker;
use kafka_protocol::ResponseError::{self, *};

use super::{Answer, Config, Effects, Listed, Markers, Request, State, Step, Transaction, record};
use crate::coordinator::{Name, ReplayError, Ticket};
use crate::limits::{
    MARKERS_PATIENCE_MS, MAX_GROUP_STRING_BYTES, MAX_TIMERS_PER_CALL, MAX_TRANSACTIONS_BYTES,
    MAX_WAITING_STEPS,
};
use crate::metadata::Image;

/// Replay the log into a new one, call [`Coordinator::on_loaded`], and then it serves.
pub struct Coordinator {
    config: Config,
    epoch: LeaderEpoch,
    ids: BTreeMap<Name, Transaction>,
    bytes: usize,
    /// When each open transaction times out, and each idle id expires.
    deadlines: BTreeSet<(i64, Name)>,
    waiting: BTreeMap<Name, Waiting>,
    waiting_until: BTreeSet<(i64, Name)>,
}

struct Waiting {
    until_ms: i64,
    steps: Vec<(Ticket, Step)>,
}

impl Coordinator {
    pub fn new(config: Config, epoch: LeaderEpoch) -> Coordinator {
        Coordinator {
            config,
            epoch,
            ids: BTreeMap::new(),
            bytes: 0,
            deadlines: BTreeSet::new(),
            waiting: BTreeMap::new(),
            waiting_until: BTreeSet::new(),
        }
    }

    /// Takes the log's records, oldest first. The bounds do not apply: what was stored is loaded.
    pub fn replay(&mut self, key: &[u8], value: Option<&[u8]>) -> Result<(), ReplayError> {
        let (id, transaction) = record::decode(key, value)?;
        self.apply(&id, transaction);
        Ok(())
    }

    pub fn on_loaded(&mut self, effects: &mut Effects) {
        effects.errands.extend(self.ids.iter().filter_map(|(id, it)| self.markers(id, it)));
    }

    /// The request's records are applied when this returns. Its reply may come from a later call.
    pub fn handle(
        &mut self,
        ticket: Ticket,
        request: Request,
        image: &Image,
        now_ms: i64,
        effects: &mut Effects,
    ) {
        let reply = match request {
            Request::Step(id, step) => {
                return self.step(&id, (ticket, step), image, now_ms, effects);
            }
            Request::Marked(id, marker) => {
                self.on_marked(&id, marker, image, now_ms, effects);
                Ok(Answer::Noted)
            }
            Request::Describe(id) => {
                self.ids.get(&id).cloned().map(Answer::Described).ok_or(TransactionalIdNotFound)
            }
            Request::List => Ok(Answer::Listed(Vec::from_iter(self.ids.iter().map(|(id, it)| {
                let Transaction { state, started_ms, .. } = *it;
                Listed { id: id.clone(), producer: it.producer.id, state, started_ms }
            })))),
        };
        effects.replies.push((ticket, reply));
    }

    /// Does a bounded amount of work. If more is due, the next deadline is in the past.
    pub fn on_timer(&mut self, now_ms: i64, effects: &mut Effects) {
        let due = |all: &BTreeSet<(i64, Name)>| {
            let due = all.iter().take_while(|(at_ms, _)| *at_ms <= now_ms);
            Vec::from_iter(due.take(MAX_TIMERS_PER_CALL).map(|(_, id)| id.clone()))
        };
        for id in due(&self.waiting_until) {
            let steps = self.take_waiting(&id).into_iter();
            effects.replies.extend(steps.map(|(ticket, _)| (ticket, Err(ConcurrentTransactions))));
        }
        for id in due(&self.deadlines) {
            let mut open = Some(self.ids[&id].clone()).filter(|it| it.state == State::Ongoing);
            open.iter_mut().for_each(Transaction::fence);
            self.write(&id, open, now_ms, effects);
        }
    }

    pub fn next_deadline_ms(&self) -> Option<i64> {
        let firsts = [self.deadlines.first(), self.waiting_until.first()];
        firsts.into_iter().flatten().map(|&(at_ms, _)| at_ms).min()
    }

    fn step(
        &mut self,
        id: &Name,
        (ticket, step): (Ticket, Step),
        image: &Image,
        now_ms: i64,
        effects: &mut Effects,
    ) {
        if let Some(reply) = self.try_step(id, &step, image, now_ms, effects).transpose() {
            return effects.replies.push((ticket, reply));
        }
        // It was aborted with no partition to mark.
        if let State::Ended { .. } = self.ids[id].state {
            return self.step(id, (ticket, step), image, now_ms, effects);
        }
        let first = Waiting { until_ms: now_ms + MARKERS_PATIENCE_MS, steps: Vec::new() };
        let waiting = self.waiting.entry(id.clone()).or_insert(first);
        self.waiting_until.insert((waiting.until_ms, id.clone()));
        if waiting.steps.len() < MAX_WAITING_STEPS {
            waiting.steps.push((ticket, step));
        } else {
            effects.replies.push((ticket, Err(ConcurrentTransactions)));
        }
    }

    fn try_step(
        &mut self,
        id: &Name,
        step: &Step,
        image: &Image,
        now_ms: i64,
        effects: &mut Effects,
    ) -> Result<Option<Answer>, ResponseError> {
        if !(1..=MAX_GROUP_STRING_BYTES).contains(&id.len()) {
            return Err(InvalidRequest);
        }
        let old = self.ids.get(id);
        let (new, answer) = match (old, step) {
            (_, Step::Init { timeout_ms, .. })
                if !(1..=self.config.max_timeout_ms).contains(timeout_ms) =>
            {
                return Err(InvalidTransactionTimeout);
            }
            (None, &Step::Init { timeout_ms, spare, .. }) => {
                let new = Transaction::new(spare, timeout_ms);
                let answer = Answer::Producer(new.producer);
                (new, Some(answer))
            }
            (None, _) => return Err(InvalidProducerIdMapping),
            (Some(old), _) => {
                let mut new = old.clone();
                let answer = new.take(step, self.epoch, image, now_ms)?;
                (new, answer)
            }
        };
        let growth = new.bytes(id).saturating_sub(old.map_or(0, |old| old.bytes(id)));
        // Half is kept for the partitions of the ids that there are.
        let limit = MAX_TRANSACTIONS_BYTES / if old.is_some() { 1 } else { 2 };
        if growth > limit.saturating_sub(self.bytes) {
            return Err(PolicyViolation);
        }
        if old != Some(&new) {
            self.write(id, Some(new), now_ms, effects);
        }
        Ok(answer)
    }

    fn on_marked(
        &mut self,
        id: &Name,
        marker: Marker,
        image: &Image,
        now_ms: i64,
        effects: &mut Effects,
    ) {
        let is_awaited = |it: &&Transaction| {
            matches!(it.state, State::Ending { .. })
                && (it.producer.id, Some(it.number)) == (marker.producer_id, marker.number)
        };
        let Some(mut transaction) = self.ids.get(id).filter(is_awaited).cloned() else { return };
        transaction.complete();
        self.write(id, Some(transaction), now_ms, effects);
        for step in self.take_waiting(id) {
            self.step(id, step, image, now_ms, effects);
        }
    }

    fn take_waiting(&mut self, id: &Name) -> Vec<(Ticket, Step)> {
        let Some(Waiting { until_ms, steps }) = self.waiting.remove(id) else { return Vec::new() };
        self.waiting_until.remove(&(until_ms, id.clone()));
        steps
    }

    /// An ending transaction does not change, so each is written once.
    fn write(
        &mut self,
        id: &Name,
        mut new: Option<Transaction>,
        now_ms: i64,
        effects: &mut Effects,
    ) {
        if let Some(new) = &mut new {
            new.updated_ms = now_ms;
            if new.topics.is_empty() {
                new.complete();
            }
            effects.errands.extend(self.markers(id, new));
        }
        effects.records.push(record::encode(id, new.as_ref()));
        self.apply(id, new);
    }

    fn apply(&mut self, id: &Name, new: Option<Transaction>) {
        if let Some(old) = self.ids.remove(id) {
            self.bytes -= old.bytes(id);
            if let Some(at_ms) = self.deadline_ms(&old) {
                self.deadlines.remove(&(at_ms, id.clone()));
            }
        }
        if let Some(new) = new {
            self.bytes += new.bytes(id);
            self.deadlines.extend(self.deadline_ms(&new).map(|at_ms| (at_ms, id.clone())));
            self.ids.insert(id.clone(), new);
        }
    }

    fn deadline_ms(&self, it: &Transaction) -> Option<i64> {
        match it.state {
            State::Ongoing => Some(it.started_ms.saturating_add(it.timeout_ms.into())),
            State::Ending { .. } => None,
            State::Empty | State::Ended { .. } => {
                Some(it.updated_ms.saturating_add(self.config.expiration_ms))
            }
        }
    }

    fn markers(&self, id: &Name, it: &Transaction) -> Option<Markers> {
        let State::Ending { is_commit } = it.state else { return None };
        let marker = Marker {
            producer_id: it.producer.id,
            producer_epoch: it.producer.epoch,
            is_commit,
            coordinator_epoch: self.epoch.0,
            number: Some(it.number),
        };
        Some(Markers { id: id.clone(), marker, partitions: it.partitions().collect() })
    }
}
