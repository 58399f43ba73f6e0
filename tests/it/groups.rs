//! A backlog of small files is published in groups, with the result that each would have alone.

use crate::support::*;

on_every_destination!(
    a_kill_leaves_all_of_a_group_or_none;
    with_transactions:
    a_row_that_the_table_refuses_holds_only_its_own_file;
    with_ledger:
    each_file_gets_the_verdict_and_the_record_that_it_would_get_alone,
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
    let name = format!("t_{}_2026{:02}{day:02}", shop % 2, 1 + shop / 2);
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
    let contract = "files.pattern = 't_{shop}_{%Y%m%d}.csv*'\nfiles.on_resend = 'replace'\nrejects.max = 1\n\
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
