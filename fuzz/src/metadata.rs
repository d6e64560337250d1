//! What the metadata log holds, in the envelope that every stored value has.

use corelog_coordination::control::{Stored, Write};
use corelog_coordination::metadata::{Record, decode_records};
use corelog_wire::{FormatRange, envelope};
use serde::{Deserialize, Serialize};

#[derive(Serialize, Deserialize)]
enum Value {
    Base(Box<Stored>),
    Writes(Vec<Write>),
    Records(Vec<Record>),
}

impl envelope::Stored for Value {
    const MAGIC: [u8; 8] = *b"corelgfz";
}

/// What opens must open again once it is sealed.
pub fn check(payload: &[u8]) {
    _ = envelope::open::<Value>(payload);
    _ = decode_records(FormatRange::SUPPORTED, payload);
    let words = [1, payload.len() as u32, crc32fast::hash(payload)].map(u32::to_le_bytes);
    let header = [&<Value as envelope::Stored>::MAGIC[..], &words.concat()].concat();
    let sealed = [&header, &crc32fast::hash(&header).to_le_bytes()[..], payload].concat();
    if let Ok(value) = envelope::open::<Value>(&sealed) {
        assert!(envelope::open::<Value>(&envelope::seal(&value)).is_ok());
    }
}
