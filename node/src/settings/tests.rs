use std::collections::BTreeSet;
use std::fs;

use super::topic::ValueSource;
use super::*;

/// The settings that Kafka 4 ships for a single node.
const KAFKA_SAMPLE: &str = "\
# One node in both roles
process.roles=broker,controller
node.id=1
controller.quorum.bootstrap.servers=localhost:9093
listeners=PLAINTEXT://:9092,CONTROLLER://:9093
inter.broker.listener.name=PLAINTEXT
advertised.listeners=PLAINTEXT://localhost:9092,CONTROLLER://localhost:9093
controller.listener.names=CONTROLLER
listener.security.protocol.map=CONTROLLER:PLAINTEXT,PLAINTEXT:PLAINTEXT,SSL:SSL,SASL_SSL:SASL_SSL
num.network.threads=3
num.io.threads=8
socket.send.buffer.bytes=102400
socket.receive.buffer.bytes=102400
socket.request.max.bytes=104857600
log.dirs=/tmp/kraft-combined-logs
num.partitions=1
num.recovery.threads.per.data.dir=1
offsets.topic.replication.factor=1
share.coordinator.state.topic.replication.factor=1
share.coordinator.state.topic.min.isr=1
transaction.state.log.replication.factor=1
transaction.state.log.min.isr=1
log.retention.hours=168
log.segment.bytes=1073741824
log.retention.check.interval.ms=300000
";

fn file(contents: impl AsRef<[u8]>) -> Result<Vec<Given>, SettingsError> {
    let directory = tempfile::tempdir().unwrap();
    let path = directory.path().join("server.properties");
    fs::write(&path, contents).unwrap();
    read_file(&path)
}

fn refusal(contents: &str) -> String {
    file(contents).and_then(Settings::new).expect_err(contents).to_string()
}

#[test]
fn every_default_is_valid_and_every_name_is_unique() {
    let mut names = BTreeSet::new();
    for setting in table::rows() {
        assert_eq!(setting.check(setting.default).as_deref(), Ok(setting.default));
        assert!(setting.node_names().all(|name| names.insert(name.text)), "{}", setting.name);
    }
    let settings = Settings::new(Vec::new()).unwrap();
    assert_eq!(settings.warnings, [""; 0]);
    assert_eq!(settings.topic(&BTreeMap::new()).flush_messages, 1);
    assert_eq!(settings.listeners[0].address.to_string(), "127.0.0.1:9092");
}

#[test]
fn group_settings_default_as_the_coordinator_does_and_must_agree() {
    let defaults = Settings::new(Vec::new()).unwrap().groups.coordinator;
    let expected = corelog_coordination::groups::Config::default();
    assert_eq!(format!("{defaults:?}"), format!("{expected:?}"));
    assert!(refusal("group.max.session.timeout.ms=5999").contains("at most group.max.session"));
    assert!(refusal("group.consumer.heartbeat.interval.ms=45000").contains("must be below"));
    assert!(refusal("group.consumer.assignors=").contains("must name an assignor"));
    assert!(refusal("group.consumer.migration.policy=up").contains("bidirectional"));
}

#[test]
fn kafkas_sample_loads_and_what_it_cannot_do_is_named_once() {
    let settings = Settings::new(file(KAFKA_SAMPLE).unwrap()).unwrap();
    assert_eq!(settings.listeners[0].address, Address { host: String::new(), port: 9092 });
    assert_eq!(settings.listeners[0].advertise.as_ref().unwrap().to_string(), "localhost:9092");
    let log = settings.warnings.join("\n");
    for name in ["num.io.threads", ":9093"] {
        assert_eq!(log.matches(name).count(), 1, "{name} in {log}");
    }
    assert!(!log.contains("is not a setting"), "{log}");
}

#[test]
fn kafkas_sample_loads_when_flags_replace_both_of_its_lists_of_listeners() {
    let with_flags = |contents: &str| {
        let mut given = file(contents).unwrap();
        for (flag, name) in [("--listen", "listeners"), ("--advertise", "advertised.listeners")] {
            let (name, value) = (name.to_owned(), "PLAINTEXT://localhost:7".to_owned());
            given.push(Given { name, value, origin: Origin::Flag(flag) });
        }
        Settings::new(given)
    };
    let settings = with_flags(KAFKA_SAMPLE).unwrap();
    assert_eq!(settings.listeners[0].address.port, 7);
    assert!(settings.peers.is_none());
    let joining = KAFKA_SAMPLE.replace("servers=localhost", "servers=other");
    assert!(with_flags(&joining).unwrap_err().to_string().contains("name the voters"));
}

#[test]
fn a_file_means_the_same_however_it_was_saved() {
    let plain = "num.partitions=7\nlog.dirs=/données\ndelete.topic.enable=false\n";
    let utf16 = format!("\u{feff}{plain}").encode_utf16().flat_map(u16::to_le_bytes).collect();
    for contents in [
        plain.replace('\n', "\r\n").into_bytes(),
        plain.replace('\n', " \t\n\n").into_bytes(),
        plain.replace('=', " : ").replace("false", "FALSE").into_bytes(),
        format!("\u{feff}{}", plain.trim_end()).into_bytes(),
        utf16,
    ] {
        let settings = Settings::new(file(contents).unwrap()).unwrap();
        assert_eq!((settings.num_partitions, settings.delete_topic_enable), (7, false));
        assert_eq!(settings.data_dir, PathBuf::from("/données"));
    }
}

#[test]
fn flags_beat_set_which_beats_the_file_under_any_name() {
    let given =
        |name: &str, value: &str, origin| Given { name: name.into(), value: value.into(), origin };
    let mut all = vec![
        given("node.id", "3", Origin::Flag("--node-id")),
        given("node.id", "2", Origin::Set),
        given("log.roll.hours", "2", Origin::Set),
    ];
    all.extend(file("broker.id=9\nlog.roll.ms=5\nnum.partitions=4").unwrap());
    let settings = Settings::new(all).unwrap();
    assert_eq!((settings.node_id, settings.num_partitions), (NodeId(3), 4));
    assert_eq!(settings.topic(&BTreeMap::new()).segment_ms, 7_200_000);
}

#[test]
fn a_bad_value_is_reported_with_its_line_and_cause() {
    for (line, cause) in [
        ("num.partitions=many", "a whole number from 1 to 10000"),
        ("memory.bytes=1000", "-1, or a whole number of 33554432 or more"),
        ("fetch.splice.enable=yes", "true or false"),
        ("log.cleanup.policy=Compact", "compact, delete"),
        ("log.dirs=\"/data\"", "quotes"),
        ("log.dirs=/data # here", "comment"),
        ("listeners=localhost:9092", "NAME://HOST:PORT"),
        ("listeners=PLAINTEXT://localhost:99999", "HOST:PORT"),
        ("listeners=INSIDE://:9092", "no known protocol"),
        ("advertised.listeners=PLAINTEXT://0.0.0.0:9092", "clients cannot connect"),
        ("controller.quorum.voters=a:9093", "ID@HOST:PORT"),
        ("controller.quorum.voters=1@a:1,1@b:1", "named twice"),
        ("controller.quorum.voters=1@a:1,2@a:1", "two voters"),
        ("controller.quorum.voters=1@0.0.0.0:1", "cannot connect"),
        ("controller.quorum.voters=2@a:1", "--peer-listen"),
        ("replica.selector.class=Mine", "RackAwareReplicaSelector"),
        ("cores=3-1", "range"),
        ("cores=0-99999999999", "at most"),
        ("node.id\u{a0}=1", "U+00A0"),
    ] {
        let message = refusal(&format!("# first\n{line}\n"));
        assert!(message.contains("line 2") && message.contains(cause), "{message}");
    }
}

#[test]
fn a_safety_setting_that_would_not_work_stops_the_start() {
    for (contents, cause) in [
        ("listeners=SASL_SSL://:9093\nsasl.enabled.mechanisms=GSSAPI", "one of SCRAM-SHA-256"),
        ("listeners=SASL_SSL://:9093\nsasl.enabled.mechanisms=OAUTHBEARER", "OAUTHBEARER needs"),
        ("listeners=SSL://:9093\nssl.enabled.protocols=TLSv1.1", "TLSv1.2"),
        ("authorizer.class.name=Mine", "StandardAuthorizer"),
        ("authoriser.class.name=Standard", "the nearest is authorizer.class.name"),
        ("SSL.Key.Password=secret", "write it as ssl.key.password"),
        ("ssl.key.pasword=secret", "the nearest is ssl.key.password"),
        ("ssl.engine.factory.class=Mine", "encrypt or authenticate"),
        ("listener.name.outside.ssl.key.password=secret", "no listener has that name"),
        ("listener.name.plaintext.max.connections=5", "a listener's own value"),
        ("listener.name.plaintext.plain.sasl.jaas.config=M required user_a=\"secret\";", "JAAS"),
        ("listener.name.plaintext.plain.sasl.server.callback.handler.class=Mine", "plug-ins"),
        ("super.users=User:a,User:b", "semicolons"),
        ("sasl.bootstrap.user=ada", "go together"),
        ("listeners=SASL_PLAINTEXT://:9092\npeer.listen=:9093", "peer.security.protocol=SSL"),
        ("security.inter.broker.protocol=SASL_PLAINTEXT\npeer.listen=:9093", "whoever reaches"),
        ("max.connection.creation.rate=10", "rate of new connections"),
        ("log.dirs=/a,/b", "one directory"),
        ("process.roles=broker", "name the nodes to join"),
        ("process.roles=broker\ncontroller.quorum.voters=1@a:1", "name other voters"),
        ("process.roles=controller", "add broker"),
        ("controller.quorum.bootstrap.servers=other:9093", "name the voters"),
    ] {
        let message = refusal(contents);
        assert!(message.contains(cause) && !message.contains("secret"), "{message}");
    }
    let off = [("authorizer.class.name", ""), ("security.inter.broker.protocol", "plaintext")];
    assert!(Settings::from_pairs(&off).is_ok());
}

#[test]
fn a_secured_kafkas_file_loads_and_each_listener_has_its_own_settings() {
    let contents = "\
listeners=Inside://:9092,OUTSIDE://[::]:9094,CONTROLLER://:9093
controller.listener.names=CONTROLLER
controller.quorum.voters=1@a:9093
listener.security.protocol.map=INSIDE:SSL,OUTSIDE:SASL_SSL,CONTROLLER:SSL
inter.broker.listener.name=INSIDE
security.inter.broker.protocol=SSL
ssl.keystore.location=/all.p12
ssl.keystore.type=pkcs12
ssl.keystore.password=secret
ssl.client.auth=Required
ssl.protocol=TLSv1.3
sasl.mechanism.inter.broker.protocol=SCRAM-SHA-512
listener.name.outside.ssl.keystore.location=/outside.p12
listener.name.controller.ssl.keystore.location=/peer.p12
listener.name.outside.scram-sha-512.sasl.jaas.config=Scram required username=a password=secret;
listener.name.outside.scram-sha-512.connections.max.reauth.ms=5000
";
    let settings = Settings::new(file(contents).unwrap()).unwrap();
    let [inside, outside] = &settings.listeners[..] else { panic!("{:?}", settings.listeners) };
    let all = [&inside.tls, &outside.tls, &settings.peers.as_ref().unwrap().tls];
    let all = all.map(|tls| tls.as_ref().unwrap());
    assert_eq!(
        all.map(|tls| (tls.stores.get("ssl.keystore.location").unwrap(), tls.client_auth)),
        [
            ("/all.p12", ClientAuth::Required),
            ("/outside.p12", ClientAuth::None),
            ("/peer.p12", ClientAuth::Required)
        ]
    );
    assert_eq!(outside.sasl.as_ref().unwrap().max_session, Some(Duration::from_secs(5)));
    let values = settings.node_descriptions().map(|it| format!("{:?} {:?}", it.value, it.synonyms));
    let shown = format!("{settings:?} {}", String::from_iter(values));
    assert!(shown.contains("/all.p12") && !shown.contains("secret"), "{shown}");
}

#[test]
fn doubtful_settings_are_warned_about() {
    for (pair, warning) in [
        (("num.partition", "3"), "the nearest is num.partitions"),
        (("ssl.key.password", "x"), "shows in the process list"),
        (("super.users", "User:ada"), "until authorizer.class.name is set"),
        (("segment.bytes", "2000000"), "set log.segment.bytes"),
        (("log.flush.interval.messages", "2"), "a crash can lose them"),
    ] {
        let warnings = Settings::from_pairs(&[pair]).unwrap().warnings;
        assert!(warnings.len() == 1 && warnings[0].contains(warning), "{warnings:?}");
    }
}

#[test]
fn the_peer_port_is_the_chosen_one_or_a_controller_listener_or_the_voters_entry() {
    let listen = |pairs: &[(&str, &str)]| {
        Settings::from_pairs(pairs).unwrap().peers.map(|peers| peers.listen.to_string())
    };
    let all = [
        ("controller.quorum.voters", "1@a:1,2@b:1"),
        ("controller.listener.names", "C"),
        ("listeners", "PLAINTEXT://:9,C://:2"),
        ("peer.listen", "c:3"),
    ];
    assert_eq!(listen(&all).unwrap(), "c:3");
    assert_eq!(listen(&all[..3]).unwrap(), ":2");
    assert_eq!(listen(&all[..1]).unwrap(), "a:1");
    assert_eq!(listen(&all[1..3]), None);
}

#[test]
fn a_lease_ends_before_its_session_however_long_that_is() {
    for session in ["70", "700", "600000"] {
        let timings =
            Settings::from_pairs(&[("broker.session.timeout.ms", session)]).unwrap().timings();
        assert_eq!(timings.session.as_millis().to_string(), session);
        assert!(6 * timings.heartbeat < timings.lease && timings.lease < timings.session);
    }
}

#[test]
fn cores_may_repeat() {
    let settings = Settings::from_pairs(&[("cores", "0-2, 8,0")]).unwrap();
    assert_eq!(settings.cores, Some(vec![0, 1, 2, 8, 0]));
}

#[test]
fn a_topics_own_value_beats_the_nodes_and_each_tells_its_source() {
    let node = [("message.max.bytes", "5"), ("log.retention.hours", "-1")];
    let settings = Settings::from_pairs(&node).unwrap();
    let own = [("max.message.bytes", Some(" 9 ")), ("cleanup.policy", Some("delete, compact"))];
    let overrides = check_topic_settings(own).unwrap();
    let topic = settings.topic(&overrides);
    assert_eq!((topic.max_message_bytes, topic.compacted), (9, true));
    let described = Vec::from_iter(settings.describe_topic(&overrides));
    assert!(described.contains(&("max.message.bytes", "9", ValueSource::Topic)));
    assert!(described.contains(&("retention.ms", "-1", ValueSource::Node)));
    assert!(described.contains(&("flush.messages", "1", ValueSource::Default)));
}

#[test]
fn a_bad_topic_setting_is_refused_with_its_cause() {
    for (setting, cause) in [
        (("retention.sm", Some("1")), "the nearest is retention.ms"),
        (("retention.ms", None), "null"),
        (("segment.bytes", Some("1000")), "from 1048576"),
        (("min.cleanable.dirty.ratio", Some("NaN")), "from 0 to 1"),
        (("leader.replication.throttled.replicas", Some("0-1")), "PARTITION:NODE"),
        (("remote.storage.enable", Some("true")), "only false"),
    ] {
        let message = check_topic_settings([setting]).unwrap_err();
        assert!(message.contains(cause), "{message}");
    }
}
