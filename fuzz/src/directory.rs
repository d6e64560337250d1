//! Does to a real data directory what a bad disk might, and reads it as a start does. No batch may
//! come out that was not written. `CORELOG_FUZZ_DIRECTORY` names the directory.

use std::collections::BTreeMap;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;
use std::{env, fs, io};

use corelog_shard::inspect::{Finding, Inspection, Observer, StoredBatch};
use corelog_wire::batch::Batch;
use corelog_wire::{Offset, PartitionId};

const BLOCK_BYTES: usize = 4096;
const MAX_FAULTS: usize = 6;

struct Original {
    root: PathBuf,
    files: Vec<(PathBuf, Vec<u8>)>,
    /// The file and position of each block that is not all zeros.
    blocks: Vec<(usize, usize)>,
    batches: BTreeMap<(PartitionId, Offset), Batch>,
}

static ORIGINAL: LazyLock<Original> = LazyLock::new(|| {
    let root = PathBuf::from(env::var_os("CORELOG_FUZZ_DIRECTORY").expect("scripts/fuzz sets it"));
    let files = Vec::from_iter(
        files_under(&root).into_iter().map(|path| (path.clone(), fs::read(path).unwrap())),
    );
    let blocks = files.iter().enumerate().flat_map(|(file, (_, bytes))| {
        let used = bytes
            .chunks(BLOCK_BYTES)
            .enumerate()
            .filter(|(_, it)| it.iter().any(|&byte| byte != 0));
        used.map(move |(number, _)| (file, number * BLOCK_BYTES))
    });
    let (blocks, batches) = (blocks.collect(), read(&root));
    assert!(!batches.is_empty(), "the directory has no records");
    Original { root, files, blocks, batches }
});

pub fn damage(input: &[u8]) {
    let Original { root, files, blocks, batches } = &*ORIGINAL;
    let number = |bytes: [u8; 2]| usize::from(u16::from_le_bytes(bytes));
    let open = |file: usize| {
        fs::File::options().write(true).create(true).truncate(false).open(&files[file].0).unwrap()
    };
    let mut touched = Vec::new();
    for &[kind, a, b, c, d, byte] in input.as_chunks().0.iter().take(MAX_FAULTS) {
        let ((file, at), other) = (blocks[number([a, b]) % blocks.len()], number([c, d]));
        let (source, from) = blocks[other % blocks.len()];
        let stray = files[source].1[from..].chunks(BLOCK_BYTES).next().expect("it has that block");
        let (handle, inside) = (open(file), (at + other % BLOCK_BYTES) as u64);
        match kind % 5 {
            0 => handle.write_all_at(&[byte], inside),
            1 => handle.write_all_at(&[0; BLOCK_BYTES], at as u64),
            2 => handle.write_all_at(stray, at as u64),
            3 => handle.set_len(inside),
            _ => fs::remove_file(&files[file].0),
        }
        .unwrap();
        touched.push(file);
    }
    for (place, batch) in read(root) {
        let written = batches.get(&place).map(|it| (&it.header, &it.body));
        assert_eq!(written, Some((&batch.header, &batch.body)), "at {place:?}");
    }
    touched.into_iter().for_each(|file| fs::write(&files[file].0, &files[file].1).unwrap());
}

/// The metadata log is the node's, and is left out.
fn files_under(path: &Path) -> Vec<PathBuf> {
    let Ok(entries) = fs::read_dir(path) else { return vec![path.to_owned()] };
    let mut paths = Vec::from_iter(entries.map(|entry| entry.unwrap().path()));
    paths.sort();
    paths
        .iter()
        .filter(|path| !path.ends_with("metadata"))
        .flat_map(|path| files_under(path))
        .collect()
}

struct Batches(Vec<Batch>);

impl Observer for Batches {
    fn finding(&mut self, _: Finding) -> io::Result<()> {
        Ok(())
    }

    fn batch(&mut self, stored: StoredBatch<'_>) -> io::Result<()> {
        self.0.push(stored.batch);
        Ok(())
    }
}

fn read(root: &Path) -> BTreeMap<(PartitionId, Offset), Batch> {
    let (inspection, mut all) = (Inspection::of_data_dir(root, &mut Vec::new()), BTreeMap::new());
    for id in inspection.partitions().unwrap_or_default() {
        let mut batches = Batches(Vec::new());
        inspection.read(id, &mut batches).unwrap();
        all.extend(batches.0.into_iter().map(|batch| ((id, batch.header.base_offset), batch)));
    }
    all
}
