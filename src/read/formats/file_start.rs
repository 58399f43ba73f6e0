//! Reads the start of a file, and looks in it for a stated or an unusual delimiter.

use super::blocks::{Blocks, strip_final_ctrl_z};
use super::encoding::{State, TextDecoder, count_lines, last_line_start};
use crate::config::Limits;
use crate::model::Result;

pub const SAMPLE_BYTES: usize = 64 << 10;

/// The first whole lines of a file, enough for a sample after `skip` of them, and whether they are
/// all. `check` sees the text as it is read, before any other error is reported.
pub fn read_first_lines(
    source: &mut TextDecoder,
    skip: u64,
    limits: Limits,
    check: impl Fn(&str) -> Result<()>,
) -> Result<(String, bool)> {
    let mut text = String::new();
    loop {
        let wanted = SAMPLE_BYTES.max(text.len());
        let state = source.read(&mut text, wanted)?;
        check(&text)?;
        let whole = last_line_start(text.strip_suffix('\r').unwrap_or(&text).as_bytes());
        let filled = text[..whole]
            .split(['\n', '\r'])
            .filter(|line| !line.trim().is_empty());
        let filled = filled.count() as u64;
        let at_limit = text.len() > limits.record_bytes as usize;
        match state {
            State::Malformed(byte) => return Err(source.malformed(byte, &text, 1)),
            State::Ended => {
                strip_final_ctrl_z(&mut text);
                return Ok((text, true));
            }
            State::More if filled > skip + 20 || (at_limit && filled > 0) => {
                text.truncate(whole);
                return Ok((text, false));
            }
            State::More if at_limit => {
                let line = 1 + count_lines(&text.as_bytes()[..whole]);
                return Err(Blocks::too_long(line, limits.record_bytes as usize));
            }
            State::More => {}
        }
    }
}

/// The delimiter that a first line like `sep=;` declares.
pub fn separator_line(line: &str) -> Option<&str> {
    let line = line
        .strip_prefix('"')
        .and_then(|inner| inner.strip_suffix('"'))
        .unwrap_or(line);
    let mark = line
        .get(..4)
        .filter(|key| key.eq_ignore_ascii_case("sep="))
        .map(|_| &line[4..])?;
    let first = mark.chars().next()?;
    mark.trim_end_matches([first, ' '])
        .is_empty()
        .then(|| &mark[..first.len_utf8()])
}

/// A delimiter such as `||` or `~`, if it alone parts the first line that has any, and most lines
/// alike.
pub fn unusual_delimiter(text: &str) -> Option<&str> {
    let is_mark = |c: char| "|~^;:#@!*¦¬§\u{1}\u{1f}\t".contains(c);
    let runs = |line| {
        str::split(line, move |c| !is_mark(c))
            .filter(|run| !["", ":", "#", "@", "!", "*"].contains(run))
    };
    let lines = text
        .split(['\n', '\r'])
        .filter(|line| !line.trim().is_empty());
    let mut lines = lines.skip_while(|line| !line.contains(',') && runs(line).next().is_none());
    let first = lines.next().filter(|line| !line.contains(','))?;
    let run = runs(first)
        .next()
        .filter(|run| run.len() <= 16 && !matches!(*run, ";" | "|" | "\t"))?;
    let below: Vec<_> = lines
        .take(50)
        .map(|line| line.matches(run).count() == runs(first).count())
        .collect();
    let parts_names = runs(first).all(|other| other == run)
        && first.split(run).filter(|name| !name.is_empty()).count() > 1;
    let is_regular = below.first() == Some(&true)
        && below.iter().filter(|matches| **matches).count() * 2 > below.len();
    (parts_names && is_regular && !run.contains('\t')).then_some(run)
}
