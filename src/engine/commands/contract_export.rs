//! `contract export`: writes a feed's contract in another tool's terms. It connects to nothing.

use crate::config::standards::{ExportedContract, Standard, Surroundings, export};
use crate::model::Result;
use crate::project::Runtime;

pub fn export_contract(
    runtime: &Runtime,
    feed: &str,
    standard: Standard,
) -> Result<ExportedContract> {
    // The destination's URL may need a variable that is not set here.
    let capabilities = runtime.address().map(|address| address.capabilities());
    let around = Surroundings {
        zone: &runtime.config.zone,
        has_ledger_views: capabilities.ok().is_none_or(|it| it.shares_transaction()),
    };
    export(runtime.config.contract(feed)?, standard, &around)
}
