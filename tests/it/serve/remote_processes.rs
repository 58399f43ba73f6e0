//! Remote processes.

use crate::support::*;

on_ledger_databases!(a_worker_runs_its_own_command_and_reports);

fn a_worker_runs_its_own_command_and_reports(site: &Site) {
    site.feed("append", "");
    site.write(
        "processes/cube.toml",
        "after = 't'\nremote = 'acme'\nretries = 1",
    );
    site.write(
        "processes/then.toml",
        "after = 'cube'\nsql = 'delete from t where id = 1'",
    );
    let script =
        "echo loads $LOADGATE_LOAD_IDS $LOADGATE_TOKEN; mkdir tried 2>/dev/null && exit 4; true";
    site.write(
        "far/processes/cube.toml",
        format!("command = ['sh', '-c', '{script}']"),
    );
    let served = site.serve("");
    assert_eq!(served.call("-C far process work --once", 0).stdout, "");
    served.put("a.csv", A);
    let stranger = Ran::of(
        served
            .client("-C far process work --once")
            .env("LOADGATE_TOKEN", site.token("other")),
    );
    mentions(stranger.exits(2).stderr, &["remote = \"other\""]);
    let ran = served.call("-C far process work --once", 1);
    mentions(ran.stdout + &ran.stderr, &["status: 4", "cube succeeded"]);
    eventually(|| site.table() == ["2|7"]);
    mentions(
        site.call("trace", 0).stdout,
        &["loads 1 ***", "will be tried again"],
    );
}

#[test]
fn a_silent_workers_claim_expires_and_its_late_report_is_refused() {
    let site = Site::new();
    site.write("processes/cube.toml", "remote = 'acme'");
    let served = site.serve("");
    mentions(
        site.call("process run cube", 0).stdout,
        &["waiting for acme"],
    );
    let claim = || {
        answer(
            served
                .as_acme("POST /api/v1/claims")
                .json(&serde_json::json!({ "processes": ["cube"] })),
        )
        .1
    };
    let first = claim();
    let mut second = claim();
    assert!(second.is_null());
    eventually(|| {
        std::thread::sleep(std::time::Duration::from_millis(500));
        second = claim();
        !second.is_null()
    });
    assert_eq!(first["run_id"], second["run_id"]);
    let report = |claim: &serde_json::Value| {
        answer(
            served
                .as_acme(&format!(
                    "POST /api/v1/claims/cube/{}",
                    text(&claim["claim"])
                ))
                .body("{}"),
        )
        .0
    };
    assert_eq!([&first, &second, &second].map(report), [409, 200, 200]);
}
