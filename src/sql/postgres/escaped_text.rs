//! Lets the ledger keep any text in a database whose encoding is not UTF-8.
//!
//! A character that the encoding lacks is stored as `<U+20AC>`, and is read back as itself. The
//! others are stored as they are, so that the views show them.

use std::cell::{Cell, OnceCell, RefCell};
use std::collections::{BTreeSet, HashMap};
use std::rc::Rc;
use std::sync::LazyLock;
use std::time::Duration;

use postgres::SimpleQueryMessage;
use regex::{Captures, Regex};

use super::Postgres;
use crate::model::Result;
use crate::sql::{Query, Row, RowSink, Sql, Value};

const ESCAPE_START: &str = "<U+";

/// A connection that escapes the text of parameters, and restores the text of results.
pub struct EscapedText {
    database: Rc<Postgres>,
    takes_all_characters: OnceCell<bool>,
    /// Whether the encoding lacks a character, for each that the server has been asked about.
    is_missing: RefCell<HashMap<char, bool>>,
}

impl EscapedText {
    pub fn new(database: Rc<Postgres>) -> Self {
        Self {
            database,
            takes_all_characters: OnceCell::new(),
            is_missing: RefCell::default(),
        }
    }

    fn takes_all_characters(&self) -> Result<bool> {
        if let Some(&known) = self.takes_all_characters.get() {
            return Ok(known);
        }
        let select = "SELECT current_setting('server_encoding') IN ('UTF8', 'SQL_ASCII')";
        let rows = self.database.query(select, &[])?;
        let takes_all = rows.iter().any(|row| row.flag(0));
        Ok(*self.takes_all_characters.get_or_init(|| takes_all))
    }

    /// Asks the server which of a text's new characters it can store. Only it knows that exactly.
    fn learn_characters(&self, text: &str) -> Result<()> {
        let mut is_missing = self.is_missing.borrow_mut();
        let new: BTreeSet<_> = text
            .chars()
            .filter(|c| !c.is_ascii() && !is_missing.contains_key(c))
            .collect();
        if new.is_empty() {
            return Ok(());
        }
        let codes: Vec<_> = new.iter().map(|c| hex::encode(c.to_string())).collect();
        // A block catches the errors, and a setting of the transaction carries its result out.
        let script = format!(
            "DO $$ DECLARE code text; missing text := ''; BEGIN
                FOREACH code IN ARRAY '{{{}}}'::text[] LOOP
                    BEGIN PERFORM convert_from(decode(code, 'hex'), 'UTF8');
                    EXCEPTION WHEN data_exception THEN missing := missing || ' ' || code; END;
                END LOOP;
                PERFORM set_config('loadgate.missing', missing, true);
            END $$; SELECT current_setting('loadgate.missing')",
            codes.join(",")
        );
        let reply = self.database.call(|client| client.simple_query(&script))?;
        let missing = reply.iter().find_map(|message| match message {
            SimpleQueryMessage::Row(row) => row.get(0),
            _ => None,
        });
        let missing: BTreeSet<_> = missing.unwrap_or("").split(' ').collect();
        for (c, code) in new.into_iter().zip(&codes) {
            is_missing.insert(c, missing.contains(code.as_str()));
        }
        Ok(())
    }

    /// Returns the parameters with their text escaped, or `None` if they can be sent as they are.
    fn escaped(&self, params: &[Value]) -> Result<Option<Vec<Value>>> {
        let texts = || params.iter().filter_map(Value::as_text);
        let is_plain = texts().all(|text| text.is_ascii() && !text.contains(ESCAPE_START));
        if is_plain || self.takes_all_characters()? {
            return Ok(None);
        }
        self.learn_characters(&texts().collect::<String>())?;
        let is_missing = self.is_missing.borrow();
        let escaped = params.iter().map(|value| match value {
            Value::Text(text) => Value::Text(escape(text, |c| is_missing.get(&c) == Some(&true))),
            other => other.clone(),
        });
        Ok(Some(escaped.collect()))
    }
}

fn escape(text: &str, is_missing: impl Fn(char) -> bool) -> String {
    let mut out = String::with_capacity(text.len());
    for (at, c) in text.char_indices() {
        if is_missing(c) || text[at..].starts_with(ESCAPE_START) {
            out.push_str(&format!("{ESCAPE_START}{:04X}>", u32::from(c)));
        } else {
            out.push(c);
        }
    }
    out
}

fn unescape(text: &str) -> String {
    static ESCAPE: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r"<U\+([0-9A-F]{4,6})>").expect("the pattern is valid"));
    let restore = |found: &Captures| {
        let code = u32::from_str_radix(&found[1], 16).ok();
        code.and_then(char::from_u32)
            .map_or(found[0].to_owned(), String::from)
    };
    ESCAPE.replace_all(text, restore).into_owned()
}

impl Sql for EscapedText {
    fn execute(&self, sql: &str, params: &[Value]) -> Result<u64> {
        let escaped = self.escaped(params)?;
        self.database
            .execute(sql, escaped.as_deref().unwrap_or(params))
    }

    fn query(&self, sql: &str, params: &[Value]) -> Result<Vec<Row>> {
        let escaped = self.escaped(params)?;
        let mut rows = self
            .database
            .query(sql, escaped.as_deref().unwrap_or(params))?;
        for text in rows.iter_mut().flat_map(Row::texts_mut) {
            if text.contains(ESCAPE_START) && !self.takes_all_characters()? {
                *text = unescape(text);
            }
        }
        Ok(rows)
    }

    fn script(&self, sql: &str) -> Result<()> {
        self.database.script(sql)
    }

    fn run_user_query(&self, query: &Query, rows: &mut dyn RowSink) -> Result<()> {
        self.database.run_user_query(query, rows)
    }

    fn run_user_script(&self, script: &str, timeout: Duration) -> Result<()> {
        self.database.run_user_script(script, timeout)
    }

    fn begin(&self) -> Result<()> {
        self.database.begin()
    }

    fn depth(&self) -> &Cell<u32> {
        self.database.depth()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn text_is_read_back_unchanged_even_if_it_looks_like_an_escape() {
        let text = "é € 😀 <U+20AC> <<U+";
        let stored = escape(text, |c| c > 'ÿ');
        assert_eq!(stored, "é <U+20AC> <U+1F600> <U+003C>U+20AC> <<U+003C>U+");
        assert_eq!(unescape(&stored), text);
    }
}
