//! DeleteTopics, and what is left of a topic afterwards.

use kafka_protocol::messages::delete_topics_request::DeleteTopicState;
use kafka_protocol::messages::*;

use crate::support::*;

fn request(topics: Vec<DeleteTopicState>) -> DeleteTopicsRequest {
    DeleteTopicsRequest::default().with_timeout_ms(TIMEOUT_MS).with_topics(topics)
}

fn by_name(topic: &Topic) -> DeleteTopicState {
    DeleteTopicState::default().with_name(Some(topic.name.clone()))
}

#[test]
fn every_version_deletes_a_topic_once() {
    let node = TestNode::start();
    let mut client = node.connect();
    for version in versions::<DeleteTopicsRequest>() {
        let topic = client.create_topic(2, &[]);
        let request = match version {
            6.. => request(vec![by_name(&topic)]),
            _ => request(Vec::new()).with_topic_names(vec![topic.name.clone()]),
        };
        for code in [None, Some(UnknownTopicOrPartition)] {
            let result = client.call_in(version, &request).responses.remove(0);
            assert_eq!((result.name.as_ref(), error(result.error_code)), (Some(&topic.name), code));
        }
        assert!(client.lacks(&topic.name));
    }
}

#[test]
fn a_topic_can_be_deleted_by_its_id() {
    let node = TestNode::start();
    let mut client = node.connect();
    let topic = client.create_topic(1, &[]);
    let request = request(vec![DeleteTopicState::default().with_topic_id(topic.id)]);
    for (name, code) in [(Some(topic.name), None), (None, Some(UnknownTopicId))] {
        let result = client.call(&request).responses.remove(0);
        assert_eq!(
            (result.topic_id, result.name, error(result.error_code)),
            (topic.id, name, code)
        );
    }
}

#[test]
fn a_topic_must_be_named_in_exactly_one_way() {
    let node = TestNode::start();
    let mut client = node.connect();
    let topic = client.create_topic(1, &[]);
    for topics in [
        vec![DeleteTopicState::default()],
        vec![by_name(&topic).with_topic_id(topic.id)],
        vec![by_name(&topic); 2],
    ] {
        let response = client.call(&request(topics));
        let codes: Vec<_> =
            response.responses.iter().map(|result| error(result.error_code)).collect();
        assert_eq!(codes, [Some(InvalidRequest)]);
    }
    assert!(!client.lacks(&topic.name));
}

#[test]
fn a_topic_that_is_created_again_has_a_new_id_and_no_data() {
    let node = TestNode::start();
    let mut client = node.connect();
    let old = client.create_topic(1, &[]);
    client.append(&old, 0, batch(&["old", "old"]));
    client.delete_topic(&old);
    let new = client.create_named(&old.name, 1, &[]);
    assert_ne!(new.id, old.id);
    assert_eq!(client.append(&new, 0, batch(&["new"])), 0);
    assert_eq!(client.try_append(&old, batch(&["stale"])), Err(UnknownTopicId));
    assert_eq!(error(client.fetch(&old, 0, 0).error_code), Some(UnknownTopicId));
    assert_eq!(values_of(&client.read_all(&new, 0)), ["new"]);
}

#[test]
fn deleting_a_topic_ends_a_fetch_that_waits_on_it() {
    let node = TestNode::start();
    let (mut admin, mut consumer) = (node.connect(), node.connect());
    let topic = admin.create_topic(1, &[]);
    let pending = consumer.send(&topic.poll(&[(0, 0)]));
    assert!(consumer.is_waiting());
    admin.delete_topic(&topic);
    let code = error(consumer.receive(pending).responses[0].partitions[0].error_code);
    assert!(
        matches!(code, Some(UnknownTopicId | UnknownTopicOrPartition | NotLeaderOrFollower)),
        "{code:?}"
    );
}
