//! The control plane's handlers on a real metadata log. Every request and answer is encoded and
//! decoded in its version, as on a connection.

use std::ops::RangeInclusive;
use std::sync::{Arc, mpsc};

use bytes::BytesMut;
use corelog_coordination::metadata::Image;
use futures_lite::future::block_on;
use kafka_protocol::ResponseError::*;
use kafka_protocol::messages::create_topics_request::{CreatableTopic, CreatableTopicConfig};
use kafka_protocol::messages::delete_topics_request::DeleteTopicState;
use kafka_protocol::messages::metadata_request::MetadataRequestTopic;
use kafka_protocol::messages::*;
use kafka_protocol::protocol::{Decodable, Encodable, Request};
use tempfile::TempDir;
use uuid::Uuid;

use super::context::Context;
use super::{api_versions, create_topics, delete_topics, describe_cluster, metadata};
use crate::control::tests::start_lone;
use crate::security::{ANONYMOUS, Client, Gate};
use crate::settings::Settings;

struct Node {
    context: Context,
    client: Client,
    images: mpsc::Receiver<Arc<Image>>,
    _directory: TempDir,
}

impl Node {
    fn start(settings: &[(&str, &str)]) -> Node {
        let directory = tempfile::tempdir().unwrap();
        let settings = Arc::new(Settings::from_pairs(settings).unwrap());
        let (control, image, images) = start_lone(directory.path(), &settings);
        let context = Context::new(settings, control, image);
        let peer = "127.0.0.1:1".parse().unwrap();
        let client = Client::new(&context, Gate::plaintext(), peer, ANONYMOUS.into());
        Node { context, client, images, _directory: directory }
    }

    fn call<'a, R: Request>(
        &'a self,
        handle: impl AsyncFn((&'a Context, &'a Client), i16, R) -> R::Response,
        version: i16,
        request: R,
    ) -> R::Response {
        let response = block_on(handle(
            (&self.context, &self.client),
            version,
            over_the_wire(request, version),
        ));
        self.images.try_iter().for_each(|image| self.context.set_image(image));
        over_the_wire(response, version)
    }

    fn create(&self, topic: &str) -> Uuid {
        self.call(metadata::handle, 12, asking_for(&[topic])).topics[0].topic_id
    }

    fn topic_count(&self) -> usize {
        self.context.image().topics().count()
    }
}

fn over_the_wire<M: Encodable + Decodable>(message: M, version: i16) -> M {
    let mut bytes = BytesMut::new();
    message.encode(&mut bytes, version).unwrap();
    M::decode(&mut bytes.freeze(), version).unwrap()
}

fn versions<R: Request>() -> RangeInclusive<i16> {
    R::VERSIONS.min..=R::VERSIONS.max
}

fn name(text: &str) -> TopicName {
    TopicName(text.to_owned().into())
}

fn asking_for(topics: &[&str]) -> MetadataRequest {
    let topic = |text: &&str| MetadataRequestTopic::default().with_name(Some(name(text)));
    MetadataRequest::default().with_topics(Some(topics.iter().map(topic).collect()))
}

fn creatable(topic: &str, setting: &'static str) -> CreatableTopic {
    let config = CreatableTopicConfig::default().with_name(setting.into());
    CreatableTopic::default()
        .with_name(name(topic))
        .with_num_partitions(2)
        .with_replication_factor(-1)
        .with_configs(vec![config.with_value(Some("5".into()))])
}

fn deleting(version: i16, topics: &[&str]) -> DeleteTopicsRequest {
    let names = topics.iter().map(|topic| name(topic));
    let state = |name| DeleteTopicState::default().with_name(Some(name));
    match version {
        6.. => DeleteTopicsRequest::default().with_topics(names.map(state).collect()),
        _ => DeleteTopicsRequest::default().with_topic_names(names.collect()),
    }
}

#[test]
fn produce_is_listed_from_v0_and_served_from_v3() {
    let node = Node::start(&[]);
    let handle = async |_, version, request| api_versions::handle(version, request);
    for version in versions::<ApiVersionsRequest>() {
        let request = ApiVersionsRequest::default()
            .with_client_software_name("a-client".into())
            .with_client_software_version("1.0".into());
        let listed = node.call(handle, version, request).api_keys;
        assert_eq!((listed[0].api_key, listed[0].min_version), (0, 0));
        assert_eq!(listed.len(), api_versions::SERVED.len());
    }
    assert_eq!([2, 3].map(|v| api_versions::is_served(ApiKey::Produce, v)), [false, true]);
    let nameless = node.call(handle, 3, ApiVersionsRequest::default());
    assert_eq!(nameless.error_code, InvalidRequest.code());
    let too_new = over_the_wire(api_versions::unsupported_version(), 0);
    assert_eq!((too_new.error_code, too_new.api_keys[0].max_version), (35, 4));
}

#[test]
fn metadata_creates_a_topic_on_first_use_and_answers_with_it() {
    let node = Node::start(&[("num.partitions", "3"), ("broker.rack", "r")]);
    for version in versions::<MetadataRequest>() {
        let topic = format!("t{version}");
        let request = asking_for(&["a/b", &topic, &topic])
            .with_include_topic_authorized_operations(version >= 8)
            .with_include_cluster_authorized_operations((8..=10).contains(&version));
        let response = node.call(metadata::handle, version, request);
        let rows = response.topics.iter().map(|row| (row.error_code, row.partitions.len()));
        assert_eq!(Vec::from_iter(rows), [(InvalidTopicException.code(), 0), (0, 3)]);
        assert_eq!((&*response.brokers[0].host, response.brokers[0].port), ("node", 7));
    }
    assert_eq!(node.call(metadata::handle, 0, asking_for(&[])).topics.len(), 14);
    assert_eq!(node.call(metadata::handle, 1, asking_for(&[])).topics.len(), 0);
}

#[test]
fn metadata_creates_nothing_unless_both_sides_allow_it() {
    for (setting, allowed) in [("false", true), ("true", false)] {
        let node = Node::start(&[("auto.create.topics.enable", setting)]);
        let request = asking_for(&["t"]).with_allow_auto_topic_creation(allowed);
        let error = node.call(metadata::handle, 12, request).topics[0].error_code;
        assert_eq!((error, node.topic_count()), (UnknownTopicOrPartition.code(), 0));
    }
}

#[test]
fn metadata_finds_topics_by_id_from_v12() {
    let node = Node::start(&[]);
    let by_id = |id| MetadataRequestTopic::default().with_name(None).with_topic_id(id);
    let request = MetadataRequest::default()
        .with_topics(Some([node.create("t"), Uuid::max()].map(by_id).to_vec()));
    let found = node.call(metadata::handle, 12, request.clone()).topics;
    assert_eq!((&found[0].name, found[1].error_code), (&Some(name("t")), UnknownTopicId.code()));
    assert_eq!(
        node.call(metadata::handle, 11, request).topics[0].error_code,
        InvalidRequest.code()
    );
}

#[test]
fn create_topics_answers_each_name_once_and_validating_changes_nothing() {
    for version in versions::<CreateTopicsRequest>() {
        let node = Node::start(&[]);
        let twice = creatable("twice", "segment.ms");
        let topics = vec![creatable("t", "segment.ms"), creatable("u", "x"), twice.clone(), twice];
        for (validate_only, created) in [(true, 0), (false, 1)] {
            let request = CreateTopicsRequest::default()
                .with_topics(topics.clone())
                .with_validate_only(validate_only);
            let rows = node.call(create_topics::handle, version, request).topics;
            let errors = Vec::from_iter(rows.iter().map(|row| row.error_code));
            assert_eq!(errors, [0, InvalidConfig.code(), InvalidRequest.code()]);
            assert_eq!(node.topic_count(), created);
            let own = rows[0].configs.iter().flatten().filter(|config| config.config_source == 1);
            assert_eq!(own.count(), usize::from(version >= 5));
        }
    }
}

#[test]
fn delete_topics_deletes_by_name_in_every_version_and_by_id_in_v6() {
    let node = Node::start(&[]);
    for version in versions::<DeleteTopicsRequest>() {
        node.create("t");
        let request = deleting(version, &["t", "absent", "twice", "twice"]);
        let rows = node.call(delete_topics::handle, version, request).responses;
        let errors = Vec::from_iter(rows.iter().map(|row| row.error_code));
        assert_eq!(errors, [0, UnknownTopicOrPartition.code(), InvalidRequest.code()]);
        assert_eq!(node.topic_count(), 0);
    }
    let by_id = |id| DeleteTopicState::default().with_topic_id(id);
    let topics = [Uuid::nil(), node.create("t")].map(by_id).to_vec();
    let request = DeleteTopicsRequest::default().with_topics(topics);
    let rows = node.call(delete_topics::handle, 6, request).responses;
    assert_eq!((rows[0].error_code, &rows[1].name), (InvalidRequest.code(), &Some(name("t"))));
}

#[test]
fn deleting_can_be_turned_off() {
    let node = Node::start(&[("delete.topic.enable", "false")]);
    node.create("t");
    for (version, error) in [(2, InvalidRequest), (6, TopicDeletionDisabled)] {
        let rows = node.call(delete_topics::handle, version, deleting(version, &["t"])).responses;
        assert_eq!((rows[0].error_code, node.topic_count()), (error.code(), 1));
    }
}

#[test]
fn describe_cluster_describes_brokers_only() {
    let node = Node::start(&[("node.id", "4")]);
    let request =
        DescribeClusterRequest::default().with_include_cluster_authorized_operations(true);
    for version in versions::<DescribeClusterRequest>() {
        let response = node.call(describe_cluster::handle, version, request.clone());
        assert_eq!(&*response.cluster_id, node.context.image().cluster_id());
        assert_eq!((response.controller_id.0, response.cluster_authorized_operations), (4, 8096));
    }
    let controllers = node.call(describe_cluster::handle, 1, request.with_endpoint_type(2));
    assert_eq!(controllers.error_code, MismatchedEndpointType.code());
}
