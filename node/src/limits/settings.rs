//! The settings, and the file that gives them.

use super::{KIB, MIB};

/// Far above any real properties file. It stops `--config` from reading a device for ever.
pub const MAX_CONFIG_FILE_BYTES: usize = MIB;

/// Fits the longest path. Topic settings are kept in memory and in every metadata snapshot.
pub const MAX_SETTING_VALUE_BYTES: usize = 4 * KIB;

/// How much of a bad name or value a message repeats.
pub const MAX_QUOTED_CHARS: usize = 200;

/// The longest name that DNS allows.
pub const MAX_HOST_NAME_BYTES: usize = 253;

/// The most that `max.message.bytes` counts as. A batch must fit one frame between nodes.
pub const MAX_MESSAGE_BYTES: usize = corelog_wire::limits::MAX_PEER_PAYLOAD_BYTES / 2;

/// Every node's listeners are in the metadata, within `MAX_NODE_STRING_BYTES`.
pub const MAX_LISTENERS: usize = 6;
pub const MAX_LISTENER_NAME_BYTES: usize = 64;
