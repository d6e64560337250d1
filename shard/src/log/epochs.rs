//! The first offset of each leader epoch in a log. Epochs and offsets both rise along the list.

use corelog_wire::{LeaderEpoch, Offset};
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Epochs(Vec<(LeaderEpoch, Offset)>);

impl Epochs {
    pub fn latest(&self) -> Option<LeaderEpoch> {
        self.0.last().map(|&(epoch, _)| epoch)
    }

    pub fn all(&self) -> &[(LeaderEpoch, Offset)] {
        &self.0
    }

    pub fn record(&mut self, epoch: LeaderEpoch, offset: Offset) {
        if self.latest() < Some(epoch) {
            self.0.push((epoch, offset));
        }
    }

    pub fn starts(&self) -> impl Iterator<Item = Offset> {
        self.0.iter().map(|&(_, start)| start)
    }

    /// The epoch in which `offset` was written.
    pub fn at(&self, offset: Offset) -> Option<LeaderEpoch> {
        let started = self.0.partition_point(|&(_, start)| start <= offset);
        self.0[..started].last().map(|&(epoch, _)| epoch)
    }

    /// The latest epoch up to `epoch` that wrote here (or `epoch`, if none did), and where the
    /// next one began.
    pub fn end_of(&self, epoch: LeaderEpoch, log_end: Offset) -> (LeaderEpoch, Offset) {
        let (up_to, later) = self.0.split_at(self.0.partition_point(|&(known, _)| known <= epoch));
        let end = later.first().map_or(log_end, |&(_, start)| start.min(log_end));
        (up_to.last().map_or(epoch, |&(known, _)| known), end)
    }

    pub fn truncate(&mut self, end: Offset) {
        self.0.retain(|&(_, start)| start < end);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_epoch_ends_where_the_next_one_that_wrote_begins() {
        let mut epochs = Epochs::default();
        for (epoch, offset) in [(2, 0), (2, 4), (5, 10)] {
            epochs.record(LeaderEpoch(epoch), Offset(offset));
        }
        for (asked, epoch, end) in [(1, 1, 0), (2, 2, 10), (4, 2, 10), (5, 5, 20), (7, 5, 20)] {
            let answer = epochs.end_of(LeaderEpoch(asked), Offset(20));
            assert_eq!(answer, (LeaderEpoch(epoch), Offset(end)), "epoch {asked}");
        }
        assert_eq!(epochs.at(Offset(9)), Some(LeaderEpoch(2)));
        epochs.truncate(Offset(10));
        assert_eq!(epochs.latest(), Some(LeaderEpoch(2)));
    }
}
