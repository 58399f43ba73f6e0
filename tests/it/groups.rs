//! A backlog of small files is published in groups, with the result that each would have alone.

use crate::support::*;

on_every_destination!(
    a_kill_leaves_all_of_a_group_or_none;
    with_transactions:
    a_row_that_the_table_refuses_holds_only_its_own_file,
    a_group_drops_what_a_killed_run_staged_for_any_of_its_files;
    with_ledger:
    each_file_gets_the_verdict_and_the_record_that_it_would_get_alone,
    a_later_file_cannot_satisfy_a_foreign_key_of_an_earlier_one,
);

fn deliver_days(site: &Site, days: std::ops::RangeInclusive<usize>) {
    for day in days {
        site.deliver(
            &format!("t_202603{day:02}.csv"),
            format!("id,qty\n{day},1\n{day},2\n"),
        );
    }
}

fn a_kill_leaves_all_of_a_group_or_none(site: &Site) {
    site.feed("append", DATED);
    deliver_days(site, 1..=1);
    site.call("run", 0);
    let separate = ["order.recorded", "order.started"];
    let separate = separate.into_iter().filter(|_| !site.holds_ledger());
    let mut days = 1;
    for failpoint in ["stage.finished", "publish.written", "publish.committed"]
        .into_iter()
        .chain(separate)
    {
        deliver_days(site, days + 1..=days + 4);
        let killed = Ran::wait(site.start("run", &format!("{failpoint}=return(kill)")));
        assert_eq!(killed.code, None, "{failpoint}");
        let rows = site.table().len();
        assert!(
            rows == days * 2 || rows == days * 2 + 8,
            "{failpoint}: {rows}"
        );
        assert!(failpoint != "publish.committed" || rows > days * 2);
        site.call("run", 0);
        days += 4;
        assert_eq!(
            site.statuses("history --last 99", 0),
            vec!["published"; days]
        );
        assert_eq!(
            site.rows("select count(*) from t where id = _load_id"),
            [(days * 2).to_string()]
        );
    }
    site.call("rollback t", 0);
    assert_eq!(
        (site.table().len(), site.differences("")),
        (days * 2 - 2, vec![])
    );
    assert_eq!(site.database.working_tables(), [""; 0]);
}

fn a_row_that_the_table_refuses_holds_only_its_own_file(site: &Site) {
    site.execute("create table t (id bigint check (id <> 3), qty bigint, _load_id bigint)");
    site.feed("append", DATED);
    deliver_days(site, 1..=5);
    let loads = site.loads("run", 3);
    let statuses: Vec<_> = loads.iter().map(|load| text(&load["status"])).collect();
    assert_eq!(
        statuses,
        ["published", "published", "held", "published", "published"]
    );
    mentions(&loads[2]["reason"], &["line 2"]);
    assert_eq!(site.table().len(), 8);
}

fn a_group_drops_what_a_killed_run_staged_for_any_of_its_files(site: &Site) {
    site.feed("append", DATED);
    deliver_days(site, 1..=1);
    site.call("run", 0);
    deliver_days(site, 3..=3);
    let killed = Ran::wait(site.start("run", "stage.finished=return(kill)"));
    assert_eq!(killed.code, None);
    deliver_days(site, 2..=2);
    assert_eq!(site.statuses("run", 0), ["published"; 2]);
    assert_eq!(site.database.working_tables(), [""; 0]);
}

fn a_later_file_cannot_satisfy_a_foreign_key_of_an_earlier_one(site: &Site) {
    site.execute(
        "create table t (id bigint primary key, qty bigint references t (id), _load_id bigint)",
    );
    site.feed("append", "");
    site.deliver("a.csv", "id,qty\n1,2\n");
    site.deliver("b.csv", "id,qty\n2,\n");
    assert_eq!(site.statuses("run", 3), ["held", "published"]);
}

#[test]
#[ignore = "needs PostgreSQL; scripts/test runs it"]
fn a_trigger_sees_one_file_at_a_time() {
    let site = Site::postgres();
    site.execute(
        "create table t (id bigint, qty bigint, _load_id bigint); create table seen (rows bigint);
        create function count_rows() returns trigger language plpgsql as
            'begin insert into seen select count(*) from added; return null; end';
        create trigger counts after insert on t referencing new table as added
            for each statement execute function count_rows()",
    );
    site.feed("append", DATED);
    deliver_days(&site, 1..=3);
    site.call("run", 0);
    assert_eq!(site.rows("select rows from seen"), ["2"; 3]);
}

#[test]
#[ignore = "needs PostgreSQL; scripts/test runs it"]
fn a_worker_that_has_lost_its_lock_reports_the_verdicts_of_the_one_that_took_it() {
    let site = Site::postgres();
    site.feed("append", DATED);
    deliver_days(&site, 1..=1);
    site.call("run", 0);
    deliver_days(&site, 2..=4);
    let mut frozen = site.start("run --json", "stage.finished=1*return(wait)");
    wait_for_failpoint(&mut frozen);
    let signal = |name| site.tool(&format!("kill -{name} {}", frozen.id()));
    signal("STOP");
    let check = "checks = [{ kind = 'sum', column = 'id', max = 4 }]";
    site.feed("append", &format!("{DATED}\n{check}"));
    let second = Ran::of(&mut site.command("run"));
    signal("CONT");
    second.exits(3);
    let woken = Ran::wait(frozen);
    assert_ne!(woken.code, Some(0), "{}", woken.stdout);
    assert_eq!(site.table().len(), 4);
}

/// Returns a file that is usually good, and otherwise has one of the faults that end a group.
fn random_file(rng: &mut fastrand::Rng, number: usize) -> (String, Vec<u8>) {
    let (day, shop) = (1 + rng.usize(..28), rng.usize(..9));
    let rows = |qty: usize| generated("id,qty", 10, |n| format!("{},{qty}", number * 10 + n));
    let content = match rng.u8(..24) {
        0 => A.to_owned(),
        1 => "id,qty\n".to_owned(),
        2 => rows(10) + "1,x\n",
        3 => rows(10) + "1,x\n2,y\n",
        4 => rows(90),
        5 => rows(10).replace('\n', ",more\n"),
        6 => "other,columns\n1,2\n".to_owned(),
        _ => rows(10 + rng.usize(..2)),
    };
    let prefix = ["t_0", "t_1", "all"][shop % 3];
    let name = format!("{prefix}_2026{:02}{day:02}", 1 + shop / 3);
    match rng.u8(..8) {
        0 => (name + ".csv.gz", gzipped(content)),
        _ => (name + ".csv", content.into_bytes()),
    }
}

/// A process that follows the feed makes it publish each file alone.
fn each_file_gets_the_verdict_and_the_record_that_it_would_get_alone(site: &Site) {
    let alone = &match site.database {
        Database::Sqlite(_) => Site::new(),
        _ => Site::postgres(),
    };
    alone.process("p", "after = 't'\nsql = 'select 1'");
    let contract = "files.pattern = ['t_{shop}_{%Y%m%d}.csv*', 'all_{%Y%m%d}.csv*']\n\
        files.on_resend = 'replace'\nrejects.max = 1\n\
        checks = [{ kind = 'sum', column = 'qty', max_change = '50%' }, { kind = 'rows', max_change = '5%', severity = 'warn' }]";
    let mut rng = fastrand::Rng::with_seed(20);
    for round in 0..3 {
        let files: Vec<_> = (0..50)
            .map(|n| random_file(&mut rng, round * 50 + n))
            .collect();
        let reports = [site, alone].map(|site| {
            site.feed("append", contract);
            for (name, content) in &files {
                site.deliver(name, content);
            }
            site.loads("run --now 2026-06-01T06:00:00Z", 3)
        });
        assert_eq!(reports[0].len(), reports[1].len());
        for (grouped, single) in reports[0].iter().zip(&reports[1]) {
            assert_eq!(grouped, single);
        }
    }
    for query in [
        "select id, qty, _load_id from t order by 1, 2, 3",
        "select id, status, reason, reason_code, warnings, effect, as_read, content_sha256, displaced_by, \
        published_order, verdict_order, finished_at, case when undo is null then 0 else 1 end from _loadgate_loads order by id",
        "select load_id, number, name, passed, detail, figures from _loadgate_checks order by 1, 2",
        "select load_id, line, reason from _loadgate_rejects order by 1, 2",
        "select load_id, message from _loadgate_trace where step = 'load' order by id",
    ] {
        assert_eq!(site.rows(query), alone.rows(query), "{query}");
    }
}

#[test]
fn a_file_of_another_pattern_in_the_backlog_counts_as_a_duplicate_and_for_checks() {
    let site = Site::new();
    let contract = "files.pattern = ['t_{shop}.csv', 'u*']
        checks = [{ kind = 'sum', column = 'qty', max_change = '50%' }]";
    site.feed("append", contract);
    site.send("t_a.csv", "id,qty\n0,10\n", "published");
    site.deliver("t_b.csv", "id,qty\n1,11\n");
    site.deliver("u1.csv.gz", gzipped("id,qty\n1,11\n"));
    for command in ["run --dry-run", "run"] {
        assert_eq!(site.statuses(command, 0), ["published", "skipped"]);
    }
    for (name, qty, time) in [("u2.csv", 12, "01"), ("t_c.csv", 9000, "02")] {
        site.deliver(name, format!("id,qty\n2,{qty}\n"));
        site.set_modified(
            &format!("inbox/{name}"),
            &format!("2026-03-{time}T00:00:00Z"),
        );
    }
    for command in ["run --dry-run", "run"] {
        assert_eq!(site.statuses(command, 3), ["published", "held"]);
    }
}
