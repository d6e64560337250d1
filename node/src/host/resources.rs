//! What the kernel lets this process use: descriptors, locked memory and io_uring.

use std::io;

use io_uring::IoUring;
use nix::errno::Errno;
use nix::sys::resource::{Resource, getrlimit, setrlimit};

#[derive(Clone, Copy, Debug)]
pub struct ResourceLimits {
    pub descriptors: u64,
    pub locked_bytes: u64,
}

/// Raises the soft limits to the hard ones, and returns those in force.
pub fn raise_limits() -> ResourceLimits {
    ResourceLimits {
        descriptors: raise(Resource::RLIMIT_NOFILE),
        locked_bytes: raise(Resource::RLIMIT_MEMLOCK),
    }
}

fn raise(resource: Resource) -> u64 {
    let (soft, hard) = getrlimit(resource).expect("Linux has this limit");
    setrlimit(resource, hard, hard).map_or(soft, |()| hard)
}

#[derive(Debug, thiserror::Error)]
#[error("cannot use io_uring: {error}; {advice}")]
pub struct IoUringError {
    error: io::Error,
    advice: &'static str,
}

/// Makes and drops a ring. Without this, a refusal would surface as a panic in a shard.
pub fn probe_io_uring() -> Result<(), IoUringError> {
    IoUring::new(2).map(drop).map_err(|error| {
        let advice = match error.raw_os_error().map(Errno::from_raw) {
            Some(Errno::ENOMEM) => "raise the limit on locked memory (ulimit -l, or LimitMEMLOCK=)",
            Some(Errno::EMFILE) => "raise the limit on open files (ulimit -n, or LimitNOFILE=)",
            _ => {
                "it needs Linux 5.15 or later with the sysctl kernel.io_uring_disabled at 0, and in \
                 a container a seccomp profile that allows io_uring_setup, io_uring_enter and \
                 io_uring_register (Docker's default one does not)"
            }
        };
        IoUringError { error, advice }
    })
}
