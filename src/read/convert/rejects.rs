//! Says why a row is rejected, and shows it without its hidden values.

use super::block::BlockConverter;
use super::column::{CellError, RowText};
use super::rules::BoundRule;
use crate::model::wording::{HIDDEN, count, quoted};
use crate::model::{Cell, Error, Position, Result, Span};
use crate::read::formats::{Defect, Record, Records, Split, syntax_error};

/// One thing that is wrong with a row.
pub struct Fault {
    /// The column that has no valid value because of it, if there is one.
    pub place: Option<usize>,
    pub column: Option<String>,
    pub value: Option<String>,
    pub reason: String,
}

impl Fault {
    /// Takes the first of a row's faults, with the others added to its reason.
    pub fn combined(faults: &mut Vec<Self>) -> Self {
        let mut first = faults.remove(0);
        for other in faults.drain(..) {
            first.reason += "; also";
            if let Some(column) = other.column {
                let value = quoted(&other.value.unwrap_or_default());
                first.reason += &format!(" column {column}, value {value}:");
            }
            first.reason += &format!(" {}", other.reason);
        }
        first
    }
}

impl BlockConverter<'_> {
    /// Notes that a column's field is bad, unless a rule has already rejected that field.
    #[cold]
    pub(super) fn add_field_fault(
        &self,
        (place, error): (usize, CellError),
        (record, fields): (&Record, &[Span]),
        row: &RowText,
        faults: &mut Vec<Fault>,
    ) {
        if faults.iter().any(|fault| fault.place == Some(place)) {
            return;
        }
        let column = &self.columns[place];
        let field = match record.cell {
            Some(cell) if column.field >= self.head.width => cell.into(),
            _ => column.field,
        };
        let cell = match &self.head.dialect.cut {
            Split::Cells(cells) => cells.name(field, record.line),
            _ => None,
        };
        let value = fields.get(column.field).map(|&span| row.str(span));
        faults.push(Fault {
            place: Some(place),
            column: Some(column.name.clone()),
            value: value.map(|value| shown(value, column.is_hidden)),
            reason: cell.map_or(String::new(), |cell| format!("cell {cell}: "))
                + &column.explain(error),
        });
    }

    #[cold]
    pub(super) fn rule_fault(&self, binding: &BoundRule, value: &str, reason: &str) -> Fault {
        Fault {
            place: binding.place,
            column: Some(binding.column.clone()),
            value: Some(shown(value, self.hidden.contains(&binding.field))),
            reason: reason.to_owned(),
        }
    }

    /// Returns a fault that lies in the values of these columns.
    #[cold]
    pub(super) fn fault_in(
        &self,
        places: &[usize],
        (fields, cells): (&[Span], &[Cell]),
        row: &RowText,
        reason: String,
    ) -> Fault {
        let joined = |text: &dyn Fn(usize) -> String| {
            let texts: Vec<_> = places.iter().map(|&place| text(place)).collect();
            (!texts.is_empty()).then(|| texts.join(", "))
        };
        let value = |place: usize| {
            let column = &self.columns[place];
            match fields.get(column.field).filter(|span| !span.is_empty()) {
                Some(&span) => shown(row.str(span), column.is_hidden),
                None => shown(&row.plain_text(cells[place]), column.is_hidden),
            }
        };
        Fault {
            place: None,
            column: joined(&|place| self.columns[place].name.clone()),
            value: joined(&value),
            reason,
        }
    }

    /// A record as it was delivered, but for the values of its hidden fields.
    #[cold]
    pub(super) fn shown_row(&self, delivered: &str) -> String {
        let dialect = &self.head.dialect;
        if self.hidden.is_empty() {
            return dialect.shown(delivered);
        }
        let mut fields = Vec::new();
        let record = Records::new(dialect, delivered, 1, self.head.width)
            .next(&mut fields, &mut String::new());
        let mut ranges: Vec<_> = self
            .hidden
            .iter()
            .filter_map(|&field| Some(fields.get(field)?.range()))
            .collect();
        ranges.retain(|range| !range.is_empty());
        // In JSON, one hidden value may lie inside another.
        ranges.sort_by_key(|range| (range.start, std::cmp::Reverse(range.end)));
        ranges.dedup_by(|inner, outer| inner.start < outer.end);
        // In a row of the wrong shape a hidden value could be anywhere. One with escapes has no
        // place in it.
        let is_regular =
            record.is_some_and(|record| record.defect.is_none() && record.width == self.head.width);
        let is_unpivoted = self.reshaping.unpivoted.is_some()
            && self.hidden.iter().any(|field| *field >= self.head.width);
        if !is_regular || is_unpivoted || ranges.iter().any(|range| range.end > delivered.len()) {
            return HIDDEN.to_owned();
        }
        let mut shown = delivered.to_owned();
        for range in ranges.into_iter().rev() {
            shown.replace_range(range, HIDDEN);
        }
        dialect.shown(&shown)
    }

    /// Why the record's fields cannot be told apart, if they cannot.
    #[inline]
    pub(super) fn shape_error(
        &self,
        record: &Record,
        fields: &[Span],
        text: &str,
    ) -> Result<Option<String>> {
        if self.head.fits(record, fields) {
            return Ok(None);
        }
        let width = self.head.width;
        Ok(Some(match record.defect {
            None if record.width == width => {
                "has a value in a last column that has no name".to_owned()
            }
            None => {
                let hint = match record.width {
                    _ if let Some(advice) = &self.head.advice => advice,
                    1 => "if it is a footer, set skip_footer under [format]",
                    found if found > width => "a value that holds the delimiter must be in quotes",
                    _ => "a delimiter is missing, or the line was cut",
                };
                format!(
                    "has {}, not {width}; {hint}",
                    count(record.width as u64, "field")
                )
            }
            Some(Defect::StrayQuote) => {
                "has a quoted field that does not end at a delimiter; a quote \
                                       inside one must be doubled, or `escape` declared"
                    .to_owned()
            }
            Some(Defect::Short) => "ends before its columns do; \
                if it is a footer, set skip_footer under [format]"
                .to_owned(),
            Some(Defect::Long) => "is longer than its columns' widths; \
                if those count bytes, set width_unit under [format]"
                .to_owned(),
            Some(Defect::SplitCharacter) => "has a character across two columns; \
                check `width_unit` and `encoding` under [format]"
                .to_owned(),
            Some(Defect::UnknownType) => {
                "matches neither `data` nor `other` under [records]".to_owned()
            }
            Some(Defect::NotJson) => syntax_error(&text[record.span.range()]),
            Some(Defect::RepeatedField) => "has the same field twice".to_owned(),
            Some(Defect::NotNested) => {
                "has a single value or an array where other rows have an object".to_owned()
            }
            Some(Defect::OtherHeader) => {
                let message = format!(
                    "line {}: the header is repeated, with its columns in another order",
                    record.line
                );
                return Err(Error::refused(message)
                    .with_hint("two files may have been joined; have them sent apart"));
            }
            Some(Defect::Unclosed) => {
                let message = format!("line {}: a quote is never closed", record.line);
                return Err(Error::refused(message).with_hint(
                    "the file may have been cut; if quotes are plain data in it, set quote = \"\" \
                     under [format]",
                ));
            }
        }))
    }

    pub(super) fn repeated(&self, position: Position) -> String {
        let other = match self
            .repeats
            .and_then(|repeats| repeats.partners.get(&position))
        {
            Some(other) if other.file() == self.file => format!("line {}", other.line()),
            Some(other) => {
                format!(
                    "line {} of the load's file number {}",
                    other.line(),
                    other.file() + 1
                )
            }
            None => "another line".to_owned(),
        };
        format!(
            "duplicate key, also on {other}; \
             duplicates = \"first\" or \"last\" under [table] keeps one"
        )
    }
}

pub(super) fn shown(value: &str, is_hidden: bool) -> String {
    if is_hidden && !value.is_empty() {
        HIDDEN
    } else {
        value
    }
    .to_owned()
}
