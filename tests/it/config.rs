//! A mistake in the configuration exits 2 and points at its line.

use crate::support::*;

#[test]
fn each_mistake_is_named_at_its_line() {
    let cases = [
        (
            "replace",
            "format.delimeter = ';'",
            "did you mean `delimiter`",
        ),
        (
            "replace",
            "columns.id = { typ = 'integer' }",
            "did you mean `type`",
        ),
        ("replace", "columns.id = 'integr'", "did you mean `integer`"),
        (
            "replace",
            "columns.id = { type = 'integer', default = 'x' }",
            "not a value of integer",
        ),
        (
            "replace",
            "columns.id = { type = 'date', format = '%d/%m' }",
            "needs a year",
        ),
        (
            "replace",
            "columns = { id = 'text', r = { meta = 'region' } }",
            "not in every pattern",
        ),
        ("replace", "table.key = ['idd']", "did you mean `id`"),
        ("replace", "table.name = 'loadgate_loads'", "reserved"),
        (
            "replace",
            "files.on_resend = 'replase'",
            "did you mean `replace`",
        ),
        ("replace", "files.source = 'erp'", "no [sources.erp]"),
        (
            "replace",
            "files.after_load = { move = '../out' }",
            "below the source",
        ),
        (
            "replace",
            "files.max_age_days = { mondy = 1 }",
            "did you mean `monday`",
        ),
        ("replace", "format.encoding = 'ebcdic'", "WHATWG"),
        ("replace", "rejects.max = 'few'", "percentage"),
        ("append", "files.pattern = 'a_{%Y.csv'", "never closed"),
        ("append", "table.by = 'id'", "replace_by"),
    ];
    let site = Site::new();
    for (mode, line, cause) in cases {
        site.feed(mode, line);
        let number = fs_err::read_to_string(site.path("feeds/t.toml"))
            .unwrap()
            .lines()
            .count();
        mentions(
            site.call("validate", 2).stderr,
            &[&format!("feeds/t.toml, line {number}:"), line, cause],
        );
    }
}

#[test]
fn replace_is_an_error_where_series_or_feeds_would_erase_each_other() {
    let site = Site::new();
    site.feed("replace", "files.pattern = 't_{region}.csv'");
    mentions(site.call("validate", 2).stderr, &["region", "replace_by"]);
    site.feed("replace", "");
    site.named_feed("u", "append", "table.name = 'T'");
    mentions(
        site.call("validate", 2).stderr,
        &["feeds/t.toml", "feeds/u.toml", "erase"],
    );
}

#[test]
fn a_mistake_in_the_settings_does_not_show_a_password() {
    let site = Site::new();
    site.write(
        "loadgate.toml",
        "[destination]\nuri = 'postgres://me:hush@db/w'\n",
    );
    let stderr = site.call("run", 2).stderr;
    mentions(&stderr, &["loadgate.toml, line 2", "`url`"]);
    site.write("loadgate.toml", "destination.url = 'oracle://me:hush@db/w'");
    assert!(!(stderr + &site.call("validate", 2).stderr).contains("hush"));
}

#[test]
fn a_link_that_leads_nowhere_is_not_taken_for_an_absent_file() {
    for name in ["loadgate.toml", "feeds"] {
        let site = Site::new();
        fs_err::os::unix::fs::symlink("nowhere", site.path(name)).unwrap();
        let ran = Ran::of(&mut site.command("run"));
        assert_ne!(ran.code, Some(0));
        mentions(ran.stderr, &[name]);
    }
}

#[test]
fn an_error_in_the_settings_never_shows_its_line() {
    let site = Site::new();
    site.settings("[decrypt]\npasswords = [\n'one'\n'hunter2'\n]");
    let ran = site.call("validate", 2);
    mentions(&ran.stderr, &["loadgate.toml, line 5"]);
    assert!(!ran.stderr.contains("hunter2"), "{}", ran.stderr);
}
