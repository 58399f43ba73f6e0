//! Damages valid inputs at random. Whatever comes of it, nothing panics and every row is accounted
//! for.

use fastrand::Rng;

use super::tables::{TYPED, contract, read};
use crate::config::layout_files::{SchemaIni, read_format_file, read_section};
use crate::config::{CellRange, Format, Pattern};
use crate::model::ColumnType;
use crate::write::{FileType, OutputColumn, OutputStyle};

const PIECES: [&str; 32] = [
    ",",
    ";",
    "\t",
    "|",
    "\"",
    "\"\"",
    "\n",
    "\r",
    "\r\n",
    " ",
    "\\",
    "#",
    "é",
    "日",
    "\u{feff}",
    "\0",
    "\x1a",
    "\x1f",
    "-",
    "(",
    ".",
    "e9",
    "99999999999999999999",
    "0",
    "%",
    "{",
    "}",
    "[",
    "]",
    "=",
    "sep=",
    ":",
];

fn cases(count: u64) -> impl Iterator<Item = Rng> {
    (0..count).map(Rng::with_seed)
}

fn damage(rng: &mut Rng, text: &str) -> String {
    let mut text = text.to_owned();
    for _ in 0..rng.u8(1..6) {
        let start = text.floor_char_boundary(rng.usize(..=text.len()));
        let end = text.floor_char_boundary(start + rng.usize(..4) * rng.usize(..4));
        text.replace_range(
            start..end,
            if rng.u8(..4) == 0 {
                ""
            } else {
                PIECES[rng.usize(..PIECES.len())]
            },
        );
    }
    text
}

const DELIMITED: &str = "Title\n\nid,kg,at,note\n\
    1,\"1,234.50\",25/06/2024 9:30 PM,\"a\nb\"\n2,(3e1),4 Jun 2024,x\n3,12-,20240604,\nEND\n";

#[test]
fn damaged_tables() {
    let fixed = "columns = { id = { type = 'integer', width = 3 }, \
        kg = { type = 'float', width = 4 }, code = { terminator = '|' }, note = 'text' }";
    let seeds = [
        (contract(TYPED), DELIMITED),
        (contract(""), DELIMITED),
        (
            contract(&format!(
                "{TYPED}\nformat = {{ escape = '\\', comment = '#', \
                 skip_footer = 1, locale = 'fr-FR' }}"
            )),
            DELIMITED,
        ),
        (
            contract("format = { header = 2, extra_columns = 'add' }\ninfer.row_numbers = true"),
            "a||b\nc||d\n1||2\n3||4\n",
        ),
        (
            contract("format.header = 0\ncolumns = { kg = 'decimal' }"),
            "1,5\n2,5\n",
        ),
        (
            contract("columns = { kg = 'decimal' }"),
            "x\nkg\n1,5\n2,5\n",
        ),
        (
            contract(&format!("{fixed}\nformat = {{ type = 'fixed' }}")),
            "id kg  code|note\n001 1.5é|日本\n  2 2e3|\n",
        ),
        (
            contract(&format!(
                "{fixed}\nformat = {{ type = 'fixed', header = 0, width_unit = 'bytes' }}"
            )),
            "001 1.5é|日本\n  2 2e3|\n",
        ),
    ];
    let mut readable = 0;
    for mut rng in cases(3000) {
        let (contract, text) = &seeds[rng.usize(..seeds.len())];
        readable += usize::from(read(contract, damage(&mut rng, text).as_bytes(), 0).is_ok());
    }
    assert!(readable > 100);
}

#[test]
fn damaged_documents_and_reshaped_files() {
    let records = "format.header = 0\nrecords = { data = '^D', other = ['^B,(?<b>.*)'] }\n\
        columns = { kind = { fill_down = true }, n = 'integer', b = { meta = 'b' } }";
    let unpivot = "unpivot = { name = 'month', value = 'n' }\n\
        columns = { item = { fill_down = true }, month = 'date', n = 'integer' }";
    let seeds = [
        (
            contract(""),
            "{\"a\":1,\"b\":{\"c\":\"\\u00e9\"}}\n{\"a\":[2],\"b\":null}\n",
        ),
        (contract(""), "{\"data\":[{\"a\":1.5},\n{\"a\":\"x\"}]}"),
        (
            contract(""),
            "<a><r id='1'><b>x&amp;</b></r>\n<r id='2'><b/></r></a>",
        ),
        (
            contract(""),
            "<table><tr><th colspan=2>a<tr><td rowspan=2>1<td>é<tr><td>2</table>",
        ),
        (
            contract(""),
            "-----\n| a | b |\n|---|---|\n| 1 | =\"2\" |\n(1 row)\n",
        ),
        (contract(records), "B,é\nD,1\nB,2\nD,3\n"),
        (
            contract(unpivot),
            "item,2026-01-01,2026-02-01\nnut,1,2\n,,3\n",
        ),
    ];
    let mut readable = 0;
    for mut rng in cases(3000) {
        let (contract, text) = &seeds[rng.usize(..seeds.len())];
        readable += usize::from(read(contract, damage(&mut rng, text).as_bytes(), 0).is_ok());
    }
    assert!(readable > 100);
}

#[test]
fn threads_give_what_one_does() {
    let contract = contract(TYPED);
    let mut rng = Rng::with_seed(1);
    let row = |_| {
        if rng.u8(..50) == 0 {
            damage(&mut rng, "7,1.5,2024-06-04,\"a\nb\"\n")
        } else {
            "1,2.25,2024-06-04,\"c,d\"\n".to_owned()
        }
    };
    let text = format!(
        "id,kg,at,note\n{}1,1,,\"z\"\n",
        (0..40_000).map(row).collect::<String>()
    );
    let [one, many] = [0, 1 << 30].map(|size| read(&contract, text.as_bytes(), size).unwrap());
    assert!(one.len() > 38_000 && one == many);
}

#[test]
fn damaged_descriptions_and_patterns() {
    let ini = "[a.txt]\nFormat=Delimited(;)\nDateTimeFormat=dd.mm.yyyy hh:nn\n\
        Col1=\"a b\" Decimal Precision 9 Scale 2\nCol2=c Date mm/dd/yy Width 3\n";
    let plain = "14.0\n3\n1 SQLCHAR 0 0 \"\\\"\" 0 a \"\"\n\
        2 SQLNCHAR 0 6 \"\\\",\" 1 b Greek\n3 SQLCHAR 0 0 \"\\r\\n\" 2 c \"\"\n";
    let xml = concat!(
        r#"<F><FIELD ID="1" type="CharFixed" LENGTH="3"/>"#,
        r#"<FIELD ID="2" type="CharTerm" TERMINATOR="\n"/>"#,
        r#"<COLUMN SOURCE="1" NAME="a"/></F>"#
    );
    let mut valid = 0;
    for mut rng in cases(150) {
        let schema = SchemaIni::parse(damage(&mut rng, ini).as_bytes()).unwrap_or_default();
        let described = [
            schema.section("a.txt").map(|section| read_section(section)),
            Some(read_format_file(&damage(&mut rng, plain))),
            Some(read_format_file(&damage(&mut rng, xml))),
        ];
        valid += described
            .iter()
            .flatten()
            .flatten()
            .filter(|description| {
                description.column_specs().is_ok() && description.format().is_ok()
            })
            .count();
        let pattern =
            damage(&mut rng, "**/s_{r}_{%Y%m%d}[a-c]{to:%y%b}.{csv,txt}").parse::<Pattern>();
        valid += pattern
            .iter()
            .filter(|pattern| pattern.matches(&damage(&mut rng, "x/s_eu_20260314a26mar.csv")))
            .count();
        valid += usize::from(CellRange::try_from(damage(&mut rng, "$B$3:H20")).is_ok());
    }
    assert!(valid > 20);
}

#[test]
fn what_is_exported_reads_back_in_any_dialect() {
    for mut rng in cases(500) {
        let mut pick = |all: &[&'static str]| all[rng.usize(..all.len())];
        let keys = format!(
            "delimiter = {:?}, quote = {:?}, escape = {:?}, encoding = {:?}, \
             comment = '#', header = 0",
            pick(&[",", "tab", "||", " ", "é"]),
            pick(&["\"", "'"]),
            pick(&["", "\\"]),
            pick(&["utf-8", "utf-16be", "gb18030"]),
        );
        let contract = contract(&format!(
            "format = {{ {keys} }}\ncolumns = {{ a = 'text', b = 'text', n = 'text' }}"
        ));
        let format: Format = contract.spec.format.clone();
        let rows: Vec<_> = (0..3)
            .map(|_| {
                vec![
                    damage(&mut rng, "ab").replace('\0', ""),
                    damage(&mut rng, "c").replace('\0', ""),
                    "z".to_owned(),
                ]
            })
            .collect();
        let file = tempfile::NamedTempFile::new().unwrap();
        let headings = vec![
            OutputColumn {
                name: String::new(),
                kind: Some(ColumnType::TEXT)
            };
            3
        ];
        let mut csv = FileType::Csv
            .start(
                Box::new(file.reopen().unwrap()),
                &headings,
                &OutputStyle {
                    format,
                    ..OutputStyle::default()
                },
            )
            .unwrap();
        for row in &rows {
            csv.row(
                &row.iter()
                    .map(|field| Some(field.as_str()))
                    .collect::<Vec<_>>(),
            )
            .unwrap();
        }
        csv.finish().unwrap();
        let back = read(&contract, &fs_err::read(&file).unwrap(), 0)
            .map(|rows| rows.into_iter().map(|row| row.1).collect::<Vec<_>>());
        assert_eq!(back, Ok(rows), "{keys}");
    }
}
