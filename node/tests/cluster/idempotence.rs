//! A producer's pipeline, when a node begins to take batches in the middle of it.

use crate::support::*;

#[test]
fn a_batch_behind_one_that_was_turned_away_is_turned_away_too() {
    let mut cluster = Cluster::start(3, &[]);
    let topic = cluster.create_on(&[&[1, 2, 3]], &[]);
    let [known, unknown] = [(); 2].map(|()| cluster.connect(1).new_producer());
    let send = |cluster: &Cluster, node, producer, sequence| {
        cluster.connect(node).try_append(&topic, sequenced(producer, 0, sequence, 1))
    };
    wait_until("the first batch is taken", || send(&cluster, 1, known, 0).is_ok());
    cluster.await_in_sync(&topic, 0, 3);
    for follower in [2, 3] {
        assert_eq!(send(&cluster, follower, known, 1), Err(NotLeaderOrFollower));
        assert_eq!(send(&cluster, follower, unknown, 0), Err(NotLeaderOrFollower));
    }

    cluster[1].stop();
    cluster.append(&topic);
    let leader = cluster.leader(&topic, 0);
    assert_eq!(send(&cluster, leader, known, 2), Err(NotLeaderOrFollower));
    assert_eq!(send(&cluster, leader, unknown, 1), Err(NotLeaderOrFollower));
    for (producer, sequence) in [(known, 1), (known, 2), (unknown, 0), (unknown, 1)] {
        wait_until("the retry is taken", || send(&cluster, leader, producer, sequence).is_ok());
    }
    cluster.await_records(&topic, 6);
}
