//! A ledger in a file, for checking a log after its broker has been restarted.

use std::fs::File;
use std::io::BufReader;
use std::path::Path;

use serde::{Deserialize, Serialize};

use super::Ledger;
use crate::failure::Failure;
use crate::limits::{MAX_PARTITIONS, SAVED_LEDGER_ENTRIES};

/// Raised when a field or the digest changes its meaning. It is apart from that of results.
const FORMAT: u32 = 1;

#[derive(Serialize, Deserialize)]
pub struct SavedLedger {
    format: u32,
    pub topic: String,
    pub topic_id: String,
    partitions: Vec<SavedPartition>,
}

#[derive(Serialize, Deserialize)]
struct SavedPartition {
    start: u64,
    /// Stretches of the log, each with its number of records and its digest.
    stretches: Vec<(u64, u64)>,
}

impl SavedLedger {
    /// Covers what no reader has matched yet.
    pub fn new(ledger: &Ledger, topic: &str, topic_id: String) -> SavedLedger {
        let listing: Vec<_> = ledger.listing().collect();
        let entries: usize = listing.iter().map(|(_, entries)| entries.len()).sum();
        let join = |entries: &[(u64, u64)]| {
            entries.iter().fold((0, 0u64), |sum, one| (sum.0 + one.0, sum.1.wrapping_add(one.1)))
        };
        let together = entries / SAVED_LEDGER_ENTRIES + 1;
        let partitions = listing.iter().map(|(start, entries)| SavedPartition {
            start: *start as u64,
            stretches: entries.chunks(together).map(join).collect(),
        });
        SavedLedger {
            format: FORMAT,
            topic: topic.into(),
            topic_id,
            partitions: partitions.collect(),
        }
    }

    pub fn load(path: &Path) -> Result<SavedLedger, Failure> {
        let wrong = |cause: &dyn std::fmt::Display| {
            Failure::fatal(
                path.display(),
                format_args!("not a ledger from `run --ledger`: {cause}"),
            )
        };
        let file = File::open(path).map_err(|cause| Failure::fatal(path.display(), cause))?;
        let saved: SavedLedger =
            serde_json::from_reader(BufReader::new(file)).map_err(|cause| wrong(&cause))?;
        let mut offsets = saved.partitions.iter().flat_map(|partition| {
            partition.stretches.iter().map(|(records, _)| *records).chain([partition.start])
        });
        if saved.format != FORMAT {
            return Err(wrong(&format_args!("its format is {}, not {FORMAT}", saved.format)));
        }
        if !(1..=MAX_PARTITIONS).contains(&(saved.partitions.len() as u64))
            || offsets.try_fold(0, i64::checked_add_unsigned).is_none()
        {
            return Err(wrong(&"its partitions or offsets are out of range"));
        }
        Ok(saved)
    }

    pub fn partitions(&self) -> usize {
        self.partitions.len()
    }

    /// A ledger with one reader, which has read nothing.
    pub fn restore(&self) -> Result<Ledger, Failure> {
        let starts: Vec<_> = self.partitions.iter().map(|saved| saved.start as i64).collect();
        let mut ledger = Ledger::new(&starts, 0, 1);
        for (index, partition) in self.partitions.iter().enumerate() {
            for &(records, digest) in &partition.stretches {
                ledger.restore(index, records, digest)?;
            }
        }
        Ok(ledger)
    }
}
