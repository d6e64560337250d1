use kafka_protocol::ResponseError::*;

use super::requests::*;
use super::rig::*;
use crate::groups::{Config, MigrationPolicy, Partitions};

/// Takes an eager member of a consumer group through its own rebalance.
fn rejoin(rig: &mut Rig, id: &str) -> (i32, Partitions) {
    let ticket = rig.start_join(id);
    let generation = reply!(rig, JoinGroup, ticket).generation_id;
    let synced = call!(rig, SyncGroup, 5, sync(id, generation, &[]));
    (generation, synced_partitions(&rig.image, &synced))
}

#[test]
fn a_live_group_moves_to_the_consumer_protocol_and_back() {
    let mut rig = Rig::new(config());
    let (leader, follower) = rig.stable_pair();
    assert_eq!(rig.commit(commit(&leader, 2, "t", &[(0, 9)])), [None]);
    assert_eq!(assigned(&rig.beat(first_beat("new", &["t"]))), Some(Partitions::new()));
    rig.reload();
    assert_eq!(rig.heartbeat(&leader, 2), Some(RebalanceInProgress));
    let (generation, mut owned) = rejoin(&mut rig, &leader);
    owned.extend(rejoin(&mut rig, &follower).1);
    assert_eq!((generation, owned.len()), (3, 3));
    owned.extend(assigned(&rig.beat(beat("new", 3))).unwrap());
    assert_eq!((owned.len(), rig.states()), (4, "consumer Stable".into()));
    let described = call!(rig, ConsumerGroupDescribe, 1, group());
    assert_eq!(described.members.iter().map(|m| m.member_type).collect::<Vec<_>>(), [0, 0, 1]);

    assert_eq!(rig.beat(beat("new", -1)).error_code, 0);
    rig.reload();
    assert_eq!(rig.states(), "classic PreparingRebalance");
    assert_eq!(rig.heartbeat(&leader, 3), Some(RebalanceInProgress));
    let tickets = [rig.start_join(&leader), rig.start_join(&follower)];
    let listed = tickets.map(|ticket| reply!(rig, JoinGroup, ticket).members.len());
    assert_eq!(listed.iter().sum::<usize>(), 2);
    assert_eq!(rig.offsets(), ["t-0@9"]);
}

#[test]
fn an_upgrade_respects_what_a_cooperative_member_has_yet_to_revoke() {
    let mut rig = Rig::new(config());
    let everything = subscription(&rig.image, &["t"], &rig.of_t(&[0, 1, 2, 3]));
    let id = call!(rig, JoinGroup, 3, join("", everything)).member_id;
    let half = assignment(&rig.image, &rig.of_t(&[0, 1]));
    call!(rig, SyncGroup, 5, sync(&id, 1, &[(&id, half)]));
    assert_eq!(assigned(&rig.beat(first_beat("new", &["t"]))), Some(Partitions::new()));
    call!(rig, JoinGroup, 3, join(&id, subscription(&rig.image, &["t"], &rig.of_t(&[0, 1]))));
    assert_eq!(assigned(&rig.beat(beat("new", 2))), Some(rig.of_t(&[2, 3])));
}

#[test]
fn a_group_that_cannot_be_upgraded_is_left_as_it_is() {
    let policy = |consumer_migration_policy| Config { consumer_migration_policy, ..config() };
    let good = subscription(&Default::default(), &["t"], &Partitions::new());
    let huge_array = [0, 0, 0x7f, 0xff, 0xff, 0xff].as_slice();
    for (config, request) in [
        (policy(MigrationPolicy::Disabled), join("", good.clone())),
        (policy(MigrationPolicy::Downgrade), join("", good.clone())),
        (config(), join("", good).with_protocol_type("connect".into())),
        (config(), join("", huge_array.into())),
    ] {
        let mut rig = Rig::new(config);
        call!(rig, JoinGroup, 3, request);
        assert_eq!(error(rig.beat(first_beat("new", &["t"])).error_code), Some(GroupIdNotFound));
        assert_eq!(rig.states(), "classic CompletingRebalance");
    }
}

#[test]
fn an_empty_group_takes_either_protocol_whatever_the_policy() {
    let consumer_migration_policy = MigrationPolicy::Disabled;
    let mut rig = Rig::new(Config { consumer_migration_policy, ..config() });
    rig.stable_pair();
    rig.advance(SESSION_MS);
    assert_eq!(rig.beat(first_beat("new", &["t"])).error_code, 0);
    rig.advance(SESSION_MS);
    assert_eq!(rig.states(), "consumer Empty");
    rig.stable_pair();
    rig.reload();
    assert_eq!(rig.states(), "classic Stable");
}
