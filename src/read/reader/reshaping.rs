//! Sets up `[records]`, `[unpivot]`, `fill_down` and `meta = "line"` for one input.

use super::Reader;
use crate::config::LineMeta;
use crate::model::{Error, Result};
use crate::read::formats::{AddedField, Fields, Header, Reshaping};

impl Reader<'_> {
    /// The field that `[unpivot]` gives the column with this name, if it gives it one.
    pub(super) fn unpivoted_field(&self, name: &str) -> Option<AddedField> {
        let unpivot = self.request.spec.unpivot.as_ref()?;
        let fields = [
            (&unpivot.name, AddedField::UnpivotedName),
            (&unpivot.value, AddedField::UnpivotedValue),
        ];
        fields
            .into_iter()
            .find(|(column, _)| *column == name)
            .map(|(_, field)| field)
    }

    /// Adds to `fields` those that are not in the file's rows.
    pub(super) fn reshaping(
        &self,
        head: &Header,
        fields: &mut Fields,
        is_rewritten: bool,
    ) -> Result<Reshaping> {
        let contract = self.request.spec;
        // An erasure's copy has its rows as they were after reshaping.
        if is_rewritten {
            return Ok(Reshaping::default());
        }
        let mut reshaping = Reshaping {
            records: contract.records.clone(),
            ..Reshaping::default()
        };
        if contract.unpivot.is_some() {
            let is_spare = |field: &usize| fields.values().all(|used| used != field);
            let spare: Vec<_> = (0..head.headers.len()).filter(is_spare).collect();
            if spare.is_empty() {
                let message = format!(
                    "line {}: the header has no column to unpivot",
                    head.header_line
                );
                return Err(Error::refused(message)
                    .with_hint("[unpivot] takes those that [columns] does not name"));
            }
            reshaping.unpivoted = Some(spare);
        }
        for (place, wanted) in self.wanted.iter().enumerate() {
            let filled_down = fields.get(&place).filter(|_| wanted.spec.fill_down);
            reshaping.filled_down.extend(filled_down);
            let added = match wanted
                .spec
                .meta
                .as_ref()
                .and_then(|meta| contract.line_meta(meta))
            {
                None => self.unpivoted_field(&wanted.name),
                Some(LineMeta::Line) => {
                    reshaping.wants_line = true;
                    Some(AddedField::Line)
                }
                Some(LineMeta::Group(name)) => {
                    let groups = &mut reshaping.groups;
                    if !groups.iter().any(|group| group == name) {
                        groups.push(name.to_owned());
                    }
                    groups
                        .iter()
                        .position(|group| group == name)
                        .map(AddedField::Group)
                }
            };
            fields.extend(added.map(|added| (place, added.index(head))));
        }
        Ok(reshaping)
    }
}
