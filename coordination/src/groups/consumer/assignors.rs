//! Divides partitions among members, and moves as few as it can.
//!
//! Topics that have the same subscribers form a pool, and the work is done pool by pool. With one
//! subscription for all it takes O((partitions + members) log members).

use std::collections::{BTreeMap, BTreeSet};

use corelog_wire::{PartitionId, TopicId};

use crate::groups::{Assignor, Partitions};
use crate::limits::{MAX_BALANCING_ROUNDS, MAX_POOL_MEMBERSHIPS};
use crate::metadata::Topic;

pub struct Subscriber<'a> {
    /// An index into the distinct subscriptions.
    pub subscription: usize,
    pub previous: &'a Partitions,
}

/// Members are indexes into the subscribers.
struct Pool {
    members: Vec<usize>,
    topics: Vec<PoolTopic>,
}

struct PoolTopic {
    id: TopicId,
    /// For each partition its previous owner, if that is still in the pool, as an index into the
    /// pool's members.
    owners: Vec<Option<usize>>,
}

/// Gives each subscriber's target.
pub fn assign(
    assignor: Assignor,
    subscriptions: &[Vec<&Topic>],
    subscribers: &[Subscriber],
) -> Vec<Partitions> {
    let pools = pools(subscriptions, subscribers);
    let mut targets = vec![Partitions::new(); subscribers.len()];
    match assignor {
        Assignor::Uniform => uniform(&pools, &mut targets),
        Assignor::Range => pools.iter().for_each(|pool| range(pool, &mut targets)),
    }
    targets
}

fn pools(subscriptions: &[Vec<&Topic>], subscribers: &[Subscriber]) -> Vec<Pool> {
    // For each topic: the subscriptions that include it, and its partitions' previous owners.
    let mut topics: BTreeMap<TopicId, (Vec<usize>, Vec<Option<usize>>)> = BTreeMap::new();
    for (subscription, included) in subscriptions.iter().enumerate() {
        for topic in included {
            let unowned = || (Vec::new(), vec![None; topic.partitions.len()]);
            topics.entry(topic.id).or_insert_with(unowned).0.push(subscription);
        }
    }
    let mut members_of = vec![Vec::new(); subscriptions.len()];
    for (member, subscriber) in subscribers.iter().enumerate() {
        members_of[subscriber.subscription].push(member);
        for partition in subscriber.previous {
            if let Some((including, owners)) = topics.get_mut(&partition.topic)
                && including.binary_search(&subscriber.subscription).is_ok()
                && let Some(owner) = owners.get_mut(partition.index as usize)
            {
                owner.get_or_insert(member);
            }
        }
    }
    let mut pooled: BTreeMap<Vec<usize>, Vec<PoolTopic>> = BTreeMap::new();
    for (id, (including, owners)) in topics {
        pooled.entry(including).or_default().push(PoolTopic { id, owners });
    }
    let max_members = MAX_POOL_MEMBERSHIPS / pooled.len().max(1);
    let mut pools = Vec::with_capacity(pooled.len());
    for (including, mut topics) in pooled {
        let lists = || including.iter().map(|&subscription| &members_of[subscription]);
        let mut members: Vec<usize> = if lists().map(Vec::len).sum::<usize>() <= max_members {
            lists().flatten().copied().collect()
        } else {
            // The pools take turns among the subscribers, and each keeps its previous owners.
            let count = (max_members / including.len()).max(1);
            let turn = pools.len() * count..(pools.len() + 1) * count;
            let chosen =
                lists().flat_map(|list| turn.clone().map(|place| list[place % list.len()]));
            let owners = topics.iter().flat_map(|topic| topic.owners.iter().flatten().copied());
            chosen.chain(owners).collect()
        };
        members.sort_unstable();
        members.dedup();
        for owner in topics.iter_mut().flat_map(|topic| &mut topic.owners) {
            *owner = owner.and_then(|member| members.binary_search(&member).ok());
        }
        pools.push(Pool { members, topics });
    }
    // Partitions with few possible owners are placed first.
    pools.sort_by_key(|pool| pool.members.len());
    pools
}

/// Evens out how many partitions each member has over all topics.
fn uniform(pools: &[Pool], targets: &mut [Partitions]) {
    let mut loads = vec![0; targets.len()];
    let mut shares: Vec<Shares> = pools.iter().map(|pool| Shares::kept(pool, &mut loads)).collect();
    for _ in 0..MAX_BALANCING_ROUNDS {
        let moves: usize = shares.iter_mut().map(|shares| shares.balance(&mut loads)).sum();
        if moves == 0 {
            break;
        }
    }
    for shares in shares {
        for (&member, partitions) in shares.members.iter().zip(shares.owned) {
            targets[member].extend(partitions);
        }
    }
}

/// Who has which of one pool's partitions.
struct Shares<'a> {
    members: &'a [usize],
    owned: Vec<Vec<PartitionId>>,
    unowned: Vec<PartitionId>,
}

impl<'a> Shares<'a> {
    fn kept(pool: &'a Pool, loads: &mut [usize]) -> Shares<'a> {
        let mut owned = vec![Vec::new(); pool.members.len()];
        let mut unowned = Vec::new();
        for topic in &pool.topics {
            for (index, owner) in (0..).zip(&topic.owners) {
                let partition = PartitionId { topic: topic.id, index };
                match *owner {
                    Some(owner) => {
                        owned[owner].push(partition);
                        loads[pool.members[owner]] += 1;
                    }
                    None => unowned.push(partition),
                }
            }
        }
        // What is given away comes off the end. This order takes it from every topic alike.
        owned.iter_mut().for_each(|owned| owned.sort_by_key(|partition| partition.index));
        unowned.reverse();
        Shares { members: &pool.members, owned, unowned }
    }

    /// Feeds the least loaded member: with unowned partitions, then with those of the most loaded.
    /// Says how many partitions it placed.
    fn balance(&mut self, loads: &mut [usize]) -> usize {
        let mut takers: BTreeSet<(usize, usize)> =
            self.members.iter().map(|&member| loads[member]).zip(0..).collect();
        let mut givers = takers.clone();
        givers.retain(|&(_, giver)| !self.owned[giver].is_empty());
        let mut moves = 0;
        while let Some(&(least, taker)) = takers.first() {
            let partition = match (self.unowned.pop(), givers.last()) {
                (Some(partition), _) => partition,
                (None, Some(&(most, giver))) if most > least + 1 => {
                    let partition = self.owned[giver].pop().expect("a giver has partitions");
                    loads[self.members[giver]] -= 1;
                    takers.remove(&(most, giver));
                    takers.insert((most - 1, giver));
                    givers.remove(&(most, giver));
                    if !self.owned[giver].is_empty() {
                        givers.insert((most - 1, giver));
                    }
                    partition
                }
                _ => break,
            };
            self.owned[taker].push(partition);
            loads[self.members[taker]] += 1;
            for queue in [&mut takers, &mut givers] {
                queue.remove(&(least, taker));
                queue.insert((least + 1, taker));
            }
            moves += 1;
        }
        moves
    }
}

/// Evens out each topic, and gives a member the same indexes in all topics of one size, so that it
/// can join them. A first assignment is made of ranges. Later ones keep what they can.
fn range(pool: &Pool, targets: &mut [Partitions]) {
    let mut by_size: BTreeMap<usize, Vec<&PoolTopic>> = BTreeMap::new();
    for topic in &pool.topics {
        by_size.entry(topic.owners.len()).or_default().push(topic);
    }
    for (size, topics) in by_size {
        let mut owned = vec![Vec::new(); pool.members.len()];
        let mut unowned = Vec::new();
        for index in 0..size {
            match topics.iter().find_map(|topic| topic.owners[index]) {
                Some(owner) => owned[owner].push(index),
                None => unowned.push(index),
            }
        }
        let (least, extras) = (size / owned.len(), size % owned.len());
        let mut quotas = vec![least; owned.len()];
        let (have_more, others): (Vec<_>, Vec<_>) =
            (0..owned.len()).partition(|&member| owned[member].len() > least);
        have_more.into_iter().chain(others).take(extras).for_each(|member| quotas[member] += 1);
        for (indexes, &quota) in owned.iter_mut().zip(&quotas) {
            unowned.extend(indexes.drain(quota.min(indexes.len())..));
        }
        unowned.sort_unstable();
        let mut unowned = unowned.into_iter();
        for ((mut indexes, quota), &member) in owned.into_iter().zip(quotas).zip(&pool.members) {
            indexes.extend(unowned.by_ref().take(quota - indexes.len()));
            for index in indexes.into_iter().map(|index| index as i32) {
                targets[member]
                    .extend(topics.iter().map(|topic| PartitionId { topic: topic.id, index }));
            }
        }
    }
}
