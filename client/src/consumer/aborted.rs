//! Which batches of one run belong to aborted transactions: those of a producer from the first offset
//! that the fetch response lists, up to its abort marker.

use std::cmp::Reverse;

use corelog_wire::batch::{BatchHeader, Marker};
use foldhash::HashSet;
use kafka_protocol::messages::fetch_response::AbortedTransaction;

#[derive(Default)]
pub(super) struct Aborted {
    /// Those that have not been reached, the earliest last.
    ahead: Vec<AbortedTransaction>,
    /// The producers whose marker is still to come.
    begun: HashSet<i64>,
}

impl Aborted {
    pub fn new(mut ahead: Vec<AbortedTransaction>) -> Aborted {
        ahead.sort_unstable_by_key(|transaction| Reverse(transaction.first_offset));
        Aborted { ahead, begun: HashSet::default() }
    }

    /// It must be given each batch of the run, in order.
    pub fn covers(&mut self, header: &BatchHeader, body: &[u8]) -> bool {
        if !header.is_transactional() {
            return false;
        }
        let (producer, end) = (header.producer_id.0, header.end_offset().0);
        while let Some(reached) = self.ahead.pop_if(|next| next.first_offset < end) {
            self.begun.insert(reached.producer_id.0);
        }
        let is_covered = self.begun.contains(&producer);
        if is_covered
            && header.is_control()
            && Marker::parse(header, body).is_some_and(|marker| !marker.is_commit)
        {
            self.begun.remove(&producer);
        }
        is_covered
    }
}
