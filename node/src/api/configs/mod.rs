//! The APIs that read and change settings, and the resources that they name.

pub mod alter;
mod changes;
pub mod describe;
pub mod incremental_alter;

use corelog_coordination::metadata::Refusal;
use kafka_protocol::ResponseError::InvalidRequest;

use crate::settings::Settings;

/// What has settings.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Resource {
    Topic,
    ThisNode,
    /// The defaults that Kafka lets a client set for every node. There are none here.
    EveryNode,
    Group,
}

const TOPIC: i8 = 2;
const BROKER: i8 = 4;
const GROUP: i8 = 32;

impl Resource {
    fn new(settings: &Settings, resource_type: i8, name: &str) -> Result<Resource, Refusal> {
        let node_id = settings.node_id;
        let problem = match resource_type {
            TOPIC => return Ok(Resource::Topic),
            BROKER if name.is_empty() => return Ok(Resource::EveryNode),
            BROKER if name.parse() == Ok(node_id.0) => return Ok(Resource::ThisNode),
            BROKER => format!("This is node {node_id}: name it, or leave the name empty."),
            GROUP if name.is_empty() => "A group's name cannot be empty.".to_owned(),
            GROUP => return Ok(Resource::Group),
            other => format!("Only topics, nodes and groups have settings, not type {other}."),
        };
        Err(Refusal::new(InvalidRequest, problem))
    }
}
