//! Carries out the commands that need a project and that end by themselves.

use std::io::IsTerminal;
use std::path::Path;

use serde_json::json;

use super::args::{AlertCommand, Command, ProcessCommand, SecretCommand};
use super::bar::Bar;
use super::output::Output;
use super::{export, rejects, serve, show, status, summary, trace, verify};
use crate::engine::commands::fetch::fetch;
use crate::engine::commands::validate_project::validate_project;
use crate::engine::monitor::channels::test_alerts;
use crate::engine::monitor::missing_dates::waive_date;
use crate::engine::processes::run_processes;
use crate::model::wording::count;
use crate::project::Runtime;
use crate::{
    Error, Project, ReplayOptions, Report, Result, RollbackOptions, RunOptions, WaitOptions,
};

/// Returns the exit code.
pub fn dispatch(command: Command, project: &Project, bar: &Bar, out: &Output) -> Result<u8> {
    let runtime = &project.runtime;
    let zone = &runtime.config.zone;
    let summarise = |report: Result<Report>, is_dry_run| {
        bar.clear();
        Ok(summary::print(&report?, is_dry_run, out))
    };
    let decided = |report: Result<Report>| match report {
        Ok(report) if report.loads.is_empty() => Ok(print_result(
            report.errors,
            "Nothing to do: none of the feed's loads is waiting for that.",
            out,
        )),
        report => summarise(report, false),
    };

    match command {
        Command::Load(args) => summarise(project.load(&args.paths, &args.flags.options()), false),
        Command::Run {
            feeds,
            ignore_dates,
            dry_run,
            jobs,
        } => {
            let options = RunOptions {
                feeds,
                ignore_dates,
                dry_run,
                jobs: jobs.into(),
            };
            summarise(project.run(&options), dry_run)
        }
        Command::Approve { loads, decision } => {
            let (feed, decision) = (loads.feed.unwrap_or_default(), decision.into_decision());
            decided(loads.id.map_or_else(
                || project.approve_all(&feed, &decision),
                |id| project.approve(id, &decision),
            ))
        }
        Command::Retry { loads, decision } => {
            let (feed, decision) = (loads.feed.unwrap_or_default(), decision.into_decision());
            decided(loads.id.map_or_else(
                || project.retry_all(&feed, &decision),
                |id| project.retry(id, &decision),
            ))
        }
        Command::Discard {
            loads,
            date,
            decision,
        } => {
            let (feed, decision) = (loads.feed.unwrap_or_default(), decision.into_decision());
            match (loads.id, date) {
                (Some(id), _) => {
                    decided(project.discard(id, &decision).map(|load| vec![load].into()))
                }
                (None, None) => decided(project.discard_all(&feed, &decision)),
                (None, Some(date)) => {
                    waive_date(runtime, &feed, date, &decision)?;
                    Ok(print_result(
                        Vec::new(),
                        &format!("{feed} needs no file for {date}."),
                        out,
                    ))
                }
            }
        }
        Command::Wait {
            feed,
            date,
            timeout,
        } => {
            let report = project.wait(&feed, &WaitOptions { date, timeout })?;
            if report.loads.is_empty() {
                return Ok(print_result(
                    report.errors,
                    &format!("{feed} needs no file for that date."),
                    out,
                ));
            }
            summarise(Ok(report), false)
        }
        Command::Diff(args) => super::diff::perform(args, project, bar, out),
        Command::Test(args) => super::test::perform(args, project, bar, out),
        Command::Contract(command) => super::contract::perform(command, project, out).map(|()| 0),
        Command::Rollback {
            feed,
            load,
            force,
            processes,
            decision,
        } => {
            let options = RollbackOptions {
                load,
                force,
                processes,
            };
            summarise(
                project.rollback(&feed, &options, &decision.into_decision()),
                false,
            )
        }
        Command::Replay {
            feed,
            table,
            processes,
            without,
            decision,
        } => {
            let without = (!without.is_empty()).then(|| (without, decision.into_decision()));
            summarise(
                project.replay(
                    &feed,
                    &ReplayOptions {
                        table,
                        processes,
                        without,
                    },
                ),
                false,
            )
        }
        Command::Erase(args) => super::erase::perform(args, project, out),
        Command::Verify(args) => verify::perform(args, runtime, out),
        Command::Process(ProcessCommand::Run { name }) => {
            summarise(run_processes(runtime, &[&name]), false)
        }
        Command::Trace(args) => trace::perform(args, runtime, out).map(|()| 0),
        Command::Secret(SecretCommand::Set { name }) => set_secret(runtime, &name, out),
        Command::Alert(AlertCommand::Test) => {
            let channels = count(runtime.config.settings.alerts.len() as u64, "channel");
            let success = format!("Sent a test to {channels}.");
            Ok(print_result(test_alerts(runtime)?, &success, out))
        }
        Command::Fetch { id, out: path } => fetch_files(runtime, id, &path, out),
        Command::Validate(args) if args.paths.is_empty() => {
            if args.flags.feed.is_some() {
                return Err(
                    Error::config("--feed says how to read a file, and none is given")
                        .with_hint("name a file, or leave out --feed to check the project"),
                );
            }
            let feeds = count(runtime.config.feeds.len() as u64, "feed");
            let success = format!("The project is sound: {feeds}.");
            let findings = validate_project(runtime, args.connect);
            if !out.json {
                for source in &findings.sources {
                    out.info(&source.to_string());
                }
            }
            Ok(print_result(findings.errors, &success, out))
        }
        Command::Validate(args) => {
            summarise(project.validate(&args.paths, &args.flags.options()), true)
        }
        Command::Init(args) => super::init::perform(args, runtime, bar, out).map(|()| 0),
        Command::Status { feed, check } => {
            let overview =
                feed.map_or_else(|| project.status(), |feed| project.status_of(&feed))?;
            status::print(&overview, zone, out);
            let fails = check && overview.needs_attention();
            Ok(if fails { 3 } else { 0 })
        }
        Command::History { feed, last, status } => {
            let loads =
                project.history_with_status(feed.as_deref(), &status, last.map(u64::from))?;
            if loads.is_empty() && !status.is_empty() && !out.json {
                out.info("No load has that status.");
                return Ok(0);
            }
            show::history(loads, zone, out);
            Ok(0)
        }
        Command::Show { id } => {
            show::load(project.show(id)?, zone, out);
            Ok(0)
        }
        Command::Export(args) => export::perform(args, runtime, out).map(|()| 0),
        Command::Rejects { id } => rejects::print(runtime, id, out).map(|()| 0),
        Command::Token(command) => serve::token(command, runtime, out).map(|()| 0),
        // `main` handles these itself.
        Command::Schema { .. }
        | Command::Completions { .. }
        | Command::Man { .. }
        | Command::Serve
        | Command::Upload(_)
        | Command::Process(ProcessCommand::Work(_)) => Ok(0),
    }
}

/// Prints the errors, or `success` if there are none, and returns the exit code.
fn print_result(errors: Vec<Error>, success: &str, out: &Output) -> u8 {
    let report = Report {
        errors,
        ..Report::default()
    };
    for error in &report.errors {
        out.error(error);
    }
    if out.json {
        out.document(&report);
    } else if report.errors.is_empty() {
        out.info(success);
    }
    report.exit_code()
}

fn fetch_files(runtime: &Runtime, id: i64, path: &Path, out: &Output) -> Result<u8> {
    let files = fetch(runtime, id, path)?;
    if out.json && !files.is_empty() {
        out.document(&json!({ "files": files }));
    } else {
        for file in &files {
            out.info(&format!("Wrote {}", file.display()));
        }
    }
    Ok(0)
}

fn set_secret(runtime: &Runtime, name: &str, out: &Output) -> Result<u8> {
    let text = if std::io::stdin().is_terminal() {
        let terminal = console::Term::stderr();
        terminal.write_str(&format!("{name}: "))?;
        terminal.read_secure_line()?
    } else {
        std::io::read_to_string(std::io::stdin())?
    };
    let value = text.trim_end_matches(['\n', '\r']);
    if value.is_empty() {
        return Err(
            Error::config("standard input is empty").with_hint("give the secret's value there")
        );
    }
    runtime.vault.set(name, value)?;
    let success = format!("Kept {name}, for ${{{name}}} in loadgate.toml.");
    Ok(print_result(Vec::new(), &success, out))
}
