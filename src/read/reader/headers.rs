//! Reads each input's header, and maps its fields to the load's columns.

use std::collections::HashMap;

use super::inputs::Input;
use super::{Layout, Reader};
use crate::config::{ExtraColumns, Meta};
use crate::model::wording::{count, list, quoted, suggestion};
use crate::model::{ColumnType, Error, KnownColumn, Result, distinct_names, match_key};
use crate::read::columns::{Known, LoadColumn, Origin, ROW_NUMBER};
use crate::read::container::Form;
use crate::read::formats::{Fields, Header, Matcher};

impl Reader<'_> {
    /// Returns a matcher for the columns, or None while they are not known.
    pub(super) fn matcher(&self) -> Option<Matcher<'_>> {
        let all = self.wanted.iter().enumerate();
        let columns = all
            .map(|(place, wanted)| (place, wanted.name.as_str(), &wanted.spec))
            .filter(|(_, name, spec)| spec.is_in_file() && self.unpivoted_field(name).is_none());
        (!self.wanted.is_empty()).then(|| Matcher::new(columns))
    }

    /// Reads one input's header, and finds each column in it.
    pub(super) fn read_layout(&mut self, index: usize, known: Option<&Known>) -> Result<()> {
        let contract = self.request.spec;
        let input = &self.inputs[index];
        let matcher = self.matcher();
        let described = input
            .described
            .as_ref()
            .map_or(Ok(Vec::new()), |described| described.0.column_specs())?;
        let mut head = self.head(
            input,
            if described.is_empty() {
                matcher.as_ref()
            } else {
                None
            },
        )?;
        let positional = described.is_empty() && head.is_positional;
        let mut specs = HashMap::new();
        for (field, name, spec) in described {
            if field >= head.width {
                return Err(Error::refused(format!(
                    "Schema.ini names column {}, and the rows have {}",
                    field + 1,
                    count(head.width as u64, "field")
                )));
            }
            head.headers
                .resize(head.headers.len().max(field + 1), String::new());
            if match_key(name) != match_key(&head.headers[field]) {
                head.settled
                    .insert("names".to_owned(), "Schema.ini".to_owned());
            }
            name.clone_into(&mut head.headers[field]);
            specs.insert(field, spec);
        }
        let mut fields: Fields = match matcher {
            None => {
                let numbered = contract.infer.row_numbers.then_some(ROW_NUMBER);
                let names = distinct_names(&head.headers, numbered)
                    .into_iter()
                    .zip(&head.headers);
                self.wanted = names
                    .map(|(name, header)| LoadColumn::inferred(name, header))
                    .collect();
                (0..head.headers.len())
                    .map(|field| (field, field))
                    .collect()
            }
            Some(_) if input.is_rewritten() => self.rewritten_fields(&head)?,
            Some(matcher) if positional => matcher.by_position(head.headers.len()),
            Some(matcher) => matcher.by_name(&head.headers).map_err(|error| {
                let error = error.at(format_args!("line {}", head.header_line));
                self.with_mismatch_hint(error, input, &matcher, &head)
            })?,
        };
        for (place, spec) in fields
            .iter()
            .filter_map(|(place, field)| Some((*place, specs.remove(field)?)))
        {
            let wanted = &mut self.wanted[place];
            if index > 0
                && self.inputs[index - 1].described.is_some()
                && *wanted.spec.format != *spec.format
            {
                return Err(Error::refused(format!(
                    "Schema.ini spells the column {} in two ways",
                    wanted.name
                ))
                .with_hint("load the files one at a time"));
            }
            (wanted.kind, wanted.origin, wanted.spec.format) =
                (contract.type_of(&spec), Origin::Declared, spec.format);
        }
        let first_warning = self.warnings.len();
        let is_rewritten = self.inputs[index].is_rewritten();
        if contract.unpivot.is_none() || is_rewritten {
            self.take_extra_columns(&head, &mut fields)?;
        }
        self.take_stated_types(index, &fields);
        let reshaping = self.reshaping(&head, &mut fields, is_rewritten)?;
        let numbered = self
            .wanted
            .iter()
            .any(|wanted| wanted.spec.meta == Some(Meta::RowNumber));
        if contract.columns.is_empty() && contract.infer.row_numbers && !numbered {
            let taken = self.wanted.iter().map(|wanted| wanted.name.as_str());
            self.wanted.push(LoadColumn::row_number(
                &distinct_names(&[ROW_NUMBER.to_owned()], taken)[0],
            ));
        }
        if known.is_some_and(|known| known.fixed) && contract.columns.is_empty() {
            self.warn_of_lacking_columns(&fields);
        }
        self.warnings.extend(head.warnings.iter().cloned());
        for at in first_warning..self.warnings.len() {
            self.warnings[at] = self
                .locate_error(index, Error::held(&self.warnings[at]))
                .to_string();
        }
        self.layouts.push(Layout {
            head,
            fields,
            reshaping,
            ignored: Vec::new(),
        });
        Ok(())
    }

    /// Says what to do about a header that lacks the columns, where the matcher's hint would mislead.
    fn with_mismatch_hint(
        &self,
        error: Error,
        input: &Input,
        matcher: &Matcher,
        head: &Header,
    ) -> Error {
        let has_several = self.inputs.len() > 1;
        let is_member = !input.part.member.is_empty();
        if has_several && is_member && matcher.score(&head.headers).1 == 0 {
            error.with_hint(
                "if it is not data, leave it out with `exclude` or `members` under \
                         [files] (--exclude)",
            )
        } else if !self.request.spec.columns.is_empty() {
            error
        } else if input.part.sheet.is_some() && has_several {
            error.with_hint(
                "--sheet reads one sheet, and with no --table each has a table of its own",
            )
        } else {
            error.with_hint(
                "the table's columns are settled: load this file into another table \
                         (--table), or write a contract (`loadgate init`) that allows for it",
            )
        }
    }

    /// Warns of the columns of an existing table that an input does not have.
    fn warn_of_lacking_columns(&mut self, fields: &Fields) {
        let lacking = self
            .wanted
            .iter()
            .enumerate()
            .filter(|(place, wanted)| wanted.spec.is_in_file() && !fields.contains_key(place));
        let lacking = list(lacking.map(|(_, wanted)| &wanted.name));
        let warning = format!("the file does not have the table's column {lacking}");
        self.warnings
            .extend((!lacking.is_empty()).then_some(warning));
    }

    /// Gives the types of a Parquet file to the columns that have no other.
    fn take_stated_types(&mut self, index: usize, fields: &Fields) {
        let Form::Parquet(stated) = &self.inputs[index].part.form else {
            return;
        };
        for (&place, &field) in fields {
            let (wanted, kind) = (&mut self.wanted[place], stated[field].1);
            if wanted.origin == Origin::Inferred || wanted.kind == kind {
                (wanted.kind, wanted.origin) = (kind, Origin::Declared);
            }
        }
    }

    fn take_extra_columns(&mut self, head: &Header, fields: &mut Fields) -> Result<()> {
        let mut spare = vec![true; head.headers.len()];
        for &field in fields.values() {
            spare[field] = false;
        }
        let extra: Vec<usize> = (0..spare.len()).filter(|&field| spare[field]).collect();
        let shown = list(
            extra
                .iter()
                .map(|&field| match head.headers[field].as_str() {
                    "" => format!("number {}", field + 1),
                    header => quoted(header),
                }),
        );
        let (s, was) = if extra.len() > 1 {
            ("s", "were")
        } else {
            ("", "was")
        };
        match self.request.spec.format.extra_columns {
            _ if extra.is_empty() => {}
            ExtraColumns::Ignore => {}
            ExtraColumns::Warn => self.warnings.push(format!(
                "the column{s} {shown} {was} not loaded; extra_columns can \"add\", \"ignore\" or \
                 \"refuse\" such columns"
            )),
            ExtraColumns::Refuse => {
                let message = format!(
                    "line {}: the column {shown} is not expected",
                    head.header_line
                );
                return Err(Error::refused(message)
                    .with_hint("add it under [columns], or change extra_columns under [format]"));
            }
            ExtraColumns::Add => {
                let mut headers = head.headers.clone();
                for &field in fields.values() {
                    headers[field].clear();
                }
                let names = distinct_names(&headers, self.wanted.iter().map(|w| w.name.as_str()));
                for field in extra {
                    let mut added =
                        LoadColumn::inferred(names[field].clone(), &head.headers[field]);
                    (added.origin, added.spec.optional) = (Origin::Declared, true);
                    fields.insert(self.wanted.len(), field);
                    self.wanted.push(added);
                }
            }
        }
        Ok(())
    }

    /// Forgets the ignored columns that were only there to be found in the header, and puts the
    /// other ignored ones last.
    pub(super) fn drop_ignored(&mut self) {
        let used = self.request.spec.ignored_but_used();
        let is_kept = |wanted: &LoadColumn| {
            !wanted.spec.ignore
                || used.contains(wanted.name.as_str())
                || self.lookups.erasures.names_column(&wanted.name)
        };
        let all = std::mem::take(&mut self.wanted).into_iter().enumerate();
        let (mut kept, dropped): (Vec<_>, Vec<_>) = all.partition(|(_, wanted)| is_kept(wanted));
        kept.sort_by_key(|(_, wanted)| wanted.spec.ignore);
        for layout in &mut self.layouts {
            let field = |old: &usize| layout.fields.get(old).copied();
            let ignored = dropped
                .iter()
                .filter(|(_, wanted)| wanted.spec.is_in_file());
            layout.ignored = ignored
                .filter_map(|(old, wanted)| Some((wanted.name.clone(), field(old)?)))
                .collect();
            let moved = kept.iter().enumerate();
            layout.fields = moved
                .filter_map(|(new, (old, _))| Some((new, field(old)?)))
                .collect();
        }
        self.wanted = kept.into_iter().map(|(_, wanted)| wanted).collect();
    }

    /// Returns the columns to remember, so that later files with no contract are read the same way.
    pub fn known_columns(&self) -> Vec<KnownColumn> {
        let known = |(wanted, (kind, _)): (&LoadColumn, &(_, _))| KnownColumn {
            name: wanted.name.clone(),
            kind: wanted.spec.mask.map_or(*kind, |_| ColumnType::TEXT),
            header: wanted.spec.headers.first().cloned(),
            optional: wanted.spec.optional,
            row_number: wanted.spec.meta == Some(Meta::RowNumber),
        };
        self.stored()
            .iter()
            .zip(&self.inferred.columns)
            .map(known)
            .collect()
    }

    /// Returns the indexes of the columns `names`, which the contract's setting `key` lists.
    pub fn column_indexes(&self, key: &str, names: &[String]) -> Result<Vec<usize>> {
        let all = || self.wanted.iter().map(|wanted| wanted.name.as_str());
        let place = |name: &String| {
            all().position(|known| known == name).ok_or_else(|| {
                Error::refused(format!(
                    "`{key}` names the column {name}, which the file lacks"
                ))
                .with_hint(suggestion(name, all()))
            })
        };
        names.iter().map(place).collect()
    }
}
