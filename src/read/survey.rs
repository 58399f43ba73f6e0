//! Gathers the evidence that settles a load's types and spellings.

use std::ops::ControlFlow;

use super::evidence::{Evidence, Sort};
use super::layout::{Block, Records, Tag};
use super::parallel::map_in_order;
use super::rules::Binding;
use super::settle::{declared_marks, readings, settle};
use super::values::number::Number;
use super::{Origin, Reading, Wanted};
use crate::config::Format;
use crate::model::{Position, Result, Span};

impl Wanted {
    /// Whether the contract leaves anything about this column to the file.
    pub(super) fn is_open(&self, format: &Format) -> bool {
        let open_spelling = (self.kind.is_number() && declared_marks(format).is_none())
            || (self.kind.has_date() && self.spec.format.is_empty());
        self.spec.meta.is_none() && (self.origin != Origin::Declared || open_spelling)
    }
}

impl Reading<'_> {
    /// Settles from the first block if that leaves no doubt, and else from all the rows.
    pub(super) fn settle_from_sample(&mut self) -> Result<()> {
        let terms = self.request.terms;
        let mut evidence = vec![Evidence::default(); self.wanted.len()];
        if !self.wanted.iter().any(|wanted| wanted.is_open(&self.format)) {
            return self.settle(&evidence);
        }
        if terms.columns.is_empty() && self.scan_rows > 0 {
            return self.settle_from_rows(self.scan_rows);
        }
        let mut whole = self.shapes.len() == 1;
        if let Some(block) = self.blocks(0)?.next() {
            let block = block.map_err(|error| self.blame(0, error))?;
            whole &= block.footer.is_some();
            evidence = self.observe(0, block, u64::MAX)?.0;
        }
        let settled = self.settle(&evidence);
        if whole {
            return settled;
        }
        if settled.is_err() || !self.settlement.warnings.is_empty() {
            return self.settle_from_rows(u64::MAX);
        }
        self.tentative = true;
        self.unseen = evidence.iter().map(|seen| !seen[Sort::Any].any()).collect();
        Ok(())
    }

    /// Settles for good, from the first `limit` rows.
    pub(super) fn settle_from_rows(&mut self, limit: u64) -> Result<()> {
        let mut evidence = vec![Evidence::default(); self.wanted.len()];
        let left = std::sync::atomic::AtomicU64::new(limit);
        let rows_left = || left.load(std::sync::atomic::Ordering::Relaxed);
        for index in 0..self.shapes.len() {
            // With a limit, each block must know how many rows came before it.
            let serial = self.is_small(index) || limit != u64::MAX;
            let observe = |block| self.observe(index, block, rows_left());
            let flow = map_in_order(self.blocks(index)?, serial, observe, |(later, rows)| {
                evidence.iter_mut().zip(later).for_each(|(seen, later)| seen.merge(later));
                left.fetch_sub(rows, std::sync::atomic::Ordering::Relaxed);
                Ok(if rows_left() == 0 {
                    ControlFlow::Break(())
                } else {
                    ControlFlow::Continue(())
                })
            });
            if flow.map_err(|error| self.blame(index, error))?.is_break() {
                break;
            }
        }
        self.tentative = false;
        self.settle(&evidence)
    }

    fn settle(&mut self, evidence: &[Evidence]) -> Result<()> {
        let delimiter = &self.shapes[0].head.dialect.delimiter;
        self.settlement = settle(&self.wanted, evidence, &self.format, delimiter)?;
        Ok(())
    }

    /// The evidence of a block's first `limit` well-shaped rows, and how many there were.
    fn observe(&self, index: usize, block: Block, limit: u64) -> Result<(Vec<Evidence>, u64)> {
        let rules = self.bindings(index)?;
        let (shape, format) = (&self.shapes[index], &self.format);
        let open: Vec<_> = (self.wanted.iter().enumerate())
            .filter(|(_, wanted)| wanted.is_open(format))
            .filter_map(|(place, wanted)| {
                let declared = (wanted.origin == Origin::Declared).then_some(wanted.kind);
                Some((place, *shape.fields.get(&place)?, declared))
            })
            .collect();
        let mut evidence = vec![Evidence::default(); self.wanted.len()];
        let (readings, mut number) = (readings(format), Number::default());
        let (mut fields, mut made, mut rows) = (Vec::new(), String::new(), 0);
        let head = &shape.head;
        let mut records = Records::of(&head.dialect, &block.text, block.place, head.width);
        while rows < limit
            && let Some(record) = records.next(&mut fields, &mut made)
        {
            let is_blank = || fields.iter().all(|field| field.is_empty());
            if record.width != head.width || record.flaw.is_some() || is_blank() {
                continue;
            }
            rows += 1;
            let ruled = block.text.len() + made.len();
            if !survives(&rules, &format.null, &mut fields, &block.text, &mut made) {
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
        Ok((evidence, rows))
    }
}

/// Applies the rules that need no type, and says whether the row stays.
fn survives(
    rules: &[Binding],
    nulls: &[String],
    fields: &mut [Span],
    text: &str,
    made: &mut String,
) -> bool {
    for binding in rules {
        if binding.fires(fields[binding.field].text(text, made), nulls) != Some(true) {
            continue;
        }
        let Some(set) = &binding.rule.set else { return false };
        let start = text.len() + made.len();
        made.push_str(&set.0);
        fields[binding.field] = Span::new(start, text.len() + made.len());
    }
    true
}
