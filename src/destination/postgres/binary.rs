//! Rows in PostgreSQL's binary COPY format.

use jiff::civil::{Date, date};

use crate::model::{Batch, Cell, LoadId};

pub const HEADER: &[u8] = b"PGCOPY\n\xff\r\n\0\0\0\0\0\0\0\0\0";
pub const TRAILER: &[u8] = &[0xff, 0xff];

const MICROS_PER_DAY: i64 = 86_400_000_000;

/// The value that follows the cells of each row.
#[derive(Clone, Copy)]
pub enum ExtraColumn {
    Nothing,
    Position,
    Load(LoadId),
}

/// Replaces the batch's rows by their `wire`.
pub fn encode(batch: &mut Batch, extra: ExtraColumn, jsonb: &[usize]) {
    let mut out = Vec::with_capacity(batch.text.len() + batch.cells.len() * 10);
    let count =
        (batch.width as i16 + i16::from(!matches!(extra, ExtraColumn::Nothing))).to_be_bytes();
    for (cells, position) in batch.rows() {
        out.extend_from_slice(&count);
        for (index, &cell) in cells.iter().enumerate() {
            match cell {
                // The text follows the number of the format's version.
                Cell::Text(span) if jsonb.contains(&index) => {
                    put(&[&[1], batch.str(span).as_bytes()].concat(), &mut out);
                }
                cell => put_cell(batch, cell, &mut out),
            }
        }
        match extra {
            ExtraColumn::Nothing => {}
            ExtraColumn::Position => put(&position.0.to_be_bytes(), &mut out),
            ExtraColumn::Load(id) => put(&id.to_be_bytes(), &mut out),
        }
    }
    *batch = Batch {
        width: batch.width,
        positions: std::mem::take(&mut batch.positions),
        wire: out,
        ..Batch::default()
    };
}

#[inline(always)]
fn put(bytes: &[u8], out: &mut Vec<u8>) {
    out.extend_from_slice(&(bytes.len() as i32).to_be_bytes());
    out.extend_from_slice(bytes);
}

#[inline(always)]
fn put_cell(batch: &Batch, cell: Cell, out: &mut Vec<u8>) {
    match cell {
        Cell::Null => out.extend_from_slice(&(-1_i32).to_be_bytes()),
        Cell::Boolean(value) => put(&[value.into()], out),
        Cell::Integer(value) | Cell::Time(value) => put(&value.to_be_bytes(), out),
        Cell::Float(value) => put(&value.to_be_bytes(), out),
        Cell::Decimal { units, scale } => put_decimal(units, scale, out),
        Cell::LongDecimal(span) => put_long_decimal(batch.str(span), out),
        Cell::Text(span) => put(batch.str(span).as_bytes(), out),
        Cell::Date(day) => put(&(days(day) as i32).to_be_bytes(), out),
        Cell::Timestamp(day, micros) | Cell::Instant(day, micros) => {
            put(&(days(day) * MICROS_PER_DAY + micros).to_be_bytes(), out);
        }
    }
}

#[inline]
fn days(day: Date) -> i64 {
    day.duration_since(date(2000, 1, 1)).as_hours() / 24
}

/// A numeric is digits of base 10,000, aligned on the point. `digits` has the lowest first.
#[inline]
fn put_numeric(digits: &[u16], negative: bool, scale: usize, out: &mut Vec<u8>) {
    let weight = digits.len() as i16 - scale.div_ceil(4) as i16 - 1;
    let head = [
        digits.len() as u16,
        weight as u16,
        if negative { 0x4000 } else { 0 },
        scale as u16,
    ];
    out.extend_from_slice(&(8 + 2 * digits.len() as i32).to_be_bytes());
    out.extend_from_slice(head.map(u16::to_be_bytes).as_flattened());
    digits
        .iter()
        .rev()
        .for_each(|digit| out.extend_from_slice(&digit.to_be_bytes()));
}

#[inline]
fn put_decimal(units: i64, scale: u8, out: &mut Vec<u8>) {
    let mut rest = units.unsigned_abs();
    let mut digits = [0; 6];
    let mut count = 0;
    // The lowest digit is padded with zeros, so it takes fewer of the number's decimal digits.
    let (taken, filled) = [(10_000, 1), (10, 1000), (100, 100), (1000, 10)][usize::from(scale % 4)];
    if rest > 0 {
        digits[0] = (rest % taken * filled) as u16;
        rest /= taken;
        count = 1;
    }
    while rest > 0 {
        digits[count] = (rest % 10_000) as u16;
        rest /= 10_000;
        count += 1;
    }
    put_numeric(&digits[..count], units < 0, scale.into(), out);
}

fn put_long_decimal(text: &str, out: &mut Vec<u8>) {
    let bare = text.trim_start_matches('-');
    let (whole, fraction) = bare.split_once('.').unwrap_or((bare, ""));
    let aligned = format!(
        "{whole}{fraction:0<width$}",
        width = fraction.len().div_ceil(4) * 4
    );
    let digit = |four: &[u8]| {
        four.iter()
            .fold(0, |sum, byte| sum * 10 + u16::from(byte - b'0'))
    };
    let digits: Vec<u16> = aligned.as_bytes().rchunks(4).map(digit).collect();
    put_numeric(&digits, text.starts_with('-'), fraction.len(), out);
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_numeric_is_aligned_on_its_point() {
        let mut short = Vec::new();
        let mut long = Vec::new();
        let mut small = Vec::new();
        put_decimal(-1_234_560, 2, &mut short);
        put_long_decimal("-12345.60", &mut long);
        put_decimal(5, 5, &mut small);
        assert_eq!(hex::encode(&short[4..]), "0003000140000002000109291770");
        assert_eq!(short, long);
        assert_eq!(hex::encode(&small[4..]), "0001fffe000000051388");
    }
}
