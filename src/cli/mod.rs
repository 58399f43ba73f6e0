//! The commands, and what they print. This module is not part of the library's interface.

mod args;
mod bar;
mod contract;
mod diff;
mod dispatch;
mod erase;
mod export;
mod flags;
mod init;
mod load_text;
mod output;
mod rejects;
mod sender;
mod serve;
mod show;
mod status;
mod summary;
mod test;
mod trace;
mod verify;

use std::io::Write;
use std::path::Path;
use std::process::ExitCode;
use std::sync::Arc;

use clap::{CommandFactory, Parser};

use self::args::{Cli, Command, Global, LogFormat, ProcessCommand, SchemaOf};
use self::bar::Bar;
use self::dispatch::dispatch;
use self::output::Output;
use crate::config::reference;
use crate::project::Runtime;
use crate::{Project, Result};

/// Runs the command line of this process.
pub fn main() -> ExitCode {
    let Cli { command, global } = Cli::parse();
    let out = Output::new(&global);
    let code = match command {
        Command::Schema { of } => Ok(schema(of, &out)),
        Command::Completions { shell } => {
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut Cli::command(), "loadgate", &mut script);
            out.result(String::from_utf8_lossy(&script).trim_end());
            Ok(0)
        }
        Command::Man { to } => write_man_pages(&to),
        Command::Upload(args) => sender::upload(args, &global, &out),
        Command::Process(ProcessCommand::Work(args)) => sender::work(args, &global, &out),
        Command::Serve => {
            let log = global.log.or((!global.quiet).then_some(LogFormat::Text));
            open(&Global { log, ..global }).and_then(|runtime| serve::serve(runtime, &out))
        }
        command => open(&global).and_then(|mut runtime| {
            let (bar, progress) = Bar::new(global.quiet || global.log.is_some());
            runtime.progress = progress;
            let project = Project { runtime };
            dispatch(command, &project, &bar, &out).map_err(|error| project.runtime.masked(error))
        }),
    };
    ExitCode::from(out.exit_code(code.unwrap_or_else(|error| out.failure(error))))
}

fn open(global: &Global) -> Result<Runtime> {
    let mut runtime = Runtime::open(
        &global.folder,
        global.env.as_deref().filter(|name| !name.is_empty()),
    )?;
    if let Some(now) = global.now.map(|now| now.resolve(&runtime.config.zone)) {
        runtime = runtime.with_now(now);
    }
    if let Some(format) = global.log {
        let zone = runtime.config.zone.clone();
        runtime.trace_listener = Some(Arc::new(move |event| {
            let line = if format == LogFormat::Json {
                serde_json::json!(event).to_string()
            } else {
                trace::line(event, &zone)
            };
            let _ = writeln!(std::io::stderr(), "{line}");
        }));
    }
    Ok(match &global.destination {
        Some(url) => runtime.with_destination(url),
        None => runtime,
    })
}

fn write_man_pages(folder: &Path) -> Result<u8> {
    fs_err::create_dir_all(folder)?;
    clap_mangen::generate_to(Cli::command(), folder)?;
    Ok(0)
}

fn schema(of: SchemaOf, out: &Output) -> u8 {
    match of {
        SchemaOf::Contract => out.document(&reference::contract_schema()),
        SchemaOf::Project => out.document(&reference::project_schema()),
        SchemaOf::Process => out.document(&reference::process_schema()),
        SchemaOf::Reference => out.result(reference::page().trim_end()),
    }
    0
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_command_has_an_example_and_a_place_in_the_manual() {
        let manual = include_str!("../../docs/commands.md");
        Cli::command().debug_assert();
        for command in Cli::command().get_subcommands() {
            let name = command.get_name();
            let examples = command
                .get_after_help()
                .map(ToString::to_string)
                .unwrap_or_default();
            assert!(
                examples.contains(&format!("loadgate {name}")),
                "{name} has no example"
            );
            assert!(
                manual.contains(&format!("| `{name}")),
                "{name} is not in docs/commands.md"
            );
            assert!(
                command
                    .get_arguments()
                    .all(|flag| flag.get_help().is_some()),
                "{name}"
            );
        }
    }
}
