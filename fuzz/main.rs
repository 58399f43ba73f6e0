//! Runs the target in `src/fuzz` that the variable `FUZZ_TARGET` names. `scripts/fuzz` builds it.

#![no_main]

use std::sync::LazyLock;

use loadgate::fuzz::{TARGETS, Target};

static TARGET: LazyLock<Target> = LazyLock::new(|| {
    let name = std::env::var("FUZZ_TARGET").expect("FUZZ_TARGET is not set");
    let found = TARGETS.iter().find(|(known, _)| *known == name);
    found.expect("there is no such target").1
});

libfuzzer_sys::fuzz_target!(|input: &[u8]| TARGET(input));
