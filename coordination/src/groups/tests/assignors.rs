use fastrand::Rng;

use super::rig::{Rig, config};
use super::simulated_client::partitions_of;
use crate::groups::consumer::assignors::{Subscriber, assign};
use crate::groups::{Assignor, Partitions};
use crate::metadata::Image;

const TOPICS: [&str; 3] = ["t", "u", "v"];

fn image(sizes: [usize; 3]) -> Image {
    let mut rig = Rig::new(config());
    TOPICS.into_iter().zip(sizes).for_each(|(name, size)| rig.set_topic(name, size));
    rig.image
}

/// Checks that each subscribed partition goes to one of its subscribers. Members beyond `previous`
/// are new.
fn run(
    assignor: Assignor,
    image: &Image,
    members: &[&[&str]],
    previous: &[Partitions],
) -> Vec<Partitions> {
    let mut distinct = members.to_vec();
    distinct.sort();
    distinct.dedup();
    let subscriptions: Vec<Vec<_>> = (distinct.iter())
        .map(|names| names.iter().map(|name| &**image.topic(name).unwrap()).collect())
        .collect();
    let nothing = Partitions::new();
    let subscribers = members.iter().enumerate().map(|(member, names)| Subscriber {
        subscription: distinct.binary_search(names).unwrap(),
        previous: previous.get(member).unwrap_or(&nothing),
    });
    let targets = assign(assignor, &subscriptions, &subscribers.collect::<Vec<_>>());
    let allowed: Vec<_> = distinct.iter().map(|names| partitions_of(image, names)).collect();
    for (target, names) in targets.iter().zip(members) {
        assert!(target.is_subset(&allowed[distinct.binary_search(names).unwrap()]));
    }
    let mut given: Vec<_> = targets.iter().flatten().copied().collect();
    given.sort();
    assert!(given.into_iter().eq(allowed.into_iter().flatten().collect::<Partitions>()));
    targets
}

fn indexes(target: &Partitions, image: &Image, topic: &str) -> Vec<i32> {
    let of_topic = target.iter().filter(|p| p.topic == image.topic(topic).unwrap().id);
    of_topic.map(|partition| partition.index).collect()
}

#[test]
fn a_join_takes_only_the_newcomers_share_and_a_leave_moves_only_the_leavers() {
    let image = image([31, 31, 7]);
    for assignor in [Assignor::Uniform, Assignor::Range] {
        let mut before = Vec::new();
        for size in 1..80 {
            let after = run(assignor, &image, &vec![&TOPICS[..]; size], &before);
            assert!(before.iter().zip(&after).all(|(old, new)| new.is_subset(old)));
            let sizes = || after.iter().map(Partitions::len);
            let spread = sizes().max().unwrap() - sizes().min().unwrap();
            assert!(spread <= if assignor == Assignor::Uniform { 1 } else { 3 });
            before = after;
        }
        while before.len() > 1 {
            before.remove(0);
            let after = run(assignor, &image, &vec![&TOPICS[..]; before.len()], &before);
            assert!(before.iter().zip(&after).all(|(old, new)| old.is_subset(new)));
            before = after;
        }
    }
}

#[test]
fn range_starts_with_ranges_and_keeps_topics_of_one_size_together() {
    let image = image([7, 7, 2]);
    let first = run(Assignor::Range, &image, &[&TOPICS[..]; 3], &[]);
    let ranges: Vec<_> = first.iter().map(|target| indexes(target, &image, "t")).collect();
    assert_eq!(ranges, [vec![0, 1, 2], vec![3, 4], vec![5, 6]]);
    let scattered = run(Assignor::Uniform, &image, &[&TOPICS[..]; 3], &[]);
    for target in run(Assignor::Range, &image, &[&TOPICS[..]; 4], &scattered) {
        assert_eq!(indexes(&target, &image, "t"), indexes(&target, &image, "u"));
    }
}

#[test]
fn with_mixed_subscriptions_no_single_move_would_make_uniform_more_even() {
    let choices: [&[&str]; 6] = [&[], &["t"], &["u"], &["t", "u"], &["u", "v"], &TOPICS];
    for seed in 0..200 {
        let mut random = Rng::with_seed(seed);
        let image = image([(); 3].map(|()| random.usize(1..20)));
        let mut targets = Vec::new();
        for _ in 0..3 {
            let members: Vec<_> =
                (0..random.usize(1..9)).map(|_| choices[random.usize(..6)]).collect();
            run(Assignor::Range, &image, &members, &targets);
            targets = run(Assignor::Uniform, &image, &members, &targets);
            for (names, poor) in members.iter().zip(&targets) {
                let mut rich = targets.iter().filter(|rich| rich.len() > poor.len() + 1);
                assert!(rich.all(|rich| rich.is_disjoint(&partitions_of(&image, names))), "{seed}");
            }
            assert_eq!(run(Assignor::Uniform, &image, &members, &targets), targets, "{seed}");
        }
    }
}

#[test]
fn the_largest_group_is_assigned_evenly() {
    let image = image([50_000, 30_000, 20_000]);
    for assignor in [Assignor::Uniform, Assignor::Range] {
        let alone = run(assignor, &image, &[&TOPICS], &[]);
        let targets = run(assignor, &image, &vec![&TOPICS[..]; 10_000], &alone);
        assert!(targets.iter().all(|target| target.len() == 10));
    }
}

#[test]
fn more_distinct_subscriptions_than_can_be_weighed_are_still_assigned_and_kept() {
    let names: Vec<_> = (0..300).map(|number| format!("topic-{number}")).collect();
    let names: Vec<_> = names.iter().map(String::as_str).collect();
    let mut rig = Rig::new(config());
    names.iter().for_each(|name| rig.set_topic_unseen(name, 2));
    let members: Vec<&[&str]> = names.chunks(1).chain(vec![&names[..]; 600]).collect();
    let targets = run(Assignor::Uniform, &rig.image, &members, &[]);
    assert!(targets.iter().all(|target| target.len() <= 1));
    assert_eq!(run(Assignor::Uniform, &rig.image, &members, &targets), targets);
}
