//! libFuzzer, on the target that `CORELOG_FUZZ_TARGET` names.

#![no_main]

use std::env;
use std::sync::LazyLock;

static TARGET: LazyLock<fn(&[u8])> = LazyLock::new(|| {
    let name = env::var("CORELOG_FUZZ_TARGET").expect("scripts/fuzz names a target");
    corelog_fuzz::target(&name).expect("there is such a target")
});

libfuzzer_sys::fuzz_target!(|input: &[u8]| TARGET(input));
