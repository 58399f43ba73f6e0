//! Reads delimited and fixed-width text. Every row must be accounted for.

use std::io::Cursor;
use std::sync::{Arc, LazyLock, Mutex};

use crate::config::{Contract, Limits};
use crate::model::{Batch, DeliveredFile, FileDate, HookedSink, Result};
use crate::read::container::ReadContext;
use crate::read::{Reader, Request};

pub const TYPED: &str =
    "columns = { id = 'integer', kg = 'decimal(9,2)', at = 'timestamp', note = 'text' }";
const FIXED: &str = "columns = { id = { type = 'integer', width = 3 }, \
    kg = { type = 'float', width = 4 }, code = { terminator = '|' }, note = 'text' }";

/// The first byte chooses the contract, and the others are the file.
pub fn delimited(input: &[u8]) {
    static CONTRACTS: LazyLock<Vec<Contract>> = LazyLock::new(|| {
        let typed = |format: &str| contract(&format!("{TYPED}\nformat = {{ {format} }}"));
        vec![
            contract(""),
            typed(""),
            typed("escape = '\\', comment = '#', skip_footer = 1, locale = 'fr-FR'"),
            typed("delimiter = '||', quote = \"'\", encoding = 'windows-1252'"),
            contract("format = { header = 2, extra_columns = 'add' }\ninfer.row_numbers = true"),
            contract("format.header = 0\ncolumns = { kg = 'decimal' }"),
            contract(&format!("{TYPED}\ntable.key = 'id'")),
            contract(
                "unpivot = { name = 'month', value = 'n' }\n\
                columns = { item = { fill_down = true }, month = 'date', n = 'integer' }",
            ),
        ]
    });
    read_under_one_of(&CONTRACTS, input);
}

/// The first byte chooses the contract, and the others are the file.
pub fn fixed_width(input: &[u8]) {
    static CONTRACTS: LazyLock<Vec<Contract>> = LazyLock::new(|| {
        let fixed =
            |format: &str| contract(&format!("{FIXED}\nformat = {{ type = 'fixed'{format} }}"));
        vec![
            fixed(""),
            fixed(", header = 0, width_unit = 'bytes'"),
            fixed(", header = 0, encoding = 'shift_jis', width_unit = 'bytes', skip_footer = 1"),
            contract(
                "format = { type = 'fixed', header = 0 }\ncolumns = { \
                n = { type = 'decimal(6,2)', width = 5, implied_decimals = 2, overpunch = true }, \
                day = { type = 'date', width = 8, format = '%Y%m%d' } }",
            ),
        ]
    });
    read_under_one_of(&CONTRACTS, input);
}

fn read_under_one_of(contracts: &[Contract], input: &[u8]) {
    if let Some((&choice, file)) = input.split_first() {
        // A refusal is a right answer too.
        let _ = read(&contracts[usize::from(choice) % contracts.len()], file, 0);
    }
}

pub fn contract(keys: &str) -> Contract {
    Contract::parse(
        "t",
        &format!("files.pattern = '*'\ntable.mode = 'replace'\n{keys}"),
    )
    .unwrap()
}

/// The good rows, by line. A `size` past a block's makes it use threads.
pub fn read(contract: &Contract, bytes: &[u8], size: u64) -> Result<Vec<(u64, Vec<String>)>> {
    let files = [DeliveredFile {
        size,
        ..DeliveredFile::default()
    }];
    let mut rows = Reader::open(
        Request {
            spec: &contract.spec,
            context: &ReadContext::new(Limits::default(), Default::default(), Default::default()),
            files: &files,
            open: &|_| Ok(Box::new(Cursor::new(bytes.to_vec()))),
            file_date: FileDate {
                at: Default::default(),
                timed: false,
            },
            loaded_at: Default::default(),
        },
        None,
        Default::default(),
    )
    .and_then(|mut reading| {
        loop {
            let rows = Arc::new(Mutex::new(Vec::new()));
            let seen = rows.clone();
            let tap = move |batch: &mut Batch| {
                let spelled = batch.rows().map(|(cells, at)| {
                    (
                        at.line(),
                        cells
                            .iter()
                            .map(|cell| batch.cell_text(*cell))
                            .collect::<Vec<_>>(),
                    )
                });
                seen.lock().unwrap().extend(spelled);
            };
            if let Some(summary) = reading.pass(
                &reading.columns(),
                &mut HookedSink {
                    tap: Some(Arc::new(tap)),
                    sink: &mut (),
                },
                &mut |_| Ok(()),
            )? {
                let rows = std::mem::take(&mut *rows.lock().unwrap());
                assert_eq!(
                    summary.rows_read,
                    rows.len() as u64 + summary.rows_dropped + summary.rows_rejected
                );
                return Ok(rows);
            }
        }
    })?;
    rows.sort();
    Ok(rows)
}
