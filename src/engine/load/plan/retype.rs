//! Finds out whether a column can change to another numeric type without any value changing.

use bigdecimal::{BigDecimal, ToPrimitive};

use crate::destination::{LOAD_ID, StoredColumn};
use crate::engine::load::context::LoadContext;
use crate::model::{ColumnType, Error, LoadId, Result, TableName};
use crate::sql::quote;

pub struct NewType<'a> {
    pub table: &'a TableName,
    pub column: &'a str,
    pub from: ColumnType,
    pub to: &'a StoredColumn,
}

impl NewType<'_> {
    /// Returns whether the new type is stored as a binary float, which may round the old values.
    fn rounds_to_binary(&self) -> bool {
        match self.to.capacity.significant_digits {
            // SQLite leaves large integers as they are, whatever their column's type.
            Some(_) => {
                self.from != ColumnType::Integer && self.to.kind != Some(ColumnType::Integer)
            }
            None => self.to.kind == Some(ColumnType::Float),
        }
    }

    fn keeps(&self, text: &str) -> bool {
        let Ok(value) = text.parse::<BigDecimal>().map(|value| value.normalized()) else {
            return false;
        };
        let decimals = value.fractional_digit_count();
        let fits = match self.to.kind {
            Some(ColumnType::Integer) => decimals <= 0 && value.to_i64().is_some(),
            Some(ColumnType::Decimal(Some((precision, scale)))) => {
                let whole_digits = if value == 0 {
                    0
                } else {
                    value.digits() as i64 - decimals
                };
                decimals <= scale.into() && whole_digits <= (precision - scale).into()
            }
            _ => true,
        };
        let as_float = || {
            text.parse::<f64>()
                .ok()?
                .to_string()
                .parse::<BigDecimal>()
                .ok()
        };
        fits && (!self.rounds_to_binary() || as_float() == Some(value))
    }
}

/// Returns a stored value that the new type would round or could not hold. The rows of the load
/// `except` are ignored.
pub fn first_changed_value(
    context: &LoadContext,
    change: &NewType,
    except: Option<LoadId>,
) -> Result<Option<String>> {
    let NewType {
        table,
        column,
        from,
        to,
    } = *change;
    let Some(kind) = to.kind.filter(|kind| kind.is_number() && from.is_number()) else {
        return Ok(None);
    };
    let has_more_digits = matches!(
        (from, kind),
        (ColumnType::Decimal(Some(_)), ColumnType::Decimal(Some(_)))
    ) && from.widens_to(kind);
    if has_more_digits {
        return Ok(None);
    }
    let rows = context.destination.select(table, &[column, LOAD_ID]);
    let column = quote(column);
    let except = except.unwrap_or(-1);
    let text =
        format!("SELECT {column} FROM ({rows}) AS t WHERE COALESCE({LOAD_ID}, 0) <> {except}");
    let mut changed = None;
    let find_changed = |row: &[Option<&str>]| {
        if changed.is_none() {
            changed = row[0]
                .filter(|value| !change.keeps(value))
                .map(str::to_owned);
        }
        Ok(())
    };
    context
        .for_each_row(&text, find_changed)
        .map_err(Error::failed)?;
    Ok(changed)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_value_is_kept_only_if_it_reads_back_the_same() {
        let cases = [
            ("float", "123456789012345678.91", false),
            ("float", "1234.50", true),
            ("float", "9007199254740993", false),
            ("decimal(14,2)", "999999999999", true),
            ("decimal(14,2)", "1000000000000", false),
            ("decimal(14,2)", "0.125", false),
            ("decimal(2,2)", "0", true),
            ("decimal(14,2)", "NaN", false),
            ("integer", "5.00", true),
            ("integer", "5.5", false),
            ("integer", "1e19", false),
        ];
        for (kind, value, is_kept) in cases {
            let to = &StoredColumn {
                kind: kind.parse().ok(),
                ..StoredColumn::default()
            };
            let change = NewType {
                table: &TableName::default(),
                column: "c",
                from: ColumnType::Decimal(None),
                to,
            };
            assert_eq!(change.keeps(value), is_kept, "{value} as {kind}");
        }
    }
}
