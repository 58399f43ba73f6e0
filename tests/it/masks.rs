//! The clear value of a masked or ignored column is only in the archive.

use crate::support::*;

on_every_destination!(
    #[ignore = "slow; scripts/test runs it"]
    a_planted_value_is_in_no_table_message_alert_or_page,
    a_new_mask_holds_the_load_until_a_replay_has_masked_the_earlier_rows,
);

const PLANTED: &str = "77413";

fn set_key(site: &Site, key: &str) {
    site.write("key", key);
    let mut command = site.command("secret set KEY");
    command.stdin(fs_err::File::open(site.path("key")).unwrap().into_file());
    Ran::of(&mut command).exits(0);
}

fn a_planted_value_is_in_no_table_message_alert_or_page(site: &Site) {
    let settings = "[masking]\nkey = '${KEY}'\n[[alerts]]\ncommand = ['sh', '-c', 'cat >> told']";
    site.settings(settings);
    set_key(site, "a long random phrase");
    site.feed(
        "upsert",
        "table.key = 'email'
        files.in_order = false
        [columns]
        id = 'integer'
        email = { type = 'text', mask = 'hash', matches = '@' }
        card = { type = 'integer', mask = 'last4', max = 8000000000 }
        name = { type = 'text', mask = 'redact' }
        pin = { type = 'integer', ignore = true }
        small = { type = 'decimal(2,0)', expr = 'case when id = 7 then pin end' }
        [[checks]]
        kind = 'sum'
        column = 'id'
        by = ['email', 'name']
        max = 10
        [[checks]]
        kind = 'sql'
        query = 'select * from {new} where id = 11'",
    );
    let good = "1,77413a@x.example,7741301234,N77413,77413";
    let header = "id,email,card,name,pin";
    let rejected = [
        "x,77413b@x.example,7741301234,N77413,77413",
        "2,77413c,7741301234,N77413,77413",
        "3,77413d@x.example,9774130000,N77413,77413",
        "4,77413e@x.example,77413x0000,N77413,77413x",
        "5,77413f@x.example,7741301234,N77413,77413,77413",
        "6,77413f@x.example",
        "7,77413g@x.example,7741301234,N77413,77413",
        good,
        good,
    ];
    let files = [
        format!("{header}\n{good}\n"),
        format!("{header}\n{}\n", rejected.join("\n")),
        format!("{header}\n1{good}\n"),
        format!("{good}\n{good}\n"),
        format!("{header}\n8,\"77413h@x.example,7741301234,N77413,77413\n"),
    ];
    let mut seen = String::new();
    let mut watch = |args: &str| {
        let ran = Ran::of(&mut site.command(args));
        seen += &(ran.stdout + &ran.stderr);
    };
    for (number, file) in (1..).zip(&files) {
        site.deliver(&format!("{number}.csv"), file);
        watch(&format!("validate inbox/{number}.csv --feed t"));
        for args in ["run --dry-run --json", "run -v", &format!("show {number}")] {
            watch(args);
        }
    }
    for args in [
        "history --json",
        "status",
        "status --json",
        "trace",
        "verify --deep",
    ] {
        watch(args);
    }
    assert_eq!(
        site.statuses("history", 0)[..4],
        ["published", "held", "held", "refused"]
    );
    assert_eq!(
        site.rows("select card, name, length(email) from t"),
        ["******1234|***|64"]
    );

    let token = site.token("ops --admin");
    let served = site.serve(settings);
    let pages =
        "/ /feeds/t /feeds/t/edit /trace /loads/1 /loads/2 /loads/3 /loads/4 /api/v1/loads/2";
    for page in pages.split(' ') {
        let (status, body) = answer(served.request(&format!("GET {page}")).bearer_auth(&token));
        assert_eq!(status, 200, "{page}");
        seen += &body.to_string();
    }
    seen += &served.log();
    drop(served);
    seen += &(site.stored_text() + &fs_err::read_to_string(site.path("told")).unwrap());
    // Hashes and times have digits of their own.
    let by_chance = regex::Regex::new(r"[0-9a-f]{16,}|:\d\d\.\d+").unwrap();
    let seen = by_chance.replace_all(&seen, "");
    if let Some(at) = seen.find(PLANTED) {
        panic!(
            "{}",
            String::from_utf8_lossy(&seen.as_bytes()[at.saturating_sub(300)..at + 50])
        );
    }
    mentions(site.call("rejects 2", 0).stdout, &["77413b@x.example"]);
}

fn a_new_mask_holds_the_load_until_a_replay_has_masked_the_earlier_rows(site: &Site) {
    site.settings("[masking]\nkey = '${KEY}'");
    set_key(site, "a long random phrase");
    let contract = |mask| {
        format!("table.key = 'id'\ncolumns = {{ id = 'integer', qty = {{ type = 'text'{mask} }} }}")
    };
    site.feed("upsert", &contract(""));
    site.send("a.csv", "id,qty\n1,Quenington\n", "published");
    site.send("b.csv", "id,qty\n1,Quorn\n", "published");
    site.feed("upsert", &contract(", mask = 'hash'"));
    let load = site.send("c.csv", "id,qty\n2,Quorn\n", "held");
    mentions(
        &load["reason"],
        &["qty under another mask", "loadgate replay t"],
    );
    site.call("replay t", 0);
    site.call("approve 3 --reason replayed", 0);
    assert_eq!(
        site.rows("select count(distinct qty), min(length(qty)) from t"),
        ["1|64"]
    );
    for table in site.database.kept_tables() {
        let table = site.database.working_table(&table);
        assert!(
            !site
                .rows(&format!("select * from {table}"))
                .concat()
                .contains("Qu")
        );
    }
    set_key(site, "another long random phrase");
    site.send("d.csv", "id,qty\n3,Quorn\n", "held");
}

#[test]
fn a_reject_hides_a_masked_value_that_lies_inside_an_ignored_one() {
    let site = Site::new();
    let contract = "files.pattern = '*.jsonl'\n[columns]\nid = 'integer'
        card = { type = 'json', ignore = true }
        last = { type = 'text', path = 'card.number', mask = 'last4' }";
    site.feed("append", contract);
    let row = r#"{"id":"x","card":{"number":"4111111111111234"}}"#;
    let held = site.send("a.jsonl", format!("{row}\n"), "held");
    assert_eq!(held["rejects"][0]["row"], r#"{"id":"x","card":***}"#);
}
