//! Lists the tables that have published loads. The ledger has each name as a contract gave it, so
//! it may have several for one table, such as `sales` and `public.sales`.

use std::collections::BTreeMap;

use crate::destination::Destination;
use crate::ledger::Ledger;
use crate::model::{Result, TableName};

/// Returns each table as the destination spells it, with all of the ledger's names for it. They are
/// in the order of their identities, which is the order in which to lock them.
pub fn loaded_tables(
    ledger: &Ledger,
    destination: &dyn Destination,
) -> Result<Vec<(TableName, Vec<String>)>> {
    let mut tables = BTreeMap::new();
    for name in ledger.loaded_tables()? {
        let table = destination.locate(&TableName::parse(&name))?;
        let (_, names) = tables
            .entry(table.identity())
            .or_insert((table, Vec::new()));
        names.push(name);
    }
    Ok(tables.into_values().collect())
}
