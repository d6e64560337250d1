//! Which records one producer sends next, and to which partitions. No I/O.
//!
//! At a fixed rate each record has its time from the start, whatever the broker does. The records
//! that are overdue are a range of numbers, so falling behind takes no memory.

use crate::clock::{Due, Nanos, nanos};
use crate::workload::Workload;

pub struct Schedule {
    /// All of this producer's records, or `None` if each is due when there is room for it.
    timetable: Option<Due>,
    /// The records taken so far.
    taken: u64,
    linger: Nanos,
    keyed: bool,
    batch_records: u64,
    /// The partitions, in the order in which they take turns.
    rotation: Vec<u32>,
    turn: usize,
}

impl Schedule {
    pub fn flat_out(workload: &Workload, producer: usize, batch_records: u64) -> Schedule {
        let mut rotation: Vec<_> = (0..workload.partitions as u32).collect();
        fastrand::Rng::with_seed(producer as u64).shuffle(&mut rotation);
        let (linger, keyed) = (nanos(workload.linger), workload.keyed);
        Schedule { timetable: None, taken: 0, linger, keyed, batch_records, rotation, turn: 0 }
    }

    /// Makes this producer's share of the rate fall due from `start`, interleaved with the others'.
    pub fn pace(&mut self, rate: f64, producer: usize, producers: usize, start: Nanos) {
        let spacing = 1e9 / rate;
        let first = start + (spacing * producer as f64) as Nanos;
        let step_nanos = spacing * producers as f64;
        self.timetable = Some(Due { first, step_nanos, records: u64::MAX });
    }

    pub fn is_paced(&self) -> bool {
        self.timetable.is_some()
    }

    /// Ends the timetable with the records that were due before `end`.
    pub fn cut(&mut self, end: Nanos) {
        if let Some(timetable) = &mut self.timetable {
            timetable.records = timetable.before(end).max(self.taken);
        }
    }

    /// What is left of the timetable.
    pub fn rest(&self) -> Option<Due> {
        let all = self.timetable.filter(|all| all.records > self.taken)?;
        Some(Due { first: all.of(self.taken), records: all.records - self.taken, ..all })
    }

    /// When the next batch will be full, or will have lingered enough.
    pub fn ready_at(&self) -> Option<Nanos> {
        let rest = self.rest()?;
        let spread = if self.keyed { self.rotation.len() as u64 } else { 1 };
        Some((rest.first + self.linger).min(rest.of((self.batch_records - 1) * spread)))
    }

    /// Offers the batches that are ready at `now`, with up to `most` records in all and one batch a
    /// partition. Flat out, it passes over the partitions that are blocked. Returns the number of records.
    pub fn take(
        &mut self,
        now: Nanos,
        most: u64,
        is_blocked: impl Fn(usize) -> bool,
        mut offer: impl FnMut(usize, Due),
    ) -> u64 {
        let partitions = self.rotation.len() as u64;
        let most = most.min(partitions * self.batch_records);
        let (start, mut turns) = (self.taken, 0..partitions);
        while self.taken - start < most {
            let room = most - (self.taken - start);
            let Some(all) = self.timetable else {
                let mut next = turns.by_ref().map(|_| self.next_partition());
                let Some(partition) = next.find(|&partition| !is_blocked(partition)) else { break };
                let records = room.min(self.batch_records);
                offer(partition, Due { first: now, step_nanos: 0.0, records });
                self.taken += records;
                continue;
            };
            if self.ready_at().is_none_or(|ready| ready > now) {
                break;
            }
            let due = all.before(now + 1).saturating_sub(self.taken).clamp(1, room);
            if self.keyed {
                let step_nanos = all.step_nanos * partitions as f64;
                for place in 0..due.min(partitions) {
                    let records = (due - place).div_ceil(partitions);
                    let first = all.of(self.taken + place);
                    offer(self.next_partition(), Due { first, step_nanos, records });
                }
                self.taken += due;
                self.turn = (self.taken % partitions) as usize;
                break;
            }
            let records = due.min(self.batch_records);
            offer(self.next_partition(), Due { first: all.of(self.taken), records, ..all });
            self.taken += records;
        }
        self.taken - start
    }

    fn next_partition(&mut self) -> usize {
        let partition = self.rotation[self.turn];
        self.turn = (self.turn + 1) % self.rotation.len();
        partition as usize
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const MS: Nanos = 1_000_000;

    /// One record a millisecond, 4 partitions, 10 records in a full batch and a linger of 3 ms.
    fn schedule(keyed: &str) -> Schedule {
        let keys = [("keyed", keyed), ("partitions", "4"), ("linger", "3ms")];
        let workload = Workload::load(None, &keys.map(|(key, text)| (key.into(), text.into())));
        let mut schedule = Schedule::flat_out(&workload.unwrap(), 0, 10);
        schedule.pace(1000.0, 0, 1, 0);
        schedule
    }

    /// For each batch, the milliseconds at which its records were due.
    fn take(schedule: &mut Schedule, now: Nanos) -> Vec<Vec<u64>> {
        let mut batches = Vec::new();
        let times = |due: Due| (0..due.records).map(|record| due.of(record) / MS).collect();
        schedule.take(now, 1000, |_| false, |_, due| batches.push(times(due)));
        batches
    }

    #[test]
    fn a_batch_holds_what_fell_due_and_keeps_its_times_when_it_is_late() {
        let mut schedule = schedule("false");
        assert!(take(&mut schedule, 3 * MS - 1).is_empty());
        assert_eq!(take(&mut schedule, 3 * MS), [[0, 1, 2, 3]]);
        schedule.cut(16 * MS);
        assert_eq!(take(&mut schedule, 900 * MS), [(4..14).collect(), vec![14, 15]]);
        assert_eq!(schedule.rest(), None);
    }

    #[test]
    fn flat_out_a_blocked_partition_gets_nothing_and_the_others_one_batch_each() {
        let mut schedule = Schedule { timetable: None, ..schedule("false") };
        let mut offered = Vec::new();
        assert_eq!(schedule.take(0, 1000, |index| index == 2, |index, _| offered.push(index)), 30);
        offered.sort_unstable();
        assert_eq!(offered, [0, 1, 3]);
        assert_eq!(schedule.take(0, 1000, |_| true, |_, _| unreachable!()), 0);
    }

    #[test]
    fn keyed_records_scatter_one_by_one() {
        let mut schedule = schedule("true");
        assert_eq!(take(&mut schedule, 5 * MS), [vec![0, 4], vec![1, 5], vec![2], vec![3]]);
        assert_eq!(take(&mut schedule, 9 * MS), [[6], [7], [8], [9]]);
    }
}
