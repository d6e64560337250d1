//! The cluster's format version, which says what every node may write and send. docs/formats.md
//! lists what it covers.

use std::fmt;

use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct FormatVersion(pub u32);

/// The format versions in which a release can run.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct FormatRange {
    pub oldest: FormatVersion,
    pub newest: FormatVersion,
}

/// Why a node cannot be in its cluster. The message is for that node's operator.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error(
    "The cluster is in format {in_force}, and this release of corelog supports only {supported}. {}",
    self.advice()
)]
pub struct UnsupportedFormat {
    pub in_force: FormatVersion,
    pub supported: FormatRange,
}

impl FormatRange {
    /// This release's.
    pub const SUPPORTED: FormatRange = FormatRange::new(1, 1);

    pub const fn new(oldest: u32, newest: u32) -> FormatRange {
        FormatRange { oldest: FormatVersion(oldest), newest: FormatVersion(newest) }
    }

    pub fn check(self, in_force: FormatVersion) -> Result<(), UnsupportedFormat> {
        let is_supported = (self.oldest..=self.newest).contains(&in_force);
        if is_supported { Ok(()) } else { Err(UnsupportedFormat { in_force, supported: self }) }
    }
}

impl UnsupportedFormat {
    fn advice(&self) -> &'static str {
        if self.in_force > self.supported.newest {
            "Run a later release on this node: a cluster's format is never lowered."
        } else {
            "Run an earlier release on this node until the cluster's format has been raised."
        }
    }
}

/// The first.
impl Default for FormatVersion {
    fn default() -> FormatVersion {
        FormatVersion(1)
    }
}

impl fmt::Display for FormatVersion {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}", self.0)
    }
}

impl fmt::Display for FormatRange {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let FormatRange { oldest, newest } = self;
        if oldest == newest {
            write!(f, "format {oldest}")
        } else {
            write!(f, "formats {oldest} to {newest}")
        }
    }
}
