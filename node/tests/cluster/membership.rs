//! How nodes found a cluster, join it, lose their metadata and are turned away.

use std::collections::BTreeSet;
use std::fs;
use std::io::Write;
use std::net::TcpStream;

use corelog_testbed::Kind;

use crate::operating::elect_uncleanly;
use crate::support::*;

#[track_caller]
fn await_line(node: &Broker, line: &str) {
    wait_until(&format!("the log says {line:?}"), || node.log().contains(line));
}

fn setting(connection: &mut Connection, topic: &Topic, name: &str) -> String {
    let mut response = connection.call(&describe_configs_request(topic.resource(), &[name]));
    response.results.remove(0).configs.remove(0).value.unwrap().to_string()
}

#[test]
fn voters_found_a_cluster_once_all_have_started_and_keep_it_through_a_stop() {
    let mut cluster = Cluster::of([(); 3].map(|()| Broker::new(Kind::Corelog, &[])).into());
    let voters = cluster.voters.clone();
    (1..=3).for_each(|id| cluster[id].enrol(id, &voters));
    (1..=2).for_each(|id| cluster[id].spawn());
    await_line(&cluster[1], &format!("answer: 3 at {}.", cluster[3].peer_address()));
    assert!(!cluster[1].log().contains("ready: "));
    cluster[2].stop();

    cluster.start_all();
    let id = cluster.view(1).cluster_id;
    let topic = cluster.create(creatable(&unique_name(), 1, &[]).with_replication_factor(-1));
    cluster.await_in_sync(&topic, 0, 3);
    assert_eq!(setting(&mut cluster.connect(2), &topic, "min.insync.replicas"), "2");
    cluster.append(&topic);

    (1..=3).for_each(|id| cluster[id].stop());
    cluster.start_all();
    assert!((1..=3).all(|node| cluster.view(node).cluster_id == id));
    cluster.await_records(&topic, 1);
}

#[test]
fn a_node_that_is_no_voter_serves_admin_requests_and_shows_each_change_at_once() {
    let mut cluster = Cluster::start(3, &[]);
    let broker = cluster.add();
    let (mut connection, name) = (cluster.connect(broker), unique_name());
    let created = connection.try_create(creatable(&name, 1, &[]).with_replication_factor(4));
    assert_eq!(connection.describe(&name).partitions[0].replica_nodes.len(), 4);
    let refused = connection.try_create(creatable(&name, 1, &[]));
    assert_eq!(error(refused.error_code), Some(TopicAlreadyExists));

    let topic = Topic { name, id: created.topic_id };
    assert_eq!(connection.call(&topic.grow_to(3)).results[0].error_code, 0);
    assert_eq!(connection.describe(&topic.name).partitions.len(), 3);
    for value in (1..20).map(|n| n.to_string()) {
        connection.call(&edit_configs_request(topic.resource(), &[(SET, "retention.ms", &value)]));
        assert_eq!(setting(&mut connection, &topic, "retention.ms"), value);
    }
    let ids = BTreeSet::from_iter((0..8).map(|n| cluster.connect(n % 4 + 1).new_producer()));
    assert_eq!(ids.len(), 8);

    connection.delete_topic(&topic);
    let is_empty =
        |id| fs::read_dir(cluster[id].data_dir().join("topics")).into_iter().flatten().count() == 0;
    wait_until("every node has removed the topic", || (1..=4).all(is_empty));
}

#[test]
fn a_request_outlasts_the_death_of_the_controller_and_fails_without_a_majority() {
    let mut cluster = Cluster::start(3, &[]);
    let topic = cluster.create_on(&[&[1, 2, 3]], &[]);
    cluster.append(&topic);
    let first = cluster.controller();
    cluster[first].kill();
    let later = cluster.create(creatable(&unique_name(), 1, &[]));
    let second = cluster.controller();
    await_line(&cluster[second], &format!("node {second} became the controller"));
    await_line(&cluster[second], &format!("node {first} is fenced"));
    cluster.append(&topic);

    let mut last = cluster.connect(6 - first - second);
    cluster[second].kill();
    let refused = last.try_create(creatable(&unique_name(), 1, &[]));
    assert!(matches!(error(refused.error_code), Some(NotController | RequestTimedOut)));

    cluster.start_all();
    assert_eq!(cluster.connect(first).describe(&later.name).topic_id, later.id);
    cluster.await_in_sync(&topic, 0, 3);
    cluster.await_records(&topic, 2);
}

#[test]
fn a_lone_node_grows_into_a_cluster_and_then_will_not_run_alone() {
    let lone = Broker::start(Kind::Corelog, &[]);
    let topic = Connection::open(lone.address()).create_topic(1, &[]);
    // So much metadata that the others get it as a snapshot, in several chunks.
    let padding = [("leader.replication.throttled.replicas", &*["1:1"; 1000].join(","))];
    let padded = (0..150).map(|_| creatable(&unique_name(), 1, &padding)).collect();
    let last = Connection::open(lone.address()).call(&create_request(padded)).topics.remove(149);
    let empty = || Broker::new(Kind::Corelog, &[]);
    let mut cluster = Cluster::of(vec![lone, empty(), empty()]);
    cluster.append(&topic);
    let (id, voters) = (cluster.view(1).cluster_id, cluster.voters.clone());
    cluster[1].stop();
    (1..=3).for_each(|id| cluster[id].enrol(id, &voters));
    cluster.start_all();
    assert_eq!(cluster.view(3).cluster_id, id);
    assert_eq!(cluster.connect(3).describe(&last.name).error_code, 0);
    cluster.await_records(&topic, 1);
    let shared = cluster.create_on(&[&[1, 2, 3]], &[]);
    cluster.await_in_sync(&shared, 0, 3);
    cluster.append(&shared);

    // The new nodes vote by now, or they could not go on without the first.
    cluster[1].stop();
    cluster.await_members();
    cluster.append(&shared);
    cluster[1].set("peer.listen=");
    cluster[1].set("controller.quorum.voters=");
    let reason = cluster[1].start_refused();
    assert!(reason.contains("cannot run alone") && reason.contains(&cluster[2].peer_address()));
}

#[test]
fn a_node_that_lost_its_metadata_founds_no_new_cluster_over_its_topics() {
    let mut lone = Broker::start(Kind::Corelog, &[]);
    Connection::open(lone.address()).create_topic(1, &[]);
    lone.stop();
    fs::write(lone.data_dir().join("identity"), [0; 4096]).unwrap();
    let mut cluster = Cluster::of(vec![lone, Broker::new(Kind::Corelog, &[])]);
    let voters = cluster.voters.clone();
    (1..=2).for_each(|id| cluster[id].enrol(id, &voters));
    cluster[2].spawn();
    await_line(&cluster[2], "listening for other nodes");
    cluster[1].spawn();
    await_line(&cluster[1], "helps to found none");
    await_line(&cluster[1], "Waiting for these voters to answer: 2");
    assert!(!cluster[2].log().contains("controller"), "{}", cluster[2].log());
}

#[test]
fn strangers_are_turned_away_and_the_cluster_goes_on() {
    let cluster = Cluster::start(3, &[]);
    let mut foreign = Broker::start(Kind::Corelog, &["node.id=4"]);
    foreign.stop();
    foreign.enrol(4, &cluster.voters);
    let (reason, ours) = (foreign.start_refused(), cluster.view(1).cluster_id.unwrap());
    assert!(reason.contains(&format!("belongs to cluster {ours}")), "{reason}");

    let mut twin = Broker::new(Kind::Corelog, &[]);
    let others = cluster.voters.replace(&cluster[2].peer_address(), &twin.peer_address());
    twin.enrol(2, &others);
    let reason = twin.start_refused();
    assert!(reason.contains("Node id 2 is in use by the running node"), "{reason}");

    TcpStream::connect(cluster[1].peer_address()).unwrap().write_all(&[7; 100]).unwrap();
    await_line(&cluster[1], "does not speak corelog's peer protocol");
    cluster.await_members();
    cluster.append(&cluster.create_on(&[&[2, 1, 3]], &[]));
}

#[test]
fn a_wiped_voter_gets_its_records_and_its_vote_back() {
    let mut cluster = Cluster::start(3, &[]);
    let topic = cluster.create_on(&[&[1, 2, 3]], &[]);
    cluster.await_in_sync(&topic, 0, 3);
    cluster.append(&topic);
    // Node 1 is the one that founds, and must not do so again.
    cluster[1].kill();
    fs::remove_dir_all(cluster[1].data_dir()).unwrap();
    cluster.start_all();
    cluster.await_in_sync(&topic, 0, 3);

    // Only nodes 1 and 3 are left to decide that node 2 is gone.
    cluster[2].kill();
    cluster.await_members();
    cluster.append(&topic);
    cluster.await_records(&topic, 2);
}

#[test]
fn a_node_with_damaged_metadata_rejoins_with_its_files_and_is_not_trusted_with_them() {
    let mut cluster = Cluster::start(1, &[]);
    let (damaged, intact) = (cluster.add(), cluster.add());
    let topic = cluster.create_on(&[&[damaged, intact]], &[("min.insync.replicas", "2")]);
    let only_copy = cluster.create_on(&[&[damaged]], &[]);
    cluster.await_in_sync(&topic, 0, 2);
    cluster.append(&topic);
    cluster.append(&only_copy);
    cluster[intact].kill();
    cluster[damaged].kill();
    cluster.await_members();
    for name in ["metadata/log-0", "metadata/log-1"] {
        let log = fs::File::options().write(true).open(cluster[damaged].data_dir().join(name));
        log.unwrap().set_len(4096).unwrap();
    }

    cluster[damaged].start_again();
    await_line(&cluster[damaged], "setting the metadata aside");
    cluster.await_members();
    for waiting in [&topic, &only_copy] {
        assert_eq!(cluster.connect(damaged).describe(&waiting.name).partitions[0].leader_id, -1);
    }
    elect_uncleanly(&cluster, only_copy.name.as_str());
    cluster.await_records(&only_copy, 1);
    cluster.start_all();
    cluster.await_in_sync(&topic, 0, 2);
    cluster.await_records(&topic, 1);
}
