//! A dry run predicts the run, for every file of a backlog.

use fastrand::Rng;
use serde_json::Value;

use crate::support::*;

on_every_destination!(; with_transactions: a_dry_run_predicts_the_run_on_random_backlogs);

const CONTRACTS: [(&str, &str); 6] = [
    ("replace", ""),
    ("replace", "files.in_order = true"),
    ("append", ""),
    ("append", "files.on_resend = 'replace'"),
    ("upsert", "table.key = 'id'"),
    ("replace_by", "table.by = 'id'"),
];

/// Delivers a file for one of a few days. The same content often comes again, and some is bad.
fn deliver_random_file(site: &Site, rng: &mut Rng, feed: &str, number: usize) {
    let content = match rng.u8(..8) {
        0 => "id,qty\n1,x\n".to_owned(),
        1 => "other,columns\n1,1\n".to_owned(),
        _ => {
            let first = rng.usize(..2);
            generated("id,qty", rng.usize(1..4), |row| {
                format!("{},1", first + row)
            })
        }
    };
    let day = rng.u8(1..6);
    site.deliver(&format!("{feed}_2026030{day}_{number:02}.csv"), content);
}

/// Returns a command's exit code, and the verdict on each load that it does not leave pending.
fn verdicts(site: &Site, args: &str) -> (Option<i32>, Vec<String>) {
    let ran = Ran::of(&mut site.command(&format!("{args} --json")));
    let report: Value = serde_json::from_str(&ran.stdout).unwrap();
    let keys = [
        "file",
        "status",
        "reason_code",
        "rows_loaded",
        "rows_rejected",
    ];
    let verdict = |load: &Value| keys.map(|key| text(&load[key])).join(" ");
    let mut verdicts: Vec<_> = report["loads"]
        .as_array()
        .unwrap()
        .iter()
        .filter(|load| load["status"] != "pending")
        .map(verdict)
        .collect();
    verdicts.sort();
    (ran.code, verdicts)
}

fn a_dry_run_predicts_the_run_on_random_backlogs(site: &Site) {
    for (seed, (mode, keys)) in (0..).zip(CONTRACTS.repeat(2)) {
        let feed = format!("f{seed}");
        let pattern = format!("files.pattern = '{feed}_{{%Y%m%d}}*.csv'");
        let check = "checks = [{ kind = 'rows', max_change = '100%' }]";
        site.named_feed(&feed, mode, &format!("{pattern}\n{keys}\n{check}"));
        let mut rng = Rng::with_seed(seed);
        for round in 0..3 {
            for number in 0..4 {
                deliver_random_file(site, &mut rng, &feed, round * 4 + number);
            }
            let predicted = verdicts(site, &format!("run {feed} --dry-run"));
            assert!(round > 0 || !predicted.1.is_empty());
            assert_eq!(
                predicted,
                verdicts(site, &format!("run {feed}")),
                "{mode} {keys}, seed {seed}, round {round}"
            );
        }
    }
}

#[test]
fn a_dry_run_holds_later_files_to_the_columns_that_the_first_would_give_the_table() {
    let site = Site::new();
    let contract = "files = { pattern = '*.csv', quiet_seconds = 0 }\ntable.mode = 'append'";
    site.write("feeds/t.toml", contract);
    site.deliver("a.csv", "id,qty,note\n1,2,a\n");
    site.deliver("b.csv", "id,qty\n2,3\n");
    for command in ["run --dry-run", "run"] {
        assert_eq!(site.statuses(command, 3), ["published", "refused"]);
    }
}
