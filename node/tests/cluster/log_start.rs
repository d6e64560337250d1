//! A log start moves on the leader, and every replica follows it.

use crate::scenes::*;
use crate::support::*;

#[test]
fn records_are_gone_from_every_follower_when_their_deletion_is_answered() {
    let cluster = calm();
    let (topic, mut leader) = cluster.led_by(&[3, 1, 2], &[]);
    for start in [1, 3, 5] {
        leader.append(&topic, 0, batch(&["a", "b"]));
        assert_eq!(leader.delete_below(&topic, start, TIMEOUT_MS), Ok(start));
        assert_eq!([1, 2].map(|id| cluster.connect(id).own_start(&topic)), [start; 2]);
    }
    assert_eq!(error(cluster.connect(1).fetch(&topic, 0, 4).error_code), Some(OffsetOutOfRange));
}

#[test]
fn retention_reaches_the_followers_and_they_go_on_copying() {
    let cluster = calm();
    let (topic, mut leader) = cluster.led_by(&[2, 3, 1], &[("retention.ms", "60000")]);
    leader.append(&topic, 0, timed(Compression::None, &[now_ms() - 61_000; 2]));
    let mut followers = [1, 3].map(|id| cluster.connect(id));
    for follower in &mut followers {
        wait_until("the records expire", || follower.own_start(&topic) == 2);
    }
    assert_eq!(leader.append(&topic, 0, batch(&["new"])), 2);
    for follower in &mut followers {
        assert_eq!(offsets_in(&fetched(follower.call(&topic.poll(&[(0, 2)])))), [2]);
    }
}

#[test]
fn a_follower_that_ends_below_the_log_start_begins_again_there_and_can_lead() {
    let (mut cluster, [first, second, _]) = fragile();
    let (topic, mut leader) = cluster.led_by(&[first, second], &[]);
    leader.append(&topic, 0, batch(&["0"]));
    cluster[second].kill();
    leader.append(&topic, 0, batch(&["1", "2"]));
    leader.append(&topic, 0, batch(&["3", "4"]));
    assert_eq!(leader.delete_below(&topic, 4, TIMEOUT_MS), Ok(4));
    cluster.start_all();
    cluster.await_in_sync(&topic, 0, 2);

    cluster[first].stop();
    let mut leader = cluster.serving(second, &topic);
    assert_eq!(leader.find(&topic, EARLIEST).0, 4);
    assert_eq!(leader.append(&topic, 0, batch(&["5"])), 5);
    assert_eq!(values_of(&records_in(&leader.fetch(&topic, 0, 4))), ["3", "4", "5"]);
}
