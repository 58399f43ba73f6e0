//! The columns that a load fills: declared, remembered from an earlier load, or inferred.

use serde::{Deserialize, Serialize};

use crate::config::{ColumnSpec, ContractSpec, LikeColumn, Meta};
use crate::model::{ColumnType, KnownColumn};

pub const ROW_NUMBER: &str = "row_number";

pub struct LoadColumn {
    pub name: String,
    pub spec: ColumnSpec,
    pub kind: ColumnType,
    pub origin: Origin,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Origin {
    Declared,
    Inferred,
    /// Its type was inferred from earlier files, and widens if this one needs it to.
    InferredBefore,
}

/// The columns of the table that a contract with no `[columns]` loads.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Known {
    pub columns: Vec<KnownColumn>,
    /// The table is not loadgate's, so its types stay as they are.
    pub fixed: bool,
    /// The highest row number in the table, where those are its key.
    pub rows_before: u64,
}

impl LoadColumn {
    pub fn inferred(name: String, header: &str) -> Self {
        let mut spec = ColumnSpec::default();
        spec.headers
            .0
            .extend((!header.is_empty()).then(|| header.to_owned()));
        Self {
            name,
            spec,
            kind: ColumnType::TEXT,
            origin: Origin::Inferred,
        }
    }

    pub fn row_number(name: &str) -> Self {
        let spec = ColumnSpec {
            meta: Some(Meta::RowNumber),
            ..ColumnSpec::default()
        };
        Self {
            name: name.to_owned(),
            spec,
            kind: ColumnType::Integer,
            origin: Origin::Declared,
        }
    }
}

/// Returns the declared or remembered columns, or none if the first file is to give them.
pub fn from_contract(contract: &ContractSpec, known: Option<&Known>) -> Vec<LoadColumn> {
    let declared = |(name, spec): (&String, &ColumnSpec)| LoadColumn {
        name: name.clone(),
        spec: spec.clone(),
        kind: contract.value_type(spec),
        origin: Origin::Declared,
    };
    let alike = |column: &LikeColumn| {
        let mut wanted =
            LoadColumn::inferred(column.name.clone(), column.header.as_deref().unwrap_or(""));
        if let Some(kind) = column.kind {
            (wanted.kind, wanted.origin) = (kind, Origin::InferredBefore);
        }
        wanted
    };
    let known = if contract.columns.is_empty() {
        known
    } else {
        None
    };
    let Some(known) = known else {
        return contract
            .columns
            .iter()
            .map(declared)
            .chain(contract.infer.like.iter().map(alike))
            .collect();
    };
    let remembered = |column: &KnownColumn| {
        if column.row_number
            || (contract.infer.row_numbers && known.fixed && column.name == ROW_NUMBER)
        {
            return LoadColumn::row_number(&column.name);
        }
        let mut wanted =
            LoadColumn::inferred(column.name.clone(), column.header.as_deref().unwrap_or(""));
        wanted.origin = if known.fixed {
            Origin::Declared
        } else {
            Origin::InferredBefore
        };
        (wanted.kind, wanted.spec.kind) = (column.kind, Some(column.kind));
        wanted.spec.optional = column.optional;
        wanted
    };
    known.columns.iter().map(remembered).collect()
}
