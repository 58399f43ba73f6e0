//! Looks through a JSON object for the arrays that could be its rows.

use std::fmt;

use serde::de::{DeserializeSeed, Deserializer, Error, MapAccess, SeqAccess, Visitor};
use serde_json::value::RawValue;

use crate::read::documents::text::Progress;

/// How many fields and arrays are noted. More would not change what is chosen.
const MAX_NOTED: usize = 2000;

#[derive(Default)]
pub struct Survey {
    /// The fields of the outermost object.
    pub fields: Vec<String>,
    /// The arrays that do not start with a number, a string or a boolean.
    pub filled_arrays: Vec<Vec<String>>,
    pub empty_arrays: Vec<Vec<String>>,
    path: Vec<String>,
}

pub struct Value<'a> {
    survey: &'a mut Survey,
    progress: &'a Progress,
}

impl Survey {
    pub fn of<'a>(&'a mut self, progress: &'a Progress) -> Value<'a> {
        Value {
            survey: self,
            progress,
        }
    }
}

fn note<T: Clone>(noted: &mut Vec<T>, item: &T) {
    noted.extend((noted.len() < MAX_NOTED).then(|| item.clone()));
}

impl<'de> DeserializeSeed<'de> for Value<'_> {
    type Value = ();

    fn deserialize<D: Deserializer<'de>>(self, json: D) -> Result<(), D::Error> {
        self.progress.start_record();
        json.deserialize_any(self)
    }
}

impl<'de> Visitor<'de> for Value<'_> {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("any value")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut object: A) -> Result<(), A::Error> {
        while let Some(name) = object.next_key::<String>()? {
            if self.survey.path.is_empty() {
                note(&mut self.survey.fields, &name);
            }
            self.survey.path.push(name);
            object.next_value_seed(self.survey.of(self.progress))?;
            self.survey.path.pop();
        }
        Ok(())
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut array: A) -> Result<(), A::Error> {
        let Survey {
            filled_arrays,
            empty_arrays,
            path,
            ..
        } = self.survey;
        match array.next_element::<Box<RawValue>>()? {
            Some(first) if first.get().starts_with(['{', '[', 'n']) => note(filled_arrays, path),
            Some(_) => {}
            None => {
                note(empty_arrays, path);
                return Ok(());
            }
        }
        self.progress.start_skipping();
        while array.next_element::<serde::de::IgnoredAny>()?.is_some() {}
        self.progress.start_record();
        Ok(())
    }

    fn visit_str<E: Error>(self, _: &str) -> Result<(), E> {
        Ok(())
    }

    fn visit_bool<E: Error>(self, _: bool) -> Result<(), E> {
        Ok(())
    }

    fn visit_i64<E: Error>(self, _: i64) -> Result<(), E> {
        Ok(())
    }

    fn visit_u64<E: Error>(self, _: u64) -> Result<(), E> {
        Ok(())
    }

    fn visit_f64<E: Error>(self, _: f64) -> Result<(), E> {
        Ok(())
    }

    fn visit_unit<E: Error>(self) -> Result<(), E> {
        Ok(())
    }
}
