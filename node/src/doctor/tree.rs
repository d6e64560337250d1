//! A host's `/proc` and `/sys`, under some root. Paths are given as that host would write them, and
//! no write leaves the root.

use std::fs::{self, File, OpenOptions};
use std::io::{self, ErrorKind, Read, Write};
use std::path::{Path, PathBuf};

use crate::limits::MAX_KERNEL_FILE_BYTES;

#[derive(Debug)]
pub struct Tree {
    root: PathBuf,
}

/// Why something is not known.
#[derive(Clone, Debug, thiserror::Error)]
pub enum Unread {
    #[error("there is no {0}")]
    Absent(String),
    #[error("{0}")]
    Failed(String),
}

impl Unread {
    pub fn of(path: &str, error: io::Error) -> Unread {
        match error.kind() {
            ErrorKind::NotFound => Unread::Absent(path.to_owned()),
            _ => Unread::Failed(format!("cannot read {path}: {error}")),
        }
    }

    pub fn garbled(path: &str) -> Unread {
        Unread::Failed(format!("{path} is not in the form that Linux gives it"))
    }
}

/// Takes absence for an answer.
pub fn if_present<T>(read: Result<T, Unread>) -> Result<Option<T>, Unread> {
    match read {
        Err(Unread::Absent(_)) => Ok(None),
        read => read.map(Some),
    }
}

impl Tree {
    pub fn at(root: &Path) -> Result<Tree, String> {
        match root.canonicalize() {
            Ok(root) if root.join("proc").is_dir() && root.join("sys").is_dir() => {
                Ok(Tree { root })
            }
            Ok(_) => Err(format!("{} does not hold both `proc` and `sys`", root.display())),
            Err(error) => Err(format!("cannot use {} as --root: {error}", root.display())),
        }
    }

    /// Whether this is the process's own view of its host.
    pub(super) fn is_own(&self) -> bool {
        self.root.parent().is_none()
    }

    pub fn locate(&self, path: &str) -> PathBuf {
        self.root.join(path.trim_start_matches('/'))
    }

    pub(super) fn text(&self, path: &str) -> Result<String, Unread> {
        let mut bytes = Vec::new();
        File::open(self.locate(path))
            .and_then(|file| file.take(MAX_KERNEL_FILE_BYTES).read_to_end(&mut bytes))
            .map_err(|error| Unread::of(path, error))?;
        Ok(String::from_utf8_lossy(&bytes).into_owned())
    }

    /// A knob's value in the form that it can be written in: of `a [b] c` it is `b`.
    pub(super) fn value(&self, path: &str) -> Result<String, Unread> {
        let text = self.text(path)?;
        let chosen = text.split_once('[').and_then(|(_, rest)| rest.split_once(']'));
        let value = chosen.map_or(&*text, |(chosen, _)| chosen);
        Ok(Vec::from_iter(value.split_whitespace()).join(" "))
    }

    pub(super) fn number(&self, path: &str) -> Result<i64, Unread> {
        self.value(path)?.parse().map_err(|_| Unread::garbled(path))
    }

    /// A list such as `0-3,8`.
    pub(super) fn list(&self, path: &str) -> Result<Vec<usize>, Unread> {
        let range = |item: &str| {
            let (first, last) = item.split_once('-').unwrap_or((item, item));
            Some(first.parse::<u16>().ok()?..=last.parse().ok()?)
        };
        let ranges: Option<Vec<_>> = self.value(path)?.split_terminator(',').map(range).collect();
        let ranges = ranges.ok_or_else(|| Unread::garbled(path))?;
        Ok(ranges.into_iter().flatten().map(usize::from).collect())
    }

    /// The entries of a directory, with `2` before `10`.
    pub(super) fn names(&self, directory: &str) -> Result<Vec<String>, Unread> {
        let name = |entry: io::Result<fs::DirEntry>| Ok(entry?.file_name().display().to_string());
        let mut names: Vec<String> = fs::read_dir(self.locate(directory))
            .and_then(|entries| entries.map(name).collect())
            .map_err(|error| Unread::of(directory, error))?;
        names.sort_by(|a, b| (a.len(), a).cmp(&(b.len(), b)));
        Ok(names)
    }

    /// Where the links in `path` lead.
    pub(super) fn resolve(&self, path: &str) -> Result<String, Unread> {
        self.follow(path).map_err(|error| Unread::of(path, error))
    }

    fn follow(&self, path: &str) -> io::Result<String> {
        match self.locate(path).canonicalize()?.strip_prefix(&self.root) {
            Ok(inside) => Ok(format!("/{}", inside.display())),
            Err(_) => Err(io::Error::other("a link leads out of --root")),
        }
    }

    /// The NUMA node of a device, or of the nearest one above it that tells.
    pub(super) fn numa_node(&self, device: &str) -> Result<Option<usize>, Unread> {
        for above in Path::new(device).ancestors() {
            if let Some(node) = if_present(self.number(&format!("{}/numa_node", above.display())))?
            {
                return Ok(usize::try_from(node).ok());
            }
        }
        Ok(None)
    }

    pub(super) fn cpus_of(&self, numa_node: usize) -> Result<Vec<usize>, Unread> {
        self.list(&format!("/sys/devices/system/node/node{numa_node}/cpulist"))
    }

    /// In one write, as the kernel needs it. Creates nothing.
    pub(super) fn write(&self, path: &str, value: &str) -> io::Result<()> {
        let path = self.locate(&self.follow(path)?);
        let mut file = OpenOptions::new().write(true).truncate(true).open(path)?;
        file.write_all(format!("{value}\n").as_bytes())
    }
}

/// CPUs in rising order, as `--cores` takes them.
pub fn ranges(cpus: &[usize]) -> String {
    let range = |run: &[usize]| match run {
        [first, .., last] => format!("{first}-{last}"),
        _ => run[0].to_string(),
    };
    Vec::from_iter(cpus.chunk_by(|a, b| a + 1 == *b).map(range)).join(",")
}
