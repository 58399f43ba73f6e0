//! Reads the top of a file: its delimiter, what stands above the header, and the header.

use std::collections::BTreeMap;

use super::blocks::{Blocks, strip_final_ctrl_z};
use super::dialect::Dialect;
use super::guess;
use super::records::{Flaw, Records};
use crate::config::{Format, Limits, Location, Terms};
use crate::model::wording::{count, quoted};
use crate::model::{Error, Result};
use crate::read::columns::Matcher;
use crate::read::text::{State, Text, count_lines, last_line_start, line_end};
use crate::read::values::looks_like_a_value;

/// How far down a header is looked for, and how many rows show what the rows are like.
const SAMPLE_ROWS: usize = 100;
const SAMPLE_BYTES: usize = 64 << 10;

#[derive(Debug)]
pub struct Head {
    pub dialect: Dialect,
    /// One for each field that may hold a value; blank if the file has no header.
    pub headers: Vec<String>,
    pub header_line: u64,
    /// The text above the header, or above the data if there is none.
    pub preamble: String,
    /// Fields in each row. Those past the headers are empty.
    pub width: usize,
    /// Where the data starts in the decoded text, and on which line.
    pub data_start: usize,
    pub data_line: u64,
    pub settled: BTreeMap<String, String>,
    pub warnings: Vec<String>,
}

/// A record of the sample that is not blank.
#[derive(Debug)]
pub(super) struct Row {
    pub fields: Vec<String>,
    pub width: usize,
    pub flaw: Option<Flaw>,
    pub after_blank: bool,
    line: u64,
    start: usize,
    end: usize,
}

impl Row {
    pub fn filled(&self) -> usize {
        self.fields.iter().filter(|field| !field.is_empty()).count()
    }

    /// Its width without the empty fields at its end.
    pub fn used(&self) -> usize {
        self.fields.iter().rposition(|field| !field.is_empty()).map_or(0, |last| last + 1)
    }
}

/// The top of a file as one delimiter would cut it.
pub(super) struct Sample {
    pub dialect: Dialect,
    pub rows: Vec<Row>,
}

impl Sample {
    fn new(dialect: Dialect, text: &str, start: usize, limits: Limits) -> Self {
        let (mut rows, mut fields, mut made) = (Vec::new(), Vec::new(), String::new());
        let (mut at, mut line) = (start, 1 + count_lines(&text.as_bytes()[..start]));
        let mut after_blank = false;
        while rows.len() < SAMPLE_ROWS {
            let rest = &text[at..];
            let mut records = Records::new(&dialect, rest, line, usize::from(limits.columns) + 1);
            let Some(record) = records.next(&mut fields, &mut made) else { break };
            // A title with one quote in it must not hide the header below.
            let (end, next_line) = match record.flaw {
                Some(_) => {
                    (line_end(rest.as_bytes(), record.span.range().start).1, record.line + 1)
                }
                None => records.position(),
            };
            let row = Row {
                fields: fields
                    .iter()
                    .map(|span| span.text(rest, &made).trim().to_owned())
                    .collect(),
                width: record.width,
                flaw: record.flaw,
                after_blank,
                line: record.line,
                start: at + record.span.range().start,
                end: at + end,
            };
            after_blank = row.filled() == 0;
            rows.extend((!after_blank).then_some(row));
            (at, line) = (at + end, next_line);
        }
        Self { dialect, rows }
    }

    /// The names that the header at row `index` gives, its rows joined.
    pub fn headers(&self, index: usize, header_rows: usize) -> Vec<String> {
        let rows = &self.rows[index..(index + header_rows).min(self.rows.len())];
        let mut names =
            vec![String::new(); rows.iter().map(|row| row.fields.len()).max().unwrap_or(0)];
        let last = rows.last().map_or(&[][..], |row| &row.fields);
        for (depth, row) in rows.iter().enumerate() {
            let mut spanning = "";
            for (column, name) in names.iter_mut().enumerate() {
                let own = row.fields.get(column).map_or("", String::as_str);
                // A merged cell is saved as its text and then blanks, over names that repeat.
                let below = last.get(column).filter(|below| !below.is_empty());
                let merged = depth + 1 < rows.len()
                    && below.is_some_and(|below| last.iter().filter(|x| *x == below).count() > 1);
                spanning = if own.is_empty() && merged { spanning } else { own };
                *name = format!("{name} {spanning}").trim().to_owned();
            }
        }
        names
    }
}

impl Head {
    /// With a `matcher`, the header is the first row that has its columns.
    pub fn read(
        mut source: Text,
        terms: &Terms,
        matcher: Option<&Matcher>,
        limits: Limits,
    ) -> Result<Self> {
        let format = &terms.format;
        let skip = format.skip.unwrap_or(0);
        let text = top(&mut source, u64::from(skip), limits)?;
        let mut start = 0;
        let mut delimiter = format.delimiter();
        let first_line = &text[..line_end(text.as_bytes(), 0).0];
        if let Some(declared) = separator_line(first_line) {
            delimiter = delimiter.or(Some(declared));
            start = line_end(text.as_bytes(), 0).1;
        }
        let skipped = (0..skip)
            .try_fold(0, |at, _| (at < text.len()).then(|| line_end(text.as_bytes(), at).1));
        start = start.max(skipped.unwrap_or(text.len()));

        let (end, next) = line_end(text.as_bytes(), start);
        let control = terms.control_at(Location::Header).filter(|_| skip == 0);
        if control.is_some_and(|control| control.is_match(&text[start..end])) {
            start = next;
        }
        let candidates = match delimiter {
            Some(delimiter) => vec![delimiter],
            // A delimiter that is not there cannot be the one, unless none is.
            None => [",", ";", "\t", "|"]
                .into_iter()
                .filter(|mark| *mark == "," || (*mark != format.quote() && text.contains(mark)))
                .collect(),
        };
        let sample = |delimiter| Sample::new(Dialect::new(format, delimiter), &text, start, limits);
        let mut samples: Vec<_> = candidates.into_iter().map(sample).collect();
        if samples.iter().any(|sample| sample.rows.is_empty()) {
            let below = if skip > 0 { " below the lines that `skip` passes" } else { "" };
            return Err(Error::refused(format!("the file is empty{below}"))
                .with_hint("ask its sender for it again"));
        }
        let (chosen, index) = guess::header(&samples, format, matcher)?;
        let mut sample = samples.swap_remove(chosen);
        if delimiter.is_none()
            && sample.rows[index].width == 1
            && format.header_rows() > 0
            && matcher.is_some_and(Matcher::is_one_fraction)
        {
            // A lone column of amounts has no delimiter, and its commas are decimal marks.
            sample = Sample::new(Dialect::new(format, ";"), &text, start, limits);
        }
        let mut head = Self::at(&sample, index, &text, format, matcher, limits)?;
        if format.delimiter.is_none() {
            let delimiter = head.dialect.delimiter.replace('\t', "tab");
            head.settled.insert("delimiter".to_owned(), delimiter);
        }
        if format.encoding.is_none_or(|declared| declared.0 != source.encoding()) {
            head.settled.insert("encoding".to_owned(), source.encoding().name().to_owned());
        }
        Ok(head)
    }

    /// The head of a file whose header, or first row if it has none, is `sample`'s row `index`.
    fn at(
        sample: &Sample,
        index: usize,
        text: &str,
        format: &Format,
        matcher: Option<&Matcher>,
        limits: Limits,
    ) -> Result<Self> {
        let (first, header_rows) = (&sample.rows[index], format.header_rows());
        let (header, data) =
            sample.rows[index..].split_at(header_rows.min(sample.rows.len() - index));
        if first.width > usize::from(limits.columns) {
            let (line, columns) = (first.line, count(first.width as u64, "column"));
            return Err(Error::refused(format!(
                "line {line}: {columns} is past the limit of {}",
                limits.columns
            ))
            .with_hint("raise columns under [limits]"));
        }
        if let Some(damaged) = header.iter().find(|row| row.flaw.is_some()) {
            let message = format!("line {}: a quote in the header is not closed", damaged.line);
            return Err(Error::refused(message)
                .with_hint("if quotes are plain data here, set quote = \"\" under [format]"));
        }
        let mut headers = sample.headers(index, header_rows);
        let width = if header_rows == 0 {
            let (used, width) = guess::unnamed_width(data, format, matcher);
            headers.resize(used, String::new());
            width
        } else {
            let (used, width) = guess::row_width(&headers, data, matcher.is_some());
            headers.resize(used, String::new());
            width
        };
        let data_start = header.last().map_or(first.start, |row| row.end);
        let mut head = Self {
            dialect: sample.dialect.clone(),
            headers,
            header_line: first.line,
            preamble: text[..first.start].to_owned(),
            width,
            data_start,
            data_line: 1 + count_lines(&text.as_bytes()[..data_start]),
            settled: BTreeMap::new(),
            warnings: Vec::new(),
        };
        if index > 0 {
            head.settled.insert("skip".to_owned(), (first.line - 1).to_string());
            let above = || sample.rows[..index].iter();
            let is_as_wide = |row: &&Row| row.width == first.width && row.filled() > 1;
            let is_data = |row: &&Row| matcher.is_some() && looks_like_a_value(&row.fields[0]);
            if let Some(row) = above().filter(is_as_wide).find(is_data) {
                let (line, header) = (row.line, first.line);
                return Err(Error::refused(format!(
                    "line {line} looks like data, but the header is below it, on line {header}"
                ))
                .with_hint(format!(
                    "if it is not data, set skip = {} under [format]",
                    header - 1
                )));
            }
            let doubtful = above().find(|row| {
                matcher.is_none() || is_as_wide(row) || row.filled() >= head.headers.len()
            });
            head.warnings.extend(doubtful.map(|row| {
                format!(
                    "the header was found on line {}, so line {} ({}) is not data; `skip` says \
                     how many lines stand above the header",
                    first.line,
                    row.line,
                    quoted(text[row.start..row.end].trim_end()),
                )
            }));
        }
        if matcher.is_none() && format.header.is_none() && guess::is_all_values(first) {
            head.warnings.push(format!(
                "line {} was taken as the header, though it looks like data; if the file has no \
                 header, use --header 0",
                first.line
            ));
        }
        Ok(head)
    }
}

/// The first whole lines of a file: enough for a sample after `skip` of them.
fn top(source: &mut Text, skip: u64, limits: Limits) -> Result<String> {
    let mut text = String::new();
    loop {
        let wanted = SAMPLE_BYTES.max(text.len());
        let state = source.read(&mut text, wanted)?;
        if let Some(kind) = foreign_kind(&text, state) {
            return Err(Error::refused(format!("this is {kind}, not delimited text")));
        }
        let whole = last_line_start(text.strip_suffix('\r').unwrap_or(&text).as_bytes());
        let filled = text[..whole].split(['\n', '\r']).filter(|line| !line.trim().is_empty());
        let filled = filled.count() as u64;
        let at_limit = text.len() > limits.record_bytes as usize;
        match state {
            State::Malformed(byte) => return Err(source.malformed(byte, &text, 1)),
            State::Ended => {
                strip_final_ctrl_z(&mut text);
                return Ok(text);
            }
            State::More if filled > skip + 20 || (at_limit && filled > 0) => {
                text.truncate(whole);
                return Ok(text);
            }
            State::More if at_limit => {
                let line = 1 + count_lines(&text.as_bytes()[..whole]);
                return Err(Blocks::too_long(line, limits.record_bytes as usize));
            }
            State::More => {}
        }
    }
}

/// What a file is, if its start shows that it is some other kind of thing.
fn foreign_kind(text: &str, state: State) -> Option<&'static str> {
    let start: String = text.trim_start().chars().take(16).flat_map(char::to_lowercase).collect();
    let any = |signs: &[&str]| signs.iter().any(|sign| start.starts_with(sign));
    Some(match (text, state) {
        _ if any(&["<!doctype html", "<html", "<table"]) => "a web page",
        _ if any(&["<?xml"]) => "an XML document",
        _ if any(&["%pdf-"]) => "a PDF",
        _ if any(&["pk\u{3}\u{4}"]) => "a zip archive or a workbook",
        ("\u{1f}", State::Malformed(0x8B)) => "a gzip archive",
        ("(", State::Malformed(0xB5)) => "a zstd archive",
        _ if any(&["{\"", "[{"]) => "JSON",
        _ if start.split(['\n', '\r']).next().is_some_and(|line| line.contains('\0')) => {
            "binary data, or UTF-16 without a byte-order mark (set encoding = \"utf-16le\")"
        }
        _ => return None,
    })
}

/// The delimiter that a first line like `sep=;` declares.
fn separator_line(line: &str) -> Option<&str> {
    let line = line.trim_matches('"');
    let mark = line.get(..4).filter(|key| key.eq_ignore_ascii_case("sep=")).map(|_| &line[4..])?;
    let first = mark.chars().next()?;
    mark.trim_end_matches([first, ' ']).is_empty().then(|| &mark[..first.len_utf8()])
}
