//! Spells JSON in one way, so that a file's value can be compared with a stored one. A database may
//! reorder an object's keys, and change its spaces.

use std::borrow::Cow;

/// Returns the JSON with sorted keys and no spaces. Text that is not JSON stays as it is.
pub fn normalized_json(text: &str) -> Cow<'_, str> {
    match serde_json::from_str::<serde_json::Value>(text) {
        Ok(mut value) => {
            value.sort_all_objects();
            value.to_string().into()
        }
        Err(_) => text.into(),
    }
}
