//! One target for each parser. A target panics if the parser does, or accepts what it should not.
//!
//! Targets put the checksums right themselves, since no fuzzer would guess one.

mod batches;
mod directory;
mod frames;
mod groups;
#[allow(dead_code, reason = "the shard uses the rest")]
#[path = "../../shard/src/journal/frame.rs"]
mod journal;
mod metadata;
mod text;

// For `journal`.
use corelog_shard::buffer;

pub fn target(name: &str) -> Option<fn(&[u8])> {
    Some(match name {
        "requests" => frames::request,
        "responses" => frames::response,
        "peers" => frames::peer,
        "journal" => frames::journal,
        "batches" => batches::check,
        "groups" => groups::requests,
        "offsets" => groups::records,
        "directory" => directory::damage,
        "metadata" => metadata::check,
        "sasl" => text::sasl,
        "properties" => text::properties,
        _ => return None,
    })
}
