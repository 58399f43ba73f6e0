//! What the commands print, and what they leave alone.

use crate::support::*;

#[test]
fn a_run_ends_with_a_table_and_says_what_to_do_about_trouble() {
    let site = Site::new();
    site.feed("append", DATED);
    site.deliver("t_20260301.csv", A);
    site.deliver("t_20260302.csv", "id,qty\n3,\u{1b}[2J\n4,1\n");
    let ran = site.call("run --now 2026-03-02T06:00", 3);
    assert_eq!(
        ran.stdout,
        "load  table  file            status     read  loaded  dropped  rejected\n   \
            1  t      t_20260301.csv  published     2       2        0         0\n   \
            2  t      t_20260302.csv  held          2       1        0         1\n\
         1 published, 1 held; 2 rows loaded.\n"
    );
    mentions(
        &ran.stderr,
        &[
            "held: t_20260302.csv",
            "line 2, column qty, value \"\\u{1b}[2J\"",
            "loadgate rejects 2",
        ],
    );
    assert_eq!(site.call("run", 0).stdout, "Nothing new.\n");
    assert_eq!(site.call("run -q", 0).stdout, "");
    mentions(
        site.call("show 2", 0).stdout,
        &[
            "2 read = 1 staged + 0 dropped + 1 rejected",
            "_loadgate_stage_2",
            "2026-03-02 06:00",
        ],
    );
    mentions(
        site.call("status", 0).stdout,
        &["held", "t_20260301.csv", "loadgate show 2"],
    );
    assert_eq!(site.call("history t --last 1", 0).stdout.lines().count(), 2);
    site.call("show 9", 2);
    mentions(&site.json("history tt", 2)["errors"], &["feeds/tt.toml"]);
}

#[test]
fn status_history_and_validate_write_nothing() {
    let site = Site::new();
    site.feed("replace", "");
    site.write("x.csv", "id,qty\n1,x\n");
    site.write("y.csv", A);
    let before = site.files("");
    assert_eq!(
        counts(&site.one("validate x.csv --feed feeds/t.toml", "x.csv", "held")),
        [1, 0, 0, 1]
    );
    site.one("validate y.csv --feed t", "y.csv", "published");
    site.call("validate", 0);
    assert_eq!(
        (site.state(), site.loads("history", 0)),
        ("waiting".into(), vec![])
    );
    assert_eq!(site.files(""), before);

    let loaded = site.one("load y.csv --feed t", "y.csv", "published");
    assert_eq!(
        site.one("validate y.csv --feed t", "y.csv", "skipped")["sha256"],
        loaded["sha256"]
    );
}

#[test]
fn init_writes_a_contract_that_loads_its_sample_and_the_next_day() {
    let site = Site::new();
    let header = "Item ID;Price ($);Price (%);;Due";
    site.write(
        "stock_2026-03-01.csv",
        format!("{header}\n007;1,5;2;x;25/03/2026\n"),
    );
    site.call("init t stock_2026-03-01.csv --mode upsert --key item_id", 0);
    mentions(
        site.call("init t stock_2026-03-01.csv", 2).stderr,
        &["exists"],
    );
    site.call("load stock_2026-03-01.csv --feed t", 0);
    let next = site.load(
        "stock_2026-03-02.csv",
        "Item ID;Price (%);Price ($);;Due\n008;3;1,234;y;01/04/2026\n",
        "--feed t",
        "published",
    );
    assert_eq!(next["file_date"], "2026-03-02");
    assert_eq!(
        site.rows("select * from t"),
        ["007|1.5|2|x|2026-03-25|1", "008|1.234|3|y|2026-04-01|2"]
    );
}

#[test]
fn rejects_lists_every_one_as_delivered_and_safe_for_a_spreadsheet() {
    let site = Site::new();
    site.feed("replace", "");
    let load = site.send(
        "a.csv",
        generated("id,qty", 10_050, |n| format!("=1+{n},\"a,b\"")),
        "held",
    );
    assert_eq!(
        (
            reject_lines(&load).len(),
            site.rows("select count(*) from loadgate_rejects")
        ),
        (20, vec!["10000".into()])
    );
    let listed = site.call("rejects 1", 0).stdout;
    assert_eq!(listed.lines().count(), 10_051);
    mentions(
        listed.lines().last().unwrap(),
        &["a.csv,10051,id,'=1+10049,", "\"'=1+10049,\"\"a,b\"\"\""],
    );
    assert_eq!(
        site.json("rejects 1", 0)["rejects"][10_049]["row"],
        "=1+10049,\"a,b\""
    );
}

#[test]
fn completions_and_schemas_are_printed() {
    let site = Site::new();
    mentions(site.call("completions bash", 0).stdout, &["--skip-footer"]);
    let schema: serde_json::Value =
        serde_json::from_str(&site.call("schema contract", 0).stdout).unwrap();
    assert_eq!(schema["required"], serde_json::json!(["files", "table"]));
}

#[test]
#[cfg(target_os = "linux")]
fn a_result_that_cannot_be_written_fails_the_command() {
    let full = fs_err::File::create("/dev/full").unwrap().into_parts().0;
    let ran = Ran::of(Site::new().command("schema contract").stdout(full));
    mentions(ran.exits(1).stderr, &["cannot write the result"]);
}

#[test]
fn each_command_gets_a_man_page() {
    let site = Site::new();
    site.call("man pages", 0);
    let page = fs_err::read_to_string(site.path("pages/loadgate-rollback.1")).unwrap();
    mentions(page, &[".SH SYNOPSIS", "force"]);
}

#[test]
fn a_named_file_that_waits_behind_a_held_one_is_not_reported_as_done() {
    let site = Site::new();
    site.feed("upsert", &format!("{DATED}\ntable.key = 'id'"));
    site.send("t_20260301.csv", "id,qty\n1,x\n", "held");
    site.write("t_20260302.csv", B);
    for _ in 0..2 {
        let ran = site.call("load t_20260302.csv --feed t", 3);
        mentions(ran.stderr, &["t_20260302.csv is not loaded yet"]);
    }
}

#[test]
fn a_request_that_could_find_nothing_is_an_error() {
    let site = Site::new();
    site.feed(
        "replace",
        "columns = { id = { ignore = true }, day = { meta = 'file_date' } }",
    );
    site.send("a.csv", "id\n1\n", "published");
    site.write("b.csv", "id\n2\n");
    mentions(
        site.call("diff b.csv --feed t", 2).stderr,
        &["no column of data"],
    );
    let erase = "erase t --where id=1 --where id=2 --reason asked --yes";
    mentions(site.call(erase, 2).stderr, &["id is given twice"]);
}
