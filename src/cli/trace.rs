//! `trace`: its flags, and what it prints.

use std::collections::BTreeSet;
use std::time::Duration;

use clap::{Args, Subcommand};
use jiff::tz::TimeZone;

use super::output::{Output, escape_controls};
use crate::Result;
use crate::config::PointInTime;
use crate::engine::commands::add_to_trace::add_to_trace;
use crate::engine::query::Queries;
use crate::ledger::{TraceEvent, TraceFilter};
use crate::project::Runtime;

#[derive(Args)]
#[command(args_conflicts_with_subcommands = true)]
pub struct TraceArgs {
    #[command(subcommand)]
    add: Option<Add>,
    /// Only this feed's or process's entries
    #[arg(long, visible_alias = "process", value_name = "NAME")]
    feed: Option<String>,
    /// Only this load's
    #[arg(long, value_name = "ID")]
    load: Option<i64>,
    /// Only those of this run of a process
    #[arg(long, value_name = "ID")]
    run: Option<i64>,
    /// Only those from this time on
    #[arg(long, value_name = "TIME")]
    since: Option<PointInTime>,
    /// Only those that hold this text
    #[arg(long, value_name = "TEXT")]
    grep: Option<String>,
    /// Only warnings and errors
    #[arg(long)]
    trouble: bool,
    /// Only the last N
    #[arg(long, value_name = "N", default_value_t = 200)]
    last: u32,
    /// Go on showing new entries; with --json, one to a line
    #[arg(long, short)]
    follow: bool,
}

#[derive(Subcommand)]
enum Add {
    /// Write an entry. Called by a process's command, it belongs to that run
    Add {
        /// What it is to say
        #[arg(required = true)]
        text: Vec<String>,
        /// How much it matters
        #[arg(long, default_value = "info", value_parser = ["info", "warning", "error"])]
        level: String,
    },
}

/// Formats an event for the terminal.
pub fn line(event: &TraceEvent, zone: &TimeZone) -> String {
    let subject = event
        .feed
        .as_ref()
        .or(event.process.as_ref())
        .map_or("-", String::as_str);
    let number = event
        .load_id
        .or(event.run_id)
        .map(|id| format!(" {id}"))
        .unwrap_or_default();
    let at = zone.to_datetime(event.at).strftime("%Y-%m-%d %H:%M:%S");
    let message = event.message.replace('\n', "\n    ");
    escape_controls(&format!(
        "{at}  {:<7}  {:<7}  {subject}{number}: {message}",
        event.level, event.step
    ))
}

/// An event can commit after later ones have, so `--follow` reads this many ids again.
const OVERLAP: i64 = 1000;

pub fn perform(args: TraceArgs, runtime: &Runtime, out: &Output) -> Result<()> {
    if let Some(Add::Add { text, level }) = args.add {
        let variable = |name| std::env::var(name).ok();
        return add_to_trace(
            runtime,
            &level,
            &text.join(" "),
            (
                variable("LOADGATE_PROCESS"),
                variable("LOADGATE_RUN_ID").and_then(|id| id.parse().ok()),
            ),
        );
    }
    let since = args.since.map(|since| since.resolve(&runtime.config.zone));
    let mut filter = TraceFilter {
        name: args.feed,
        load_id: args.load,
        run_id: args.run,
        since,
        text: args.grep,
        only_problems: args.trouble,
        after_id: 0,
        before_id: None,
        last: args.last.into(),
    };
    let mut events = Queries::open(runtime)?.trace(&filter)?;
    // A removed feed may still have events. An unknown name with no events is a mistake.
    if let Some(name) = &filter.name
        && events.is_empty()
        && !runtime.config.feeds.contains_key(name)
        && !runtime.config.processes.contains_key(name)
    {
        runtime.config.contract(name)?;
    }
    if out.json && !args.follow {
        out.document(&serde_json::json!({ "trace": events }));
        return Ok(());
    }

    let mut shown = BTreeSet::new();
    filter.after_id = events.first().map_or(0, |first| first.id - 1);
    filter.last = i64::MAX as u64;
    loop {
        for event in events.iter().filter(|event| shown.insert(event.id)) {
            let text = if out.json {
                serde_json::json!(event).to_string()
            } else {
                line(event, &runtime.config.zone)
            };
            if !out.line(&text) {
                return Ok(());
            }
        }
        if !args.follow {
            return Ok(());
        }
        std::thread::sleep(Duration::from_millis(500));
        filter.after_id = filter.after_id.max(shown.last().unwrap_or(&0) - OVERLAP);
        shown = shown.split_off(&filter.after_id);
        events = Queries::open(runtime)?.trace(&filter)?;
    }
}
