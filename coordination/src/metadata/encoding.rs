//! The data of an entry or a snapshot of the metadata log: a format version, and then records.
//!
//! The version comes first in every format. It is the one in force once the records are applied, so
//! a release that lacks it never looks at them.

use corelog_wire::{FormatRange, FormatVersion, UnsupportedFormat};

use super::{Image, Record};

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum DecodeError {
    #[error(transparent)]
    Newer(UnsupportedFormat),
    #[error(
        "The cluster's metadata holds an entry that is not valid in its format. Run the same \
         release of corelog as the controller."
    )]
    Malformed,
}

/// `records` are a decision on `image`, or its snapshot.
pub fn encode_records(image: &Image, records: &[Record]) -> Vec<u8> {
    let version = records.iter().fold(image.format(), |earlier, record| match record {
        Record::FormatChanged(later) => *later,
        _ => earlier,
    });
    postcard::to_stdvec(&(version, records)).expect("records have known lengths")
}

/// A log keeps entries from before a raise, so no version is too old to be read. A charter's
/// snapshot and a leader's first entry have no data, and no records.
pub fn decode_records(supported: FormatRange, data: &[u8]) -> Result<Vec<Record>, DecodeError> {
    if data.is_empty() {
        return Ok(Vec::new());
    }
    let (in_force, records) =
        postcard::take_from_bytes::<FormatVersion>(data).map_err(|_| DecodeError::Malformed)?;
    if in_force > supported.newest {
        return Err(DecodeError::Newer(UnsupportedFormat { in_force, supported }));
    }
    match postcard::take_from_bytes::<Vec<Record>>(records) {
        Ok((records, [])) => Ok(records),
        _ => Err(DecodeError::Malformed),
    }
}
