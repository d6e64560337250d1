//! The audit log: lines of the node's log that have `audit: ` and then one JSON object.
//!
//! Every change is logged. A client can cause failures and denials at will, so each thread logs a
//! bounded number of those in a second, and the next line says how many it left out.

use std::cell::Cell;
use std::net::SocketAddr;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Duration;

use corelog_coordination::metadata::Refusal;
use corelog_shard::runtime::uptime;
use corelog_wire::acl::{Operation, ResourceType};
use kafka_protocol::ResponseError::RequestTimedOut;
use serde_json::{Value, json};
use tracing::{info, warn};

use super::Client;
use crate::limits::{MAX_AUDITED_CHARS, MAX_AUDITED_REFUSALS_PER_SECOND};

/// Counted since the start, whether or not they were logged.
pub static FAILED_LOGINS: AtomicU64 = AtomicU64::new(0);
pub static DENIALS: AtomicU64 = AtomicU64::new(0);

thread_local! {
    /// The present second, the lines in it, and the refusals that no line has told of.
    static REFUSALS: Cell<(Duration, u32, u64)> = const { Cell::new((Duration::ZERO, 0, 0)) };
}

/// `user` is the name that the client gave, if that is a user's.
pub fn failed_login(listener: &str, from: SocketAddr, how: &str, user: Option<&str>, reason: &str) {
    FAILED_LOGINS.fetch_add(1, Relaxed);
    refusal(|| {
        json!({
            "event": "login_failed", "listener": listener, "from": from, "mechanism": how,
            "user": user, "reason": shortened(reason),
        })
    });
}

pub fn denied(client: &Client, operation: Operation, resource: ResourceType, name: &str) {
    DENIALS.fetch_add(1, Relaxed);
    refusal(|| {
        let details =
            json!({ "operation": operation, "resource": resource, "name": shortened(name) });
        by(client, "denied", details)
    });
}

/// A change that timed out may have been made, so that is logged too.
pub fn changed(client: &Client, event: &str, mut details: Value, result: &Result<(), Refusal>) {
    match result {
        Ok(()) => {}
        Err(Refusal { error: RequestTimedOut, .. }) => details["in_doubt"] = json!(true),
        Err(_) => return,
    }
    info!("audit: {}", by(client, event, details));
}

pub fn first_user(name: &str) {
    info!("audit: {}", json!({ "event": "first_user_offered", "name": name }));
}

fn by(client: &Client, event: &str, mut details: Value) -> Value {
    details["event"] = json!(event);
    details["listener"] = json!(client.gate.name);
    details["from"] = json!(client.peer);
    details["user"] = json!(client.user);
    details
}

fn refusal(describe: impl FnOnce() -> Value) {
    let (now, (mut second, mut lines, left_out)) = (uptime(), REFUSALS.get());
    if now >= second + Duration::from_secs(1) {
        (second, lines) = (now, 0);
    }
    if lines == MAX_AUDITED_REFUSALS_PER_SECOND {
        return REFUSALS.set((second, lines, left_out + 1));
    }
    REFUSALS.set((second, lines + 1, 0));
    let mut line = describe();
    if left_out > 0 {
        line["left_out_before"] = json!(left_out);
    }
    warn!("audit: {line}");
}

fn shortened(text: &str) -> String {
    text.chars().take(MAX_AUDITED_CHARS).collect()
}
