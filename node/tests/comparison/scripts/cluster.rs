//! What a broker says about itself.

use kafka_protocol::messages::describe_log_dirs_request::DescribableLogDirTopic;
use kafka_protocol::messages::*;

use crate::session::Session;
use crate::support::*;

pub fn api_versions(s: &mut Session) {
    let request = ApiVersionsRequest::default()
        .with_client_software_name(text("comparison"))
        .with_client_software_version(text("1.0"));
    s.ask("the list", &request);
    s.differs("apis-served", &[".api_keys["]);
    s.differs("one-feature", &["features"]);
    s.ask("a bad software name", &request.with_client_software_name(text("-")));
    if s.version < 3 {
        s.differs("apis-served", &[".api_keys["]);
    }
    s.ask_without_body("a version from the future", 99);
    s.differs("apis-served", &[".1"]);
}

pub fn describe_cluster(s: &mut Session) {
    let request = DescribeClusterRequest::default();
    s.ask("plain", &request);
    s.ask("with operations", &request.clone().with_include_cluster_authorized_operations(true));
    if s.version >= 1 {
        s.ask("controllers", &request.clone().with_endpoint_type(2));
        s.ask("an unknown endpoint type", &request.clone().with_endpoint_type(9));
    }
    if s.version >= 2 {
        s.ask("with fenced brokers", &request.with_include_fenced_brokers(true));
    }
}

pub fn describe_log_dirs(s: &mut Session) {
    let topic = s.topic("t", 2, &[]);
    s.client.append(&topic, 0, timed(Compression::None, &[s.now_ms; 3]));
    let part = |topic: &Topic, partitions: &[i32]| {
        DescribableLogDirTopic::default()
            .with_topic(topic.name.clone())
            .with_partitions(partitions.to_vec())
    };
    for (label, topics) in [
        ("everything", None),
        ("nothing", Some(vec![])),
        ("one partition", Some(vec![part(&topic, &[0])])),
        ("a partition twice", Some(vec![part(&topic, &[1, 1])])),
        ("no partitions", Some(vec![part(&topic, &[])])),
        ("what is missing", Some(vec![part(&topic, &[-1, 2]), part(&s.missing_topic(), &[0])])),
    ] {
        s.ask_and_trim(
            label,
            &DescribeLogDirsRequest::default().with_topics(topics),
            |s, answer| {
                answer
                    .results
                    .iter_mut()
                    .for_each(|dir| dir.topics.retain(|row| s.owns(&row.name)));
            },
        );
    }
}

pub fn find_coordinator(s: &mut Session) {
    let version = s.version;
    let request = |key: &str| match version {
        ..4 => FindCoordinatorRequest::default().with_key(text(key)),
        _ => FindCoordinatorRequest::default().with_coordinator_keys(vec![text(key)]),
    };
    s.ask("a group", &request("group"));
    s.ask("an empty name", &request(""));
    if version >= 1 {
        s.ask("a transactional id", &request("id").with_key_type(TRANSACTION_KEY));
        s.ask("an empty transactional id", &request("").with_key_type(TRANSACTION_KEY));
        s.ask("an unknown key type", &request("group").with_key_type(9));
        s.ask("a share group, badly named", &request("group").with_key_type(2));
        if version >= 6 {
            s.differs("no-share-groups", &["error_code"]);
        }
    }
    if version >= 4 {
        let keys = ["a", "b", "a"].map(text).to_vec();
        s.ask("several", &FindCoordinatorRequest::default().with_coordinator_keys(keys));
        s.ask("none", &FindCoordinatorRequest::default());
    }
}
