//! Where settings come from: the properties file, `--set` and flags.

use std::fmt;
use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};

use corelog_client::internals::properties::{self, Property};

use super::SettingsError;
use crate::limits::MAX_CONFIG_FILE_BYTES;

/// One name and value as the operator wrote them.
#[derive(Clone, Debug)]
pub struct Given {
    pub name: String,
    pub value: String,
    pub origin: Origin,
}

#[derive(Clone, Debug)]
pub enum Origin {
    File { path: PathBuf, line: usize },
    Set,
    Flag(&'static str),
}

impl Origin {
    /// A value of a higher rank wins.
    pub fn rank(&self) -> u8 {
        match self {
            Origin::File { .. } => 0,
            Origin::Set => 1,
            Origin::Flag(_) => 2,
        }
    }
}

impl fmt::Display for Origin {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Origin::File { path, line } => write!(f, "{}, line {line}", path.display()),
            Origin::Set => f.write_str("--set"),
            Origin::Flag(flag) => f.write_str(flag),
        }
    }
}

/// Reads a Java properties file, in UTF-8 unless a byte-order mark says otherwise.
pub fn read_file(path: &Path) -> Result<Vec<Given>, SettingsError> {
    let unreadable = |cause: String| SettingsError::File { path: path.to_owned(), cause };
    let mut bytes = Vec::new();
    File::open(path)
        .and_then(|file| file.take(MAX_CONFIG_FILE_BYTES as u64 + 1).read_to_end(&mut bytes))
        .map_err(|error| unreadable(error.to_string()))?;
    if bytes.len() > MAX_CONFIG_FILE_BYTES {
        return Err(unreadable(format!("it is larger than {MAX_CONFIG_FILE_BYTES} bytes")));
    }
    let given = |Property { name, value, line }| Given {
        name,
        value,
        origin: Origin::File { path: path.to_owned(), line },
    };
    Ok(properties::parse(&bytes).map_err(unreadable)?.into_iter().map(given).collect())
}
