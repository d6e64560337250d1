//! What a connection may do before its login, and the limits on connections.

use std::time::{Duration, Instant};

use corelog_testbed::Kind;
use corelog_wire::sasl::scram::Opening;
use kafka_protocol::messages::*;

use crate::support::*;

fn start(settings: &[&str]) -> Broker {
    let mut node = secured(Kind::Corelog, settings);
    node.start_again();
    Connection::open(node.address()).add_users(&["ada", "bob"]);
    node
}

#[test]
fn before_a_login_only_small_frames_of_the_handshake_are_read() {
    let node = start(&[]);
    let open = || Connection::open(&node.secure_address());
    let mut asking = open();
    assert_eq!(error(asking.call_in(0, &ApiVersionsRequest::default()).error_code), None);
    asking.send(&MetadataRequest::default());
    let mut halfway = open();
    assert_eq!(halfway.handshake("SCRAM-SHA-256"), None);
    halfway.say(Opening::new("ada", "nonce").encode());
    halfway.send(&MetadataRequest::default());
    let mut large = open();
    large.write(&(65_537_i32).to_be_bytes());
    assert!([asking, halfway, large].iter_mut().all(Connection::is_closed));
}

#[test]
fn a_login_has_a_deadline_however_busy_the_client_is() {
    let node = start(&["connection.authentication.timeout.ms=1000"]);
    let (mut logged_in, mut dawdling) = (
        Connection::log_in(&node.secure_address(), "ada"),
        Connection::open(&node.secure_address()),
    );
    wait_until("it is closed", || {
        let (frame, _) = dawdling.encode(0, &ApiVersionsRequest::default());
        std::io::Write::write_all(&mut dawdling.stream, &frame).is_err()
    });
    assert_eq!(logged_in.call(&MetadataRequest::default()).brokers.len(), 1);
}

#[test]
fn an_unknown_user_gets_a_steady_challenge_and_the_same_late_refusal() {
    let mut node = start(&["connection.failed.authentication.delay.ms=300"]);
    let challenge = |node: &Broker, user| {
        let mut client = Connection::open(&node.secure_address());
        client.handshake("SCRAM-SHA-256");
        let challenge = client.say(Opening::new(user, "nonce").encode()).auth_bytes;
        str::from_utf8(&challenge).unwrap().split_once(",s=").unwrap().1.to_owned()
    };
    let [known, unknown, other] = ["ada", "eve", "mal"].map(|user| challenge(&node, user));
    assert!(known.len() == unknown.len() && unknown != other, "{known} {unknown} {other}");
    let [wrong, nobody] = ["ada", "eve"].map(|user| {
        let began = Instant::now();
        let refusal = Connection::open(&node.secure_address()).try_login(user, "wrong");
        assert!(began.elapsed() >= Duration::from_millis(300));
        refusal
    });
    assert_eq!((error(wrong.error_code), &wrong), (Some(SaslAuthenticationFailed), &nobody));
    node.kill();
    node.start_again();
    assert_eq!(challenge(&node, "eve"), unknown);
}

#[test]
fn a_session_ends_unless_its_own_user_logs_in_again() {
    let node = start(&["connections.max.reauth.ms=1000"]);
    let [mut late, mut again, mut other] =
        [(); 3].map(|()| Connection::log_in(&node.secure_address(), "ada"));
    std::thread::sleep(Duration::from_millis(1100));
    late.send(&MetadataRequest::default());
    assert!(late.is_closed());
    assert_eq!(again.try_login("ada", PASSWORD).session_lifetime_ms, 1000);
    assert_eq!(again.call(&MetadataRequest::default()).brokers.len(), 1);
    assert_eq!(error(other.try_login("bob", PASSWORD).error_code), Some(SaslAuthenticationFailed));
    assert!(other.is_closed());
}

#[test]
fn each_listener_names_the_nodes_by_its_own_addresses() {
    let node = start(&[]);
    let clients =
        [Connection::open(node.address()), Connection::log_in(&node.secure_address(), "ada")];
    let told = clients.map(|mut client| {
        let broker = client.call(&MetadataRequest::default()).brokers.remove(0);
        format!("{}:{}", broker.host, broker.port)
    });
    assert_eq!(told, [node.address().to_owned(), node.secure_address()]);
}

#[test]
fn an_address_gets_only_so_many_connections() {
    let node = Process::start(&[
        "max.connections.per.ip=0",
        "max.connections.per.ip.overrides=127.0.0.1:2",
    ]);
    let [mut first, mut second, mut third] = [(); 3].map(|()| node.connect());
    assert!(third.is_closed() && first.is_waiting() && second.is_waiting());
    assert!(node.log().contains("max.connections.per.ip allows it 2"));
    drop(first);
    wait_until("the place is free", || node.connect().is_waiting());
}

#[test]
fn no_users_iterations_set_it_apart_from_unknown_ones() {
    let node = start(&[]);
    let upsertions = vec![upsertion("zoe").with_iterations(8192)];
    Connection::open(node.address())
        .call(&AlterUserScramCredentialsRequest::default().with_upsertions(upsertions));
    let is_like_zoe = |number: &i32| {
        let mut client = Connection::open(&node.secure_address());
        client.handshake("SCRAM-SHA-256");
        client
            .say(Opening::new(&format!("unknown{number}"), "nonce").encode())
            .auth_bytes
            .ends_with(b"i=8192")
    };
    assert!((1..50).contains(&(0..50).filter(is_like_zoe).count()));
}
