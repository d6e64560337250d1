//! One partition's batches from first attempt to last: which goes next, with which sequence number,
//! and what each answer means. No I/O.
//!
//! A batch that may be in the log keeps its stamp, so that the broker knows a retry. Batches get new
//! stamps, in a new epoch, only once none of them can be in the log; one of which that cannot be
//! learnt is given up. Brokers keep epochs by partition, so each sequencer counts its own.
//! In a transaction the epoch is the coordinator's, and a run that cannot go on ends the sending.

#[cfg(test)]
mod model;

use std::collections::VecDeque;
use std::mem;

use corelog_wire::ProducerId;
use tokio::time::Instant;

use super::delivery::Placed;
use super::limits::{MAX_IN_FLIGHT, REMEMBERED_FOR};

pub(super) trait Counted {
    fn record_count(&self) -> i32;
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Stamp {
    pub id: ProducerId,
    pub epoch: i16,
    pub sequence: i32,
}

/// Names one attempt.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Ticket(u64);

/// What came of an attempt, unless it was [refused](Sequencer::refuse).
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Answer {
    Written(Placed),
    /// It wrote nothing, and another may succeed.
    Declined,
    /// It may have written the batch, or may yet.
    Unknown,
    OutOfOrder,
    /// The broker does not know the producer, or knows a later epoch.
    Disowned,
}

/// When a broker found that it would never take a batch.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Refused {
    BeforeWriting,
    AtAnyPoint,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Fate {
    Written(Placed),
    Unwritten,
    Unknown,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Numbering {
    Off,
    /// Waits for a producer id other than the one that is used up.
    NeedsId {
        spent: Option<ProducerId>,
    },
    Next(Stamp),
}

/// The state of this epoch's run of sequence numbers. It only gets worse, until the next epoch.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Run {
    Whole,
    /// It cannot go on, but the broker's answers still tell which batches it has.
    Broken,
    /// "Out of order" no longer proves anything. For one, a batch that was given up may still
    /// arrive on an old connection, with its followers behind it.
    Lost,
}

struct Entry<B> {
    batch: B,
    stamp: Option<Stamp>,
    in_flight: Option<Ticket>,
    /// Nothing was in flight ahead of its latest attempt, so the answer is about this batch alone.
    went_first: bool,
    /// Some attempt may have written it.
    in_doubt: bool,
    /// It has been found out of order, so the broker knows the producer and checks its sequences.
    is_checked: bool,
    /// It went first and was found out of order.
    is_rejected: bool,
    /// A later batch has been written.
    is_overtaken: bool,
}

impl<B> Entry<B> {
    fn new(batch: B) -> Entry<B> {
        Entry {
            batch,
            stamp: None,
            in_flight: None,
            went_first: false,
            in_doubt: false,
            is_checked: false,
            is_rejected: false,
            is_overtaken: false,
        }
    }

    fn needs_probe(&self) -> bool {
        self.in_doubt && !self.is_rejected
    }
}

pub(super) struct Sequencer<B> {
    queue: VecDeque<Entry<B>>,
    numbering: Numbering,
    /// The first stamp of the latest transaction that it has entered.
    transaction: Option<Stamp>,
    run: Run,
    /// Attempts without an answer, those of batches that were given up included.
    in_flight: usize,
    attempts: u64,
    /// When the first batch in the queue was last written, with no failure since. Only then are
    /// batches pipelined: a broker takes any sequence from a producer that it does not know, so it
    /// would let a second batch pass a first that failed.
    confirmed_at: Option<Instant>,
    settled: Vec<(B, Fate)>,
}

impl<B: Counted> Sequencer<B> {
    pub fn idempotent() -> Sequencer<B> {
        Sequencer { numbering: Numbering::NeedsId { spent: None }, ..Sequencer::unnumbered() }
    }

    pub fn unnumbered() -> Sequencer<B> {
        Sequencer {
            queue: VecDeque::new(),
            numbering: Numbering::Off,
            transaction: None,
            run: Run::Whole,
            in_flight: 0,
            attempts: 0,
            confirmed_at: None,
            settled: Vec::new(),
        }
    }

    pub fn push(&mut self, batch: B) {
        self.queue.push_back(Entry::new(batch));
    }

    pub fn is_empty(&self) -> bool {
        self.queue.is_empty()
    }

    pub fn has_in_flight(&self) -> bool {
        self.in_flight > 0
    }

    pub fn has_unsent(&self) -> bool {
        self.next().is_some()
    }

    /// The batches that it is done with.
    pub fn take_settled(&mut self) -> Vec<(B, Fate)> {
        mem::take(&mut self.settled)
    }

    /// Offers the producer's latest id, and says whether it now has one, or needs none.
    pub fn identify(&mut self, id: Option<ProducerId>) -> bool {
        match (self.numbering, id) {
            (Numbering::NeedsId { spent }, Some(id)) if spent != Some(id) => {
                self.numbering = Numbering::Next(Stamp { id, epoch: 0, sequence: 0 });
                true
            }
            (numbering, _) => !matches!(numbering, Numbering::NeedsId { .. }),
        }
    }

    /// In place of [`identify`](Self::identify): takes part in the transaction with this first stamp,
    /// and says whether it can still send in it. The batches of earlier ones must be settled.
    pub fn enter(&mut self, first: Stamp) -> bool {
        if self.transaction.replace(first) != Some(first) {
            self.numbering = Numbering::Next(first);
            (self.run, self.confirmed_at) = (Run::Whole, None);
        }
        matches!(self.numbering, Numbering::Next(_))
    }

    pub fn has_entered(&self, first: Stamp) -> bool {
        self.transaction == Some(first)
    }

    /// Whether another attempt may start, on the connection that has those in flight.
    pub fn has_room(&self, now: Instant) -> bool {
        let is_pipelined = self.run == Run::Whole
            && self.numbering != Numbering::Off
            && self.confirmed_at.is_some_and(|at| now < at + REMEMBERED_FOR);
        self.in_flight < if is_pipelined { MAX_IN_FLIGHT } else { 1 }
    }

    fn next(&self) -> Option<usize> {
        self.queue.iter().position(|entry| {
            entry.in_flight.is_none() && (self.run == Run::Whole || entry.needs_probe())
        })
    }

    /// Starts the next attempt, if there is one to make.
    pub fn send(&mut self, now: Instant) -> Option<(Ticket, &mut B, Option<Stamp>)> {
        let place = self.next().filter(|_| self.has_room(now))?;
        let entry = &mut self.queue[place];
        match &mut self.numbering {
            Numbering::NeedsId { .. } => return None,
            Numbering::Next(next) if entry.stamp.is_none() => {
                entry.stamp = Some(*next);
                next.sequence = next.sequence.wrapping_add(entry.batch.record_count()) & i32::MAX;
            }
            Numbering::Next(_) | Numbering::Off => {}
        }
        let ticket = Ticket(self.attempts);
        (entry.in_flight, entry.went_first) = (Some(ticket), self.in_flight == 0);
        self.attempts += 1;
        self.in_flight += 1;
        Some((ticket, &mut entry.batch, entry.stamp))
    }

    /// Whether nothing was in flight ahead of this attempt.
    pub fn went_first(&self, ticket: Ticket) -> bool {
        self.queue.iter().any(|entry| entry.in_flight == Some(ticket) && entry.went_first)
    }

    /// Ends an attempt, and finds its batch unless that has been given up.
    fn land(&mut self, ticket: Ticket) -> Option<usize> {
        self.in_flight -= 1;
        self.confirmed_at = None;
        let place = self.queue.iter().position(|entry| entry.in_flight == Some(ticket))?;
        self.queue[place].in_flight = None;
        Some(place)
    }

    pub fn answer(&mut self, ticket: Ticket, answer: Answer, now: Instant) {
        if answer == Answer::Unknown {
            self.forget_checks();
        }
        if let Some(place) = self.land(ticket) {
            let entry = &mut self.queue[place];
            entry.is_checked |= answer == Answer::OutOfOrder;
            match answer {
                Answer::Written(placed) => self.written(place, placed, now),
                Answer::Unknown => entry.in_doubt = true,
                Answer::OutOfOrder | Answer::Disowned if entry.went_first => {
                    entry.is_rejected = true;
                    // An overtaken batch was either written and forgotten, or skipped.
                    let is_lost = answer == Answer::Disowned || entry.is_overtaken;
                    self.run = self.run.max(if is_lost { Run::Lost } else { Run::Broken });
                }
                Answer::Declined | Answer::OutOfOrder | Answer::Disowned => {}
            }
        }
        self.mend();
    }

    /// Notes that later answers may come from another copy of the log, which need not know the
    /// producer and would take any sequence. Batches in doubt are then asked about again, oldest first.
    pub fn forget_checks(&mut self) {
        for entry in &mut self.queue {
            (entry.is_checked, entry.is_rejected) = (false, false);
        }
    }

    fn written(&mut self, place: usize, placed: Placed, now: Instant) {
        self.confirmed_at = (place == 0).then_some(now);
        let mut earlier: Vec<_> = self.queue.drain(..=place).collect();
        let entry = earlier.pop().expect("the range is not empty");
        // A broker that checks sequences and has this batch has those before it, although after a
        // restart Kafka may recognise only the last of a producer's batches.
        let is_proven = |entry: &mut Entry<B>| entry.in_doubt && entry.is_checked;
        if self.run != Run::Lost {
            let proven = earlier.extract_if(.., is_proven);
            self.settled
                .extend(proven.map(|entry| (entry.batch, Fate::Written(Placed::default()))));
        }
        self.settled.push((entry.batch, Fate::Written(placed)));
        for entry in earlier.into_iter().rev() {
            self.queue.push_front(Entry { is_overtaken: true, ..entry });
        }
    }

    /// Ends an attempt whose batch will never be taken as it is. `replace` gets the batch, and returns
    /// what is to be sent in its place. That must be nothing if its fate is unknown.
    pub fn refuse(
        &mut self,
        ticket: Ticket,
        refused: Refused,
        replace: impl FnOnce(B, Fate) -> Vec<B>,
    ) {
        if let Some(place) = self.land(ticket) {
            self.queue[place].in_doubt |= refused == Refused::AtAnyPoint;
            let (batch, fate) = self.remove(place);
            for piece in replace(batch, fate).into_iter().rev() {
                self.queue.insert(place, Entry::new(piece));
            }
        }
        self.mend();
    }

    /// Gives up the oldest batches, for as long as `is_due` says so.
    pub fn give_up(&mut self, is_due: impl Fn(&B) -> bool) {
        while self.queue.front().is_some_and(|entry| is_due(&entry.batch)) {
            let removed = self.remove(0);
            self.settled.push(removed);
        }
        self.mend();
    }

    /// Notes that the log is not the one that earlier batches went to.
    pub fn change_log(&mut self) {
        if matches!(self.numbering, Numbering::Next(_)) {
            self.run = Run::Lost;
            self.mend();
        }
    }

    fn remove(&mut self, place: usize) -> (B, Fate) {
        let entry = self.queue.remove(place).expect("the place is in the queue");
        let (fate, run) = match entry.in_doubt || entry.in_flight.is_some() {
            true => (Fate::Unknown, Run::Lost),
            false => (Fate::Unwritten, Run::Broken),
        };
        if entry.stamp.is_some() {
            self.run = self.run.max(run);
        }
        (entry.batch, fate)
    }

    /// Begins a new epoch, once all is known that can be of the batches of a run that cannot go on.
    fn mend(&mut self) {
        if self.run == Run::Whole || self.in_flight > 0 || self.next().is_some() {
            return;
        }
        for entry in mem::take(&mut self.queue) {
            match entry.in_doubt && self.run == Run::Lost {
                true => self.settled.push((entry.batch, Fate::Unknown)),
                false => self.push(entry.batch),
            }
        }
        (self.run, self.confirmed_at) = (Run::Whole, None);
        if let Numbering::Next(Stamp { id, epoch, .. }) = self.numbering {
            self.numbering = match epoch.checked_add(1).filter(|_| self.transaction.is_none()) {
                Some(epoch) => Numbering::Next(Stamp { id, epoch, sequence: 0 }),
                None => Numbering::NeedsId { spent: Some(id) },
            };
        }
    }
}
