//! Chooses the shard for a replica or a connection.
//!
//! Numbers stay even, and every choice that this leaves open is made by chance. Nothing here knows
//! which will be busy, and any fixed order would put all those of some regular pattern on one shard.

use fastrand::Rng;

use super::shards::ShardId;

/// Whether this node has a replica of a partition.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Here {
    No,
    /// This node is its preferred leader.
    Leads,
    Follows,
}

pub(super) struct Placement {
    replicas_by_shard: Vec<usize>,
    rng: Rng,
}

impl Placement {
    pub fn new(shards: usize, rng: Rng) -> Placement {
        Placement { replicas_by_shard: vec![0; shards], rng }
    }

    /// Gives each of a topic's replicas on this node an owner, and keeps those that they have. Both
    /// slices are by partition index. Leaders are dealt first, so that they are spread evenly too.
    pub fn assign(&mut self, owners: &mut [Option<ShardId>], replicas: &[Here]) {
        let mut of_topic = vec![0; self.replicas_by_shard.len()];
        let mut new = Vec::new();
        for (at, (owner, &here)) in owners.iter_mut().zip(replicas).enumerate() {
            match (here, *owner) {
                (Here::No, _) => self.release(&[owner.take()]),
                (_, Some(shard)) => of_topic[shard.0] += 1,
                (_, None) => new.push(at),
            }
        }
        new.sort_by_key(|&at| replicas[at] != Here::Leads);
        let mut new = &new[..];
        while !new.is_empty() {
            let hand = self.hand(&of_topic, new.len());
            for (&at, &shard) in new.iter().zip(&hand) {
                owners[at] = Some(ShardId(shard));
                of_topic[shard] += 1;
                self.replicas_by_shard[shard] += 1;
            }
            new = &new[hand.len()..];
        }
    }

    pub fn release(&mut self, owners: &[Option<ShardId>]) {
        owners.iter().flatten().for_each(|shard| self.replicas_by_shard[shard.0] -= 1);
    }

    /// At most `most` of the shards with the fewest of the topic: those with the fewest in all.
    fn hand(&mut self, of_topic: &[usize], most: usize) -> Vec<usize> {
        let fewest = of_topic.iter().min();
        let mut hand: Vec<_> =
            (0..of_topic.len()).filter(|&shard| Some(&of_topic[shard]) == fewest).collect();
        self.rng.shuffle(&mut hand);
        hand.sort_by_key(|&shard| self.replicas_by_shard[shard]);
        hand.truncate(most);
        // Or a shard that stays behind the others would get partition 0 of every topic.
        self.rng.shuffle(&mut hand);
        hand
    }
}

/// Any of the shards with the lowest count.
pub(super) fn with_fewest(counts: impl Iterator<Item = usize>, rng: &mut Rng) -> ShardId {
    let fewest = counts.enumerate().min_by_key(|&(_, count)| (count, rng.u64(..)));
    ShardId(fewest.expect("there is a shard").0)
}

#[cfg(test)]
mod tests {
    use super::*;

    const SHARD_COUNTS: [usize; 8] = [2, 3, 4, 6, 8, 16, 24, 64];
    /// The busy ones in each pattern.
    const BUSY: usize = 192;

    fn placement(shards: usize) -> Placement {
        Placement::new(shards, Rng::with_seed(shards as u64))
    }

    fn create(placement: &mut Placement, replicas: &[Here]) -> Vec<Option<ShardId>> {
        let mut owners = vec![None; replicas.len()];
        placement.assign(&mut owners, replicas);
        owners
    }

    fn counts<'a>(shards: usize, owners: impl Iterator<Item = &'a Option<ShardId>>) -> Vec<usize> {
        let mut counts = vec![0; shards];
        owners.flatten().for_each(|shard| counts[shard.0] += 1);
        counts
    }

    #[track_caller]
    fn assert_even(counts: &[usize]) {
        assert!(counts.iter().max().unwrap() - counts.iter().min().unwrap() <= 1, "{counts:?}");
    }

    /// No shard has more than chance would give it: five standard deviations above the mean.
    #[track_caller]
    fn assert_no_pile(counts: &[usize], pattern: &str) {
        let (most, mean) = (*counts.iter().max().unwrap(), BUSY as f64 / counts.len() as f64);
        assert!(most as f64 <= mean + 5.0 * mean.sqrt(), "{pattern}: {counts:?}");
    }

    fn periods(shards: usize) -> [usize; 6] {
        [2, 3, 4, shards - 1, shards, shards + 1]
    }

    /// A start places the topics one by one too, so an order of names is one of these patterns.
    #[test]
    fn every_kth_topic_is_spread() {
        for shards in SHARD_COUNTS {
            for (period, size) in periods(shards).into_iter().zip([1, 2, 3, 1, 1, 1]) {
                let mut placement = placement(shards);
                let topics: Vec<_> = (0..period * BUSY / size)
                    .map(|_| create(&mut placement, &vec![Here::Leads; size]))
                    .collect();
                assert_even(&counts(shards, topics.iter().flatten()));
                let busy = counts(shards, topics.iter().step_by(period).flatten());
                assert_no_pile(&busy, &format!("every {period}th topic of {size}"));
            }
        }
    }

    #[test]
    fn one_partition_of_every_topic_is_spread_also_when_a_shard_is_behind() {
        for shards in SHARD_COUNTS {
            for size in periods(shards) {
                let mut placement = placement(shards);
                placement.replicas_by_shard[1..].fill(1);
                let topics: Vec<_> =
                    (0..BUSY).map(|_| create(&mut placement, &vec![Here::Leads; size])).collect();
                assert_even(&placement.replicas_by_shard);
                for index in [0, size - 1] {
                    let busy = counts(shards, topics.iter().map(|owners| &owners[index]));
                    assert_no_pile(&busy, &format!("partition {index} of {size}"));
                }
            }
        }
    }

    #[test]
    fn every_kth_partition_of_a_topic_is_spread_and_a_run_of_them_evenly() {
        for shards in SHARD_COUNTS {
            for period in periods(shards) {
                let replicas = vec![Here::Leads; period * BUSY];
                let owners = create(&mut placement(shards), &replicas);
                let busy = counts(shards, owners.iter().step_by(period));
                assert_no_pile(&busy, &format!("every {period}th partition"));
                assert_even(&counts(shards, owners[..shards * 3 / 2].iter()));
            }
        }
    }

    #[test]
    fn leaders_are_as_even_as_replicas() {
        for shards in SHARD_COUNTS {
            let pattern = [Here::Follows, Here::Leads, Here::No, Here::Follows];
            let replicas = pattern.repeat(3 * shards + 1);
            let owners = create(&mut placement(shards), &replicas);
            assert_even(&counts(shards, owners.iter()));
            assert_even(&counts(shards, owners.iter().skip(1).step_by(4)));
            assert!(owners.iter().skip(2).step_by(4).all(Option::is_none));
        }
    }

    #[test]
    fn a_topic_that_grows_among_others_keeps_its_owners_and_stays_spread() {
        for shards in SHARD_COUNTS {
            let (mut placement, mut owners) = (placement(shards), Vec::new());
            for size in 1..=2 * shards {
                let earlier = owners.clone();
                owners.push(None);
                placement.assign(&mut owners, &vec![Here::Leads; size]);
                assert_eq!(owners[..size - 1], earlier);
                assert_even(&counts(shards, owners.iter()));
                create(&mut placement, &vec![Here::Leads; shards - 1]);
            }
        }
    }

    #[test]
    fn the_place_of_a_replica_that_left_is_the_next_to_be_filled() {
        let mut placement = placement(64);
        let mut replicas = [Here::Leads; 64];
        let mut owners = create(&mut placement, &replicas);
        let left = owners[7];
        replicas[7] = Here::No;
        placement.assign(&mut owners, &replicas);
        assert_eq!(owners[7], None);
        assert_eq!(create(&mut placement, &[Here::Leads]), [left]);
        placement.release(&owners);
        assert_eq!(placement.replicas_by_shard, counts(64, [left].iter()));
    }

    #[test]
    fn every_kth_connection_is_spread() {
        for shards in SHARD_COUNTS {
            for period in [2, 3, shards] {
                let mut rng = Rng::with_seed(shards as u64);
                let (mut all, mut busy) = (vec![0; shards], vec![0; shards]);
                for number in 0..period * BUSY {
                    let ShardId(shard) = with_fewest(all.iter().copied(), &mut rng);
                    all[shard] += 1;
                    busy[shard] += usize::from(number % period == 0);
                }
                assert_even(&all);
                assert_no_pile(&busy, &format!("every {period}th connection"));
            }
        }
    }
}
