//! Notices a row near the end of a file that looks like the total of the others, or like a note.

use crate::model::{Batch, Cell, decimal_to_f64};

/// How many rows of notes may follow a total.
const LAST_ROWS: usize = 20;
const LABELS: [&str; 14] = [
    "total",
    "totals",
    "grand total",
    "subtotal",
    "sum",
    "summe",
    "gesamt",
    "gesamtsumme",
    "totale",
    "totaal",
    "total général",
    "total general",
    "suma",
    "合計",
];

fn number(cell: Cell) -> Option<f64> {
    match cell {
        Cell::Integer(value) => Some(value as f64),
        Cell::Decimal { units, scale } => Some(decimal_to_f64(units, scale)),
        Cell::Float(value) => Some(value),
        _ => None,
    }
}

/// Returns the line of a total or a note in `batch`, which has the last rows of a file. `is_whole`
/// says that it has all of them.
pub fn total_line(batch: &Batch, is_whole: bool) -> Option<u64> {
    let rows: Vec<_> = batch.cells.chunks(batch.width).collect();
    let has_label = |row: &[Cell]| {
        row.iter()
            .find(|cell| **cell != Cell::Null)
            .is_some_and(|cell| {
                let text = batch.cell_text(*cell).to_lowercase();
                let label = text.split([':', '(']).next().unwrap_or("");
                LABELS.contains(&label.trim_matches(|c: char| !c.is_alphanumeric()))
            })
    };
    // With no label, it lacks a value that all the rows above have, and has their sum.
    let has_sum = |row: &[Cell], above: &[&[Cell]]| {
        let is_gap =
            |at: usize| row[at] == Cell::Null && above.iter().all(|other| other[at] != Cell::Null);
        let is_sum = |at: usize| {
            let sum: f64 = above.iter().filter_map(|other| number(other[at])).sum();
            number(row[at]).is_some_and(|total| {
                sum != 0.0
                    && ((total - sum).abs() <= sum.abs() * 1e-9
                        || (!is_whole && total.abs() > sum.abs()))
            })
        };
        above.len() > 1 && (0..row.len()).any(is_gap) && (0..row.len()).any(is_sum)
    };
    // A note is a sentence alone in a row, below rows that have numbers.
    let is_note = |row: &[Cell], above: &[&[Cell]]| {
        batch.cell_text(row[0]).split_whitespace().count() > 4
            && row[1..].iter().all(|cell| *cell == Cell::Null)
            && above
                .first()
                .is_some_and(|first| first[1..].iter().any(|cell| number(*cell).is_some()))
    };
    let last = rows.len().saturating_sub(LAST_ROWS)..rows.len();
    let mut last = last.filter(|index| batch.deletions.binary_search(index).is_err());
    let found = last.find(|&index| {
        has_label(rows[index])
            || has_sum(rows[index], &rows[..index])
            || is_note(rows[index], &rows[..index])
    })?;
    Some(batch.positions[found].line())
}
