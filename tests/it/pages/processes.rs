//! Running a process from its card.

use super::{Admin, hidden_field, lacks};
use crate::support::*;

on_ledger_databases!(a_double_click_runs_a_process_and_its_follower_once);

fn command(script: &str) -> String {
    format!("command = ['sh', '-c', {}]", toml::Value::from(script))
}

fn log(site: &Site) -> String {
    fs_err::read_to_string(site.path("log")).unwrap_or_default()
}

fn a_double_click_runs_a_process_and_its_follower_once(site: &Site) {
    site.process("first", &command("echo first >> log"));
    site.process(
        "second",
        &format!("after = 'first'\n{}", command("echo second >> log")),
    );
    let admin = Admin::of(site);
    let after = hidden_field(&admin.page("/processes"), "after");
    let (_, address) = admin.post_twice("/processes/first/run", &[("after", &after)]);
    eventually(|| admin.read(&address).contains("second ✓ succeeded"));
    admin.post("/processes/first/run", &[("after", &after)]);
    mentions(
        admin.read(&address),
        &["first ✓ succeeded Trace Run now Its last run succeeded"],
    );
    assert_eq!(log(site), "first\nsecond\n");
}

#[test]
fn a_queued_run_shows_outlives_a_restart_and_has_the_latest_edit() {
    let site = Site::new();
    site.process(
        "slow",
        &command("touch started; until [ -e go ]; do sleep 0.05; done"),
    );
    site.process("report", &command("echo old >> log"));
    let mut admin = Admin::of(&site);
    let ask = |admin: &Admin, name: &str| admin.post(&format!("/processes/{name}/run"), &[]);
    ask(&admin, "slow");
    eventually(|| site.path("started").exists());
    site.process("report", &command("echo edited >> log"));
    let (_, address) = ask(&admin, "report");
    mentions(admin.read(&address), &["report › queued", "It is queued"]);
    admin.served.kill();
    site.write("go", "");
    admin.served.start("");
    eventually(|| admin.read("/processes").contains("report ✓ succeeded"));

    site.process("report", "comand = 1");
    let (status, page) = ask(&admin, "report");
    assert_eq!(status, 422);
    mentions(page, &["was not run, because its file is now wrong"]);
    assert_eq!(log(&site), "edited\n");
}

#[test]
fn the_output_is_the_last_trys_whole_and_plain_and_is_in_its_files_trace() {
    let site = Site::new();
    site.feed("append", "");
    let noisy = r"seq 3000; printf '\033[31mno printer\033[0m\n'; exit 1";
    let long_name = "monthly_sales_summary_for_the_northern_region";
    site.process(long_name, &format!("after = 't'\n{}", command(noisy)));
    site.process(
        "retried",
        &format!(
            "after = 't'\nretries = 1\n{}",
            command("if mkdir tried 2>&-; then echo first try; exit 1; fi")
        ),
    );
    site.deliver("a.csv", A);
    site.call("run", 1);
    let admin = Admin::of(&site);
    let page = admin.read("/processes");
    mentions(
        &page,
        &[
            "3000 no printer",
            &format!("{long_name} × process, failed"),
            "retried ✓ succeeded",
        ],
    );
    lacks(page, &["[31m", "first try"]);
    mentions(
        admin.read("/trace?load=1"),
        &["3000 no printer", "retried succeeded"],
    );
}
