//! Turns one block of records into typed rows and rejects. This is the hot loop.

use std::sync::atomic::{AtomicU64, Ordering};

use super::column::{CellError, ColumnConverter, RowText};
use super::erased_rows::{BoundErasure, DeliveredRow, ErasedRow};
use super::rejects::Fault;
use super::row_rules::{Converted, RowKind, RowRules};
use super::rules::BoundRule;
use super::total_row::total_line;
use super::totals::SummedColumn;
use crate::config::{Condition, Duplicates};
use crate::model::{Batch, Cell, Error, Position, Reject, Result, Span, Sum};
use crate::read::formats::{Block, Blocks, Header, Record, Reshaping, Rows, Split};
use crate::read::keys::{Rank, Repeats};
use crate::read::values::{Localizer, Scratch};

pub struct BlockConverter<'a> {
    pub file: usize,
    pub path: &'a str,
    pub head: &'a Header,
    pub reshaping: &'a Reshaping,
    /// The table's columns, and then the ignored ones whose values are needed.
    pub columns: Vec<ColumnConverter>,
    /// How many of the columns are the table's.
    pub width: usize,
    pub nulls: &'a [String],
    pub local: &'a Localizer,
    pub row_number: Vec<usize>,
    /// The rows before the block. It is known only if the blocks are converted one at a time.
    pub rows_before: AtomicU64,
    pub key: &'a [usize],
    pub repeats: Option<&'a Repeats>,
    pub duplicates: Duplicates,
    pub record_bytes: usize,
    pub rules: Vec<BoundRule<'a>>,
    /// How many rules the contract has.
    pub rule_count: usize,
    pub row_rules: Option<RowRules<'a>>,
    pub erasures: Vec<BoundErasure<'a>>,
    pub summed: Vec<SummedColumn>,
    /// The fields whose values no reject may show.
    pub hidden: Vec<usize>,
}

/// The rows, rejects and counts from one block.
#[derive(Default)]
pub struct ConvertedBlock {
    pub batch: Batch,
    pub rows_read: u64,
    pub rows_dropped: u64,
    pub rejects: Vec<Reject>,
    pub tallies: Tallies,
    /// The rank of each row of the batch, if the contract has `order_by`.
    pub ranks: Vec<Rank>,
    /// The rows that were dropped because of an erasure.
    pub erased: Vec<ErasedRow>,
    /// One for each column that is summed.
    pub sums: Vec<Sum>,
    /// The first line of a quoted field that looks as if it had swallowed whole rows.
    pub suspect_quote_line: Option<u64>,
    /// The first line that was left out because it repeats the header.
    pub repeated_header: Option<u64>,
    /// One of the file's last lines, if it was loaded and looks like a total.
    pub total: Option<u64>,
    /// A value does not agree with the sample, so nothing here counts.
    pub needs_full_scan: bool,
}

/// What the rules and the references have found in a block.
#[derive(Default)]
pub struct Tallies {
    /// How often each of the contract's rules fired.
    pub fired: Vec<u64>,
    /// Each lookup that did not find a row's value, by its index, with the row's position.
    pub not_found: Vec<(usize, Position)>,
}

/// Why a row's conversion ends early.
pub(super) enum RowEnd {
    /// A rule drops the row.
    Dropped,
    NeedsFullScan,
}

/// The value that a rule writes into a field.
struct Replacement {
    text: Span,
    /// Its value, where the column's type is declared. Elsewhere it is read as any field is.
    cell: Option<Cell>,
}

impl BlockConverter<'_> {
    pub fn convert(&self, block: Block) -> Result<ConvertedBlock> {
        let mut out = ConvertedBlock::default();
        let Batch {
            text,
            made,
            cells,
            positions,
            deletions,
            width,
            ..
        } = &mut out.batch;
        (*text, *width) = (block.text, self.width);
        let dialect = &self.head.dialect;
        let mut row = RowText {
            text,
            made,
            dialect,
            scratch: Scratch::default(),
        };
        let fallbacks = self.fallbacks(&mut row)?;
        let settings = self.settings(&mut row)?;
        let mut row_fallbacks = Vec::new();
        out.tallies.fired.resize(self.rule_count, 0);
        let mut faults = Vec::new();
        out.sums.resize(self.summed.len(), Sum::default());
        let plain = self.allows_fast_path(text);
        let expected_rows = block.place.lines as usize + 1;
        cells.reserve(expected_rows.min(text.len() / self.head.width + 1) * self.columns.len());
        positions.reserve(expected_rows);

        let mut fields = Vec::with_capacity(self.head.width + 1);
        let mut rows = Rows::new(self.head, self.reshaping, text, block.place, block.prefix);
        while let Some(record) = rows.next(&mut fields, row.made) {
            let delivered = &text.as_bytes()[record.span.range()];
            if delivered.len() > self.record_bytes {
                return Err(Blocks::too_long(record.line, self.record_bytes));
            }
            out.rows_read += 1;
            let reject = |column, value, reason| Reject {
                file: self.path.to_owned(),
                line: record.line,
                column,
                value,
                reason,
                row: self.shown_row(&text[record.span.range()]),
            };
            let position = record.position(self.file)?;
            let shape_error = self.shape_error(&record, &fields, text)?;
            let is_malformed = shape_error.is_some();
            // The sender's totals include the erased rows.
            let sums = self.summed.iter().zip(&mut out.sums);
            for (summed, sum) in sums.filter(|_| !is_malformed) {
                let span = fields.get(summed.field).copied().unwrap_or_default();
                let is_plain = dialect.tag(row.text, span).is_some();
                summed.add(
                    &self.local.number(span.text(row.text, row.made)),
                    is_plain,
                    sum,
                    &mut row.scratch.number,
                );
            }
            let as_delivered = DeliveredRow {
                record: &record,
                is_malformed,
                fields: &fields,
                fallbacks: &fallbacks,
            };
            if !self.erasures.is_empty() && self.is_erased(as_delivered, &mut row) {
                out.erased
                    .push(self.erased_row(as_delivered, position, &mut row));
                continue;
            }
            if let Some(reason) = shape_error {
                out.rejects.push(reject(None, None, reason));
                continue;
            }
            if record.multiline
                && out.suspect_quote_line.is_none()
                && self.looks_like_rows(delivered)
            {
                out.suspect_quote_line = Some(record.line);
            }
            row_fallbacks.clear();
            faults.clear();
            let ruled = if self.rules.is_empty() {
                Ok(None)
            } else {
                self.apply_rules(
                    &settings,
                    &mut fields,
                    &mut row,
                    (&mut out.tallies.fired, &mut faults),
                    &mut |place, cell| {
                        if row_fallbacks.is_empty() {
                            row_fallbacks.clone_from(&fallbacks);
                        }
                        row_fallbacks[place] = cell.unwrap_or(fallbacks[place]);
                    },
                )
            };
            let fallbacks = if row_fallbacks.is_empty() {
                &fallbacks
            } else {
                &row_fallbacks
            };
            let start = cells.len();
            let mut kind = RowKind::default();
            let drops_unless_deletion = ruled.as_ref().ok().copied().flatten();
            let mut converted = ruled.and_then(|_| {
                let source = (&record, &fields[..], &fallbacks[..]);
                self.fill(source, plain, &mut row, cells, &mut faults)
            });
            if converted.is_ok()
                && let Some(rules) = &self.row_rules
            {
                let number = self.rows_before.load(Ordering::Relaxed) + out.rows_read;
                for &place in &self.row_number {
                    cells[start + place] = Cell::Integer(number as i64);
                }
                let mut current = Converted {
                    position,
                    fields: &fields,
                    fallbacks,
                    cells: &mut cells[start..],
                    text: &mut row,
                    faults: &mut faults,
                };
                converted = rules
                    .apply(self, &mut current, &mut out.tallies)
                    .map(|found| kind = found);
            }
            if let Some(rule) = drops_unless_deletion
                && converted.is_ok()
                && !(kind.is_deletion || kind.is_erased)
            {
                out.tallies.fired[rule] += 1;
                converted = Err(RowEnd::Dropped);
            }
            let repeats = self.repeats.filter(|it| it.rows.contains(position.0));
            match (converted, repeats) {
                (Err(RowEnd::NeedsFullScan), _) => {
                    out.needs_full_scan = true;
                    break;
                }
                (Err(RowEnd::Dropped), _) => out.rows_dropped += 1,
                _ if kind.is_erased => {
                    let as_ruled = DeliveredRow {
                        record: &record,
                        is_malformed,
                        fields: &fields,
                        fallbacks,
                    };
                    out.erased
                        .push(self.erased_row(as_ruled, position, &mut row));
                }
                _ if !faults.is_empty() => {
                    let fault = Fault::combined(&mut faults);
                    out.rejects
                        .push(reject(fault.column, fault.value, fault.reason));
                }
                (_, None) => {
                    for &place in &self.row_number {
                        cells[start + place] = Cell::Integer(out.rows_read as i64);
                    }
                    cells.truncate(start + self.width);
                    if kind.is_deletion {
                        deletions.push(positions.len());
                    }
                    out.ranks.extend(kind.rank);
                    positions.push(position);
                    continue;
                }
                (_, Some(repeats))
                    if self.duplicates != Duplicates::Reject
                        || repeats.outranked.contains(position.0) =>
                {
                    out.rows_dropped += 1;
                }
                (_, Some(_)) => {
                    let source = (&fields[..], &cells[start..]);
                    let fault = self.fault_in(self.key, source, &row, self.repeated(position));
                    out.rejects
                        .push(reject(fault.column, fault.value, fault.reason));
                }
            }
            cells.truncate(start);
        }
        out.rows_dropped += out.erased.len() as u64;
        out.repeated_header = rows.repeated_header;
        if block.place.last
            && !out.needs_full_scan
            && !matches!(dialect.cut, Split::Json(_) | Split::Columns(_))
        {
            out.total = total_line(&out.batch, block.place.first_line == self.head.data_line);
        }
        Ok(out)
    }

    /// The fast path looks neither for NULs nor for tags, so it would misread an error in a sheet,
    /// and a plainly spelled number where the file's own have a decimal comma.
    fn allows_fast_path(&self, text: &str) -> bool {
        let has_points = || {
            self.columns
                .iter()
                .all(|column| column.parser.convention.marks.decimal == b'.')
        };
        memchr::memchr(0, text.as_bytes()).is_none()
            && match self.head.dialect.cut {
                Split::Delimiter | Split::Widths(_) => !self.head.dialect.has_types,
                Split::Cells(_) => false,
                Split::Columns(_) => has_points(),
                Split::Json(_) => has_points() && !text.contains("\\u0000"),
            }
    }

    /// Each column's value where its field is empty or absent.
    fn fallbacks(&self, row: &mut RowText) -> Result<Vec<Cell>> {
        let parse = |converter: &ColumnConverter| {
            converter.plain(converter.fallback.as_deref().unwrap_or(""), row)
        };
        self.columns.iter().map(parse).collect()
    }

    /// Returns each rule's replacement value, or None for a rule that drops or rejects the row.
    fn settings(&self, row: &mut RowText) -> Result<Vec<Option<Replacement>>> {
        let mut settings = Vec::new();
        for BoundRule {
            rule,
            place,
            declared,
            ..
        } in &self.rules
        {
            let setting = |text: &str| {
                let converter = if *declared {
                    place.map(|place| &self.columns[place])
                } else {
                    None
                };
                let cell = converter
                    .map(|converter| converter.plain(text, row))
                    .transpose()?;
                Ok::<_, Error>(Replacement {
                    text: row.make(text),
                    cell,
                })
            };
            settings.push(
                rule.set
                    .as_ref()
                    .map(|set| set.0.as_str())
                    .map(setting)
                    .transpose()?,
            );
        }
        Ok(settings)
    }

    /// A field that is given a value of its declared type is left empty, and `set_fallback` is told
    /// the value that is to stand for it. Returns the rule that drops the row unless it is a
    /// deletion, which needs no values but its key.
    #[inline(never)]
    fn apply_rules(
        &self,
        settings: &[Option<Replacement>],
        fields: &mut [Span],
        row: &mut RowText,
        (fired, faults): (&mut [u64], &mut Vec<Fault>),
        set_fallback: &mut dyn FnMut(usize, Option<Cell>),
    ) -> Result<Option<usize>, RowEnd> {
        let (mut any, mut drops_unless_deletion) = (false, None);
        for (binding, setting) in self.rules.iter().zip(settings) {
            let span = fields[binding.field];
            let was_set = || settings.iter().flatten().any(|it| it.text == span);
            let fires = match (binding.fires(row.str(span), self.nulls), binding.place) {
                (Some(fires), _) => fires,
                (None, Some(place)) if !was_set() => {
                    let column = &self.columns[place];
                    let is_plain =
                        !column.parser.kind.is_text() && row.dialect.tag(row.text, span).is_none();
                    match column.cell(span, is_plain, row) {
                        Err(CellError::NeedsFullScan) => return Err(RowEnd::NeedsFullScan),
                        cell => cell.is_err(),
                    }
                }
                (None, _) => false,
            };
            if !fires {
                continue;
            }
            if setting.is_none() && self.spares_deletions(binding) {
                drops_unless_deletion.get_or_insert(binding.index);
                continue;
            }
            fired[binding.index] += 1;
            match (setting, &binding.rule.reject) {
                (Some(setting), _) => (fields[binding.field], any) = (setting.text, true),
                (None, Some(reason)) => {
                    faults.push(self.rule_fault(binding, row.str(span), reason))
                }
                (None, None) => return Err(RowEnd::Dropped),
            }
        }
        if !any {
            return Ok(drops_unless_deletion);
        }
        for (binding, setting) in self.rules.iter().zip(settings) {
            if let (
                Some(place),
                Some(Replacement {
                    text,
                    cell: Some(cell),
                }),
            ) = (binding.place, setting)
                && fields[binding.field] == *text
            {
                fields[binding.field] = Span::default();
                set_fallback(place, Some(*cell).filter(|cell| *cell != Cell::Null));
            }
        }
        Ok(drops_unless_deletion)
    }

    /// Whether a rule drops rows for lacking a value that a deletion does not need.
    fn spares_deletions(&self, binding: &BoundRule) -> bool {
        let expressions = self.row_rules.as_ref().map(|rules| &rules.expressions);
        matches!(binding.rule.when, Condition::Empty)
            && binding.rule.reject.is_none()
            && expressions.is_some_and(|it| it.delete_when.is_some())
            && !binding.place.is_some_and(|place| self.key.contains(&place))
    }

    /// Whether each line of a record would be a whole row by itself.
    fn looks_like_rows(&self, record: &[u8]) -> bool {
        let delimiter = self.head.dialect.delimiter.as_bytes()[0];
        let lines = record
            .rsplit(|byte| matches!(byte, b'\n' | b'\r'))
            .filter(|line| !line.is_empty());
        let per_row = (self.head.width - 1)
            * self
                .head
                .dialect
                .delimiter
                .matches(delimiter as char)
                .count();
        let is_row =
            |line: &[u8]| line.iter().filter(|&&byte| byte == delimiter).count() == per_row;
        per_row > 0 && lines.into_iter().all(is_row)
    }

    #[inline(always)]
    fn is_null(&self, bytes: &[u8]) -> bool {
        bytes.is_empty() || self.nulls.iter().any(|null| null.as_bytes() == bytes)
    }

    /// Returns a column's value for a row, which is its `fallback` if the field is empty or absent.
    #[inline(never)]
    pub(super) fn field_cell(
        &self,
        column: &ColumnConverter,
        (fields, fallback): (&[Span], Cell),
        plain: bool,
        row: &mut RowText,
    ) -> Result<Cell, CellError> {
        let span = fields.get(column.field).copied().unwrap_or_default();
        if !self.is_null(row.bytes(span)) {
            match column.cell(span, plain, row)? {
                Cell::Null => {}
                cell => return Ok(cell),
            }
        }
        match (fallback, column.required) {
            (Cell::Null, Some(error)) => Err(error.into()),
            _ => Ok(fallback),
        }
    }

    /// Appends a cell for each column. One whose field is bad is null, and gets a fault.
    #[inline(never)]
    fn fill(
        &self,
        (record, fields, fallbacks): (&Record, &[Span], &[Cell]),
        plain: bool,
        row: &mut RowText,
        cells: &mut Vec<Cell>,
        faults: &mut Vec<Fault>,
    ) -> Result<(), RowEnd> {
        let start = cells.len();
        cells.extend_from_slice(fallbacks);
        for (place, (column, cell)) in self.columns.iter().zip(&mut cells[start..]).enumerate() {
            let span = fields.get(column.field).copied().unwrap_or_default();
            let bytes = row.bytes(span);
            let is_done = if self.is_null(bytes) {
                column.required.is_none()
            } else {
                plain
                    && column.constraints.is_none()
                    && column.trusts(bytes)
                    && column
                        .parser
                        .write_fast(bytes, row.onward(span), span, cell)
                        .is_some()
            };
            if is_done {
                continue;
            }
            match self.field_cell(column, (fields, fallbacks[place]), plain, row) {
                Ok(value) => *cell = value,
                Err(CellError::NeedsFullScan) => return Err(RowEnd::NeedsFullScan),
                Err(error) => {
                    *cell = Cell::Null;
                    self.add_field_fault((place, error), (record, fields), row, faults);
                }
            }
        }
        Ok(())
    }
}
