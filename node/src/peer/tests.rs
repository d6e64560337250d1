//! Links between two ends in one process, and ends that do not play their part.

use std::io::Write;
use std::net::TcpStream;

use corelog_wire::DirectoryId;
use corelog_wire::peer::PeerFrame;
use tokio::time::{sleep, timeout};

use super::*;
use crate::limits::MAX_PEER_HANDSHAKES;

struct End {
    links: Links,
    arrivals: Arrivals,
    identity: watch::Sender<Identity>,
    address: String,
}

fn listen() -> (TcpListener, String) {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = listener.local_addr().unwrap().to_string();
    (listener, address)
}

fn end(node: i32, cluster: Option<&str>) -> End {
    let (cluster, directory) = (cluster.map(str::to_owned), DirectoryId(node as u64));
    let (identity, seen) = watch::channel(Identity { cluster, node: NodeId(node), directory });
    let (listener, address) = listen();
    let (links, arrivals) = Links::open(Some(listener), None, seen, Timings::default()).unwrap();
    End { links, arrivals, identity, address }
}

fn bulk(id: u64, bytes: usize) -> ControlMessage {
    ControlMessage::Forward { id, request: vec![7; bytes].into() }
}

/// Sends until the message arrives, as the machine would, and returns whom it came from.
async fn deliver(from: &mut End, to: &mut End, message: ControlMessage) -> Identity {
    let node = to.identity.borrow().node;
    for _ in 0..300 {
        from.links.send(node, to.address.clone(), &message);
        while let Ok(arrival) = timeout(Duration::from_millis(100), to.arrivals.next()).await {
            if let Some((sender, _)) = arrival.filter(|(_, arrived)| *arrived == message) {
                return sender;
            }
        }
    }
    panic!("the message never arrived");
}

#[tokio::test]
async fn a_message_carries_the_cluster_that_its_sender_has_gained() {
    let (mut one, mut two) = (end(1, None), end(2, Some("ours")));
    assert_eq!(deliver(&mut one, &mut two, bulk(1, 3 << 20)).await.cluster, None);
    one.identity.send_modify(|identity| identity.cluster = Some("ours".into()));
    one.links.reopen();
    assert_eq!(deliver(&mut one, &mut two, bulk(2, 1)).await, *one.identity.borrow());
}

#[tokio::test]
async fn a_peer_that_reads_nothing_holds_up_no_other() {
    let (mut one, mut two, stalled) = (end(1, None), end(2, None), end(3, None));
    for id in 0..4 * MAX_QUEUED_ARRIVALS as u64 {
        one.links.send(NodeId(3), stalled.address.clone(), &bulk(id, 256 << 10));
        sleep(Duration::from_millis(1)).await;
    }
    deliver(&mut one, &mut two, bulk(0, 1)).await;
}

#[tokio::test]
async fn silent_connections_lose_their_places() {
    let (mut one, mut two) = (end(1, None), end(2, None));
    let connect = |_| TcpStream::connect(&two.address).unwrap();
    let _silent = Vec::from_iter((0..MAX_PEER_HANDSHAKES).map(connect));
    deliver(&mut one, &mut two, bulk(0, 1)).await;
}

#[tokio::test]
async fn nothing_arrives_after_a_hello_that_is_refused() {
    let (mut one, mut two) = (end(1, Some("ours")), end(2, Some("ours")));
    for (cluster, to) in [("theirs", 2), ("ours", 5)] {
        let from = Identity { cluster: Some(cluster.into()), ..one.identity.borrow().clone() };
        let hello = Hello::new(from, NodeId(to), Purpose::Control);
        let frames = [hello.encode().unwrap(), bulk(9, 1).encode().unwrap()].concat().concat();
        let mut stream = TcpStream::connect(&two.address).unwrap();
        stream.write_all(&frames).unwrap();
        let to_its_end = move || drop(io::copy(&mut stream, &mut io::sink()));
        tokio::task::spawn_blocking(to_its_end).await.unwrap();
    }
    assert!(two.arrivals.bulk.is_empty());
    deliver(&mut one, &mut two, bulk(0, 1)).await;
}
