//! The stored form of tables and columns, and of the data that a rollback needs.

use std::collections::{BTreeMap, BTreeSet};

use base64::prelude::{BASE64_STANDARD, Engine};
use jiff::Timestamp;
use roaring::RoaringTreemap;
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use super::{Stored, stored_struct};
use crate::ledger::{AsRead, MadeTable, UndoRecord};
use crate::ledger::{HistoryTable, ReferenceOutcome};
use crate::model::{
    Column, ColumnLimits, ColumnType, KnownColumn, LoadId, LoadRows, Renames, Snapshots, TableName,
    Undo,
};
use crate::model::{ColumnProfile, Profile};
use crate::read::Known;

stored_struct! {
    TableName as TableNameJson {
        "schema" => schema: Option<String>,
        "name" => name: String,
    }
}

stored_struct! {
    MadeTable as MadeTableJson {
        "feed" => feed: Option<String>,
        "columns" => columns: Vec<KnownColumn>,
        "key" => key: Vec<String>,
        #[serde(default, skip_serializing_if = "Vec::is_empty")]
        "renames" => renames: Renames,
        #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
        "masks" => masks: BTreeMap<String, String>,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        "history" => history: Option<HistoryTable>,
    }
}

stored_struct! {
    HistoryTable as HistoryTableJson {
        "untracked" => untracked: Vec<String>,
        "keeps_missing" => keeps_missing: bool,
        "resends_add_up" => resends_add_up: bool,
        "versions" => versions: u64,
    }
}

impl Stored for Renames {
    type Json = Vec<(String, String)>;

    fn to_stored(&self) -> Self::Json {
        self.0.clone()
    }

    fn from_stored(pairs: Self::Json) -> Self {
        Self(pairs)
    }
}

stored_struct! {
    KnownColumn as KnownColumnJson {
        "name" => name: String,
        "kind" => kind: ColumnType,
        "header" => header: Option<String>,
        "optional" => optional: bool,
        "row_number" => row_number: bool,
    }
}

/// A type is stored as a contract spells it, such as `decimal(14,2)`.
pub struct ColumnTypeJson(ColumnType);

impl Serialize for ColumnTypeJson {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(&self.0)
    }
}

impl<'de> Deserialize<'de> for ColumnTypeJson {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let text = String::deserialize(deserializer)?;
        text.parse().map(Self).map_err(serde::de::Error::custom)
    }
}

impl Stored for ColumnType {
    type Json = ColumnTypeJson;

    fn to_stored(&self) -> ColumnTypeJson {
        ColumnTypeJson(*self)
    }

    fn from_stored(json: ColumnTypeJson) -> Self {
        json.0
    }
}

stored_struct! {
    AsRead as AsReadJson {
        "at" => at: Timestamp,
        "known" => known: Option<Known>,
        "narrowed" => narrowed: Vec<(Column, Column)>,
        "figures" => figures: BTreeMap<String, Vec<(String, String)>>,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        "profile" => profile: Option<Profile>,
        #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
        "references" => references: BTreeMap<String, ReferenceOutcome>,
        #[serde(default, skip_serializing_if = "is_zero")]
        "erasures_applied" => erasures_applied: u64,
    }
}

stored_struct! {
    Profile as ProfileJson {
        "rows" => rows: u64,
        "columns" => columns: BTreeMap<String, ColumnProfile>,
    }
}

stored_struct! {
    ColumnProfile as ColumnProfileJson {
        "empty" => empty: u64,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        "sums" => sums: Option<(f64, f64)>,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        "codes" => codes: Option<BTreeSet<u64>>,
    }
}

fn is_zero(number: &u64) -> bool {
    *number == 0
}

stored_struct! {
    ReferenceOutcome as ReferenceOutcomeJson {
        "definition" => definition: String,
        "values" => values: Option<String>,
        "not_found" => not_found: RoaringTreemap,
    }
}

/// Positions are stored in the portable format of Roaring bitmaps, in Base64.
pub struct PositionsJson(RoaringTreemap);

impl Serialize for PositionsJson {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let mut bytes = Vec::new();
        self.0
            .serialize_into(&mut bytes)
            .map_err(serde::ser::Error::custom)?;
        serializer.serialize_str(&BASE64_STANDARD.encode(bytes))
    }
}

impl<'de> Deserialize<'de> for PositionsJson {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let bytes = BASE64_STANDARD
            .decode(String::deserialize(deserializer)?)
            .map_err(serde::de::Error::custom)?;
        let positions = RoaringTreemap::deserialize_from(&bytes[..]);
        positions.map(Self).map_err(serde::de::Error::custom)
    }
}

impl Stored for RoaringTreemap {
    type Json = PositionsJson;

    fn to_stored(&self) -> PositionsJson {
        PositionsJson(self.clone())
    }

    fn from_stored(json: PositionsJson) -> Self {
        json.0
    }
}

stored_struct! {
    Known as KnownJson {
        "columns" => columns: Vec<KnownColumn>,
        "fixed" => fixed: bool,
        "rows_before" => rows_before: u64,
    }
}

stored_struct! {
    Column as ColumnJson {
        "name" => name: String,
        "kind" => kind: ColumnType,
        "capacity" => capacity: ColumnLimits,
    }
}

stored_struct! {
    ColumnLimits as CapacityJson {
        "not_null" => not_null: bool,
        "bits" => bits: u8,
        "significant_digits" => significant_digits: Option<u8>,
        "second_digits" => second_digits: u8,
    }
}

stored_struct! {
    UndoRecord as UndoRecordJson {
        "undo" => undo: Undo,
        "reload" => reload: Option<LoadId>,
        "made" => made: Option<MadeTable>,
        "mark" => mark: Option<(String, Vec<String>)>,
    }
}

stored_struct! {
    Undo as UndoJson {
        "load" => load: LoadId,
        "table" => table: TableName,
        "written" => written: LoadRows,
        "kept" => kept: bool,
        "merged" => merged: bool,
        "key" => key: Vec<String>,
        "empty_keys_match" => empty_keys_match: bool,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        "snapshots" => snapshots: Option<Snapshots>,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        "kept_rows" => kept_rows: Option<u64>,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        "attempt" => attempt: Option<u32>,
    }
}

stored_struct! {
    Snapshots as SnapshotsJson {
        "before" => before: Option<i64>,
        "after" => after: Option<i64>,
    }
}

#[derive(Serialize, Deserialize)]
pub enum WrittenJson {
    #[serde(rename = "all")]
    All,
    #[serde(rename = "stamped")]
    Stamped,
    #[serde(rename = "values")]
    Values(Vec<String>),
}

impl Stored for LoadRows {
    type Json = WrittenJson;

    fn to_stored(&self) -> WrittenJson {
        match self {
            Self::All => WrittenJson::All,
            Self::Stamped => WrittenJson::Stamped,
            Self::Values(columns) => WrittenJson::Values(columns.clone()),
        }
    }

    fn from_stored(json: WrittenJson) -> Self {
        match json {
            WrittenJson::All => Self::All,
            WrittenJson::Stamped => Self::Stamped,
            WrittenJson::Values(columns) => Self::Values(columns),
        }
    }
}
