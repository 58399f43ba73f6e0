//! The stored form of an intent, with its commit record.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::{Stored, stored_struct};
use crate::ledger::{
    AsRead, CommitRecord, ErasedRows, Inputs, Intent, LedgerChange, LoadRecord, MadeTable,
    ProcessRan, PublishedLoad, Replayed, StoredReading, SupersedeScope, UndoRecord,
};
use crate::model::{CheckFigure, LoadId, Reject, RowChanges, TableName};

stored_struct!(Intent as IntentJson {
    "order" => token_details: serde_json::Value,
    "receipt" => record: CommitRecord,
});

stored_struct!(CommitRecord as CommitRecordJson {
    "shape" => schema: Option<(TableName, MadeTable)>,
    "deed" => change: Option<LedgerChange>,
});

stored_struct!(StoredReading as ReadingJson {
    "entry" => record: LoadRecord,
    "figures" => figures: Vec<Vec<CheckFigure>>,
    "rejects" => rejects: Vec<Reject>,
    "as_read" => as_read: Option<AsRead>,
});

stored_struct!(PublishedLoad as PublishedLoadJson {
    "reading" => reading: StoredReading,
    "displaces" => displaces: Vec<LoadId>,
    "supersedes" => supersedes: SupersedeScope,
    "undoable" => undo: Option<UndoRecord>,
    "rollback_depth" => rollback_depth: u16,
});

stored_struct!(Replayed as ReplayedJson {
    "at" => at: Timestamp,
    "readings" => readings: Vec<StoredReading>,
    "undoables" => undo_records: Vec<(LoadId, Option<UndoRecord>)>,
    "adopted" => adopted: Vec<LoadRecord>,
    "withdrawn" => withdrawn: Vec<LoadRecord>,
    "displacements" => displacements: Vec<(LoadId, LoadId)>,
});

stored_struct!(ErasedRows as ErasedRowsJson {
    "rows_written" => rows_written: Vec<(LoadId, u64)>,
    "undo_copies" => undo_copies: Vec<(UndoRecord, Option<RowChanges>)>,
});

stored_struct!(ProcessRan as ProcessRanJson {
    "process" => process: String,
    "run" => run: i64,
    "inputs" => inputs: Inputs,
});

#[derive(Serialize, Deserialize)]
pub enum LedgerChangeJson {
    #[serde(rename = "published")]
    Published(Box<PublishedLoadJson>),
    #[serde(rename = "published_group")]
    PublishedGroup(Vec<PublishedLoadJson>),
    #[serde(rename = "rolled_back")]
    RolledBack(Box<<LoadRecord as Stored>::Json>),
    #[serde(rename = "replayed")]
    Replayed(ReplayedJson),
    #[serde(rename = "erased")]
    Erased(ErasedRowsJson),
    #[serde(rename = "process_ran")]
    ProcessRan(ProcessRanJson),
}

impl Stored for LedgerChange {
    type Json = LedgerChangeJson;

    fn to_stored(&self) -> LedgerChangeJson {
        match self {
            Self::Published(load) => LedgerChangeJson::Published(Box::new(load.to_stored())),
            Self::PublishedGroup(loads) => LedgerChangeJson::PublishedGroup(loads.to_stored()),
            Self::RolledBack(load) => LedgerChangeJson::RolledBack(Box::new(load.to_stored())),
            Self::Replayed(replay) => LedgerChangeJson::Replayed(replay.to_stored()),
            Self::Erased(rows) => LedgerChangeJson::Erased(rows.to_stored()),
            Self::ProcessRan(ran) => LedgerChangeJson::ProcessRan(ran.to_stored()),
        }
    }

    fn from_stored(json: LedgerChangeJson) -> Self {
        match json {
            LedgerChangeJson::Published(load) => Self::Published(Stored::from_stored(*load)),
            LedgerChangeJson::PublishedGroup(loads) => {
                Self::PublishedGroup(Stored::from_stored(loads))
            }
            LedgerChangeJson::RolledBack(load) => Self::RolledBack(Stored::from_stored(*load)),
            LedgerChangeJson::Replayed(replay) => Self::Replayed(Stored::from_stored(replay)),
            LedgerChangeJson::Erased(rows) => Self::Erased(Stored::from_stored(rows)),
            LedgerChangeJson::ProcessRan(ran) => Self::ProcessRan(Stored::from_stored(ran)),
        }
    }
}
