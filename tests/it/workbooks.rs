//! Workbooks.

use rust_xlsxwriter::{Format, Formula};

use crate::support::*;

on_ledger_databases!(cells_keep_their_values_whatever_the_contract_says_of_text);

fn cells_keep_their_values_whatever_the_contract_says_of_text(site: &Site) {
    site.feed(
        "replace",
        "format.decimal = ','\ncolumns = { zip = 'text', kg = 'decimal(9,3)', \
         due = { type = 'date', format = '%d.%m.%Y' }, at = 'timestamp', ok = 'boolean', \
         note = 'text' }",
    );
    let mut cells = sheet(
        "S",
        (0, 0),
        "Stock\n\n,zip,kg,due,at,ok,note\n,,1.234,,,,\n,0107,,25.06.2024,,no,x",
    );
    let styled = |code| Format::new().set_num_format(code);
    cells
        .write_with_format(3, 1, 501, &styled("00000"))
        .unwrap();
    cells
        .write_with_format(3, 3, 45000, &styled("m/d/yy"))
        .unwrap();
    cells
        .write_with_format(3, 4, 45_000.999_999_999_9, &styled("m/d/yy h:mm"))
        .unwrap();
    cells
        .write(3, 5, true)
        .unwrap()
        .write(3, 6, "two\nlines, \u{1}\"odd\"")
        .unwrap()
        .write(4, 2, "1.234,5")
        .unwrap();
    cells.write(5, 2, 0.1 + 0.2).unwrap();
    site.send("a.csv", book([cells]), "published");
    assert_eq!(
        site.rows("select zip, kg, due, at, ok, note from t order by kg"),
        [
            "|0.3||||",
            "00501|1.234|2023-03-15|2023-03-16 00:00:00|1|two\nlines, \u{1}\"odd\"",
            "0107|1234.5|2024-06-25||0|x"
        ]
    );
}

#[test]
fn a_reject_names_its_cell() {
    let site = Site::new();
    site.feed(
        "replace",
        "columns = { id = 'text', qty = 'integer' }\nformat.null = '#N/A'",
    );
    let mut cells = sheet("S", (2, 1), "id,qty\na,1\nb,1.5\n,2\nd");
    cells
        .write(5, 1, Formula::new("1/0").set_result("#DIV/0!"))
        .unwrap();
    cells
        .write(6, 2, Formula::new("NA()").set_result("#N/A"))
        .unwrap();
    let load = site.send("a.csv", book([cells]), "held");
    assert_eq!(counts(&load), [4, 2, 0, 2]);
    mentions(&load["rejects"][0], &["cell C5", "a.csv[S]", ",b,1.5"]);
    mentions(&load["rejects"][1], &["cell B6", "#DIV/0!", "error"]);
}

#[test]
fn the_sheet_is_the_one_that_has_the_columns() {
    let site = Site::new();
    site.feed("replace", "");
    let mut hidden = sheet("Old", (0, 0), B);
    hidden.set_hidden(true);
    let load = site.send(
        "a.csv",
        book([
            sheet("Notes", (0, 0), "Read me"),
            sheet("Data", (0, 0), A),
            hidden,
        ]),
        "published",
    );
    assert_eq!(
        (site.table(), text(&load["settled"]["sheet"])),
        (vec!["1|5".into(), "2|7".into()], "Data".into())
    );

    let two = book([sheet("Jan", (0, 0), A), sheet("Feb", (0, 0), B)]);
    mentions(
        &site.send("b.csv", two, "refused")["reason"],
        &["Jan", "Feb", "sheet"],
    );
    site.feed("replace", "format.sheet = 'Mar'");
    mentions(
        &site.one("run", "b.csv", "refused")["reason"],
        &["no sheet", "Feb"],
    );
    site.feed("replace", "format.sheet = 2");
    site.one("run", "b.csv", "published");
    assert_eq!(site.table(), ["2|8", "3|9"]);
}

#[test]
fn a_range_and_merged_headers_give_the_table() {
    let site = Site::new();
    let mut cells = sheet(
        "S",
        (0, 0),
        "junk,junk,junk,junk,junk\nx,id,,,x\nx,,net,tax,x\nx,1,2,3,x\nx,4,5,6,x\n,Total,7,9",
    );
    cells
        .merge_range(1, 2, 1, 3, "Sales", &Format::new())
        .unwrap();
    site.load(
        "a.xlsx",
        book([cells]),
        "--range B2:D5 --header 2",
        "published",
    );
    assert_eq!(
        site.rows("select id, sales_net, sales_tax from a"),
        ["1|2|3", "4|5|6"]
    );
}

#[test]
fn each_sheet_has_a_table_or_all_have_one() {
    let site = Site::new();
    site.write(
        "b.xlsx",
        book([
            sheet("Jan 26", (0, 0), A),
            sheet("Empty", (0, 0), ""),
            sheet("Feb", (3, 2), B),
        ]),
    );
    assert_eq!(site.statuses("load b.xlsx", 0), ["published"; 2]);
    assert_eq!(
        site.rows("select sum(qty) from jan_26 union all select sum(qty) from feb"),
        ["12", "17"]
    );
    assert_eq!(site.statuses("load b.xlsx", 0), ["skipped"; 2]);
    site.call("load b.xlsx --table whole", 0);
    site.call("load b.xlsx --table t --sheet feb", 0);
    site.call("load b.xlsx --table t --sheet 1", 0);
    assert_eq!(
        (site.table().len(), site.rows("select count(*) from whole")),
        (4, vec!["4".into()])
    );
}

#[test]
fn an_open_document_is_read_with_its_repeated_cells() {
    let cell = |keys: &str| format!("<table:table-cell {keys}/>");
    let rows = [
        ["id", "qty", "day"]
            .map(|header| {
                cell(&format!(
                    "office:value-type='string' office:string-value='{header}'"
                ))
            })
            .concat(),
        cell("table:number-columns-repeated='2' office:value-type='float' office:value='4'")
            + &cell("office:value-type='date' office:date-value='2024-06-04'"),
    ];
    let rows = rows
        .map(|row| format!("<table:table-row>{row}</table:table-row>"))
        .concat();
    let file = |rows: &str| {
        let content = format!(
            "<office:spreadsheet><table:table \
             table:name='S'>{rows}</table:table></office:spreadsheet>"
        );
        zipped(&[
            (
                "mimetype",
                b"application/vnd.oasis.opendocument.spreadsheet",
            ),
            ("META-INF/manifest.xml", b"<m/>"),
            ("content.xml", content.as_bytes()),
        ])
    };
    let site = Site::new();
    site.load("t.ods", file(&rows), "", "published");
    assert_eq!(site.rows("select id, qty, day from t"), ["4|4|2024-06-04"]);
    let vast = rows.replace("='2'", "='90'").replace(
        "<table:table-row>",
        "<table:table-row table:number-rows-repeated='500000'>",
    );
    mentions(
        &site.load("vast.ods", file(&vast), "", "refused")["reason"],
        &["workbook_bytes"],
    );
}

#[test]
fn an_xls_whose_cells_lie_too_far_apart_for_memory_is_refused() {
    let site = Site::new();
    site.settings("limits.workbook_bytes = 1000000");
    let mut xls = include_bytes!("../fixtures/padded_numbers.xls").to_vec();
    site.load("near.xls", &xls, "--sheet Codes --table t", "published");
    // The record of a text cell starts with its type, its length, its row and its column.
    let cell = xls
        .windows(4)
        .position(|it| it == [0xfd, 0, 10, 0])
        .unwrap();
    xls[cell + 4..cell + 8].copy_from_slice(&[0xff, 0xff, 0xff, 0]);
    let refused = site.load("far.xls", &xls, "--sheet Codes --table t", "refused");
    mentions(&refused["reason"], &["workbook_bytes"]);
}

#[test]
fn a_file_that_is_no_workbook_is_refused_and_its_real_kind_is_named() {
    let site = Site::new();
    let mut compound = b"\xd0\xcf\x11\xe0\xa1\xb1\x1a\xe1".to_vec();
    compound.resize(2000, 7);
    let cases: [(&[u8], _); 5] = [
        (b"<html><table><tr><td>1", "web page"),
        (b"%PDF-1.4\n", "PDF"),
        (&zipped(&[("word/document.xml", b"<x/>")]), "Word"),
        (&zipped(&[("xl/workbook.xml", b"<x")]), "damaged"),
        (&compound, "damaged"),
    ];
    for (index, (file, word)) in cases.iter().enumerate() {
        mentions(
            &site.load(&format!("a{index}.xls"), file, "", "refused")["reason"],
            &[word],
        );
    }
    let far = book([sheet("S", (0, 2000), "x")]);
    mentions(
        &site.load("far.xlsx", far, "", "refused")["reason"],
        &["BXY1", "[limits]"],
    );
}

#[test]
fn a_workbook_whose_sheet_does_not_match_its_checksum_is_refused() {
    let mut xlsx = book([sheet("S", (0, 0), "id\n1\n2")]);
    let name = b"xl/worksheets/sheet1.xml";
    // The name follows the checksum by 16 bytes in a member's header, and by 30 in the directory.
    let places: Vec<_> = (0..xlsx.len())
        .filter(|&at| xlsx[at..].starts_with(name))
        .collect();
    xlsx[places[0] - 16] ^= 1;
    xlsx[places[1] - 30] ^= 1;
    let refused = Site::new().load("a.xlsx", xlsx, "", "refused");
    mentions(&refused["reason"], &["damaged"]);
}
