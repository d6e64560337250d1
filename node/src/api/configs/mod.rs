//! The APIs that read and change settings, and the resources that they name.

pub mod alter;
mod changes;
pub mod describe;
pub mod incremental_alter;
mod nodes;

use corelog_coordination::metadata::{Image, Refusal};
use corelog_wire::NodeId;
use corelog_wire::acl::Operation;
use kafka_protocol::ResponseError::InvalidRequest;

use crate::security::{self, Client};

/// What has settings.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Resource {
    Topic,
    /// This node, or any other that is registered.
    Node(NodeId),
    /// The defaults that Kafka lets a client set for every node. There are none here.
    EveryNode,
    Group,
}

const TOPIC: i8 = 2;
const BROKER: i8 = 4;
const GROUP: i8 = 32;

fn require(
    client: &Client,
    operation: Operation,
    resource_type: i8,
    name: &str,
) -> Result<(), Refusal> {
    client.require(
        operation,
        match resource_type {
            TOPIC => security::Resource::Topic(name),
            GROUP => security::Resource::Group(name),
            _ => security::Resource::Cluster,
        },
    )
}

impl Resource {
    fn new(image: &Image, resource_type: i8, name: &str) -> Result<Resource, Refusal> {
        let node = name.parse().ok().and_then(|id| image.node(NodeId(id)));
        let problem = match resource_type {
            TOPIC => return Ok(Resource::Topic),
            BROKER if name.is_empty() => return Ok(Resource::EveryNode),
            BROKER => match node {
                Some(node) => return Ok(Resource::Node(node.id)),
                None => "No node has this id: name one, or leave the name empty.".to_owned(),
            },
            GROUP if name.is_empty() => "A group's name cannot be empty.".to_owned(),
            GROUP => return Ok(Resource::Group),
            other => format!("Only topics, nodes and groups have settings, not type {other}."),
        };
        Err(Refusal::new(InvalidRequest, problem))
    }
}
