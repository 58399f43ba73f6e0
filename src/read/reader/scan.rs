//! Scans a sample of the rows, or all of them, for the evidence that inference needs.

use std::ops::ControlFlow;

use super::Reader;
use super::parallel::map_in_order;
use crate::config::Format;
use crate::model::{Position, Result, Span};
use crate::read::columns::{LoadColumn, Origin};
use crate::read::convert::BoundRule;
use crate::read::formats::{Block, Rows, Tag};
use crate::read::infer::{Evidence, ValueClass, declared_marks, infer_schema, readings};
use crate::read::values::number::{Number, Thousands};

impl LoadColumn {
    /// Whether the contract leaves anything about this column to the file.
    pub(super) fn needs_inference(&self, format: &Format) -> bool {
        let open_spelling = (self.kind.is_number() && declared_marks(format).is_none())
            || (self.kind.has_date() && self.spec.format.is_empty());
        let is_parsed = self.spec.is_in_file() && self.spec.map.is_empty();
        is_parsed && (self.origin != Origin::Declared || open_spelling)
    }
}

/// What one input's own numbers show of its decimal mark.
#[derive(Clone, Default)]
struct MarkEvidence {
    decides: bool,
    /// Its first number like `1.234`, and its first like `1,234`.
    either: [Option<String>; 2],
}

impl MarkEvidence {
    /// Takes note of a block's evidence, and adds it to the load's.
    fn gather(&mut self, block: Vec<Evidence>, all: &mut [Evidence]) {
        for (all, seen) in all.iter_mut().zip(block) {
            self.decides |= seen[ValueClass::PointOnly].any() || seen[ValueClass::CommaOnly].any();
            for (first, sort) in self
                .either
                .iter_mut()
                .zip([ValueClass::EitherPoint, ValueClass::EitherComma])
            {
                *first = first
                    .take()
                    .or_else(|| seen[sort].any().then(|| seen[sort].example()));
            }
            all.merge(seen);
        }
    }
}

impl Reader<'_> {
    /// Infers from each input's first block if that leaves no doubt, and else from all the rows.
    pub(super) fn infer_from_sample(&mut self) -> Result<()> {
        let contract = self.request.spec;
        let mut evidence = vec![Evidence::default(); self.wanted.len()];
        if !self
            .wanted
            .iter()
            .any(|wanted| wanted.needs_inference(&self.format))
        {
            return self.infer_schema(&evidence, &[]);
        }
        if contract.columns.is_empty() && self.scan_rows > 0 {
            return self.infer_from_rows(self.scan_rows);
        }
        let mut whole = true;
        let mut mark_evidence = vec![MarkEvidence::default(); self.layouts.len()];
        for (index, mark_evidence) in mark_evidence.iter_mut().enumerate() {
            let Some(block) = self.blocks(index)?.next() else {
                continue;
            };
            let block = block.map_err(|error| self.locate_error(index, error))?;
            whole &= block.footer.is_some();
            mark_evidence.gather(self.observe(index, block, u64::MAX)?.0, &mut evidence);
        }
        let settled = self.infer_schema(&evidence, &mark_evidence);
        if whole {
            return settled;
        }
        if settled.is_err()
            || !self.inferred.warnings.is_empty()
            || evidence.iter().any(Evidence::may_be_versions)
        {
            return self.infer_from_rows(u64::MAX);
        }
        self.from_sample = true;
        self.unseen = evidence
            .iter()
            .map(|seen| !seen[ValueClass::Any].any())
            .collect();
        Ok(())
    }

    /// Infers the final schema, from the first `limit` rows.
    pub(super) fn infer_from_rows(&mut self, limit: u64) -> Result<()> {
        let mut evidence = vec![Evidence::default(); self.wanted.len()];
        let left = std::sync::atomic::AtomicU64::new(limit);
        let rows_left = || left.load(std::sync::atomic::Ordering::Relaxed);
        let mut mark_evidence = vec![MarkEvidence::default(); self.layouts.len()];
        for (index, mark_evidence) in mark_evidence.iter_mut().enumerate() {
            // With a limit, each block must know how many rows came before it.
            let serial = self.is_small(index) || limit != u64::MAX;
            let observe = |block| self.observe(index, block, rows_left());
            let flow = map_in_order(self.blocks(index)?, serial, observe, |(later, rows)| {
                mark_evidence.gather(later, &mut evidence);
                left.fetch_sub(rows, std::sync::atomic::Ordering::Relaxed);
                Ok(if rows_left() == 0 {
                    ControlFlow::Break(())
                } else {
                    ControlFlow::Continue(())
                })
            });
            if flow
                .map_err(|error| self.locate_error(index, error))?
                .is_break()
            {
                break;
            }
        }
        self.from_sample = false;
        self.infer_schema(&evidence, &mark_evidence)
    }

    fn infer_schema(
        &mut self,
        evidence: &[Evidence],
        mark_evidence: &[MarkEvidence],
    ) -> Result<()> {
        let delimiter = &self.layouts[0].head.dialect.delimiter;
        let copies = self.request.files.iter().flat_map(|file| &file.rewritten);
        let conventions = copies.flat_map(|copy| copy.conventions.clone()).collect();
        self.inferred = infer_schema(
            &self.wanted,
            evidence,
            &self.format,
            delimiter,
            &conventions,
        )?;
        if mark_evidence.len() <= 1 || declared_marks(&self.format).is_some() {
            return Ok(());
        }
        let decimals: Vec<_> = self
            .inferred
            .columns
            .iter()
            .filter(|(kind, format)| kind.is_number() && format.marks.thousands == Thousands::Any)
            .map(|(_, format)| format.marks.decimal)
            .collect();
        for (marks, input) in mark_evidence.iter().zip(&self.inputs) {
            if marks.decides {
                continue;
            }
            let ambiguous = |decimal: &u8| marks.either[usize::from(*decimal == b'.')].as_ref();
            if let Some(example) = decimals.iter().find_map(ambiguous) {
                self.inferred.warnings.push(format!(
                    "{}: the mark in {example} was taken to mark thousands, going by the load's \
                     other files; `decimal` under [format] settles it",
                    input.path
                ));
                break;
            }
        }
        Ok(())
    }

    /// The evidence of a block's first `limit` well-shaped rows, and how many there were.
    fn observe(&self, index: usize, block: Block, limit: u64) -> Result<(Vec<Evidence>, u64)> {
        let rules = self.bindings(index)?;
        let layout = &self.layouts[index];
        let format = &self.format;
        let open: Vec<_> = (self.wanted.iter().enumerate())
            .filter(|(_, wanted)| wanted.needs_inference(format))
            .filter_map(|(place, wanted)| {
                let declared = (wanted.origin == Origin::Declared).then_some(wanted.kind);
                Some((place, *layout.fields.get(&place)?, declared))
            })
            .collect();
        let mut evidence = vec![Evidence::default(); self.wanted.len()];
        let readings = readings(format);
        let mut number = Number::default();
        let mut fields = Vec::new();
        let mut made = String::new();
        let mut rows = 0;
        let head = &layout.head;
        let mut records = Rows::new(
            head,
            &layout.reshaping,
            &block.text,
            block.place,
            block.prefix,
        );
        while rows < limit
            && let Some(record) = records.next(&mut fields, &mut made)
        {
            if record.width != head.width || record.defect.is_some() {
                continue;
            }
            rows += 1;
            let ruled = block.text.len() + made.len();
            if !apply_untyped_rules(&rules, &format.null, &mut fields, &block.text, &mut made) {
                continue;
            }
            let position = Position::new(index, record.line);
            for &(place, field, declared) in &open {
                let text = fields[field].text(&block.text, &made);
                // What a rule sets is spelled plainly, so it shows a type but not the file's ways.
                let is_set = declared.is_some() && fields[field].range().start >= ruled;
                let tag = head.dialect.tag(&block.text, fields[field]);
                if !is_set
                    && tag != Some(Tag::Error)
                    && !format.null.iter().any(|null| null == text)
                {
                    let readings = tag.is_none().then_some(readings);
                    evidence[place].observe(
                        text,
                        position,
                        declared,
                        readings,
                        &self.local,
                        &mut number,
                    );
                }
            }
        }
        for (seen, wanted) in evidence.iter_mut().zip(&self.wanted) {
            if wanted.spec.is_hidden() {
                seen.hide_examples();
            }
        }
        Ok((evidence, rows))
    }
}

/// Applies the rules that need no type, and says whether the row stays.
fn apply_untyped_rules(
    rules: &[BoundRule],
    nulls: &[String],
    fields: &mut [Span],
    text: &str,
    made: &mut String,
) -> bool {
    for binding in rules {
        if binding.fires(fields[binding.field].text(text, made), nulls) != Some(true) {
            continue;
        }
        let Some(set) = &binding.rule.set else {
            return false;
        };
        let start = text.len() + made.len();
        made.push_str(&set.0);
        fields[binding.field] = Span::new(start, text.len() + made.len());
    }
    true
}
