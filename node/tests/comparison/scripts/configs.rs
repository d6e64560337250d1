//! Reading and changing settings.

use crate::session::Session;
use crate::support::*;

const LOGGERS_RESOURCE: i8 = 8;
const THROTTLED: &str = "leader.replication.throttled.replicas";
const CORDON: &str = "cordoned.log.dirs";

/// Resources that no request can name.
const BAD_RESOURCES: [(&str, Resource); 5] = [
    ("a bad topic name", (TOPIC_RESOURCE, "a/b")),
    ("another node", (NODE_RESOURCE, "7")),
    ("a node that is no number", (NODE_RESOURCE, "one")),
    ("a group without a name", (GROUP_RESOURCE, "")),
    ("an unknown type", (99, "x")),
];

pub fn describe(s: &mut Session) {
    let topic = s.topic("t", 1, &[("retention.ms", "5000"), ("max.message.bytes", "70000")]);
    let everything = describe_configs_request(topic.resource(), &[]);
    s.ask("a topic", &everything);
    s.differs("synced-by-default", &["[flush.messages].value"]);
    s.differs("min-insync-source", &["[min.insync.replicas].config_source"]);
    let in_full = everything.with_include_synonyms(true).with_include_documentation(s.version >= 3);
    s.ask("a topic in full", &in_full);
    s.differs("synced-by-default", &["[flush.messages]"]);
    s.differs("min-insync-source", &["[min.insync.replicas]"]);

    let mut some = describe_configs_request(topic.resource(), &["retention.ms", "unknown"]);
    s.ask("some keys", &some);
    some.resources.push(some.resources[0].clone());
    s.ask("a topic twice", &some);
    s.ask("a missing topic", &describe_configs_request(s.missing_topic().resource(), &[]));
    for (label, resource) in BAD_RESOURCES {
        s.ask(label, &describe_configs_request(resource, &[]));
    }

    let node =
        |keys| describe_configs_request((NODE_RESOURCE, "1"), keys).with_include_synonyms(true);
    let fixed = ["auto.create.topics.enable", "offsets.topic.num.partitions", "broker.rack"];
    s.ask("fixed node settings", &node(&fixed));
    s.ask(
        "node settings that Kafka can change",
        &node(&["message.max.bytes", "log.cleanup.policy"]),
    );
    s.differs("fixed-node-settings", &["read_only"]);
    s.ask("the cordon", &node(&[CORDON]));
    s.ask("a setting of Kafka's alone", &node(&["num.io.threads"]));
    s.differs("settings-listed", &["[num.io.threads]"]);
    s.ask("every node", &describe_configs_request((NODE_RESOURCE, ""), &["message.max.bytes"]));
    let keys = ["consumer.session.timeout.ms", "consumer.heartbeat.interval.ms"];
    s.ask("a group", &describe_configs_request((GROUP_RESOURCE, "g"), &keys));
    s.differs("fixed-node-settings", &["read_only"]);
    s.ask("loggers", &describe_configs_request((LOGGERS_RESOURCE, "1"), &["none"]));
    s.differs("settings-listed", &["error_code"]);
}

fn note_settings(s: &mut Session, label: &str, topic: &Topic) {
    s.client.settle();
    let settings = s.client.own_settings(topic);
    s.note(label, settings);
}

pub fn alter(s: &mut Session) {
    let topic = s.topic("t", 1, &[("segment.ms", "60000")]);
    let replacing = |settings| replace_configs_request(topic.resource(), settings);
    let good = replacing(&[("retention.ms", "5000")]);
    let mut null = good.clone();
    null.resources[0].configs[0].value = None;
    for (label, request) in [
        ("validating", good.clone().with_validate_only(true)),
        ("an unknown setting", replacing(&[("retention", "1")])),
        ("a bad value", replacing(&[("retention.ms", "1"), ("segment.ms", "soon")])),
        ("a setting twice", replacing(&[("retention.ms", "1"), ("retention.ms", "2")])),
        ("a null value", null),
        ("a missing topic", replace_configs_request(s.missing_topic().resource(), &[])),
        ("loggers", replace_configs_request((LOGGERS_RESOURCE, "1"), &[])),
    ] {
        s.ask(label, &request);
    }
    note_settings(s, "after the refusals", &topic);
    s.ask("replacing", &good);
    note_settings(s, "after replacing", &topic);
    s.ask("clearing", &replacing(&[]));
    note_settings(s, "after clearing", &topic);

    let validating =
        |resource, settings| replace_configs_request(resource, settings).with_validate_only(true);
    for (label, resource) in BAD_RESOURCES {
        s.ask(label, &validating(resource, &[]));
    }
    s.ask("a fixed node setting", &validating((NODE_RESOURCE, "1"), &[("node.id", "2")]));
    s.ask("a node setting", &validating((NODE_RESOURCE, "1"), &[("message.max.bytes", "5000")]));
    s.differs("fixed-node-settings", &["error_code"]);
}

pub fn incremental_alter(s: &mut Session) {
    let topic = s.topic("t", 1, &[("segment.ms", "60000"), ("max.compaction.lag.ms", "9")]);
    let editing = |edits: &[_]| edit_configs_request(topic.resource(), edits);
    let good = editing(&[(SET, "retention.ms", "5000")]);
    let (mut null, mut twice) = (good.clone(), good.clone());
    null.resources[0].configs[0].value = None;
    twice.resources.push(good.resources[0].clone());
    let missing = s.missing_topic();
    for (label, request) in [
        ("validating", good.with_validate_only(true)),
        ("an unknown setting", editing(&[(SET, "retention", "1")])),
        ("deleting an unknown setting", editing(&[(DELETE, "retention", "")])),
        ("a bad value", editing(&[(SET, "retention.ms", "1"), (SET, "segment.ms", "soon")])),
        ("a conflict with a kept value", editing(&[(SET, "min.compaction.lag.ms", "10")])),
        ("a setting twice", editing(&[(SET, "retention.ms", "1"), (DELETE, "retention.ms", "")])),
        ("appending to a number", editing(&[(APPEND, "retention.ms", "1")])),
        ("appending a bad item", editing(&[(APPEND, "cleanup.policy", "shred")])),
        ("a null value", null),
        ("a topic twice", twice),
        ("a missing topic", edit_configs_request(missing.resource(), &[])),
        (
            "a missing topic and a bad value",
            edit_configs_request(missing.resource(), &[(SET, "x", "")]),
        ),
    ] {
        s.ask(label, &request);
    }
    note_settings(s, "after the refusals", &topic);
    for (label, edits) in [
        ("set and delete", [(SET, "retention.ms", "5000"), (DELETE, "segment.ms", "")]),
        ("append", [(APPEND, "cleanup.policy", "compact,delete"), (APPEND, THROTTLED, "0:1,1:1")]),
        ("subtract", [(SUBTRACT, "cleanup.policy", "delete"), (SUBTRACT, THROTTLED, "1:1,2:1")]),
        ("subtract all", [(SUBTRACT, "cleanup.policy", "compact"), (SUBTRACT, THROTTLED, "0:1")]),
    ] {
        s.ask(label, &editing(&edits));
        note_settings(s, &format!("after {label}"), &topic);
    }

    let validating =
        |resource, edits: &[_]| edit_configs_request(resource, edits).with_validate_only(true);
    for (label, resource) in BAD_RESOURCES {
        s.ask(label, &validating(resource, &[]));
    }
    let node = (NODE_RESOURCE, "1");
    s.ask("a fixed node setting", &validating(node, &[(SET, "node.id", "2")]));
    s.ask("deleting a node setting", &validating(node, &[(DELETE, "message.max.bytes", "")]));
    s.ask("a cordon", &validating(node, &[(SET, CORDON, "*")]));
    s.ask("lifting a cordon", &validating(node, &[(DELETE, CORDON, "")]));
    s.ask("a cordon of another directory", &validating(node, &[(SET, CORDON, "/absent")]));
    for (label, resource, name) in [
        ("a throttle", node, "leader.replication.throttled.rate"),
        ("a node setting", node, "message.max.bytes"),
        ("a default for every node", (NODE_RESOURCE, ""), "message.max.bytes"),
        ("a group setting", (GROUP_RESOURCE, "g"), "consumer.session.timeout.ms"),
    ] {
        s.ask(label, &validating(resource, &[(SET, name, "50000")]));
        s.differs("fixed-node-settings", &["error_code"]);
    }
}
