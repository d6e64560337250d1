//! The one setting of a node that changes at run time: `cordoned.log.dirs`, which keeps new replicas
//! off it. It is in the metadata, so any node reads and sets it for any other, dead or alive.

use std::path::{self, Path};

use corelog_coordination::metadata::{Decommission, Image, Recommission, Refusal};
use corelog_wire::NodeId;

use super::changes::invalid;
use crate::api::context::Context;
use crate::control::Intent;
use crate::settings::{Description, Operation, Others, Synonym, ValueSource, ValueType};

pub const CORDON: &str = "cordoned.log.dirs";
const EVERY_DIRECTORY: &str = "*";

/// Kafka's settings for the rate of a reassignment.
const THROTTLES: [&str; 2] =
    ["leader.replication.throttled.rate", "follower.replication.throttled.rate"];

pub fn describe_cordon(image: &Image, node: NodeId) -> Description<'static> {
    let (value, source) = match image.node(node).is_some_and(|node| node.draining) {
        true => (EVERY_DIRECTORY, ValueSource::RunningNode),
        false => ("", ValueSource::Default),
    };
    Description {
        name: CORDON,
        value: Some(value),
        source,
        value_type: ValueType::List,
        help: "With `*`, the node gets no new replicas.",
        synonyms: vec![Synonym { name: CORDON, value, source }],
    }
}

/// Refuses a change to any other setting. None was ever set at run time, so a delete has had its
/// effect already.
pub fn check_fixed(name: &str, operation: Operation) -> Result<(), Refusal> {
    match operation {
        Operation::Delete => Ok(()),
        _ if THROTTLES.contains(&name) => Err(invalid(
            "A reassignment has no throttle of its own. Leave it out: the node's setting \
             replica.catch.up.bytes.per.second bounds all copying.",
        )),
        _ => Err(invalid(
            "Only a topic's settings and a node's cordoned.log.dirs can change while the node \
             runs. Change the node's file or command line, and restart it.",
        )),
    }
}

pub async fn alter(
    context: &Context,
    node: NodeId,
    changes: &[(&str, Operation, &str)],
    others: Others,
    intent: Intent,
) -> Result<(), Refusal> {
    let mut cordoned = matches!(others, Others::Deleted).then_some(false);
    for &(name, operation, value) in changes {
        match name {
            CORDON => cordoned = Some(asks_for_cordon(context, node, operation, value.trim())?),
            _ => check_fixed(name, operation)?,
        }
    }
    match cordoned.filter(|_| matches!(intent, Intent::Commit)) {
        Some(true) => context.control.run(Decommission(node)).await?,
        Some(false) => context.control.run(Recommission(node)).await?,
        None => Ok(()),
    }
}

fn asks_for_cordon(
    context: &Context,
    node: NodeId,
    operation: Operation,
    value: &str,
) -> Result<bool, Refusal> {
    let is_own_directory = || {
        let own = path::absolute(&context.settings.data_dir);
        node == context.settings.node_id && own.is_ok_and(|own| own == Path::new(value))
    };
    match operation {
        Operation::Delete | Operation::Set if value.is_empty() => Ok(false),
        _ if value == EVERY_DIRECTORY || is_own_directory() => Ok(operation != Operation::Subtract),
        _ => Err(invalid("A node has one directory: set cordoned.log.dirs to *, or delete it.")),
    }
}
