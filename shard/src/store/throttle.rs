//! Keeps a fault that repeats from flooding the log, without hiding one in another file.

use std::cell::{Cell, RefCell};
use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use crate::limits::{LOG_INTERVAL, LOGGED_FILES};

#[derive(Default)]
pub(super) struct Throttle {
    since_ms: Cell<i64>,
    logged: RefCell<BTreeSet<PathBuf>>,
}

impl Throttle {
    /// Whether to log a line about `file` now.
    pub fn allows(&self, file: &Path, now_ms: i64) -> bool {
        let mut logged = self.logged.borrow_mut();
        if now_ms.abs_diff(self.since_ms.get()) >= LOG_INTERVAL.as_millis() as u64 {
            self.since_ms.set(now_ms);
            logged.clear();
        }
        logged.len() < LOGGED_FILES && logged.insert(file.to_owned())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_file_gets_one_line_per_interval_up_to_a_bound() {
        let throttle = Throttle::default();
        let allows = |file: usize, now_ms| throttle.allows(Path::new(&file.to_string()), now_ms);
        assert!(allows(0, 0) && !allows(0, 1));
        assert_eq!((0..2 * LOGGED_FILES).filter(|&file| allows(file, 2)).count(), LOGGED_FILES - 1);
        assert!(allows(0, LOG_INTERVAL.as_millis() as i64));
    }
}
