//! Finds the rows that a published load met: in its undo copy, or else in the earlier files.

use super::sides::Sides;
use super::spool::Side;
use super::{Collected, DiffOptions, check_masks, layout_of, removes_missing, valid_around};
use crate::engine::load::context::LoadContext;
use crate::engine::load::past_load::PastLoad;
use crate::ledger::{Ledger, LoadRecord};
use crate::model::decision::Mode;
use crate::model::wording::count;
use crate::model::{Column, Error, HookedSink, Result, TableName};
use crate::read::Open;

pub fn collect(
    context: LoadContext,
    ledger: &Ledger,
    record: &LoadRecord,
    open: &Open,
    options: &DiffOptions,
) -> Result<Collected> {
    let load = PastLoad::of(ledger, record.clone())?;
    check_masks(context.runtime, record, &load.contract)?;
    let spec = &load.contract.spec;
    let table = context
        .destination
        .locate(&TableName::parse(&record.load.table))?;
    let renames = ledger.made_table(&table)?.unwrap_or_default().renames;
    let mut sides = Err(Error::failed("no row was read"));
    load.read(&context.runtime.read_context, open, |reader, columns| {
        let absent: Vec<_> = reader.absent().map(|(name, _)| name.to_owned()).collect();
        let is_kept = |it: &Column| spec.table.mode == Mode::Upsert && absent.contains(&it.name);
        let new = Sides::new(layout_of(columns, spec, options, is_kept)?, renames.clone());
        let mut sink = HookedSink {
            tap: Some(new.hook(columns, Side::New)),
            sink: &mut (),
        };
        sides = Ok(new);
        reader.pass(columns, &mut sink, &mut |_| Ok(()))
    })?;
    let mut sides = sides?;
    let mut warnings = Vec::new();
    if spec.table.mode == Mode::History {
        sides.add_old_table(
            context,
            &table,
            &valid_around(context, load.job(open), false),
        )?;
    } else if let Some(saved) = saved_rows(context, ledger, record)? {
        sides.add_old_table(context, &saved, "1 = 1")?;
    } else {
        let (earlier, unknown_rows) = overwritten_loads(ledger, record)?;
        for earlier in earlier.into_iter().rev() {
            let place = format!("the rows that it replaced are in load {}", earlier.id());
            let earlier = PastLoad::of(ledger, earlier)?;
            check_masks(context.runtime, &earlier.record, &earlier.contract)
                .map_err(|error| error.at(&place))?;
            sides
                .add_old_file(context, &earlier, open)
                .map_err(|error| error.at(place))?;
        }
        if unknown_rows > 0 {
            let rows = count(unknown_rows, "row");
            warnings.push(format!(
                "it replaced {rows} that no file had, and those are left out"
            ));
        }
    }
    Ok(Collected {
        sides,
        removes_missing: removes_missing(spec),
        warnings,
    })
}

/// Returns the table that has the rows that the load replaced, if it is still there.
fn saved_rows(
    context: LoadContext,
    ledger: &Ledger,
    record: &LoadRecord,
) -> Result<Option<TableName>> {
    let undo = ledger.undo_record(record.id())?.filter(|it| it.undo.kept);
    let Some([saved, _]) = undo.and_then(|it| context.destination.undo_tables(&it.undo)) else {
        return Ok(None);
    };
    Ok(context.destination.describe(&saved)?.map(|_| saved))
}

/// Returns the loads whose rows this one replaced, oldest first, and how many rows were of none.
fn overwritten_loads(ledger: &Ledger, record: &LoadRecord) -> Result<(Vec<LoadRecord>, u64)> {
    let Some(effect) = &record.effect else {
        let message = format!(
            "the ledger does not say which rows load {} replaced",
            record.id()
        );
        return Err(Error::refused(message).with_hint("an earlier release published it"));
    };
    let mut earlier = ledger.published_in(std::slice::from_ref(&record.load.table))?;
    earlier.truncate(
        earlier
            .iter()
            .position(|it| it.id() == record.id())
            .unwrap_or(0),
    );
    let replaced = effect.updated + effect.unchanged + effect.deleted;
    let known = if effect.cleared {
        earlier = Vec::from_iter(earlier.pop().filter(|_| replaced > 0));
        earlier.iter().map(|it| it.load.rows_loaded).sum()
    } else {
        earlier.retain(|it| effect.overwritten.contains_key(&it.id()));
        effect.overwritten.values().sum()
    };
    Ok((earlier, replaced.saturating_sub(known)))
}
