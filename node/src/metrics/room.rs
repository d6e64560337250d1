//! Chooses the topics, or the groups, that get series of their own.
//!
//! They are offered in a fixed order, so one scrape keeps what the last did. Each is kept whole or
//! not at all, so no sum over its series is too low.

use crate::limits::MAX_NAMED_SERIES;

#[derive(Default)]
pub struct Room {
    /// With those of all that found it full.
    wanted_series: usize,
}

impl Room {
    /// One that could never fit does not keep out those that follow it.
    pub fn could_hold(series: usize) -> bool {
        series <= MAX_NAMED_SERIES
    }

    pub fn admit(&mut self, series: usize) -> bool {
        if !Room::could_hold(series) {
            return false;
        }
        self.wanted_series += series;
        Room::could_hold(self.wanted_series)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_first_that_does_not_fit_closes_the_room_unless_it_never_could() {
        let (mut room, most) = (Room::default(), MAX_NAMED_SERIES);
        let kept = [most + 1, most - 3, 2, 2, 1].map(|series| room.admit(series));
        assert_eq!(kept, [false, true, true, false, false]);
    }
}
