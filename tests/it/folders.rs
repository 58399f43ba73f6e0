//! Folders and archives as tables, with no contract.

use crate::support::*;

on_ledger_databases!(
    row_numbers_can_be_the_key,
    another_file_can_give_the_columns
);

fn row_numbers_can_be_the_key(site: &Site) {
    site.write("in/a.csv", A);
    site.write("in/b.csv", B);
    let load = || site.call("load in --table t --row-numbers --key row_number", 0);
    load();
    site.write("in/b.csv", "id,qty\n9,9\n");
    load();
    assert_eq!(
        site.rows("select row_number, id from t order by 1"),
        ["1|1", "2|2", "3|9"]
    );
}

fn another_file_can_give_the_columns(site: &Site) {
    site.write("model.csv", "Code,Qty\n007,\n");
    let load = site.load(
        "a.csv",
        "qty,extra,code\n5,x,12\n",
        "--table t --like model.csv",
        "published",
    );
    mentions(&load["warnings"], &["extra"]);
    assert_eq!(
        site.rows("select code || 'x', qty + 1, * from t"),
        ["12x|6|12|5|1"]
    );
}

fn tables(site: &Site, flags: &str) -> Vec<String> {
    let loads = site.loads(&format!("validate in {flags}"), 0);
    loads.iter().map(|load| text(&load["table"])).collect()
}

#[test]
fn files_and_members_are_chosen_alike_and_name_their_tables() {
    let site = Site::new();
    let a = A.as_bytes();
    site.write(
        "in/all.zip",
        zipped(&[("x/North.csv", a), ("south.dat", a), ("WEST", a)]),
    );
    site.write("in/bare", A);
    site.write("in/book.xlsx", book([sheet("Sheet1", (0, 0), A)]));
    site.write("in/plain.csv.gz", gzipped(A));
    assert_eq!(tables(&site, ""), ["north", "book", "plain"]);
    assert_eq!(
        tables(&site, "--keep-extension --exclude xlsx"),
        ["north_csv", "plain_csv_gz"]
    );
    assert_eq!(
        tables(&site, "--include zip,NOEXT,s*"),
        ["west", "south", "bare"]
    );
    assert_eq!(
        tables(&site, "--include zip,dat,csv --exclude north*"),
        ["south", "plain"]
    );
    mentions(
        &site.loads("load in/all.zip", 0)[0]["warnings"],
        &["south.dat", "WEST"],
    );
    assert_eq!(site.rows("select count(*) from north"), ["2"]);
}

#[test]
fn init_reads_the_date_in_a_name() {
    let cases = [
        ("s_20260314_093000.csv", "s_{%Y%m%d_%H%M%S}*.csv"),
        ("s-14Mar2026.csv", "s-{%d%b%Y}*.csv"),
        ("s_2026-03.csv", "s_{%Y-%m}*.csv"),
        ("s_14.03.2026_v2.csv", "s_{%d.%m.%Y}*.csv"),
        ("s_01-02-2026.csv", "s_*.csv"),
        ("s_20260314093000123.csv", "s_{%Y%m%d%H%M%S}*.csv"),
        ("s_12345678_20260314.csv.gz", "s_12345678_{%Y%m%d}*.csv.gz"),
    ];
    for (name, pattern) in cases {
        let site = Site::new();
        site.write(name, A);
        site.call(&format!("init t {name}"), 0);
        mentions(
            fs_err::read_to_string(site.path("feeds/t.toml")).unwrap(),
            &[&format!("pattern = \"{pattern}\"")],
        );
    }
}
