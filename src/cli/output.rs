//! Prints results to standard output, and errors, warnings and hints to standard error.

use std::io::{ErrorKind, Write};
use std::sync::OnceLock;

use comfy_table::{CellAlignment, Table, presets};
use console::{StyledObject, style};
use jiff::Timestamp;
use jiff::tz::TimeZone;
use serde::Serialize;

use super::args::{Global, LogFormat};
use crate::Error;
use crate::model::Report;
use crate::model::wording::{for_environment, printable};

pub struct Output {
    pub json: bool,
    pub quiet: bool,
    pub verbose: bool,
    /// Whether standard error is written as lines of JSON.
    json_log: bool,
    environment: Option<String>,
    /// Why a result could not be written, as to a full disk.
    write_error: OnceLock<String>,
}

/// Escapes control characters. Names and values come from files, and must not control the terminal.
pub fn escape_controls(text: &str) -> String {
    text.split('\n')
        .map(printable)
        .collect::<Vec<_>>()
        .join("\n")
}

impl Output {
    pub fn new(global: &Global) -> Self {
        Self {
            json: global.json,
            quiet: global.quiet,
            verbose: global.verbose,
            json_log: global.log == Some(LogFormat::Json),
            environment: global.env.clone().filter(|name| !name.is_empty()),
            write_error: OnceLock::new(),
        }
    }

    /// Prints a line as it is, and returns whether that worked. A closed pipe, as after `head`, is
    /// no error: it must not fail a finished load.
    pub fn line(&self, text: &str) -> bool {
        let written = writeln!(std::io::stdout(), "{text}");
        if let Err(error) = &written
            && error.kind() != ErrorKind::BrokenPipe
        {
            self.write_error.get_or_init(|| error.to_string());
        }
        written.is_ok()
    }

    /// Returns a command's exit code, which is not 0 if its result was lost.
    pub fn exit_code(&self, code: u8) -> u8 {
        let Some(error) = self.write_error.get() else {
            return code;
        };
        self.problem("error", &format!("cannot write the result: {error}"));
        code.max(1)
    }

    /// Prints a result.
    pub fn result(&self, text: &str) {
        let text = for_environment(text, self.environment.as_deref());
        self.line(&escape_controls(&text));
    }

    /// Prints a result, unless the command is `--quiet`.
    pub fn info(&self, text: &str) {
        if !self.quiet {
            self.result(text);
        }
    }

    /// Prints the command's JSON document.
    pub fn document(&self, document: &impl Serialize) {
        self.line(&serde_json::to_string_pretty(document).unwrap_or_default());
    }

    fn log(&self, label: StyledObject<&str>, level: &str, text: &str) {
        let text = &for_environment(text, self.environment.as_deref());
        let line = if self.json_log {
            serde_json::json!({ "at": Timestamp::now(), "level": level, "message": text })
                .to_string()
        } else {
            format!("{}: {}", label.for_stderr().bold(), escape_controls(text))
        };
        let _ = writeln!(std::io::stderr(), "{line}");
    }

    /// Prints `label: text` to standard error, with the label in red.
    pub fn problem(&self, label: &str, text: &str) {
        self.log(style(label).red(), "error", text);
    }

    pub fn hint(&self, text: &str) {
        self.log(style("hint").cyan(), "info", text);
    }

    pub fn warning(&self, text: &str) {
        if !self.quiet {
            self.log(style("warning").yellow(), "warning", text);
        }
    }

    pub fn error(&self, error: &Error) {
        self.problem("error", error.message());
        if let Some(hint) = error.hint() {
            self.hint(hint);
        }
    }

    /// Prints the error that ended a command, and returns its exit code.
    pub fn failure(&self, error: Error) -> u8 {
        self.error(&error);
        let report = Report::from(error);
        if self.json {
            self.document(&report);
        }
        report.exit_code()
    }
}

/// Formats rows as aligned columns. A heading that starts with `>` marks a right-aligned column.
pub fn table(headings: &[&str], rows: impl IntoIterator<Item = Vec<String>>) -> String {
    let mut table = Table::new();
    table.load_style(presets::NOTHING).set_header(
        headings
            .iter()
            .map(|heading| heading.trim_start_matches('>')),
    );
    for row in rows {
        table.add_row(row.iter().map(|cell| printable(cell)));
    }
    for (column, heading) in table.column_iter_mut().zip(headings) {
        column.set_padding((0, 2));
        if heading.starts_with('>') {
            column.set_cell_alignment(CellAlignment::Right);
        }
    }
    table.trim_fmt()
}

pub fn local_time(time: Option<Timestamp>, zone: &TimeZone) -> String {
    time.map_or("-".to_owned(), |time| {
        zone.to_datetime(time)
            .strftime("%Y-%m-%d %H:%M")
            .to_string()
    })
}
