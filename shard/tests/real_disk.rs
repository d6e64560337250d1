//! The real file layer keeps the promises that the simulated disk stands for: the kernel is asked
//! for each sync, and descriptors stay within their bound.

use std::cell::Cell;
use std::fs::{self, File};
use std::os::fd::AsFd;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, panic};

use bytes::Bytes;
use corelog_shard::buffer::Buffer;
use corelog_shard::disk::{Change, Disk, UringDisk};
use corelog_shard::limits::BLOCK_BYTES;
use corelog_shard::runtime::{Beat, Ring, start_shard};
use futures_lite::future::{or, yield_now};
use futures_util::future::join_all;
use nix::fcntl::OFlag;
use nix::sched::{CpuSet, sched_getaffinity};
use nix::unistd::Pid;
use tempfile::TempDir;

const MAX_DESCRIPTORS: usize = 8;

/// Names the directory to work in, for a test that runs under strace.
const TRACED_DIRECTORY: &str = "CORELOG_TRACED_DIRECTORY";

/// The system's temporary directory may be in memory, where O_DIRECT means nothing.
fn scratch() -> TempDir {
    TempDir::new_in(Path::new(env!("CARGO_TARGET_TMPDIR")).canonicalize().unwrap()).unwrap()
}

fn on_a_shard(root: &Path, test: impl AsyncFnOnce(&UringDisk, &Path) + Send + 'static) {
    let allowed = sched_getaffinity(Pid::from_raw(0)).unwrap();
    let cpu = (0..CpuSet::count()).find(|&cpu| allowed.is_set(cpu).unwrap()).unwrap();
    let root = root.to_owned();
    let main = move || async move {
        let ring = Ring::start(cpu, File::open(&root).unwrap().as_fd()).unwrap();
        test(&UringDisk::new(ring, MAX_DESCRIPTORS), &root).await;
    };
    let shard = start_shard("test".into(), cpu, &Beat::start().unwrap(), main).unwrap();
    shard.join().unwrap_or_else(|failure| panic::resume_unwind(failure)).unwrap();
}

fn block_of(byte: u8) -> Bytes {
    let mut buffer = Buffer::with_capacity(BLOCK_BYTES);
    buffer.extend(&[byte; BLOCK_BYTES]);
    buffer.freeze()
}

/// The `fdinfo` of each file below `root` that this process has open.
fn open_below(root: &Path) -> Vec<PathBuf> {
    let descriptors = fs::read_dir("/proc/self/fd").unwrap().map(Result::unwrap);
    descriptors
        .filter(|fd| fs::read_link(fd.path()).is_ok_and(|file| file.parent() == Some(root)))
        .map(|fd| Path::new("/proc/self/fdinfo").join(fd.file_name()))
        .collect()
}

#[test]
fn writes_go_through_a_descriptor_with_o_dsync_and_o_direct() {
    on_a_shard(scratch().path(), async |disk, root| {
        let file = root.join("file");
        disk.change(&file, Change::CreateFile).await.unwrap();
        disk.write(&file, 0, block_of(7)).await.unwrap();
        let [info] = &open_below(root)[..] else { panic!("the write keeps one descriptor") };
        let info = fs::read_to_string(info).unwrap();
        let flags = info.lines().find_map(|line| line.strip_prefix("flags:")).unwrap();
        let flags = OFlag::from_bits_retain(i32::from_str_radix(flags.trim(), 8).unwrap());
        assert!(flags.contains(OFlag::O_DSYNC | OFlag::O_DIRECT), "{flags:?}");
        assert_eq!(fs::read(&file).unwrap(), block_of(7));
    });
}

#[test]
fn each_sync_makes_its_system_call() {
    if let Some(root) = env::var_os(TRACED_DIRECTORY) {
        return on_a_shard(Path::new(&root), async |disk, root| {
            let file = root.join("file");
            disk.change(&file, Change::CreateFile).await.unwrap();
            disk.change(root, Change::SyncDirectory).await.unwrap();
            disk.change(&file, Change::SetLength(10)).await.unwrap();
            disk.change(root, Change::SyncAll).await.unwrap();
        });
    }
    let (root, elsewhere) = (scratch(), scratch());
    let trace = elsewhere.path().join("trace");
    let output = Command::new("strace")
        .args(["-f", "-y", "-e", "trace=fsync,fdatasync,syncfs,ftruncate", "-o"])
        .args([&trace, &env::current_exe().unwrap()])
        .args(["--exact", "each_sync_makes_its_system_call"])
        .env(TRACED_DIRECTORY, root.path())
        .output()
        .expect("this test needs strace");
    assert!(output.status.success(), "{output:?}");

    // A line is `PID CALL(FD<PATH>...`.
    let (trace, root) = (fs::read_to_string(trace).unwrap(), root.path().to_str().unwrap());
    let calls = trace.lines().filter_map(|line| {
        let (call, arguments) = line.split_once(' ')?.1.trim().split_once('(')?;
        Some((call, arguments.split_once(root)?.1.split_once('>')?.0))
    });
    let expected = [
        ("fsync", ""),
        ("ftruncate", "/file"),
        ("fdatasync", "/file"),
        ("syncfs", ""),
        ("fdatasync", "/file"),
    ];
    assert_eq!(calls.collect::<Vec<_>>(), expected, "{trace}");
}

#[test]
fn many_files_at_once_stay_within_the_bound_on_descriptors() {
    on_a_shard(scratch().path(), async |disk, root| {
        let files: Vec<_> = (0..100u8).map(|n| (n, root.join(n.to_string()))).collect();
        files.iter().for_each(|(_, file)| drop(File::create(file).unwrap()));
        let transfers = files.iter().map(async |(n, file)| {
            disk.write(file, 0, block_of(*n)).await.unwrap();
            assert_eq!(disk.read(file, 0, 2 * BLOCK_BYTES).await.unwrap(), block_of(*n));
        });
        let most = Cell::new(0);
        let count = async {
            loop {
                most.set(most.get().max(open_below(root).len()));
                yield_now().await;
            }
        };
        or(join_all(transfers), count).await;
        assert!((2..=MAX_DESCRIPTORS).contains(&most.get()), "{} were open", most.get());
        disk.close_files();
        assert!(open_below(root).is_empty());
    });
}

#[test]
fn a_name_that_was_removed_or_replaced_is_opened_afresh() {
    on_a_shard(scratch().path(), async |disk, root| {
        let (file, other) = (root.join("file"), root.join("other"));
        for (path, byte) in [(&file, 1), (&other, 2)] {
            disk.change(path, Change::CreateFile).await.unwrap();
            disk.write(path, 0, block_of(byte)).await.unwrap();
        }
        disk.change(&other, Change::RenameTo(file.clone())).await.unwrap();
        assert_eq!(disk.read(&file, 0, BLOCK_BYTES).await.unwrap(), block_of(2));
        disk.change(&file, Change::RemoveFile).await.unwrap();
        assert!(open_below(root).is_empty(), "a descriptor keeps the file's space");
        assert!(disk.write(&file, 0, block_of(3)).await.is_err());
    });
}
