//! The library does what the commands do.

use std::io::Read;
use std::sync::Arc;

use loadgate::{
    Contract, ErrorKind, LoadOptions, OperatorDecision, Project, ReasonCode, ReplayOptions,
    RollbackOptions, RunOptions, Status,
};

use crate::support::*;

on_ledger_databases!(
    a_program_can_decide_on_loads_and_undo_them,
    a_reader_is_loaded_once_under_its_contract,
    the_library_works_from_async_code,
);

const CONTRACT: &str = "
    files = { pattern = 't_{%Y%m%d}.csv', on_resend = 'replace' }
    columns = { id = 'integer', qty = 'integer' }
    table.mode = 'append'";

fn open(site: &Site) -> Project {
    Project::open(site.path("")).unwrap()
}

fn open_with_contract(site: &Site, text: &str) -> Project {
    let contract = Contract::parse("t", text).unwrap();
    open(site).with_contract(contract).unwrap()
}

fn a_program_can_decide_on_loads_and_undo_them(site: &Site) {
    site.feed("append", "");
    site.deliver("a.csv", A);
    site.deliver("b.csv", "id,qty\n3,x\n4,1\n5,y\n");
    site.deliver("c.csv", "id,qty\n6,z\n");
    let project = open(site);
    assert!(project.validate_project(true).is_empty());
    let mut options = LoadOptions::default();
    options.feed = Some("t".into());
    let predicted = project.validate(&["inbox/b.csv"], &options).unwrap();
    assert_eq!(predicted.loads[0].status, Status::Held);
    assert!(project.history(None, None).unwrap().is_empty());

    assert_eq!(project.run(&RunOptions::default()).unwrap().exit_code(), 3);
    let status = project.status().unwrap();
    assert!(status.needs_attention());
    assert_eq!(status.feeds[0].state, loadgate::FeedState::Held);
    let mut lines = Vec::new();
    let collect = |reject: &loadgate::Reject| {
        lines.push(reject.line);
        Ok(())
    };
    project.rejects(2, collect).unwrap();
    assert_eq!(lines, [2, 4]);

    let decision = OperatorDecision::by("ops").because("known");
    assert_eq!(
        project.approve(2, &decision).unwrap().loads[0].rows_loaded,
        1
    );
    assert_eq!(
        project.discard(3, &decision).unwrap().status,
        Status::Discarded
    );
    assert_eq!(
        project.approve(3, &decision).unwrap_err().kind(),
        ErrorKind::Config
    );
    assert_eq!(project.show(2).unwrap().decided_by.as_deref(), Some("ops"));
    assert!(!project.status().unwrap().needs_attention());

    let mut first_load = RollbackOptions::default();
    first_load.load = Some(1);
    project.rollback("t", &first_load, &decision).unwrap();
    assert_eq!(site.table(), ["4|1"]);
    site.execute("delete from t");
    project.replay("t", &ReplayOptions::default()).unwrap();
    assert_eq!(site.table(), ["4|1"]);
    let history = project.history(Some("t"), Some(3)).unwrap();
    let statuses: Vec<_> = history.iter().map(|load| load.status).collect();
    assert_eq!(
        statuses,
        [Status::RolledBack, Status::Published, Status::Discarded]
    );
}

fn a_reader_is_loaded_once_under_its_contract(site: &Site) {
    let project = open_with_contract(site, CONTRACT);
    let load = |name, text: &str| {
        let report = project.load_reader("t", name, text.as_bytes());
        report.unwrap().loads.pop().unwrap()
    };
    assert_eq!(load("t_20260301.csv", A).file_date, "2026-03-01");
    assert_eq!(
        load("t_20260301.csv", A).reason_code,
        Some(ReasonCode::Duplicate)
    );
    assert_eq!(load("t_20260302.csv", "id,qty\n9,x\n").status, Status::Held);
    assert!(project.status().unwrap().needs_attention());
    assert_eq!(load("resent/t_20260301.csv", B).status, Status::Published);
    assert_eq!(site.table(), ["2|8", "3|9"]);

    let decision = OperatorDecision::by("ops");
    project
        .rollback("t", &RollbackOptions::default(), &decision)
        .unwrap();
    assert_eq!(site.table(), ["1|5", "2|7"]);
    assert_eq!(site.differences("--deep"), [""; 0]);
}

fn the_library_works_from_async_code(site: &Site) {
    site.feed("append", "");
    site.deliver("a.csv", A);
    let project = Arc::new(open(site));
    let runtime = tokio::runtime::Builder::new_current_thread()
        .build()
        .unwrap();
    let published = runtime.block_on(async {
        let runs = [Arc::clone(&project), project].map(|project| {
            tokio::task::spawn_blocking(move || project.run(&RunOptions::default()))
        });
        let mut published = 0;
        for run in runs {
            published += run.await.unwrap().unwrap().loads.len();
        }
        published
    });
    assert_eq!(published, 1);
    assert_eq!(site.table(), ["1|5", "2|7"]);
}

#[test]
fn nothing_is_loaded_from_a_reader_that_fails() {
    struct Broken;
    impl Read for Broken {
        fn read(&mut self, _: &mut [u8]) -> std::io::Result<usize> {
            Err(std::io::Error::other("the connection was reset"))
        }
    }
    let site = Site::new();
    let project = open_with_contract(&site, CONTRACT);
    let error = project
        .load_reader("t", "t_20260301.csv", A.as_bytes().chain(Broken))
        .unwrap_err();
    mentions(error, &["t_20260301.csv", "the connection was reset"]);
    assert!(project.history(None, None).unwrap().is_empty());
}

#[test]
fn a_reader_is_refused_if_its_name_or_its_marker_would_be_misread() {
    let site = Site::new();
    let set = "files = { pattern = 't_{%Y%m%d}_*.csv', marker = 't_{%Y%m%d}.done' }
        table.mode = 'replace'";
    for (contract, name, cause) in [
        (CONTRACT, "latest.csv", "does not match"),
        (set, "t_20260301_1.csv", "marker"),
    ] {
        let project = open_with_contract(&site, contract);
        let error = project.load_reader("t", name, A.as_bytes()).unwrap_err();
        mentions(error, &[cause]);
    }
}

#[test]
fn a_contract_from_a_program_takes_neither_the_name_nor_the_table_of_another_feed() {
    let site = Site::new();
    for (mode, name, other_mode) in [
        ("append", "t", "append"),
        ("append", "other", "replace"),
        ("replace", "other", "append"),
    ] {
        site.feed(mode, "");
        let text =
            format!("files.pattern = '*.txt'\ntable = {{ name = 't', mode = '{other_mode}' }}");
        let contract = Contract::parse(name, &text).unwrap();
        let error = open(&site).with_contract(contract).err().unwrap();
        assert_eq!(error.kind(), ErrorKind::Config);
    }
}

#[test]
fn a_program_can_run_feeds_and_load_files() {
    let site = Site::new();
    site.feed("append", "");
    site.deliver("a.csv", A);
    site.deliver("b.csv", "id,qty\n1,x\n");
    site.write("c.txt", "sku:qty\nA:1\n");
    let project = Project::open(site.path("")).unwrap();

    let report = project.run(&RunOptions::default()).unwrap();
    let statuses: Vec<_> = report.loads.iter().map(|load| load.status).collect();
    assert_eq!(
        (statuses, report.exit_code()),
        (vec![Status::Published, Status::Held], 3)
    );
    assert_eq!(report.loads[1].rejects[0].line, 2);

    let mut options = LoadOptions::default();
    options.set("format.delimiter", ":");
    assert_eq!(project.load(&["c.txt"], &options).unwrap().exit_code(), 0);
    assert_eq!(site.rows("select sku, qty from c"), ["A|1"]);
    options.set("format.delimeter", ":");
    assert_eq!(
        project.load(&["c.txt"], &options).unwrap_err().kind(),
        ErrorKind::Config
    );
}
