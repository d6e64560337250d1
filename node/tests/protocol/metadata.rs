//! Metadata and DescribeCluster: the brokers, the topics, and creation on first use.

use kafka_protocol::messages::metadata_request::MetadataRequestTopic;
use kafka_protocol::messages::*;

use crate::support::*;

#[test]
fn every_version_describes_the_broker_and_a_topic() {
    let node = TestNode::start();
    let mut client = node.connect();
    let topic = client.create_topic(3, &[]);
    for version in versions::<MetadataRequest>() {
        let mut response = client.call_in(version, &metadata_request(&topic.name));
        let [broker] = &response.brokers[..] else { panic!("{:?}", response.brokers) };
        assert_eq!(format!("{}:{}", broker.host, broker.port), node.address());
        assert_eq!(response.controller_id == broker.node_id, version >= 1);
        assert_eq!(response.cluster_id.is_some_and(|id| id.len() == 22), version >= 2);

        let [described] = &mut response.topics[..] else { panic!("{:?}", response.topics) };
        assert_eq!(
            (error(described.error_code), described.name.as_ref()),
            (None, Some(&topic.name))
        );
        assert_eq!(described.topic_id == topic.id, version >= 10);
        assert!(!described.is_internal);
        described.partitions.sort_by_key(|partition| partition.partition_index);
        assert!(described.partitions.iter().map(|partition| partition.partition_index).eq(0..3));
        for partition in &described.partitions {
            assert_eq!((error(partition.error_code), partition.leader_id), (None, broker.node_id));
            assert_eq!(partition.replica_nodes, [broker.node_id]);
            assert_eq!(partition.isr_nodes, [broker.node_id]);
            assert_eq!(partition.leader_epoch, if version >= 7 { 0 } else { -1 });
        }
    }
}

#[test]
fn null_means_all_topics_and_empty_means_none_except_in_version_0() {
    let node = TestNode::start();
    let mut client = node.connect();
    let topic = client.create_topic(1, &[]);
    let mut listed = |version, topics| {
        let response = client.call_in(version, &MetadataRequest::default().with_topics(topics));
        response.topics.iter().any(|listed| listed.name.as_ref() == Some(&topic.name))
    };
    assert!(listed(0, Some(Vec::new())));
    for version in versions::<MetadataRequest>().skip(1) {
        assert!(listed(version, None));
        assert!(!listed(version, Some(Vec::new())));
    }
}

#[test]
fn a_topic_is_created_on_first_use_if_the_client_allows_it() {
    let node = TestNode::start();
    let mut client = node.connect();
    for version in [0, 3, 4, 13] {
        let name = unique_name();
        assert_eq!(error(client.describe(&name).error_code), Some(UnknownTopicOrPartition));
        assert!(client.lacks(&name));
        let first = error(client.call_in(version, &metadata_request(&name)).topics[0].error_code);
        assert!(
            matches!(first, None | Some(UnknownTopicOrPartition | LeaderNotAvailable)),
            "{first:?}"
        );
        wait_until("the topic exists", || client.describe(&name).partitions.len() == 1);
    }
}

#[test]
fn a_topic_can_be_named_by_its_id() {
    let node = TestNode::start();
    let mut client = node.connect();
    let topic = client.create_topic(1, &[]);
    for (id, name, code) in
        [(topic.id, Some(topic.name), None), (Topic::missing().id, None, Some(UnknownTopicId))]
    {
        let by_id = MetadataRequestTopic::default().with_name(None).with_topic_id(id);
        let found = client
            .call(&MetadataRequest::default().with_topics(Some(vec![by_id])))
            .topics
            .remove(0);
        assert_eq!((found.topic_id, found.name, error(found.error_code)), (id, name, code));
    }
}

#[test]
fn a_topic_that_is_named_twice_is_described_once() {
    let node = TestNode::start();
    let mut client = node.connect();
    let mut request = metadata_request(&client.create_topic(1, &[]).name);
    request.topics.as_mut().unwrap().extend_from_within(..);
    assert_eq!(client.call(&request).topics.len(), 1);
}

#[test]
fn authorized_operations_are_given_only_on_request() {
    let node = TestNode::start();
    let mut client = node.connect();
    let request = metadata_request(&client.create_topic(1, &[]).name);
    assert_eq!(client.call(&request).topics[0].topic_authorized_operations, i32::MIN);
    let asked = client.call(&request.with_include_topic_authorized_operations(true));
    // Read, write, create, delete, alter, describe, describe configs and alter configs.
    assert_eq!(asked.topics[0].topic_authorized_operations, 0b1101_1111_1000);
}

#[test]
fn every_version_of_describe_cluster_agrees_with_metadata() {
    let node = TestNode::start();
    let mut client = node.connect();
    let metadata = client.call(&MetadataRequest::default());
    for version in versions::<DescribeClusterRequest>() {
        let cluster = client.call_in(version, &DescribeClusterRequest::default());
        assert_eq!(error(cluster.error_code), None);
        assert_eq!(Some(cluster.cluster_id), metadata.cluster_id);
        assert_eq!(cluster.cluster_authorized_operations, i32::MIN);
        let [broker] = &cluster.brokers[..] else { panic!("{:?}", cluster.brokers) };
        assert_eq!(format!("{}:{}", broker.host, broker.port), node.address());
        assert_eq!([broker.broker_id, cluster.controller_id], [metadata.controller_id; 2]);
    }
}

#[test]
fn describe_cluster_refuses_other_endpoint_types() {
    let node = TestNode::start();
    let mut client = node.connect();
    for (endpoint_type, code) in [(2, MismatchedEndpointType), (9, UnsupportedEndpointType)] {
        let response =
            client.call(&DescribeClusterRequest::default().with_endpoint_type(endpoint_type));
        assert_eq!(error(response.error_code), Some(code));
    }
}
