//! The one error type. Its kind says what would help.

use std::fmt;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Objection, ReasonCode};

/// The result of anything in this crate that can fail.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// The kind of an [`Error`], which says what would help.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum ErrorKind {
    /// A database, disk or network failed. Trying again may help.
    Failed,
    /// The usage or the configuration is wrong.
    Config,
    /// A file cannot be read under its contract.
    Refused,
    /// A file was read, but its rows may not be published.
    Held,
}

/// What went wrong and, where there is one, what to do about it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Error {
    kind: ErrorKind,
    message: String,
    hint: Option<String>,
    /// The reason code for a load that ends with this error, if the kind does not imply it.
    #[serde(skip)]
    code: Option<ReasonCode>,
    /// The reasons for which the load is held, if it is.
    #[serde(skip)]
    objections: Vec<Objection>,
    /// The mistakes in a configuration file that the message lists, each with the path of its key.
    #[serde(skip)]
    key_errors: Vec<(Vec<String>, String)>,
    #[serde(skip)]
    cause: Option<Cause>,
}

/// A cause of an error that some caller treats in its own way.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Cause {
    /// A user's query names a table or schema that does not exist.
    MissingTable,
    /// A rollback found the table or its undo data changed, and goes on only if it is forced.
    NeedsForce,
    /// A source cannot give one file, as when it is archived or private. It may give the others.
    FileUnavailable,
    /// A file cannot be read with what this key says, or without it.
    Format(FormatKey),
}

/// A key under a contract's `[format]`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FormatKey {
    DateOrder,
    Decimal,
    Delimiter,
    Encoding,
    Header,
    Quote,
    Range,
    Rows,
    Sheet,
    Type,
}

impl Error {
    fn new(kind: ErrorKind, message: impl fmt::Display) -> Self {
        Self {
            kind,
            message: message.to_string(),
            hint: None,
            cause: None,
            code: None,
            objections: Vec::new(),
            key_errors: Vec::new(),
        }
    }

    pub(crate) fn failed(message: impl fmt::Display) -> Self {
        Self::new(ErrorKind::Failed, message)
    }

    pub(crate) fn config(message: impl fmt::Display) -> Self {
        Self::new(ErrorKind::Config, message)
    }

    pub(crate) fn refused(message: impl fmt::Display) -> Self {
        Self::new(ErrorKind::Refused, message)
    }

    pub(crate) fn held(message: impl fmt::Display) -> Self {
        Self::new(ErrorKind::Held, message)
    }

    /// Returns the error of a user's query that names a table or schema that does not exist.
    pub(crate) fn missing_table(message: impl fmt::Display) -> Self {
        Self::held(message).with_cause(Cause::MissingTable)
    }

    pub(crate) fn with_cause(self, cause: Cause) -> Self {
        Self {
            cause: Some(cause),
            ..self
        }
    }

    pub(crate) fn with_format_key(self, key: FormatKey) -> Self {
        self.with_cause(Cause::Format(key))
    }

    pub(crate) fn has_cause(&self, cause: Cause) -> bool {
        self.cause == Some(cause)
    }

    /// Returns the error for a setting or a command that needs a cargo feature that this build
    /// lacks.
    #[cfg(not(all(
        feature = "duckdb",
        feature = "ftp",
        feature = "imap",
        feature = "mysql",
        feature = "postgres",
        feature = "server",
        feature = "sftp",
        feature = "trino"
    )))]
    pub(crate) fn missing_feature(feature: &str) -> Self {
        Self::config(format!(
            "this loadgate was built without the feature `{feature}`"
        ))
        .with_hint(format!("build it with `--features {feature}`"))
    }

    /// Fails with an error that holds the load, if there are any objections.
    pub(crate) fn hold_if_any(objections: Vec<Objection>) -> Result<()> {
        let Some(first) = objections.first() else {
            return Ok(());
        };
        let error = Self::held(Objection::describe(&objections)).with_code(first.code);
        Err(Self {
            objections,
            ..error
        })
    }

    pub(crate) fn with_code(self, code: ReasonCode) -> Self {
        Self {
            code: Some(code),
            ..self
        }
    }

    pub(crate) fn code(&self) -> ReasonCode {
        self.code.unwrap_or(match self.kind {
            ErrorKind::Held => ReasonCode::TableConstraint,
            ErrorKind::Refused => ReasonCode::ContractMismatch,
            ErrorKind::Failed | ErrorKind::Config => ReasonCode::SystemError,
        })
    }

    /// Returns the reasons for holding the load. A `Held` error with no list, as a table constraint
    /// gives, counts as one objection.
    pub(crate) fn objections(&self) -> Vec<Objection> {
        if self.kind == ErrorKind::Held && self.objections.is_empty() {
            return vec![Objection::new(self.code(), self)];
        }
        self.objections.clone()
    }

    pub(crate) fn with_key_errors(mut self, key_errors: Vec<(Vec<String>, String)>) -> Self {
        self.key_errors = key_errors;
        self
    }

    pub(crate) fn key_errors(&self) -> &[(Vec<String>, String)] {
        &self.key_errors
    }

    /// Returns the error for a path that the user gave and that cannot be opened.
    pub(crate) fn of_path(path: &std::path::Path, error: &std::io::Error) -> Self {
        match error.kind() {
            std::io::ErrorKind::NotFound => {
                Self::config(format!("{} does not exist", path.display()))
            }
            _ => Self::config(error),
        }
    }

    pub(crate) fn with_hint(mut self, hint: impl fmt::Display) -> Self {
        self.hint = Some(hint.to_string());
        self
    }

    /// Puts the place where the error happened in front of the message.
    pub(crate) fn at(self, place: impl fmt::Display) -> Self {
        Self {
            message: format!("{place}: {}", self.message),
            ..self
        }
    }

    pub(crate) fn map_text(mut self, change: impl Fn(&str) -> String) -> Self {
        for (_, message) in &mut self.key_errors {
            *message = change(message);
        }
        for objection in &mut self.objections {
            objection.message = change(&objection.message);
        }
        Self {
            message: change(&self.message),
            hint: self.hint.as_deref().map(change),
            ..self
        }
    }

    /// Returns the kind, which decides the exit code and whether a retry may help.
    pub fn kind(&self) -> ErrorKind {
        self.kind
    }

    /// Returns what happened, without the hint.
    pub fn message(&self) -> &str {
        &self.message
    }

    /// Returns what to try next.
    pub fn hint(&self) -> Option<&str> {
        self.hint.as_deref()
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.message)?;
        if let Some(hint) = &self.hint {
            write!(f, "; {hint}")?;
        }
        Ok(())
    }
}

impl std::error::Error for Error {}

impl From<std::io::Error> for Error {
    fn from(error: std::io::Error) -> Self {
        error.downcast().unwrap_or_else(Self::failed)
    }
}
