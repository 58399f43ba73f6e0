//! A program that uses every public item of release 0.1.0 still compiles, and works.

use std::collections::BTreeMap;
use std::fmt::{Debug, Display};
use std::hash::Hash;

use jiff::Timestamp;
use loadgate::{
    CheckResult, Contract, Error, ErrorKind, Late, Load, LoadOptions, Member, Mode, ProcessRun,
    Project, Reject, Report, Result, RuleCount, RunOptions, Status, Waiting,
};
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::support::*;

/// Compiles only if the type has these public fields.
macro_rules! has_fields {
    ($type:ty { $($field:ident: $kind:ty),* $(,)? }) => {
        const _: fn($type) = |value| { $(let _: $kind = value.$field;)* };
    };
}

/// Compiles only if each of the types has the traits.
macro_rules! implement {
    ($($type:ty),*: $($traits:tt)*) => {
        const _: () = {
            const fn check<T: $($traits)*>() {}
            $(check::<$type>();)*
        };
    };
}

has_fields!(Report {
    loads: Vec<Load>, processes: Vec<ProcessRun>, waiting: Vec<Waiting>, late: Vec<Late>,
    errors: Vec<Error>, unsent: Vec<Error>,
});
has_fields!(Load {
    id: Option<i64>, feed: Option<String>, table: String, file: String, file_date: String,
    sha256: String, status: Status, reason: Option<String>, rows_read: u64, rows_loaded: u64,
    rows_dropped: u64, rows_rejected: u64, warnings: Vec<String>, checks: Vec<CheckResult>,
    rules: Vec<RuleCount>, members: Vec<Member>, rejects: Vec<Reject>,
    settled: BTreeMap<String, String>, staged_table: Option<String>, sender: Option<String>,
    received_at: Option<Timestamp>, published_at: Option<Timestamp>, decided_by: Option<String>,
    decided_at: Option<Timestamp>,
});
has_fields!(Waiting {
    feed: String,
    file: String,
    reason: String
});
has_fields!(Late {
    feed: String,
    reason: String
});
has_fields!(ProcessRun {
    name: String, status: String, reason: Option<String>, run_id: i64, load_ids: Vec<i64>,
});
has_fields!(CheckResult {
    name: String,
    passed: bool,
    detail: String
});
has_fields!(Member {
    name: String,
    skipped: bool,
    rows_read: u64,
    rows_loaded: u64,
    rows_dropped: u64,
});
has_fields!(Reject {
    file: String, line: u64, column: Option<String>, value: Option<String>, reason: String,
    row: String,
});
has_fields!(RuleCount {
    name: String,
    fired: u64
});
has_fields!(RunOptions { feeds: Vec<String>, ignore_dates: bool, jobs: usize, dry_run: bool });
has_fields!(LoadOptions {
    feed: Option<String>, recursive: bool, again: bool, table: Option<String>, mode: Option<Mode>,
    key: Vec<String>,
});

implement!(Project, Contract, Report, Error: Send + Sync);
implement!(Contract, LoadOptions, RunOptions, Report: Clone + Debug);
implement!(LoadOptions, RunOptions, Report, Load, Member, Reject, Status: Default);
implement!(Load: Clone + Debug + PartialEq + Serialize + DeserializeOwned);
implement!(Report, Late, ProcessRun: Serialize);
implement!(Late, ProcessRun: Clone + Debug + Eq);
implement!(Waiting, CheckResult, Member, Reject, RuleCount, Error, ErrorKind, Status:
    Clone + Debug + Eq + Serialize + DeserializeOwned);
implement!(Mode, Status, ErrorKind: Copy + Eq + DeserializeOwned);
implement!(Status: Hash + Display);
implement!(Error: std::error::Error);

const _: [Mode; 4] = [Mode::Replace, Mode::Append, Mode::Upsert, Mode::ReplaceBy];
const _: [ErrorKind; 4] = [
    ErrorKind::Failed,
    ErrorKind::Config,
    ErrorKind::Refused,
    ErrorKind::Held,
];

#[test]
fn each_status_has_its_word() {
    use Status::*;
    let statuses = [
        Pending, Published, Held, Refused, Stale, Skipped, Failed, Discarded, RolledBack,
    ];
    assert_eq!(
        statuses.map(Status::as_str).join(" "),
        "pending published held refused stale skipped failed discarded rolled_back"
    );
    assert!(Held.needs_attention() && !Published.needs_attention());
}

#[test]
fn a_program_loads_and_runs_as_it_did() -> Result<()> {
    let site = Site::new();
    site.feed("append", "");
    site.deliver("a.csv", "id,qty\n1,x\n");
    site.write("b.txt", "id;qty\n1;2\n");
    let now: Timestamp = "2026-03-01T00:00:00Z".parse().unwrap();
    let project = Project::open(site.path(""))?
        .with_destination("sqlite:warehouse.db")
        .with_now(now);

    let contract: &Contract = project.contract("t")?;
    assert!(contract.is_enabled());
    assert_eq!(Contract::read(site.path("feeds/t.toml"))?.name(), "t");
    let error: Error = Contract::parse("t", "table.mod = 1").unwrap_err();
    let (message, _): (&str, Option<&str>) = (error.message(), error.hint());
    assert_eq!(error.kind(), ErrorKind::Config, "{message}");

    let report: Report = project.run(&RunOptions::default())?;
    assert_eq!(
        (report.exit_code(), report.loads[0].status),
        (3_u8, Status::Held)
    );

    let mut options = LoadOptions::default();
    options.table = Some("items".to_owned());
    options.set("format.delimiter", ";").set("format.header", 1);
    let load = project.load(&["b.txt"], &options)?.loads.remove(0);
    assert_eq!((load.rows_loaded, load.published_at), (1, Some(now)));
    Ok(())
}
