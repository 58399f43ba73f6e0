//! Plans how a rollback gives a table back the column types and the key that it had before a load.

use super::Rollback;
use crate::destination::{FormerSchema, PlannedColumn, StoredColumn};
use crate::engine::load::plan::retype::{NewType, first_changed_value};
use crate::ledger::MadeTable;
use crate::model::{Error, LoadId, Result, TableName};

impl Rollback<'_> {
    /// Fails if a row that stays has a value that its column's former type cannot hold.
    pub(super) fn check_former_types(
        &self,
        id: LoadId,
        table: &TableName,
        former: &FormerSchema,
    ) -> Result<()> {
        for (was, now) in &former.retypes {
            let column = &was.stored.name;
            let change = NewType {
                table,
                column,
                from: *now,
                to: &was.stored,
            };
            if let Some(value) = first_changed_value(&self.context, &change, Some(id))? {
                let kind = was.column.kind;
                return Err(Error::refused(format!(
                    "load {id} cannot be rolled back: a row that was written since has \
                     {column} = {value}, which the column's former type {kind} cannot hold"
                )));
            }
        }
        Ok(())
    }

    /// Adds to `former` the steps back to the types and key of `before`, and changes `made` to the
    /// resulting definition. Added columns stay.
    pub(super) fn plan_former_schema(
        &self,
        table: &TableName,
        before: &MadeTable,
        made: &mut MadeTable,
        former: &mut FormerSchema,
    ) -> Result<()> {
        let existing = self.destination.describe(table)?.unwrap_or_default();
        if made.key != before.key {
            former.key = Some(before.key.clone());
        }
        for now in &mut made.columns {
            let was = before
                .columns
                .iter()
                .find(|was| was.name == now.name && was.kind != now.kind);
            if let Some((was, stored)) = was.zip(existing.column(&now.name)) {
                let stored = StoredColumn {
                    name: stored.name.clone(),
                    ..self.address.native_column(was.kind)
                };
                former.retypes.push((
                    PlannedColumn::as_stored(stored),
                    std::mem::replace(&mut now.kind, was.kind),
                ));
            }
        }
        made.key.clone_from(&before.key);
        Ok(())
    }
}
