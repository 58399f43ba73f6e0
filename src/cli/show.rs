//! `show` and `history`.

use jiff::tz::TimeZone;

use super::output::{Output, local_time, table};
use super::summary::{counts, outcome};
use crate::{Load, Report, Status};

pub fn history(loads: Vec<Load>, zone: &TimeZone, out: &Output) {
    if out.json {
        return out.document(&Report::from(loads));
    }
    if loads.is_empty() {
        return out.note("No loads yet.");
    }
    let row = |load: &Load| {
        let (id, received) = (load.id.unwrap_or(0).to_string(), local_time(load.received_at, zone));
        [id, received, load.table.clone(), load.file.clone(), outcome(load)]
            .into_iter()
            .chain(counts(load))
            .collect()
    };
    let headings = [
        ">load",
        "received",
        "table",
        "file",
        "status",
        ">read",
        ">loaded",
        ">dropped",
        ">rejected",
    ];
    out.result(&table(&headings, loads.iter().map(row)));
}

pub fn load(load: Load, zone: &TimeZone, out: &Output) {
    if out.json {
        return out.document(&Report::from(vec![load]));
    }
    let [read, loaded, dropped, rejected] = counts(&load);
    let kept = if load.status == Status::Held { "staged" } else { "loaded" };
    let settled: Vec<_> =
        load.settled.iter().map(|(key, value)| format!("{key} = {value:?}")).collect();
    let facts = [
        ("reason", load.reason.clone()),
        ("feed", load.feed.clone()),
        ("table", Some(load.table.clone())),
        ("file", Some(load.file.clone())),
        ("file date", Some(load.file_date.clone())),
        ("sha256", Some(load.sha256.clone())),
        ("received", Some(local_time(load.received_at, zone))),
        ("published", load.published_at.map(|at| local_time(Some(at), zone))),
        (
            "rows",
            Some(format!(
                "{read} read = {loaded} {kept} + {dropped} dropped + {rejected} rejected"
            )),
        ),
        ("settled", (!settled.is_empty()).then(|| settled.join(", "))),
        ("staged in", load.staged_table.clone()),
    ];
    out.result(&format!("Load {} is {}.", load.id.unwrap_or(0), load.status));
    for (name, value) in facts {
        value.into_iter().for_each(|value| out.result(&format!("  {name:<10} {value}")));
    }
    let section = |heading: &str, lines: Vec<String>| {
        if !lines.is_empty() {
            out.result(&format!("\n{heading}:\n  {}", lines.join("\n  ")));
        }
    };
    section("Warnings", load.warnings.clone());
    let checks = load.checks.iter().map(|check| {
        format!(
            "{} {}: {}",
            if check.passed { "passed" } else { "FAILED" },
            check.name,
            check.detail
        )
    });
    section("Checks", checks.collect());
    let rejects = load.rejects.iter().map(|reject| match reject.file == load.file {
        true => reject.to_string(),
        false => format!("{}, {reject}", reject.file),
    });
    let all_shown = load.rejects.len() as u64 == load.rows_rejected;
    section(if all_shown { "Rejects" } else { "The first rejects" }, rejects.collect());
    section("Next", next_steps(&load));
}

/// The commands that move a load on.
pub fn next_steps(load: &Load) -> Vec<String> {
    let id = load.id.unwrap_or(0);
    let mut steps = Vec::new();
    if load.rows_rejected > 0 {
        steps.push(format!("loadgate rejects {id}    writes out every rejected row"));
    }
    steps.extend(match (load.status, &load.feed) {
        (Status::Held | Status::Refused, Some(feed)) => Some(format!(
            "loadgate run    tries again once the file is sent again, or feeds/{feed}.toml changes"
        )),
        (Status::Stale, _) => {
            Some("loadgate run --ignore-dates    loads it despite its age".to_owned())
        }
        (Status::Failed, _) => Some("loadgate run    tries it again".to_owned()),
        _ => None,
    });
    steps
}
