//! What an operator changes: voters, the places of replicas, leaders, and which nodes there are.

use std::fs;

use corelog_client::admin::{Admin, Election, NewTopic, ReplicaCount};
use corelog_client::{Client, Error, TopicPartition};
use corelog_wire::TopicId;
use kafka_protocol::ResponseError;
use kafka_protocol::messages::{AddRaftVoterRequest, ElectLeadersRequest, RemoveRaftVoterRequest};
use uuid::Uuid;

use crate::groups::{find, group_on};
use crate::support::*;

/// Makes calls on a new client, which knows the first running node.
fn operate<T>(cluster: &Cluster, calls: impl AsyncFnOnce(Admin) -> T) -> T {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
    let address = cluster[cluster.running()[0]].address();
    runtime.block_on(async { calls(Client::connect(address).await.unwrap().admin()).await })
}

fn voters(cluster: &Cluster) -> Vec<i32> {
    let quorum = operate(cluster, async |admin| admin.describe_quorum().await.unwrap());
    quorum.members.iter().filter(|member| member.votes).map(|member| member.id).collect()
}

#[track_caller]
fn assert_refused(outcome: Result<(), Error>, code: ResponseError, words: &str) {
    let error = outcome.unwrap_err();
    assert!(error.code() == Some(code.code()) && error.to_string().contains(words), "{error:?}");
}

fn first_partition(topic: &Topic) -> [TopicPartition; 1] {
    [TopicPartition::new(topic.name.as_str(), 0)]
}

/// In those of the topic's partitions that have no leader.
pub fn elect_uncleanly(cluster: &Cluster, topic: &str) {
    operate(cluster, async |admin| {
        let described = admin.describe_topic(topic).await.unwrap().partitions;
        let all = described.iter().map(|it| TopicPartition::new(topic, it.partition));
        admin.elect_leaders(Election::Unclean, &Vec::from_iter(all)).await.unwrap();
    });
}

fn reassign(cluster: &Cluster, topic: &Topic, target: &[i32]) -> Result<(), Error> {
    let targets = first_partition(topic).map(|partition| (partition, target.to_vec()));
    operate(cluster, async |admin| admin.reassign(&targets, ReplicaCount::MayChange).await)
}

#[track_caller]
fn await_replicas(cluster: &Cluster, topic: &Topic, replicas: &[i32]) {
    cluster.await_partition(topic, 0, |it| {
        it.replica_nodes == replicas && it.isr_nodes.len() == replicas.len()
    });
}

#[test]
fn the_controller_is_replaced_as_a_voter_and_the_new_voter_makes_the_majority() {
    let mut cluster = Cluster::start(3, &[]);
    let topic = cluster.create_on(&[&[1, 2, 3]], &[("min.insync.replicas", "1")]);
    cluster.append(&topic);
    let (new, old) = (cluster.add(), cluster.controller());
    operate(&cluster, async |admin| admin.add_voter(new, None).await.unwrap());
    assert_eq!(voters(&cluster), [1, 2, 3, 4]);
    operate(&cluster, async |admin| admin.remove_voter(old).await.unwrap());
    let remaining = Vec::from_iter((1..=4).filter(|&id| id != old));
    assert_eq!(voters(&cluster), remaining);

    // It is still in its own list of voters.
    cluster[old].stop();
    cluster.start_all();
    assert_eq!(voters(&cluster), remaining);
    cluster.await_in_sync(&topic, 0, 3);

    cluster[old].kill();
    cluster[remaining[0]].kill();
    cluster.await_members();
    cluster.append(&topic);
    cluster.await_records(&topic, 2);
    operate(&cluster, async |admin| {
        assert_refused(admin.remove_voter(new).await, InvalidRequest, "majority");
        assert_refused(admin.unregister_broker(remaining[0]).await, InvalidRequest, "is a voter");
        assert_refused(admin.unregister_broker(old).await, InvalidRequest, "holds 1 replicas");
        admin.remove_voter(remaining[0]).await.unwrap();
        admin.remove_voter(new).await.unwrap();
        assert_refused(admin.remove_voter(remaining[1]).await, InvalidRequest, "majority");
    });
    assert_eq!(voters(&cluster), [remaining[1]]);
    cluster[new].kill();
    cluster.append(&topic);
    cluster.await_records(&topic, 3);
}

#[test]
fn a_vote_is_given_and_taken_only_for_the_right_directory_and_a_live_majority() {
    let mut cluster = Cluster::start(1, &[]);
    let observer = cluster.add();
    let mut connection = cluster.connect(observer);
    let add = AddRaftVoterRequest::default().with_cluster_id(None);
    let add = add.with_voter_directory_id(Uuid::max());
    for (id, refusal) in [(1, DuplicateVoter), (observer, InvalidRequest), (9, InvalidRequest)] {
        assert_eq!(
            error(connection.call(&add.clone().with_voter_id(id)).error_code),
            Some(refusal)
        );
    }
    let remove = RemoveRaftVoterRequest::default().with_cluster_id(None).with_voter_id(1);
    let answer = connection.call(&remove.with_voter_directory_id(Uuid::max()));
    assert_eq!(error(answer.error_code), Some(VoterNotFound));
    assert_eq!(voters(&cluster), [1]);

    // The controller has yet to miss the node, and would lose its majority to it.
    cluster[observer].kill();
    let added = operate(&cluster, async |admin| admin.add_voter(observer, None).await);
    assert_refused(added, InvalidRequest, "no majority");
}

#[test]
fn a_partition_moves_to_other_nodes_and_its_preferred_leader_is_elected() {
    let mut cluster = Cluster::start(3, &[]);
    cluster.add();
    let topic = cluster.create_on(&[&[1, 2]], &[]);
    cluster.append(&topic);
    reassign(&cluster, &topic, &[3, 4]).unwrap();
    await_replicas(&cluster, &topic, &[3, 4]);
    cluster.await_records(&topic, 1);

    // The controller returns leaders too, but only every few seconds.
    for target in [[4, 3], [3, 4], [4, 3]] {
        reassign(&cluster, &topic, &target).unwrap();
        await_replicas(&cluster, &topic, &target);
        let mut connection = cluster.connect(4);
        let all = connection.call(&ElectLeadersRequest::default().with_topic_partitions(None));
        let mut rows = all.replica_election_results.iter().flat_map(|it| &it.partition_result);
        assert!(rows.all(|row| row.error_code == 0), "{all:?}");
        assert_eq!(connection.describe(&topic.name).partitions[0].leader_id, target[0]);
    }
    cluster.append(&topic);
    cluster.await_records(&topic, 2);
}

#[test]
fn a_dead_node_is_cordoned_emptied_after_an_unclean_election_and_forgotten() {
    let mut cluster = Cluster::start(1, &[]);
    let (behind, ahead) = (cluster.add(), cluster.add());
    let topic = cluster.create_on(&[&[ahead, behind]], &[]);
    cluster.await_in_sync(&topic, 0, 2);
    cluster.append(&topic);
    cluster[behind].stop();
    cluster.append(&topic);
    cluster[ahead].kill();
    cluster.await_members();
    cluster[behind].start_again();
    cluster.await_partition(&topic, 0, |it| it.leader_id == -1);

    operate(&cluster, async |admin| {
        admin.cordon_broker(ahead).await.unwrap();
        let brokers = admin.list_brokers().await.unwrap();
        assert_eq!((brokers[2].running, brokers[2].cordoned), (false, true));
        let wide = admin.create_topic(NewTopic::new("wide").replicas(3)).await;
        assert_refused(wide, InvalidReplicationFactor, "2 can take");
        admin.elect_leaders(Election::Unclean, &first_partition(&topic)).await.unwrap();
    });
    cluster.await_records(&topic, 1);
    reassign(&cluster, &topic, &[1, behind]).unwrap();
    await_replicas(&cluster, &topic, &[1, behind]);
    let back = reassign(&cluster, &topic, &[1, ahead]);
    assert_refused(back, InvalidReplicaAssignment, "decommissioned");
    operate(&cluster, async |admin| {
        admin.unregister_broker(ahead).await.unwrap();
        assert_eq!(admin.list_brokers().await.unwrap().len(), 2);
    });
}

#[test]
fn a_node_that_was_removed_while_down_returns_without_its_stale_copy() {
    let mut cluster = Cluster::start(1, &[]);
    let away = cluster.add();
    let topic = cluster.create_on(&[&[1, away]], &[("min.insync.replicas", "2")]);
    cluster.append(&topic);
    cluster[away].stop();
    reassign(&cluster, &topic, &[1]).unwrap();
    await_replicas(&cluster, &topic, &[1]);
    operate(&cluster, async |admin| admin.unregister_broker(away).await.unwrap());
    let copy = cluster[away].data_dir().join(format!("topics/{}/0", TopicId(topic.id)));
    assert!(copy.exists());

    cluster.start_all();
    wait_until("the stale copy is gone", || !copy.exists());
    reassign(&cluster, &topic, &[1, away]).unwrap();
    await_replicas(&cluster, &topic, &[1, away]);
}

#[test]
fn sole_replicas_on_a_wiped_node_have_no_leader_until_the_operator_accepts_the_loss() {
    let settings = ["offsets.topic.replication.factor=1", "offsets.topic.num.partitions=2"];
    let mut cluster = Cluster::start(1, &settings);
    let wiped = cluster.add();
    let topic = cluster.create_on(&[&[wiped]], &[]);
    cluster.append(&topic);
    let (group, _) = group_on(&cluster, wiped);
    cluster[wiped].kill();
    fs::remove_dir_all(cluster[wiped].data_dir()).unwrap();
    cluster.start_all();

    let (mut node, name) = (cluster.connect(wiped), topic.name.as_str());
    assert_eq!(node.describe(&topic.name).partitions[0].leader_id, -1);
    assert_eq!(find(&mut node, &group), -1);
    let all_say = |line: &str| {
        wait_until(line, || [1, wiped].iter().all(|&id| cluster[id].log().contains(line)));
    };
    all_say(&format!("corelog cluster elect {name} -p 0 --unclean"));

    elect_uncleanly(&cluster, name);
    all_say(&format!("of topic {name} has had an unclean election"));
    assert_eq!(cluster.append(&topic), 0);
    elect_uncleanly(&cluster, "__consumer_offsets");
    node.await_coordinator(&group);
}
