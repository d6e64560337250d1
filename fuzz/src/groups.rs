//! What a coordinator reads: requests with subscriptions and patterns in them, and its own records.

use bytes::Bytes;
use corelog_coordination::groups::{Caller, Config, Coordinator, Effects, Request, Ticket};
use corelog_coordination::metadata::Image;
use corelog_coordination::transactions;
use corelog_wire::frame::decode_body;

/// Each request has its kind, its length and the seconds since the last before it. What they make
/// the coordinator write, another must be able to replay.
pub fn requests(mut input: &[u8]) {
    let new = || Coordinator::new(Config::default(), 0);
    let (mut coordinator, mut successor, image) = (new(), new(), Image::default());
    let (mut effects, mut now_ms) = (Effects::default(), 0);
    coordinator.on_loaded(&image, now_ms, &mut effects);
    while let [kind, len, seconds, rest @ ..] = input {
        let (body, later) = rest.split_at(rest.len().min((*len).into()));
        let body = Bytes::copy_from_slice(body);
        (input, now_ms) = (later, now_ms + 1000 * i64::from(*seconds));
        coordinator.on_timer(&image, now_ms, &mut effects);
        let (version, request) = match kind % 7 {
            0 => (3, decode_body(body, 3).map(Request::JoinGroup)),
            1 => (9, decode_body(body, 9).map(Request::JoinGroup)),
            2 => (4, decode_body(body, 4).map(Request::SyncGroup)),
            3 => (4, decode_body(body, 4).map(Request::LeaveGroup)),
            4 => (1, decode_body(body, 1).map(Request::ConsumerGroupHeartbeat)),
            5 => (9, decode_body(body, 9).map(Request::OffsetCommit)),
            _ => (0, decode_body(body, 0).map(Request::OffsetDelete)),
        };
        if let Ok(request) = request {
            let (ticket, caller) = (Ticket(input.len() as u64), Caller::default());
            coordinator.handle(ticket, &caller, version, request, &image, now_ms, &mut effects);
        }
    }
    for (key, value) in std::mem::take(&mut effects.records) {
        successor.replay(&key, value.as_deref()).unwrap();
    }
    successor.on_loaded(&image, now_ms, &mut effects);
}

pub fn records(input: &[u8]) {
    let [key_bytes, rest @ ..] = input else { return };
    let (key, value) = rest.split_at(rest.len().min((*key_bytes).into()));
    let value = Some(value).filter(|it| !it.is_empty());
    _ = Coordinator::new(Config::default(), 0).replay(key, value);
    let config = transactions::Config { max_timeout_ms: 1, expiration_ms: 1 };
    _ = transactions::Coordinator::new(config, Default::default()).replay(key, value);
}
