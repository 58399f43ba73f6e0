//! Sets up the conversion of one input: its column parsers, its rules and its control totals.

use std::sync::atomic::AtomicU64;

use jiff::tz::TimeZone;

use super::Reader;
use crate::config::{EmptyKeys, Meta};
use crate::model::{Column, ColumnLimits, ColumnType, Error, FileDate, Result};
use crate::read::columns::Origin;
use crate::read::convert::{
    BlockConverter, BoundRule, ColumnConverter, Confidence, Constraints, SummedColumn,
};
use crate::read::formats::Blocks;
use crate::read::infer::readings;
use crate::read::values::{DigitCoding, ValueError, ValueParser};

impl Reader<'_> {
    pub(super) fn converter<'a>(
        &'a self,
        file: usize,
        columns: &[Column],
        key: &'a [usize],
    ) -> Result<BlockConverter<'a>> {
        let contract = self.request.spec;
        let layout = &self.layouts[file];
        let column = |place| self.column_converter(file, place, columns, key);
        let mut converters = (0..self.wanted.len())
            .map(column)
            .collect::<Result<Vec<_>>>()?;
        let row_rules = self.row_rules(&mut converters)?;
        let hidden_fields = converters
            .iter()
            .filter(|column| column.is_hidden && column.field != usize::MAX)
            .map(|column| column.field);
        let ignored_fields = layout.ignored.iter().map(|(_, field)| *field);
        let hidden = hidden_fields.chain(ignored_fields.filter(|_| !self.shows_hidden));
        Ok(BlockConverter {
            file,
            path: &self.inputs[file].path,
            head: &layout.head,
            reshaping: &layout.reshaping,
            hidden: hidden.collect(),
            columns: converters,
            width: columns.len(),
            nulls: &contract.format.null,
            local: &self.local,
            row_number: self.row_number_columns(),
            rows_before: AtomicU64::default(),
            key,
            repeats: self
                .repeats
                .as_ref()
                .filter(|repeats| !repeats.rows.is_empty()),
            duplicates: contract.table.duplicates,
            record_bytes: Blocks::max_record_bytes(self.request.context.limits),
            rules: self.bindings(file)?,
            rule_count: contract.rules.len(),
            row_rules,
            erasures: self.bound_erasures(),
            summed: self.summed(file)?,
        })
    }

    pub(super) fn row_number_columns(&self) -> Vec<usize> {
        let is_numbered = |place: &usize| self.wanted[*place].spec.meta == Some(Meta::RowNumber);
        (0..self.wanted.len()).filter(is_numbered).collect()
    }

    fn column_converter(
        &self,
        file: usize,
        place: usize,
        columns: &[Column],
        key: &[usize],
    ) -> Result<ColumnConverter> {
        let contract = self.request.spec;
        let wanted = &self.wanted[place];
        let (kind, convention) = self.inferred.columns[place];
        // The table's limits apply only to a value that is stored as it is.
        let column = match columns.get(place) {
            Some(column) if wanted.spec.mask.is_none() => column.clone(),
            stored => Column {
                name: wanted.name.clone(),
                kind,
                capacity: ColumnLimits {
                    not_null: stored.map_or(wanted.spec.not_null, |it| it.capacity.not_null),
                    ..ColumnLimits::default()
                },
            },
        };
        let mut parser = ValueParser::new(&column, &wanted.spec, convention);
        parser.local = self.local.clone();
        let constraints = Constraints::new(&wanted.spec, &parser).map_err(|(key, message)| {
            Error::refused(format!("column {}, `{key}`: {message}", wanted.name))
        })?;
        let required = if column.capacity.not_null {
            Some(ValueError::Empty)
        } else if key.contains(&place) && contract.table.empty_keys == EmptyKeys::Reject {
            Some(ValueError::EmptyKey)
        } else {
            (contract.table.order_by.as_ref() == Some(&wanted.name))
                .then_some(ValueError::EmptyRank)
        };
        let field = self.layouts[file].fields.get(&place);
        Ok(ColumnConverter {
            name: column.name.clone(),
            field: field.copied().unwrap_or(usize::MAX),
            plain: parser.plain(),
            literal: parser.literal(),
            parser,
            constraints,
            is_hidden: wanted.spec.is_hidden() && !self.shows_hidden,
            fallback: match &wanted.spec.meta {
                Some(meta) if contract.line_meta(meta).is_none() => {
                    Some(self.meta_text(meta, column.kind, file)?)
                }
                _ => wanted.spec.default.clone().map(|default| default.0),
            },
            required,
            confidence: match wanted.origin {
                Origin::Inferred | Origin::InferredBefore
                    if self.scan_rows > 0 && column.kind.is_number() =>
                {
                    Confidence::Scanned
                }
                _ if !self.from_sample || !wanted.needs_inference(&self.format) => {
                    Confidence::Certain
                }
                Origin::Declared => Confidence::Spelling,
                Origin::Inferred if self.unseen[place] => Confidence::Nothing,
                _ if column.kind.is_text() => Confidence::Certain,
                _ => Confidence::Type,
            },
        })
    }

    /// The text that a meta column has throughout one file.
    pub(super) fn meta_text(&self, meta: &Meta, kind: ColumnType, index: usize) -> Result<String> {
        let input = &self.inputs[index];
        let file = &self.request.files[input.file];
        let spell = |moment: FileDate| {
            let timed = kind != ColumnType::Date && (moment.timed || kind.has_date());
            FileDate { timed, ..moment }.to_string()
        };
        Ok(match meta {
            Meta::FileName => input
                .part
                .member
                .rsplit('/')
                .next()
                .filter(|name| !name.is_empty())
                .unwrap_or(file.file_name())
                .to_owned(),
            Meta::FileDate => spell(self.request.file_date),
            Meta::RowNumber => "0".to_owned(),
            Meta::LoadedAt => {
                let at = TimeZone::UTC.to_datetime(self.request.loaded_at);
                let zone = if matches!(kind, ColumnType::Date | ColumnType::Timestamp) {
                    ""
                } else {
                    "Z"
                };
                spell(FileDate { at, timed: true }) + zone
            }
            Meta::Named(name) => {
                let part = file.facts.parts.get(name).cloned();
                part.or(file.facts.dates.get(name).copied().map(spell))
                    .ok_or_else(|| {
                        Error::refused(format!("the file's name does not give `{name}`"))
                            .with_hint("name it as [files] pattern says")
                    })?
            }
        })
    }
}

impl<'a> Reader<'a> {
    /// Returns the rules in the order in which they apply. A column that the file lacks has no
    /// field to look at.
    pub(super) fn bindings(&self, file: usize) -> Result<Vec<BoundRule<'a>>> {
        let layout = &self.layouts[file];
        let mut bindings = Vec::new();
        for (index, rule) in self.request.spec.rules.iter().enumerate() {
            if self.request.spec.columns.is_empty() {
                self.column_indexes("rules", &rule.columns)?;
            }
            let stored = self
                .wanted
                .iter()
                .enumerate()
                .filter_map(|(place, wanted)| {
                    let field = *layout.fields.get(&place)?;
                    let declared = wanted.origin == Origin::Declared;
                    let may_be_number = !declared || wanted.kind.is_number();
                    let covered = rule.applies_to(&wanted.name, may_be_number, wanted.spec.ignore);
                    covered.then(|| BoundRule {
                        index,
                        rule,
                        column: wanted.name.clone(),
                        field,
                        place: Some(place),
                        // What a rule sets is changed and tested as a delivered text is.
                        declared: declared && !wanted.spec.has_text_rules(),
                    })
                });
            let ignored = layout
                .ignored
                .iter()
                .filter(|(name, _)| rule.applies_to(name, true, true));
            let ignored = ignored.map(|(name, field)| BoundRule {
                index,
                rule,
                column: name.clone(),
                field: *field,
                place: None,
                declared: true,
            });
            bindings.extend(stored.chain(ignored));
        }
        Ok(bindings)
    }
}

impl Reader<'_> {
    /// Returns the columns to sum, in the order of the control's pattern.
    pub(super) fn summed(&self, file: usize) -> Result<Vec<SummedColumn>> {
        let contract = self.request.spec;
        let layout = &self.layouts[file];
        let summed = |name: &str| {
            let coding = contract
                .columns
                .get(name)
                .map(DigitCoding::of)
                .unwrap_or_default();
            if let Some(&(_, field)) = layout.ignored.iter().find(|(ignored, _)| ignored == name) {
                let mut settled = self.inferred.columns.iter().map(|(_, format)| format.marks);
                let comma = settled.find(|marks| marks.decimal == b',');
                return Ok(SummedColumn {
                    field,
                    coding,
                    marks: comma.unwrap_or(readings(&self.format)[0]),
                });
            }
            let place = self.column_indexes("control", &[name.to_owned()])?[0];
            let field = layout.fields.get(&place).copied().unwrap_or(usize::MAX);
            Ok(SummedColumn {
                field,
                coding,
                marks: self.inferred.columns[place].1.marks,
            })
        };
        contract
            .control
            .iter()
            .flat_map(|control| control.summed())
            .map(summed)
            .collect()
    }
}
