//! Settings that contain `${NAME}` variables.

use std::fmt;
use std::path::{Path, PathBuf};

use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use serde::Deserialize;

use super::scalars::literal_schema;
use super::secrets::Vault;
use crate::model::Result;

/// A setting in which `${NAME}` stands for an environment variable or a secret. It is displayed as
/// written, with any password in a URL hidden, so that no message shows a secret.
#[derive(Clone, Deserialize)]
#[serde(from = "String")]
pub struct Interpolated {
    written: String,
}

literal_schema!(Interpolated, { "type": "string" });

impl From<String> for Interpolated {
    fn from(written: String) -> Self {
        Self { written }
    }
}

impl Interpolated {
    pub(super) fn variables(&self) -> impl Iterator<Item = &str> {
        self.written
            .split("${")
            .skip(1)
            .filter_map(|rest| Some(rest.split_once('}')?.0))
    }

    pub fn value(&self, vault: &Vault) -> Result<String> {
        self.value_with(vault, |_, value| value)
    }

    /// Returns the value and masks it in all later output, even if the settings have it as plain
    /// text.
    pub fn secret(&self, vault: &Vault) -> Result<String> {
        self.value(vault).inspect(|value| vault.hide(value, "***"))
    }

    /// Returns the value as a path. A relative one starts at `project`, and `~/` is the user's home.
    pub fn path(&self, project: &Path, vault: &Vault) -> Result<PathBuf> {
        let path = self.value(vault)?;
        Ok(match path.strip_prefix("~/").zip(std::env::home_dir()) {
            Some((below_home, home)) => home.join(below_home),
            None => project.join(path),
        })
    }

    /// Returns the value as a URL. A variable that gives the password is percent-encoded.
    pub fn url(&self, vault: &Vault) -> Result<String> {
        self.value_with(vault, |before, value| match before.split_once("://") {
            Some((_, rest))
                if rest.ends_with("password=") || (rest.ends_with(':') && !rest.contains('@')) =>
            {
                utf8_percent_encode(&value, NON_ALPHANUMERIC).to_string()
            }
            _ => value,
        })
    }

    /// Replaces the variables. `escape` receives the text so far and the value of the next
    /// variable.
    fn value_with(&self, vault: &Vault, escape: impl Fn(&str, String) -> String) -> Result<String> {
        let mut out = String::new();
        let mut rest = self.written.as_str();
        for name in self.variables() {
            let (before, after) = rest
                .split_once(&format!("${{{name}}}"))
                .unwrap_or((rest, ""));
            out.push_str(before);
            out.push_str(&escape(&out, vault.value(name)?));
            rest = after;
        }
        Ok(out + rest)
    }
}

impl fmt::Display for Interpolated {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let password = regex::Regex::new(r"(://[^:/@]*:).*(@)|((?i)password=)[^&\s]*");
        f.write_str(
            &password
                .map_err(|_| fmt::Error)?
                .replace_all(&self.written, "$1$3***$2"),
        )
    }
}

impl fmt::Debug for Interpolated {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_password_in_a_url_is_never_displayed() {
        let shown = |url: &str| Interpolated::from(url.to_owned()).to_string();
        assert_eq!(shown("postgres://me:p@ss@db/w"), "postgres://me:***@db/w");
        assert_eq!(
            shown("postgres://db/w?password=x&a=b"),
            "postgres://db/w?password=***&a=b"
        );
        assert_eq!(shown("sqlite:w.db"), "sqlite:w.db");
    }
}
