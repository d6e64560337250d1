//! Advice to an operator, worked out from an image. Nothing here changes the metadata.

use std::collections::BTreeMap;

use corelog_wire::{NodeId, PartitionId};
use kafka_protocol::ResponseError::InvalidReplicationFactor;

use super::placement::Loads;
use super::{Image, Reassignment, Refusal, Topic};
use crate::limits::MAX_REBALANCE_PASSES;

/// The partitions that would be below their minimum in sync, or without a leader, if the node
/// stopped now. Whether the quorum needs it is not in the image.
pub fn partitions_that_need(image: &Image, node: NodeId) -> impl Iterator<Item = PartitionId> {
    let needy = image.partitions_on(node).filter(move |(_, partition)| {
        partition.in_sync.contains(&node) && partition.in_sync.len() <= partition.min_in_sync.into()
    });
    needy.map(|(id, _)| id)
}

/// Whether a replica is missing from the in-sync set. One that is being added is not missed.
pub fn is_under_replicated<N: PartialEq>(replicas: &[N], in_sync: &[N], adding: &[N]) -> bool {
    replicas.iter().any(|node| !in_sync.contains(node) && !adding.contains(node))
}

/// The reassignments that take every replica off a node, running or not. Each partition keeps its
/// number of replicas, so it is refused if the other running nodes are too few.
pub fn plan_decommission(image: &Image, node: NodeId) -> Result<Vec<Reassignment>, Refusal> {
    image.existing_node(node)?;
    let (mut loads, mut plan) = (Loads::of(image), Vec::new());
    loads.close(node);
    for (id, partition) in image.partitions_on(node) {
        let mut target = partition.target();
        let Some(place) = target.iter().position(|replica| *replica == node) else {
            continue;
        };
        target.remove(place);
        let heir = loads.best_beside(&target).ok_or_else(|| {
            let name = &image.topic_by_id(id.topic).expect("a partition has a topic").name;
            let message = format!(
                "Too few nodes would remain: no running node can take the replica of {name}-{} \
                 from node {node}. Add a node, or give the topic fewer replicas.",
                id.index
            );
            Refusal::new(InvalidReplicationFactor, message)
        })?;
        loads.shift(None, heir);
        target.insert(place, heir);
        plan.push(Reassignment { partition: id, target: Some(target) });
    }
    Ok(plan)
}

/// The reassignments that bring the partitions of the chosen topics up to this many replicas, or
/// as far as the active nodes go.
pub fn plan_growth(
    image: &Image,
    replicas: usize,
    is_chosen: impl Fn(&Topic) -> bool,
) -> Vec<Reassignment> {
    let (mut loads, mut plan) = (Loads::of(image), Vec::new());
    let chosen = image.topics().filter(|topic| is_chosen(topic));
    for (id, partition) in chosen.flat_map(|topic| topic.identified()) {
        let mut target = partition.target();
        let present = target.len();
        while target.len() < replicas
            && let Some(node) = loads.best_beside(&target)
        {
            loads.shift(None, node);
            target.push(node);
        }
        if target.len() > present {
            plan.push(Reassignment { partition: id, target: Some(target) });
        }
    }
    plan
}

/// The reassignments that spread each partition over the racks, and even out the replicas and the
/// preferred leaders of the active nodes, as far as the racks allow.
///
/// It counts replicas, not bytes. It leaves alone a partition that is being reassigned, and a
/// replica whose node is away or decommissioned.
pub fn plan_rebalance(image: &Image) -> Vec<Reassignment> {
    let mut loads = Loads::of(image);
    if loads.counts().is_empty() {
        return Vec::new();
    }
    let settled = image.partitions().filter(|(_, partition)| !partition.is_reassigning());
    let mut plan = Vec::from_iter(settled.map(|(id, partition)| (id, partition.replicas.clone())));
    // Otherwise a new node would get the whole of the first topics, and nothing of the others.
    fastrand::Rng::with_seed(0).shuffle(&mut plan);

    // Replicas first go straight from the nodes above the mean to those below it, which moves the
    // fewest. Only racks can leave something for the later passes.
    let (total, nodes) = (loads.counts().values().sum::<usize>(), loads.counts().len());
    let marks = [total.div_ceil(nodes), total / nodes].map(Some).into_iter();
    for mark in marks.chain([None; MAX_REBALANCE_PASSES]) {
        let moved: usize = plan.iter_mut().map(|(_, it)| move_replicas(it, &mut loads, mark)).sum();
        if moved == 0 && mark.is_none() {
            break;
        }
    }
    even_out_leaders(image, &loads, &mut plan);

    plan.retain(|(id, target)| image.partition(*id).is_some_and(|it| it.replicas != *target));
    plan.sort();
    let reassignment = |(partition, target)| Reassignment { partition, target: Some(target) };
    plan.into_iter().map(reassignment).collect()
}

/// Moves the replicas that have a better place, and returns how many. With a `mark`, load moves
/// only from above it to below it.
fn move_replicas(replicas: &mut [NodeId], loads: &mut Loads, mark: Option<usize>) -> usize {
    let mut moved = 0;
    for place in 0..replicas.len() {
        let from = replicas[place];
        let Some(&load) = loads.counts().get(&from) else {
            continue;
        };
        let others = [&replicas[..place], &replicas[place + 1..]].concat();
        let crowding = loads.neighbours(from, &others);
        let floor = mark.or(loads.counts().values().min().map(|least| least + 1));
        if crowding == 0 && Some(load) <= floor {
            continue;
        }
        let to = loads.best_beside(&others).expect("the replica's own node is a candidate");
        let lighter = loads.counts()[&to];
        let evens = lighter + 1 < load && mark.is_none_or(|mark| lighter < mark && mark < load);
        if evens || loads.neighbours(to, &others) < crowding {
            loads.shift(Some(from), to);
            replicas[place] = to;
            moved += 1;
        }
    }
    moved
}

fn even_out_leaders(image: &Image, loads: &Loads, plan: &mut [(PartitionId, Vec<NodeId>)]) {
    let mut counts = BTreeMap::from_iter(image.nodes().map(|node| (node.id, 0_usize)));
    let reassigning = image.partitions().filter(|(_, partition)| partition.is_reassigning());
    let fixed = reassigning.map(|(_, partition)| partition.replicas[0]);
    for node in fixed.chain(plan.iter().map(|(_, replicas)| replicas[0])) {
        *counts.entry(node).or_default() += 1;
    }
    let is_open = |node: NodeId| loads.counts().contains_key(&node);
    for _ in 0..MAX_REBALANCE_PASSES {
        let mut swapped = false;
        for (_, replicas) in plan.iter_mut().filter(|(_, replicas)| is_open(replicas[0])) {
            let open = (0..replicas.len()).filter(|&place| is_open(replicas[place]));
            let best = open.min_by_key(|&place| counts[&replicas[place]]).unwrap_or(0);
            if counts[&replicas[best]] + 1 < counts[&replicas[0]] {
                *counts.entry(replicas[0]).or_default() -= 1;
                *counts.entry(replicas[best]).or_default() += 1;
                replicas.swap(0, best);
                swapped = true;
            }
        }
        if !swapped {
            break;
        }
    }
}
