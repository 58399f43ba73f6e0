//! The JSON that the ledger stores, and that the archive stores as the record of a delivery.
//!
//! Each stored shape is defined here, apart from the type that the program works with, and each
//! stored name is a string literal. So renaming a field or a variant never changes stored data.
//!
//! Data that an earlier release wrote must stay readable. Never change a literal, and give a new
//! field a default.

mod alerts;
mod commits;
mod deliveries;
mod loads;
mod runs;
mod tables;

use std::collections::{BTreeMap, BTreeSet};

use jiff::Timestamp;
use jiff::civil::DateTime;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use crate::model::{Error, Result};
use crate::sql::Row;

/// A type that has a stored JSON form.
pub trait Stored {
    type Json: Serialize + DeserializeOwned;

    fn to_stored(&self) -> Self::Json;

    fn from_stored(json: Self::Json) -> Self;
}

pub(super) fn to_json(value: &impl Stored) -> Result<String> {
    serde_json::to_string(&value.to_stored()).map_err(Error::failed)
}

pub(super) fn from_json<T: Stored>(text: &str) -> Result<T> {
    serde_json::from_str(text)
        .map(T::from_stored)
        .map_err(damaged)
}

/// Returns the stored name of an enum's variant, without JSON's quotes.
pub(super) fn to_word(value: &impl Stored) -> Result<String> {
    Ok(to_json(value)?.replace('"', ""))
}

/// Returns the error for a stored value that cannot be read.
pub(super) fn damaged(cause: impl std::fmt::Display) -> Error {
    Error::failed(cause).at("the ledger is damaged")
}

/// Reads stored types from a row. A NULL is an error unless `T` is an `Option`.
pub(super) trait StoredColumns {
    /// Reads a column that [`to_json`] wrote.
    fn json<T: Stored>(&self, column: &str) -> Result<T>;

    /// Reads a column that [`to_word`] wrote.
    fn word<T: Stored>(&self, column: &str) -> Result<T>;
}

impl StoredColumns for Row {
    fn json<T: Stored>(&self, column: &str) -> Result<T> {
        let text: Option<String> = self.get(column)?;
        from_json(text.as_deref().unwrap_or("null"))
    }

    fn word<T: Stored>(&self, column: &str) -> Result<T> {
        let word: Option<String> = self.get(column)?;
        serde_json::from_value(word.into())
            .map(T::from_stored)
            .map_err(damaged)
    }
}

/// Writes the stored form of a field that has `#[serde(with = "stored")]`.
pub fn serialize<T: Stored, S: Serializer>(value: &T, serializer: S) -> Result<S::Ok, S::Error> {
    value.to_stored().serialize(serializer)
}

/// Reads a field that has `#[serde(with = "stored")]`. An `Option` that may be absent also needs
/// `#[serde(default)]`.
pub fn deserialize<'de, T: Stored, D: Deserializer<'de>>(deserializer: D) -> Result<T, D::Error> {
    T::Json::deserialize(deserializer).map(T::from_stored)
}

/// Defines the stored form of a struct, as `"stored name" => field: Type` for every field.
/// Attributes go to the stored form.
macro_rules! stored_struct {
    ($(#[$meta:meta])* $internal:ident as $json:ident {
        $($(#[$field_meta:meta])* $name:literal => $field:ident: $type:ty,)*
    }) => {
        #[derive(serde::Serialize, serde::Deserialize)]
        $(#[$meta])*
        pub struct $json {
            $(
                #[serde(rename = $name)]
                $(#[$field_meta])*
                $field: <$type as $crate::ledger::stored::Stored>::Json,
            )*
        }

        impl $crate::ledger::stored::Stored for $internal {
            type Json = $json;

            fn to_stored(&self) -> $json {
                $json {
                    $($field: <$type as $crate::ledger::stored::Stored>::to_stored(&self.$field),)*
                }
            }

            fn from_stored(json: $json) -> Self {
                Self {
                    $($field: <$type as $crate::ledger::stored::Stored>::from_stored(json.$field),)*
                }
            }
        }
    };
}
use stored_struct;

/// Defines the stored form of an enum without fields, as `"stored name" => Variant` for every
/// variant. Attributes go to the stored form.
macro_rules! stored_enum {
    ($(#[$meta:meta])* $internal:ident as $json:ident {
        $($(#[$variant_meta:meta])* $name:literal => $variant:ident,)*
    }) => {
        #[derive(serde::Serialize, serde::Deserialize)]
        $(#[$meta])*
        pub enum $json {
            $(#[serde(rename = $name)] $(#[$variant_meta])* $variant,)*
        }

        impl $crate::ledger::stored::Stored for $internal {
            type Json = $json;

            fn to_stored(&self) -> $json {
                match self {
                    $(Self::$variant => $json::$variant,)*
                }
            }

            fn from_stored(json: $json) -> Self {
                match json {
                    $($json::$variant => Self::$variant,)*
                }
            }
        }
    };
}
use stored_enum;

/// These types come from other crates, so no rename in loadgate can change their JSON.
macro_rules! stored_unchanged {
    ($($type:ty),*) => {$(
        impl Stored for $type {
            type Json = Self;

            fn to_stored(&self) -> Self {
                Clone::clone(self)
            }

            fn from_stored(json: Self) -> Self {
                json
            }
        }
    )*};
}
stored_unchanged!(
    bool,
    u8,
    u16,
    u32,
    u64,
    i64,
    f64,
    String,
    BTreeSet<String>,
    BTreeSet<u64>
);
stored_unchanged!(Timestamp, DateTime, serde_json::Value);

impl<T: Stored> Stored for Option<T> {
    type Json = Option<T::Json>;

    fn to_stored(&self) -> Self::Json {
        self.as_ref().map(T::to_stored)
    }

    fn from_stored(json: Self::Json) -> Self {
        json.map(T::from_stored)
    }
}

impl<T: Stored> Stored for Box<T> {
    type Json = T::Json;

    fn to_stored(&self) -> Self::Json {
        T::to_stored(self)
    }

    fn from_stored(json: Self::Json) -> Self {
        Box::new(T::from_stored(json))
    }
}

impl<T: Stored> Stored for Vec<T> {
    type Json = Vec<T::Json>;

    fn to_stored(&self) -> Self::Json {
        self.iter().map(T::to_stored).collect()
    }

    fn from_stored(json: Self::Json) -> Self {
        json.into_iter().map(T::from_stored).collect()
    }
}

impl<A: Stored, B: Stored> Stored for (A, B) {
    type Json = (A::Json, B::Json);

    fn to_stored(&self) -> Self::Json {
        (self.0.to_stored(), self.1.to_stored())
    }

    fn from_stored(json: Self::Json) -> Self {
        (A::from_stored(json.0), B::from_stored(json.1))
    }
}

impl<K, V> Stored for BTreeMap<K, V>
where
    K: Stored<Json = K> + Ord + Serialize + DeserializeOwned,
    V: Stored,
{
    type Json = BTreeMap<K, V::Json>;

    fn to_stored(&self) -> Self::Json {
        self.iter()
            .map(|(key, value)| (key.to_stored(), value.to_stored()))
            .collect()
    }

    fn from_stored(json: Self::Json) -> Self {
        json.into_iter()
            .map(|(key, value)| (key, V::from_stored(value)))
            .collect()
    }
}

#[cfg(test)]
mod tests;
