//! ACLs on connections that are open. The comparison test has each API's rights.

use corelog_testbed::Kind;
use kafka_protocol::messages::*;

use crate::support::Operation::{Read, Write};
use crate::support::*;

fn start() -> (Broker, Connection, Connection) {
    let mut node = secured(Kind::Corelog, &[]);
    node.start_again();
    let mut admin = Connection::open(node.address());
    admin.add_users(&["ada"]);
    let ada = Connection::log_in(&node.secure_address(), "ada");
    (node, admin, ada)
}

#[test]
fn a_right_comes_and_goes_on_an_open_connection_and_in_a_waiting_fetch() {
    let (_node, mut admin, mut ada) = start();
    let topic = admin.create_topic(1, &[]);
    assert_eq!(ada.try_append(&topic, batch(&["no"])), Err(TopicAuthorizationFailed));
    admin.add_acls(&[Read, Write].map(|it| allow("ada", it, ResourceType::Topic, &topic.name)));
    assert_eq!(ada.try_append(&topic, batch(&["yes"])), Ok(0));

    let waiting = ada.send(&topic.poll(&[(0, 1)]));
    assert!(ada.is_waiting());
    admin.call(&DeleteAclsRequest::default().with_filters(vec![acl_filter("User:ada")]));
    admin.append(&topic, 0, batch(&["secret"]));
    let row = ada.receive(waiting).responses.remove(0).partitions.remove(0);
    assert_eq!(
        (error(row.error_code), row.records.unwrap_or_default().len()),
        (Some(TopicAuthorizationFailed), 0)
    );
    assert_eq!(ada.try_append(&topic, batch(&["no"])), Err(TopicAuthorizationFailed));
}

#[test]
fn a_fetch_that_poses_as_a_replicas_needs_cluster_action() {
    let (_node, mut admin, mut ada) = start();
    let topic = admin.create_topic(1, &[]);
    admin.add_acls(&[allow("ada", Read, ResourceType::Topic, &topic.name)]);
    let request = topic.fetch(&[(0, 0)]).with_replica_id(BrokerId(2));
    let mut code = || error(ada.call_in(12, &request).responses[0].partitions[0].error_code);
    assert_eq!(code(), Some(TopicAuthorizationFailed));
    admin.add_acls(&[allow("ada", Operation::ClusterAction, ResourceType::Cluster, CLUSTER_NAME)]);
    assert_eq!(code(), None);
}

#[test]
fn a_regular_expression_matches_only_what_its_member_may_describe() {
    let (_node, mut admin, mut ada) = start();
    let (group, [seen, _hidden]) =
        (admin.new_group(), [(); 2].map(|()| admin.create_topic(1, &[])));
    admin.add_acls(&[
        allow("ada", Read, ResourceType::Group, &group.0),
        allow("ada", Read, ResourceType::Topic, &seen.name),
    ]);
    let mut member = Consumer::new(&group, &seen);
    member.request.subscribed_topic_names = Some(Vec::new());
    member.request.subscribed_topic_regex = Some(text(".*"));
    member.settle(&mut ada, 1);
    let owned = member.request.topic_partitions.unwrap();
    assert_eq!(Vec::from_iter(owned.iter().map(|it| it.topic_id)), [seen.id]);
}

#[test]
fn a_clients_text_stays_within_its_line_of_the_audit_log_and_a_flood_is_counted() {
    let (node, _admin, mut ada) = start();
    let forged = Topic { name: text("a\"\n audit: {}"), ..Topic::missing() };
    ada.call(&metadata_request(&forged.name));
    let mut flood = forged.list_offsets(&[(0, -1)]);
    flood.topics = vec![flood.topics[0].clone(); 5_000];
    ada.call(&flood);
    let entries = || {
        let log = node.log();
        let lines = log.lines().filter_map(|line| Some(line.split_once("WARN audit: ")?.1));
        Vec::from_iter(lines.map(|line| serde_json::from_str::<serde_json::Value>(line).unwrap()))
    };
    assert_eq!(entries()[0]["name"], forged.name.as_str());
    assert!(entries().len() < 1_000);
    wait_until("the rest are counted", || {
        ada.call(&metadata_request(&forged.name));
        entries().iter().any(|entry| entry["left_out_before"].as_u64() > Some(1_000))
    });
}

#[test]
fn without_an_authorizer_no_acl_is_stored() {
    let acl = creation(&allow("ada", Read, ResourceType::Topic, "t"));
    let node = Process::start(&[]);
    let results =
        node.connect().call(&CreateAclsRequest::default().with_creations(vec![acl])).results;
    assert_eq!(error(results[0].error_code), Some(SecurityDisabled));
}

#[test]
fn a_huge_name_with_many_partitions_is_answered_at_once() {
    let (_node, _admin, mut ada) = start();
    let huge = Topic { name: text(&"x".repeat(1 << 20)), ..Topic::missing() };
    let partitions = Vec::from_iter((0..50_000).map(|index| (index, 0)));
    let rows = ada.call(&huge.list_offsets(&partitions)).topics.remove(0).partitions;
    assert_eq!((rows.len(), error(rows[0].error_code)), (50_000, Some(TopicAuthorizationFailed)));
    assert_eq!(error(ada.call_in(12, &huge.fetch(&partitions)).error_code), Some(InvalidRequest));
}

#[test]
fn a_topic_that_may_not_be_described_cannot_be_deleted_by_name_or_joined() {
    let (_node, mut admin, mut ada) = start();
    let (group, [seen, hidden]) = (admin.new_group(), [(); 2].map(|()| admin.create_topic(1, &[])));
    let describe = allow("ada", Operation::Describe, ResourceType::Topic, &hidden.name);
    admin.add_acls(&[
        allow("ada", Read, ResourceType::Group, &group.0),
        allow("ada", Operation::All, ResourceType::Topic, "*"),
        Acl { permission: Permission::Deny, ..describe },
    ]);
    let deleting = DeleteTopicsRequest::default().with_topic_names(vec![hidden.name.clone()]);
    assert_eq!(
        error(ada.call_in(5, &deleting).responses[0].error_code),
        Some(TopicAuthorizationFailed)
    );
    Consumer::new(&group, &seen).settle(&mut ada, 1);
    let join = ada.with_member_id(9, group.join(&hidden));
    let joined = ada.call(&join);
    let assignment = ada.call(&group.sync(&joined, &[])).assignment;
    assert!(!String::from_utf8_lossy(&assignment).contains(hidden.name.as_str()));
}

#[test]
fn neither_an_upgrade_nor_a_description_of_a_group_tells_of_a_hidden_topic() {
    let (_node, mut admin, mut ada) = start();
    let (seen, hidden) = (admin.create_topic(1, &[]), admin.create_topic(1, &[]));
    let [classic, waiting] = [(); 2].map(|()| admin.new_group());
    admin.add_acls(&[
        allow("ada", Read, ResourceType::Group, "*"),
        allow("ada", Read, ResourceType::Topic, &seen.name),
    ]);
    ada.lead(&classic, &hidden);
    let upgrading = ada.call(&Consumer::new(&classic, &seen).request);
    assert_eq!(error(upgrading.error_code), Some(GroupIdNotFound));
    assert!(upgrading.error_message.unwrap().contains("may not describe"));

    admin.call(&Consumer::new(&waiting, &Topic::missing()).request);
    let request = ConsumerGroupDescribeRequest::default().with_group_ids(vec![waiting.0]);
    assert_eq!(error(ada.call(&request).groups[0].error_code), Some(TopicAuthorizationFailed));
}
