//! `init`: writes a commented contract from a sample file.

use std::collections::BTreeSet;
use std::fmt::Write as _;
use std::io::Write as _;
use std::path::{Path, PathBuf};

use std::sync::{Arc, Mutex};

use regex::Regex;
use toml::Value;

use super::assess::Job;
use super::session::Visit;
use super::study::{Aim, Route, Study};
use super::validate::Given;
use super::{LoadOptions, Project};
use crate::config::{Contract, Pattern};
use crate::ledger::Queue;
use crate::model::decision::Mode;
use crate::model::{ColumnType, Error, KnownColumn, Result, match_key};

/// How many of the sample's rows show which checks would suit it.
const VALUES_SEEN: usize = 2000;

/// What a sample showed.
struct Sample {
    pattern: String,
    columns: Vec<KnownColumn>,
    settled: std::collections::BTreeMap<String, String>,
    rows: u64,
    /// The columns whose first values all differ, and those that have only a few values.
    distinct: BTreeSet<String>,
    kinds_of: BTreeSet<String>,
    warnings: Vec<String>,
}

impl Project {
    /// Writes `feeds/NAME.toml`. Gives its path below the project, and what to know about it.
    pub(crate) fn init(
        &self,
        name: &str,
        sample: &Path,
        options: &LoadOptions,
    ) -> Result<(String, Vec<String>)> {
        if name.is_empty() || !name.chars().all(|c| c.is_alphanumeric() || matches!(c, '_' | '-')) {
            return Err(Error::config(format!("`{name}` cannot name a feed"))
                .with_hint("use letters, digits, _ and -"));
        }
        let shown = format!("feeds/{name}.toml");
        let path = self.folder.join(&shown);
        if path.exists() {
            return Err(Error::config(format!("{shown} exists"))
                .with_hint("edit it, or choose another name"));
        }
        let mode = options.mode.unwrap_or(Mode::Replace);
        let options =
            LoadOptions { table: Some(name.to_owned()), mode: Some(mode), ..options.clone() };
        let sample = self.study(sample, &options).map_err(|error| error.at(sample.display()))?;
        let text = contract_text(name, &sample, &options);
        Contract::parse(name, &text)?;
        fs_err::create_dir_all(self.folder.join("feeds"))?;
        fs_err::create_dir_all(self.source_path(None)?)?;
        fs_err::File::create_new(path)?.write_all(text.as_bytes())?;
        Ok((shown, sample.warnings))
    }

    fn study(&self, sample: &Path, options: &LoadOptions) -> Result<Sample> {
        if self.folder.join(sample).is_dir() {
            return Err(Error::config("a sample is one file, not a folder"));
        }
        let mut batch = self.inferred_batches(&[sample.to_owned()], options)?.remove(0);
        let candidate = &mut batch.candidates[0];
        let pattern = pattern_for(&candidate.files[0].0.native);
        let given = Given::new(candidate)?;
        let contract = &batch.contract;
        let entry = self.entry(Queue::of_feed(contract.name()), contract, candidate.unhashed());
        let job = Job { entry: &entry, contract, open: &|file| given.open(file), at: self.now() };
        let visit = Visit::offline(self)?;
        let values = Arc::new(Mutex::new(Vec::<Vec<String>>::new()));
        let outcome = Study::open(visit.view(), job, Aim::default())?.read_tapped(
            Route::Nowhere,
            |columns| {
                let values = values.clone();
                *values.lock().ok()? = vec![Vec::new(); columns.len()];
                Some(Arc::new(move |batch| {
                    let Ok(mut values) = values.lock() else { return };
                    for (cells, _) in batch.rows().take(VALUES_SEEN.saturating_sub(values[0].len()))
                    {
                        values
                            .iter_mut()
                            .zip(cells)
                            .for_each(|(seen, cell)| seen.push(batch.spelling(*cell)));
                    }
                }))
            },
        )?;
        let mut warnings = outcome.warnings;
        warnings.extend(outcome.tally.rejects.first().map(|first| {
            format!(
                "{} of the sample's rows would be rejected. The first: {first}",
                outcome.tally.rows_rejected
            )
        }));
        let columns = outcome.fit.made.map(|made| made.columns).unwrap_or_default();
        let values = values.lock().map(|values| values.clone()).unwrap_or_default();
        let those = |suits: fn(usize, usize) -> bool| {
            let suit = columns
                .iter()
                .zip(&values)
                .filter(|(_, seen)| suits(BTreeSet::from_iter(*seen).len(), seen.len()));
            suit.map(|(column, _)| column.name.clone()).collect()
        };
        let distinct = those(|different, all| different == all);
        let kinds_of =
            those(|different, all| (2..=30).contains(&different) && different * 2 <= all);
        let (settled, rows) = (outcome.settled, outcome.tally.rows_loaded);
        Ok(Sample { pattern, columns, settled, rows, distinct, kinds_of, warnings })
    }
}

/// A pattern for the sample's kind of file, which reads the date in its name if there is one.
fn pattern_for(sample: &Path) -> String {
    let text =
        |part: Option<&std::ffi::OsStr>| part.unwrap_or_default().to_string_lossy().into_owned();
    let (stem, name) = (text(sample.file_stem()), text(sample.file_name()));
    let extension = Pattern::escape(&name[stem.len()..]);
    let dates = Regex::new(
        r"[0-9]{4}[-_.][0-9]{2}[-_.][0-9]{2}|[0-9]{2}[-_.][0-9]{2}[-_.][0-9]{4}|[0-9]{8}",
    );
    let Some(date) = dates.ok().and_then(|dates| dates.find(&stem).map(|found| found.range()))
    else {
        let start = stem.trim_end_matches(|c: char| c.is_ascii_digit() || c == '-');
        return format!("{}*{extension}", Pattern::escape(start));
    };
    let start = Pattern::escape(&stem[..date.start]);
    let mark =
        stem[date].chars().find(|c| !c.is_ascii_digit()).map(String::from).unwrap_or_default();
    let orders = [["%Y", "%m", "%d"], ["%d", "%m", "%Y"], ["%m", "%d", "%Y"]];
    // The sample's neighbours often show which of day and month comes first.
    let folder = sample.parent().map(PathBuf::from).unwrap_or_default();
    let neighbours = fs_err::read_dir(folder).into_iter().flatten().flatten();
    let neighbours: Vec<_> = neighbours.map(|entry| text(Some(&entry.file_name()))).collect();
    let plausible = |pattern: &Pattern, name: &str| {
        pattern
            .read(name)
            .and_then(|facts| facts.date)
            .is_some_and(|date| (1900..2200).contains(&date.at.year()))
    };
    let mut fitting: Vec<(usize, String)> = orders
        .iter()
        .filter_map(|order| {
            format!("{start}{{{}}}*{extension}", order.join(&mark)).parse::<Pattern>().ok()
        })
        .filter(|pattern| plausible(pattern, &name))
        .map(|pattern| {
            (neighbours.iter().filter(|it| plausible(&pattern, it)).count(), pattern.to_string())
        })
        .collect();
    fitting.sort();
    match &fitting[..] {
        [.., (fewer, _), (most, best)] if fewer < most => best.clone(),
        [(_, only)] => only.clone(),
        _ => format!("{start}*{extension}"),
    }
}

fn key(name: &str) -> String {
    let bare = name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_');
    if bare { name.to_owned() } else { Value::from(name).to_string() }
}

fn contract_text(name: &str, sample: &Sample, options: &LoadOptions) -> String {
    let section =
        |name: &str| options.keys.get(name).and_then(Value::as_table).cloned().unwrap_or_default();
    let mut text = format!(
        "# The contract of the feed `{name}`. `loadgate schema reference` lists every key.\n"
    );
    for warning in &sample.warnings {
        let _ = writeln!(text, "# Note: {}", crate::model::wording::printable(warning));
    }
    let _ = write!(
        text,
        "\n[files]\n\
         # Files in inbox/ with such a name. {{%Y%m%d}} reads a date from it, and {{word}} a part.\n\
         pattern = {}\n\
         # after_load = {{ move = \"done\" }}\n\
         \n[format]\n\
         # What is not declared here is settled from each file.\n",
        Value::from(sample.pattern.as_str()),
    );
    let mut format = section("format");
    // A later file may not show what this one did.
    for setting in ["decimal", "date_order"] {
        let shown = sample.settled.iter().filter(|(key, _)| key.ends_with(&format!(".{setting}")));
        let shown: BTreeSet<_> = shown.map(|(_, value)| value.as_str()).collect();
        if let (Some(&value), 1) = (shown.first(), shown.len()) {
            format.insert(setting.to_owned(), value.into());
        }
    }
    text.push_str(&format.to_string());
    for (setting, value) in
        sample.settled.iter().filter(|(key, _)| matches!(key.as_str(), "delimiter" | "encoding"))
    {
        let _ = writeln!(text, "# {setting} = {}", Value::from(value.as_str()));
    }

    text.push_str(
        "\n[columns]\n\
         # A type, or a table such as { type = \"decimal(14,2)\", not_null = true, headers = [\"Net\"] }.\n",
    );
    for column in &sample.columns {
        let alike = |other: &&KnownColumn| {
            other.header.as_deref().map(match_key) == column.header.as_deref().map(match_key)
        };
        let unclear = |header: &&String| {
            match_key(header) != match_key(&column.name)
                || sample.columns.iter().filter(alike).count() > 1
        };
        let _ =
            match column.header.as_ref().filter(unclear).map(|header| Value::from(header.as_str()))
            {
                _ if column.row_number => {
                    writeln!(text, "{} = {{ meta = \"row_number\" }}", key(&column.name))
                }
                Some(header) => writeln!(
                    text,
                    "{} = {{ type = \"{}\", headers = [{header}] }}",
                    key(&column.name),
                    column.kind
                ),
                None => writeln!(text, "{} = \"{}\"", key(&column.name), column.kind),
            };
    }
    text.push_str("# delivered_on = { meta = \"file_date\" }\n");

    let mut table = toml::Table::new();
    table.insert("mode".to_owned(), options.mode.unwrap_or(Mode::Replace).as_str().into());
    table.extend((!options.key.is_empty()).then(|| ("key".to_owned(), options.key.clone().into())));
    table.extend(section("table"));
    let max = section("rejects").get("max").cloned().unwrap_or(0.into());
    let _ = write!(
        text,
        "\n[table]\n\
         # \"replace\" all rows, \"append\", \"upsert\" by `key`, or \"replace_by\" the columns in `by`.\n\
         {table}\
         \n[rejects]\n\
         # How many bad rows a file may have and still be published: a count, or a share like \"1%\".\n\
         max = {max}\n"
    );
    text + &proposed_checks(sample, options)
}

/// Checks that suit the sample, as comments.
fn proposed_checks(sample: &Sample, options: &LoadOptions) -> String {
    let is_code = |name: &str| {
        let mut words = name.split('_');
        words.any(|word| {
            [
                "id",
                "no",
                "number",
                "code",
                "key",
                "year",
                "zip",
                "lat",
                "long",
                "latitude",
                "longitude",
            ]
            .contains(&word)
        })
    };
    let named = |wanted: fn(ColumnType) -> bool| {
        let columns = sample.columns.iter().filter(move |it| wanted(it.kind) && !it.row_number);
        columns.map(|it| it.name.as_str())
    };
    // A snapshot is much like the last one. A day's changes are not.
    let gap = if options.mode == Some(Mode::Replace) { "20%" } else { "50%" };
    let mut checks = vec![format!(
        "kind = \"rows\"\nmin = {}\nmax_change = \"{gap}\"",
        (sample.rows / 2).max(1)
    )];
    let fractions = named(|kind| kind.is_number() && kind != ColumnType::Integer);
    if let Some(amount) = fractions.chain(named(ColumnType::is_number)).find(|name| !is_code(name))
    {
        let by = named(ColumnType::is_text).find(|name| sample.kinds_of.contains(*name));
        let by = by.map(|name| format!("\nby = [{}]", Value::from(name))).unwrap_or_default();
        checks.push(format!(
            "kind = \"sum\"\ncolumn = {}{by}\nmax_change = \"{gap}\"",
            Value::from(amount)
        ));
    }
    let unique = named(|_| true).find(|name| is_code(name) && sample.distinct.contains(*name));
    checks.extend(
        unique
            .filter(|_| options.key.is_empty())
            .map(|name| format!("kind = \"unique\"\ncolumns = [{}]", Value::from(name))),
    );
    let commented =
        checks.iter().map(|check| format!("\n# [[checks]]\n# {}\n", check.replace('\n', "\n# ")));
    format!(
        "\n# A file that fails a check is held. Take the # from those that suit this feed.{}",
        commented.collect::<String>()
    )
}
