use bytes::Bytes;
use corelog_wire::ProducerId;
use kafka_protocol::ResponseError::*;
use kafka_protocol::messages::GroupId;

use super::requests::*;
use super::rig::*;
use crate::groups::{Config, Request, text};
use crate::transactions::TransactionId;

#[test]
fn a_full_group_refuses_newcomers_and_serves_its_members() {
    let mut rig = Rig::new(Config { max_size: 2, consumer_max_size: 2, ..config() });
    let (leader, _) = rig.stable_pair();
    let refused = rig.start_join("");
    assert_eq!(error(reply!(rig, JoinGroup, refused).error_code), Some(GroupMaxSizeReached));
    assert_eq!(error(rig.beat(first_beat("c", &["t"])).error_code), Some(GroupMaxSizeReached));
    assert_eq!((rig.heartbeat(&leader, 2), rig.states()), (None, "classic Stable".into()));
}

#[test]
fn a_full_coordinator_refuses_new_groups_until_one_goes() {
    let mut rig = Rig::new(Config { max_groups: 1, ..config() });
    let other = || commit("", -1, "t", &[(0, 1)]).with_group_id(GroupId("h".into()));
    assert_eq!(rig.commit(other()), [None]);
    assert_eq!(rig.commit(commit("", -1, "t", &[(0, 1)])), [Some(InvalidCommitOffsetSize)]);
    assert_eq!(error(rig.beat(first_beat("a", &["t"])).error_code), Some(GroupMaxSizeReached));
    let refused = call!(rig, JoinGroup, 9, join("", Bytes::new()));
    assert_eq!(error(refused.error_code), Some(GroupMaxSizeReached));
    assert_eq!(rig.commit(other()), [None]);
    call!(rig, DeleteGroup, 2, GroupId("h".into()));
    assert_eq!(rig.beat(first_beat("a", &["t"])).error_code, 0);
}

#[test]
fn at_the_bound_on_offsets_the_old_ones_can_still_move() {
    let mut rig = Rig::new(Config { max_offsets_bytes: 300, ..config() });
    assert_eq!(rig.commit(commit("", -1, "t", &[(0, 1), (1, 1)])), [None; 2]);
    assert_eq!(rig.commit(commit("", -1, "t", &[(2, 1)])), [Some(InvalidCommitOffsetSize)]);
    assert_eq!(rig.commit(commit("", -1, "t", &[(1, 2); 1_000])), [None; 1_000]);
    assert_eq!((rig.offsets(), rig.log.len()), (vec!["t-0@1".into(), "t-1@2".into()], 3));
}

#[test]
fn the_offsets_of_a_transaction_count_once_against_the_bound_on_offsets() {
    // Its record takes 257 bytes, and each offset 130.
    let mut rig = Rig::new(Config { max_offsets_bytes: 600, ..config() });
    let transaction = TransactionId { producer: ProducerId(1), number: 1 };
    let errors = [0, 1, 2].map(|index| {
        let request = Request::TxnOffsetCommit(commit("", -1, "t", &[(index, 1)]), transaction);
        let ticket = rig.send(9, request);
        error(reply!(rig, OffsetCommit, ticket).topics[0].partitions[0].error_code)
    });
    assert_eq!(errors, [None, None, Some(InvalidCommitOffsetSize)]);
    assert_eq!(rig.commit(commit("", -1, "t", &[(3, 1)])), [Some(InvalidCommitOffsetSize)]);
}

#[test]
fn ids_metadata_and_assignments_all_count_against_the_bound_on_memory() {
    let small = || Rig::new(Config { max_membership_bytes: 10_000, ..config() });
    let large = || Bytes::from(vec![0; 10_000]);
    let mut rig = small();
    let codes: Vec<_> =
        (0..30).map(|_| call!(rig, JoinGroup, 9, join("", Bytes::new())).error_code).collect();
    assert_eq!(
        [error(codes[0]), error(codes[29])],
        [Some(MemberIdRequired), Some(GroupMaxSizeReached)]
    );
    rig.advance(SESSION_MS);
    assert_eq!(rig.coordinator.usage.membership, 0);

    assert_eq!(
        error(call!(rig, JoinGroup, 3, join("", large())).error_code),
        Some(GroupMaxSizeReached)
    );
    let id = call!(rig, JoinGroup, 3, join("", Bytes::new())).member_id;
    let synced = call!(rig, SyncGroup, 5, sync(&id, 1, &[(&id, large())]));
    assert_eq!(error(synced.error_code), Some(GroupMaxSizeReached));

    let mut rig = small();
    rig.set_topic("t", 1_000);
    assert_eq!(assigned(&rig.beat(first_beat("a", &["t"]))).unwrap().len(), 0);
    assert_eq!(rig.states(), "consumer Assigning");
}

#[test]
fn a_wave_of_joins_to_a_large_group_is_assigned_together() {
    let mut rig = Rig::new(config());
    rig.set_topic("t", 20_000);
    for member in 0..1_000 {
        assert_eq!(rig.beat(first_beat(&member.to_string(), &["t"])).member_epoch, 2);
    }
    assert!(rig.log.len() < 4_000);
    rig.advance(500);
    assert_eq!(assigned(&rig.beat(beat("0", 2))).unwrap().len(), 20);
}

#[test]
fn the_offsets_of_a_large_deleted_topic_go_in_several_steps() {
    let mut rig = Rig::new(config());
    rig.set_topic("t", 10_000);
    let offsets: Vec<_> = (0..10_000).map(|index| (index, 1)).collect();
    rig.commit(commit("", -1, "t", &offsets));
    rig.set_topic("t", 0);
    assert!(rig.log.len() < 15_000 && rig.offsets().is_empty());
    rig.advance(10);
    assert_eq!((rig.log.len(), rig.coordinator.usage.offsets), (20_000, 0));
}

#[test]
fn the_coordinator_keeps_no_slice_of_a_request() {
    let mut rig = Rig::new(config());
    let frame = Bytes::from(vec![7; 100]);
    let id = call!(rig, JoinGroup, 3, join("", frame.slice(..50))).member_id;
    let request = sync(&id, 1, &[(&id, frame.slice(50..))]).with_member_id(text(&id));
    rig.send(5, Request::SyncGroup(request));
    assert!(frame.is_unique());
}
