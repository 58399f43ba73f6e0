//! `load` infers the columns of a file that has no contract.

use crate::support::*;

on_every_destination!(
    a_table_mirrors_its_files,
    a_column_widens_when_a_later_file_needs_it,
    mode_and_key_flags_override_the_default_mode,
    another_owners_table_needs_an_explicit_mode,
);

fn a_table_mirrors_its_files(site: &Site) {
    site.write("in/1.csv", "PartNo,Branch\n1,0042\n");
    site.write("in/2.TXT", "PartNo,Branch,Sold\n2,0107,45\n");
    site.write("in/old/3.csv", "PartNo,Branch\n3,0001\n");
    site.write("in/readme.pdf", "%PDF-1.4");
    let rows = || site.rows("select part_no, branch from t order by 1");
    mentions(
        &site.loads("load in --table t", 0)[1]["warnings"],
        &["Sold"],
    );
    assert_eq!(rows(), ["1|0042", "2|0107"]);
    site.write("in/1.csv", "PartNo,Branch\n4,0009\n");
    assert_eq!(
        site.statuses("load ./in/ --table t --recursive", 0),
        ["published", "skipped", "published"]
    );
    assert_eq!(rows(), ["2|0107", "3|0001", "4|0009"]);
    site.execute("drop table t");
    site.call("load in --table t --include csv", 0);
    assert_eq!(rows(), ["4|0009"]);
}

fn a_column_widens_when_a_later_file_needs_it(site: &Site) {
    site.load(
        "a.csv",
        "code,qty,at\n12,5,2026-03-01\n",
        "--table t",
        "published",
    );
    let load = site.load(
        "b.csv",
        "code,qty,at\n007,1.5,2026-03-02 10:00\n",
        "--table t",
        "published",
    );
    mentions(
        &load["warnings"],
        &["code is widened from integer to text", "qty", "timestamp"],
    );
    assert_eq!(
        site.rows(r#"select code, qty, "at" from t order by 3"#),
        ["12|5|2026-03-01 00:00:00", "007|1.5|2026-03-02 10:00:00"]
    );
}

fn mode_and_key_flags_override_the_default_mode(site: &Site) {
    site.load("a.csv", A, "--table t --key id", "published");
    site.load("b.csv", B, "--table t --key id", "published");
    assert_eq!(site.table(), ["1|5", "2|8", "3|9"]);
    site.write("c.csv", "qty,id\n1,9\n");
    assert_eq!(
        site.statuses("load a.csv c.csv --table t --mode replace", 0),
        ["published"]
    );
    assert_eq!(site.table(), ["1|5", "2|7", "9|1"]);
    site.load("b.csv", B, "--table t --mode replace", "published");
    assert_eq!(site.table(), ["2|8", "3|9"]);
}

fn another_owners_table_needs_an_explicit_mode(site: &Site) {
    site.execute("create table mine (id integer, qty text)");
    site.write("mine.csv", A);
    mentions(site.call("load mine.csv", 2).stderr, &["--mode"]);
    site.call("load mine.csv --mode append", 0);
    assert_eq!(site.rows("select * from mine"), ["1|5", "2|7"]);
    site.feed("append", "");
    mentions(
        site.call("load mine.csv --table t --mode replace", 2)
            .stderr,
        &["--feed t"],
    );
}

#[test]
fn types_are_those_that_fit_every_row() {
    let cases = [
        ("1", "-2", "integer|-2"),
        ("1", "2.50", "real|2.5"),
        ("1", "0042", "text|0042"),
        ("1", "+442079460000", "text|+442079460000"),
        ("1", "12E5", "text|12E5"),
        ("1", "123456789012345678901", "text|123456789012345678901"),
        ("0.5", "0.1234567890123456", "real|0.1234567890123456"),
        ("true", "FALSE", "integer|0"),
        ("true", "no", "text|no"),
        ("2026-03-01", "25/03/2026", "text|2026-03-25"),
        ("2026-03-01", "01/02/2026", "text|01/02/2026"),
        ("2026-03-01", "2026-03-01T10:00", "text|2026-03-01 10:00:00"),
        ("", "7", "integer|7"),
        ("192.168.100.200", "192.168.100.201", "text|192.168.100.201"),
    ];
    let site = Site::new();
    let header = (0..cases.len())
        .map(|n| format!("c{n}"))
        .collect::<Vec<_>>()
        .join(",");
    let (usual, last): (Vec<_>, Vec<_>) = cases.iter().map(|case| (case.0, case.1)).unzip();
    let file =
        |rows, last: &[&str]| generated(&header, rows, |_| usual.join(",")) + &last.join(",");
    site.load("small.csv", file(1, &last), "", "published");
    for (index, (_, value, expected)) in cases.iter().enumerate() {
        // A single value that comes after the sampled rows must still change the inferred type.
        let mut late = usual.clone();
        late[index] = value;
        site.load(
            &format!("late{index}.csv"),
            file(5000, &late),
            "",
            "published",
        );
        for table in ["small".to_owned(), format!("late{index}")] {
            let query = format!(
                "select typeof(c{index}), c{index} from {table} order by rowid desc limit 1"
            );
            assert_eq!(site.rows(&query), [*expected], "{table}");
        }
    }
}

#[test]
fn an_odd_value_that_makes_a_column_text_is_named() {
    let site = Site::new();
    let file = generated("id,qty", 300, |n| format!("{n},{n}")) + "300,about 4\n";
    mentions(
        &site.load("a.csv", &file, "", "published")["warnings"],
        &["qty", "about 4", "line 302"],
    );
    assert_eq!(
        reject_lines(&site.load("b.csv", &file, "--scan-rows 10", "held")),
        [302]
    );
}

#[test]
fn the_header_is_found_below_a_title_and_never_mistaken_for_one() {
    let site = Site::new();
    let load = site.load(
        "a.csv",
        "Stock report,,\nWeek 9\n\n,Note,note\nred,2,3\n",
        "--row-numbers",
        "published",
    );
    mentions(&load["warnings"], &["line 4"]);
    assert_eq!(
        site.rows("select column_1, note, note_2, row_number from a"),
        ["red|2|3|1"]
    );
    let wider = site.load(
        "b.csv",
        "id,item\n1,nut\n2,bolt,M6\n3,pin,M4\n4,cap,M8\n",
        "",
        "held",
    );
    assert_eq!(counts(&wider), [4, 1, 0, 3]);
    mentions(
        &site.load("c.csv", "1,2\n3,4\n", "", "published")["warnings"],
        &["--header 1"],
    );
    mentions(
        &site.load("d.csv", "a;b,c\nx;y,z\n", "", "refused")["reason"],
        &["--delimiter"],
    );
}

#[test]
fn standard_input_adds_rows_and_needs_a_table() {
    let site = Site::new();
    let pipe = |content, args| {
        site.write("piped", content);
        Ran::of(
            site.command(args).stdin(
                fs_err::File::open(site.path("piped"))
                    .unwrap()
                    .into_parts()
                    .0,
            ),
        )
    };
    pipe(A, "load -").exits(2);
    pipe(A, "load - --table t").exits(0);
    pipe(B, "load - --table t").exits(0);
    pipe("id,qty\n1\n", "validate - --table t").exits(3);
    assert_eq!(site.table().len(), 4);
}

#[test]
fn header_rows_are_distinguished_from_titles_and_data() {
    let site = Site::new();
    site.load(
        "a.csv",
        "Sales\n,Q1,,Q2,\nid,n,net,n,net\n1,2,3,4,5\n",
        "--header 2",
        "published",
    );
    assert_eq!(site.rows("select id, q1_net, q2_n from a"), ["1|3|4"]);
    site.load(
        "c.csv",
        "Report,,\nPeriod:,March,\n,,\nid,name,qty\n1,a,2\n",
        "",
        "published",
    );
    assert_eq!(site.rows("select id, qty from c"), ["1|2"]);
    site.load(
        "b.csv",
        "Sales report,2026,\nid,name,qty\n1,a,2\n",
        "",
        "published",
    );
    assert_eq!(site.rows("select id, qty from b"), ["1|2"]);
}

#[test]
fn a_doubtful_inference_gives_a_warning() {
    let site = Site::new();
    let load = site.load(
        "a.csv",
        "item,price\nnut,$1.50\nTotal,$1.50\n",
        "",
        "published",
    );
    mentions(
        &load["warnings"],
        &["--currency", "line 3", "--skip-footer"],
    );
    let load = site.load(
        "d.csv",
        "7,x,555 123 456,1.5\n8,y,555 123 457,1234567890123456.78\n",
        "",
        "published",
    );
    mentions(&load["warnings"], &["--header 1", "--thousands", "rounds"]);
    assert_eq!(
        reject_lines(&site.load("e.csv", "zip\n12345\n01234\n", "--scan-rows 1", "held")),
        [3]
    );
    let both = tarred(&[("a.csv", b"id;kg\n1;1,5\n"), ("b.csv", b"id;kg\n2;2.125\n")]);
    mentions(
        &site.load("b.tar", both, "--table b", "published")["warnings"],
        &["b.csv", "2.125", "thousands"],
    );
    site.load(
        "c.csv",
        "code,day\nR101,14-Mar-2026\n",
        "--locale fi-FI",
        "published",
    );
    assert_eq!(site.rows("select code, day from c"), ["R101|2026-03-14"]);
}

#[test]
fn a_file_or_sheet_that_is_named_twice_loads_once() {
    let site = Site::new();
    site.write("in/t.csv", A);
    site.call("load in in/t.csv --mode replace", 0);
    assert_eq!(site.table().len(), 2);
    site.load(
        "b.xlsx",
        book([sheet("S", (0, 0), A)]),
        "--table b --sheet S",
        "published",
    );
    site.one("load b.xlsx --table b --sheet 1", "b.xlsx", "skipped");
    let twice = tarred(&[("a.csv", A.as_bytes()), ("./a.csv", B.as_bytes())]);
    mentions(
        &site.load("c.tar", twice, "", "refused")["reason"],
        &["two members"],
    );
}

#[test]
fn a_late_value_gives_a_large_file_the_result_of_a_small_one() {
    let site = Site::new();
    let cases = [
        (
            "0,\"1,5\",1\n",
            "1,2,3\n",
            "1,2,1.250\n1,2,2.500\n1,2,3.125\n",
        ),
        (
            "0,0,0.30000000000000004\n",
            "1,2,123.5\n",
            "1,2,12345678901234567891.25\n",
        ),
    ];
    for (number, (first, usual, late)) in cases.into_iter().enumerate() {
        let [small, large] = [10, 60_000].map(|rows| {
            let table = format!("t{number}_{rows}");
            let file = format!("id,size,x\n{first}{}{late}", usual.repeat(rows));
            let load = site.load(&format!("{table}.csv"), file, "", "published");
            let last = site.rows(&format!(
                "select x from {table} order by rowid desc limit 1"
            ));
            (last, load["warnings"].as_array().unwrap().len())
        });
        assert_eq!(large, small);
        assert!(small.1 > 0);
    }
}

#[test]
fn minutes_and_seconds_are_not_taken_for_a_time_of_day() {
    let site = Site::new();
    site.load(
        "laps.csv",
        "runner,lap\nann,12:34.5\nbob,3:45.2\n",
        "",
        "published",
    );
    assert_eq!(site.rows("select lap from laps"), ["12:34.5", "3:45.2"]);
}
