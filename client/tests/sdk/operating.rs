//! Brokers, replicas and the quorum, through the admin client.

use corelog_client::admin::{Admin, Election, NewTopic, ReplicaCount};
use corelog_client::{Client, ErrorKind, Record, TopicPartition};
use corelog_testbed::{Broker, Kind};

use crate::admin::{assert_refused, eventually};

/// For a cluster of the brokers 1 and 2, of which `stop_second` stops the second.
pub async fn a_partition_is_moved(client: &Client, stop_second: impl FnOnce()) {
    let admin = client.admin();
    admin.cordon_broker(2).await.unwrap();
    eventually("the cordon", async || states(&admin).await == [(true, false), (true, true)]).await;
    let wide = || NewTopic::new("wide").replicas(2);
    // Kafka's controller learns of a cordon by the broker's next heartbeat.
    eventually("a refusal", async || match admin.create_topic(wide()).await {
        Ok(()) => admin.delete_topic("wide").await.map(|()| false).unwrap(),
        Err(error) => error.kind() == ErrorKind::InvalidInput,
    })
    .await;
    admin.create_topic(NewTopic::new("moved").partitions(1).replicas(1)).await.unwrap();
    client.producer().build().unwrap().send(Record::new("moved", "value")).await.unwrap();
    admin.uncordon_broker(2).await.unwrap();
    eventually("no cordon", async || admin.create_topic(wide()).await.is_ok()).await;

    let moved = [TopicPartition::new("moved", 0)];
    let reassign = async |target: &[i32], count| {
        admin.reassign(&[(moved[0].clone(), target.to_vec())], count).await
    };
    let info = async || admin.describe_topic("moved").await.unwrap().partitions.remove(0);
    assert_eq!(info().await.replicas, [1]);
    assert_refused(reassign(&[2, 1], ReplicaCount::Kept).await, ErrorKind::InvalidInput, "moved-0");
    assert_refused(reassign(&[9], ReplicaCount::Kept).await, ErrorKind::InvalidInput, "9");
    reassign(&[2, 1], ReplicaCount::MayChange).await.unwrap();
    admin.elect_leaders(Election::Preferred, &moved).await.unwrap();
    eventually("the new leader", async || info().await.leader == Some(2)).await;
    admin.elect_leaders(Election::Unclean, &moved).await.unwrap();
    let size = admin.replica_sizes(1, None).await.unwrap()[&moved[0]];
    let copy = admin.replica_sizes(2, Some(&moved)).await.unwrap();
    assert!(size > 0 && copy.into_values().eq([size]));
    let minimum = admin.setting_of_topics(&["moved", "absent"], "min.insync.replicas").await;
    assert_eq!(Vec::from_iter(minimum.unwrap()), [("moved".to_owned(), "1".to_owned())]);

    let quorum = admin.describe_quorum().await.unwrap();
    let members = Vec::from_iter(quorum.members.iter().map(|member| (member.id, member.votes)));
    assert_eq!((quorum.controller, members), (1, vec![(1, true), (2, false)]));
    admin.add_voter(1, None).await.unwrap();
    assert_refused(admin.add_voter(9, None).await, ErrorKind::NotFound, "node 9");
    assert_refused(admin.add_voter(2, Some("host")).await, ErrorKind::InvalidInput, "NAME://");

    reassign(&[1], ReplicaCount::MayChange).await.unwrap();
    admin.delete_topic("wide").await.unwrap();
    eventually("one replica", async || info().await.replicas == [1]).await;
    stop_second();
    eventually("a stop", async || states(&admin).await == [(true, false), (false, false)]).await;
    reassign(&[2], ReplicaCount::Kept).await.unwrap();
    let stuck = &admin.list_reassignments().await.unwrap()[&moved[0]];
    assert_eq!([&stuck.target, &stuck.adding, &stuck.removing], [&[2], &[2], &[1]]);
    for _ in 0..2 {
        admin.cancel_reassignments(&moved).await.unwrap();
    }
    assert!(admin.list_reassignments().await.unwrap().is_empty());
    admin.unregister_broker(2).await.unwrap();
    eventually("one broker", async || states(&admin).await == [(true, false)]).await;
    assert_refused(admin.unregister_broker(2).await, ErrorKind::NotFound, "broker 2");
}

/// Whether each broker runs, and whether it is cordoned.
async fn states(admin: &Admin) -> Vec<(bool, bool)> {
    let brokers = admin.list_brokers().await.unwrap();
    brokers.iter().map(|broker| (broker.running, broker.cordoned)).collect()
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn a_partition_is_moved_in_a_corelog_cluster() {
    let first = Broker::corelog_cluster(1, &[]);
    let mut second = Broker::new(Kind::Corelog, &[]);
    second.enrol(2, &Broker::voters(&first));
    second.start_again();
    let client = Client::connect(second.address()).await.unwrap();
    a_partition_is_moved(&client, || second.stop()).await;
}
