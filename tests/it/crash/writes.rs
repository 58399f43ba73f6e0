//! Fails each of a load's writes and syncs in turn, as a full disk or a failing one does, and kills
//! the program at each, as a power cut does. strace injects the faults.

use std::process::Command;
use std::sync::atomic::{AtomicU64, Ordering};

use super::scenario::{MODES, Scenario};
use super::{Destination, in_every_mode};
use crate::support::*;

on_sqlite_and_postgres!(
    #[ignore = "needs strace; scripts/test runs it"]
    a_fault_at_any_write_or_sync_loses_and_doubles_nothing
);

/// Each is a group of system calls, and what is to happen in the place of one.
const FAULTS: [(&str, &str); 8] = [
    ("write", "error=ENOSPC"),
    ("pwrite64", "error=ENOSPC"),
    ("fsync,fdatasync", "error=EIO"),
    ("/^rename", "error=ENOSPC"),
    ("/^unlink", "error=EIO"),
    ("write", "signal=KILL"),
    ("pwrite64", "signal=KILL"),
    ("fsync,fdatasync", "signal=KILL"),
];

/// Runs with a fault in the `number`th of these calls. Returns false if there are not that many.
fn run_with_fault(scenario: &Scenario, (calls, fault): (&str, &str), number: u64) -> bool {
    let log = tempfile::NamedTempFile::new().unwrap();
    let mut strace = Command::new("strace");
    strace
        .args(["-f", "-y", "-o"])
        .arg(log.path())
        .arg(format!("--trace={calls}"))
        .arg(format!("--inject={calls}:{fault}:when={number}"))
        .arg(&*scenario.site.program.lock().unwrap())
        .args(["run", "-q"])
        .current_dir(scenario.site.path(""));
    let ran = Ran::of(&mut strace);
    let log = fs_err::read_to_string(log.path()).unwrap();
    let Some(failed) = log.lines().find(|line| line.ends_with("(INJECTED)")) else {
        assert!(matches!(ran.code, None | Some(0)), "{}", ran.stderr);
        return ran.code.is_none();
    };
    // A write that only wakes another thread is to no disk, and cannot fail.
    let is_of_file = !failed.contains("eventfd");
    let is_reported = matches!(ran.code, Some(0 | 1));
    assert!(is_reported || !is_of_file, "{failed}: {}", ran.stderr);
    if ran.code == Some(0) {
        assert!(scenario.is_table_new(), "{failed}");
        assert!(
            !failed.contains(".zst>"),
            "the copy is not durable: {failed}"
        );
    }
    true
}

/// The modes share the calls among them, unless `scripts/crash-test` has each fail them all.
fn a_fault_at_any_write_or_sync_loses_and_doubles_nothing(destination: Destination) {
    let step = setting("CRASH_STEP", 2 * MODES.len() as u64);
    let faults = AtomicU64::new(0);
    in_every_mode(destination, 9, |mut scenario| {
        let place = MODES.iter().position(|it| *it == scenario.mode).unwrap() as u64;
        scenario.deliver(true);
        scenario.assert_recovers("a first load");
        for fault in FAULTS {
            for number in (1 + place % step..).step_by(step as usize) {
                scenario.deliver(true);
                let was_injected = run_with_fault(&scenario, fault, number);
                scenario.assert_recovers(&format!("{fault:?} at call {number}"));
                if !was_injected {
                    break;
                }
                faults.fetch_add(1, Ordering::Relaxed);
            }
        }
    });
    let faults = faults.into_inner();
    assert!(faults > 10);
    println!("{faults} faults");
}
