//! Defines the commands and their flags. The doc comments here are the help text.

use std::path::PathBuf;
use std::time::Duration;

use clap::{Args, Parser, Subcommand, ValueEnum};

use super::contract::ContractCommand;
use super::diff::DiffArgs;
use super::erase::EraseArgs;
use super::export::ExportArgs;
use super::flags::{ContractArgs, SelectionArgs};
use super::init::InitArgs;
use super::sender::{UploadArgs, WorkArgs};
use super::serve::TokenCommand;
use super::test::TestArgs;
use super::trace::TraceArgs;
use super::verify::VerifyArgs;
use crate::Status;
use crate::config::{Literal, PointInTime, TimeSpan};
use crate::engine::operator_decision::OperatorDecision;

#[derive(Parser)]
#[command(
    name = "loadgate",
    version,
    about = "Loads delivered files into database tables: under a contract, atomically and once",
    after_help = "Examples:
  loadgate load stock.csv            Load a file now, with no set-up
  loadgate init sales sample.csv     Write a contract for a daily feed
  loadgate run                       Load what has arrived in inbox/
  loadgate status                    See which feeds need attention

Exit codes:
  0  Done, or nothing new
  1  Something failed, and trying again may help
  2  Wrong usage or configuration
  3  A file was held, refused or stale, or the ledger and the data differ"
)]
pub struct Cli {
    #[command(subcommand)]
    pub command: Command,
    #[command(flatten)]
    pub global: Global,
}

#[derive(Args)]
#[command(next_help_heading = "Everywhere")]
pub struct Global {
    /// Work in this project folder; relative paths start there
    #[arg(
        short = 'C',
        global = true,
        value_name = "DIR",
        default_value = ".",
        hide_default_value = true
    )]
    pub folder: PathBuf,
    /// Use the settings of [env.NAME] in loadgate.toml
    #[arg(long, global = true, value_name = "NAME", env = "LOADGATE_ENV")]
    pub env: Option<String>,
    /// Print one JSON document
    #[arg(long, global = true)]
    pub json: bool,
    /// Print only what went wrong
    #[arg(short, long, global = true)]
    pub quiet: bool,
    /// Print every load, warning and waiting file
    #[arg(short, long, global = true, conflicts_with = "quiet")]
    pub verbose: bool,
    /// Also write each entry of the trace to standard error; with json, errors and warnings are
    /// JSON too
    #[arg(
        long,
        global = true,
        value_name = "FORMAT",
        env = "LOADGATE_LOG",
        alias = "log-format"
    )]
    pub log: Option<LogFormat>,
    /// Act and record as at this time, such as 2026-03-14T06:00
    #[arg(long, global = true, value_name = "TIME")]
    pub now: Option<PointInTime>,
    /// Use this database, as a rehearsal: nothing is moved, deleted or alerted, and only SQL
    /// processes run
    #[arg(long, global = true, value_name = "URL")]
    pub destination: Option<String>,
}

#[derive(Subcommand)]
pub enum Command {
    /// Load files now, with no set-up or under a feed's contract
    ///
    /// With no contract, each file, sheet or archive member goes to a table named after it, with
    /// the types that fit every row. The table mirrors its files: a new file adds rows, a changed
    /// one replaces its own, and a duplicate is skipped.
    #[command(after_help = "Examples:
  loadgate load stock.csv
  loadgate load exports/ --table sales --recursive
  loadgate load prices.txt --key sku --delimiter '|' --encoding windows-1252
  loadgate load late_fix.csv --feed sales
  report-tool | loadgate load - --table report --mode replace
  report-tool | loadgate load - --feed sales --name sales_20260314.csv")]
    Load(LoadArgs),
    /// Write a commented contract, feeds/NAME.toml, from samples or from another tool's schema
    #[command(after_help = "Examples:
  loadgate init sales sales_20260314.csv sales_20260315.csv
  loadgate init customers customers.csv --mode upsert --key customer_id
  loadgate init orders orders.odcs.yaml")]
    Init(InitArgs),
    /// Print a contract for another tool, or for its sender
    #[command(
        subcommand,
        after_help = "Examples:
  loadgate contract export sales --as dbt > models/sales.yml
  loadgate contract export sales --as markdown > for-the-sender.md"
    )]
    Contract(ContractCommand),
    /// Play past files through today's contract, in a scratch database; exit with 3 if one is newly
    /// stopped
    #[command(after_help = "Examples:
  loadgate test sales --last 90
  loadgate test sales samples/       Needs no destination, source or secret")]
    Test(TestArgs),
    /// Check the project, or say what loading a file would do; write nothing
    #[command(after_help = "Examples:
  loadgate validate
  loadgate validate today.csv --feed sales
  loadgate validate today.csv --feed sales.toml     Needs no project and no database")]
    Validate(ValidateArgs),
    /// Load every feed's new files, run the processes that are ready, and send alerts
    #[command(after_help = "Examples:
  loadgate run
  loadgate run --dry-run
  loadgate run sales stock --json
  loadgate run --destination sqlite:rehearsal.db")]
    Run {
        /// The feeds to run [default: all]
        feeds: Vec<String>,
        /// Load stale files too
        #[arg(long)]
        ignore_dates: bool,
        /// Say what would become of each file, and write nothing
        #[arg(long)]
        dry_run: bool,
        /// Load this many feeds side by side
        #[arg(short, long, value_name = "N", default_value_t = 1)]
        #[arg(value_parser = clap::value_parser!(u16).range(1..))]
        jobs: u16,
    },
    /// Run for ever, and receive files by HTTP, SFTP and mail
    #[command(after_help = "Examples:
  loadgate serve
  loadgate serve --log json")]
    Serve,

    /// Send files to a server's feeds or tables; it resumes, and needs no project
    #[command(after_help = "Examples:
  loadgate upload sales=sales_20260314.csv --server https://loader.example:8420
  loadgate upload stg_items=items.txt stg_stock=stock.txt --purge --server URL
  loadgate upload --properties nightly.properties --server URL")]
    Upload(UploadArgs),

    /// Make or revoke the token of a sender, a viewer, an operator or an admin
    #[command(
        subcommand,
        after_help = "Examples:
  loadgate token add acme
  loadgate token add ops --admin
  loadgate token revoke acme"
    )]
    Token(TokenCommand),

    /// Show the state of each feed and process, and the files that no feed takes
    #[command(after_help = "Examples:
  loadgate status
  loadgate status sales --check -q || page-someone")]
    Status {
        /// Only this feed, and the processes that follow it
        feed: Option<String>,
        /// Exit with 3 if a feed or a process needs attention
        #[arg(long)]
        check: bool,
    },
    /// Wait until a feed's file is published; exit with 3 while it is stopped, and 1 at the timeout
    #[command(after_help = "Examples:
  loadgate wait sales --date 2026-03-14 --timeout 2h && dbt build
  loadgate wait sales --timeout 0    Only look, for the latest deadline's file")]
    Wait {
        /// The feed
        feed: String,
        /// The file's date [default: the file for the latest deadline]
        #[arg(long)]
        date: Option<jiff::civil::Date>,
        /// Give up after this long, such as 90s or 2h [default: never]
        #[arg(long, value_name = "TIME", value_parser = time_span)]
        timeout: Option<Duration>,
    },
    /// List loads, oldest first, and who decided on them
    #[command(after_help = "Examples:
  loadgate history
  loadgate history sales --last 10
  loadgate history sales --status held,refused")]
    History {
        /// A feed, or a table that was loaded with none [default: all]
        feed: Option<String>,
        /// Only the last N
        #[arg(long, value_name = "N")]
        last: Option<u32>,
        /// Only those that are pending, published, held, refused, stale, skipped, failed,
        /// discarded or rolled_back
        #[arg(long, value_name = "LIST", value_delimiter = ',', value_parser = status)]
        status: Vec<Status>,
    },
    /// Explain one load: where each row went, and what to do next
    #[command(after_help = "Example:\n  loadgate show 42")]
    Show {
        /// The load's number
        id: i64,
    },
    /// Write a load's rejected rows as CSV, each with its line and reason
    #[command(after_help = "Example:\n  loadgate rejects 42 > rejects.csv")]
    Rejects {
        /// The load's number
        id: i64,
    },
    /// Show which rows a load or a file would add, change and remove, or a published load did
    #[command(after_help = "Examples:
  loadgate diff 42
  loadgate diff today.csv --feed sales --out changes.csv")]
    Diff(DiffArgs),
    /// Publish a held load, without its rejected rows, and record who said so and why
    #[command(after_help = "Examples:
  loadgate approve 42 --reason 'two branches have closed'
  loadgate approve --feed sales --all --reason 'a backfill'")]
    #[command(mut_arg("reason", |reason| reason.required(true)))]
    Approve {
        #[command(flatten)]
        loads: LoadChoice,
        #[command(flatten)]
        decision: DecisionArgs,
    },
    /// End a load that is held, refused, stale or waiting, without publishing it; or waive a
    /// missing date
    #[command(after_help = "Examples:
  loadgate discard 42 --reason 'the sender will send it again'
  loadgate discard --feed sales --all
  loadgate discard --feed sales --date 2026-03-09 --reason 'the shops were closed'")]
    Discard {
        #[command(flatten)]
        loads: LoadChoice,
        /// One of the feed's missing dates, such as 2026-03-09, that needs no file
        #[arg(long, group = "of_feed", requires_all = ["feed", "reason"], conflicts_with = "id")]
        date: Option<jiff::civil::Date>,
        #[command(flatten)]
        decision: DecisionArgs,
    },
    /// Judge a held or refused load again, or load a discarded or rolled back one again
    #[command(after_help = "Examples:
  loadgate retry 42
  loadgate retry --feed sales --all")]
    Retry {
        #[command(flatten)]
        loads: LoadChoice,
        #[command(flatten)]
        decision: DecisionArgs,
    },
    /// Put a table back as it was before its last load
    #[command(after_help = "Examples:
  loadgate rollback sales --reason 'last week, sent again'
  loadgate rollback sales --load 40")]
    Rollback {
        /// A feed, or a table that was loaded with none
        feed: String,
        /// Undo this load, whose rows no later one has touched [default: the last]
        #[arg(long, value_name = "ID")]
        load: Option<i64>,
        /// Go on although the load's rows are no longer all in the table
        #[arg(long)]
        force: bool,
        /// Then run the processes that follow the feed
        #[arg(long)]
        processes: bool,
        #[command(flatten)]
        decision: DecisionArgs,
    },
    /// Remove a person's rows from a feed's table, archive and ledger, and from later files
    #[command(after_help = "Examples:
  loadgate erase customers --where id=1042 --reason 'request 77'          Show what it finds
  loadgate erase customers --where id=1042 --reason 'request 77' --yes")]
    Erase(EraseArgs),
    /// Rebuild a feed's table from the archive, under today's contract
    #[command(after_help = "Examples:
  loadgate replay sales
  loadgate replay sales --without 40 --reason 'wrong prices'    Take out a load of any age")]
    Replay {
        /// The feed
        feed: String,
        /// Only this one of its tables
        #[arg(long, value_name = "NAME")]
        table: Option<String>,
        /// Then run the processes that follow it; those in consumed_by after each file
        #[arg(long)]
        processes: bool,
        /// Leave these loads out, and record them as rolled back
        #[arg(long, value_name = "IDS", value_delimiter = ',')]
        without: Vec<i64>,
        #[command(flatten)]
        decision: DecisionArgs,
    },
    /// Compare the ledger, the archive and the tables; exit with 3 if they differ
    #[command(after_help = "Examples:
  loadgate verify
  loadgate verify sales --deep
  loadgate verify --repair           After the database was restored from a backup")]
    Verify(VerifyArgs),
    /// Get a load's file back from the archive, as it was delivered
    #[command(after_help = "Examples:
  loadgate fetch 42
  loadgate fetch 42 --out - | head")]
    Fetch {
        /// The load's number
        id: i64,
        /// A folder, a new file, or - for standard output
        #[arg(long, short, value_name = "PATH", default_value = ".")]
        out: PathBuf,
    },
    /// Show the log of arrivals, loads, processes and alerts, or add to it
    #[command(after_help = "Examples:
  loadgate trace --since 2026-03-14 --trouble
  loadgate trace --feed sales --follow
  loadgate trace add 'report sent to 12 readers'")]
    Trace(TraceArgs),
    /// Run a process, or take a server's remote ones
    #[command(
        subcommand,
        after_help = "Examples:
  loadgate process run report
  loadgate process work --server https://loader.example:8420"
    )]
    Process(ProcessCommand),
    /// Keep a secret, for ${NAME} in loadgate.toml
    #[command(
        subcommand,
        after_help = "Example:\n  loadgate secret set PG_PASSWORD < password.txt"
    )]
    Secret(SecretCommand),
    /// Try the channels for alerts
    #[command(subcommand, after_help = "Example:\n  loadgate alert test")]
    Alert(AlertCommand),
    /// Write a table or a query to CSV, Parquet or xlsx
    #[command(after_help = "Examples:
  loadgate export sales --out sales.parquet
  loadgate export sales --out sales.csv --locale fr-FR --delimiter ';' --spreadsheet --bom
  loadgate export --query 'select * from sales where rush' --out rush.csv --append
  loadgate export sales --out outbox --batch-rows 100000 --batch-names timestamp
  loadgate export sales --to partner --out 'sales_{%Y%m%d}.csv' --marker '{file}.ok'")]
    Export(ExportArgs),
    /// Print a JSON Schema for editors, or the reference of every key
    #[command(after_help = "Example:\n  loadgate schema contract > contract.schema.json")]
    Schema {
        /// What to print
        #[arg(default_value = "contract")]
        of: SchemaOf,
    },
    /// Print a shell's completion script
    #[command(after_help = "Example:\n  source <(loadgate completions bash)")]
    Completions {
        /// The shell
        shell: clap_complete::Shell,
    },
    /// Write a man page for each command
    #[command(after_help = "Example:\n  loadgate man ~/.local/share/man/man1")]
    Man {
        /// The folder to write them to
        #[arg(value_name = "FOLDER")]
        to: PathBuf,
    },
}

#[derive(Subcommand)]
pub enum ProcessCommand {
    /// Run a server's remote processes here, with this folder's commands
    Work(WorkArgs),
    /// Run or retry a process now, and then those that it makes ready
    Run {
        /// The process
        name: String,
    },
}

#[derive(Subcommand)]
pub enum SecretCommand {
    /// Encrypt a value from standard input, and keep it in the project
    Set {
        /// The secret's name
        name: String,
    },
}

#[derive(Subcommand)]
pub enum AlertCommand {
    /// Send a test to every channel
    Test,
}

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
pub enum LogFormat {
    Text,
    Json,
}

#[derive(Args)]
pub struct LoadChoice {
    /// The load's number
    #[arg(required_unless_present = "feed", conflicts_with_all = ["feed", "all"])]
    pub id: Option<i64>,
    /// The feed, for --all
    #[arg(long, value_name = "NAME", requires = "of_feed")]
    pub feed: Option<String>,
    /// All the feed's open loads, in order
    #[arg(long, group = "of_feed", requires = "feed")]
    all: bool,
}

fn status(text: &str) -> Result<Status, String> {
    serde_json::from_value(text.to_lowercase().replace('-', "_").into())
        .map_err(|error| error.to_string().replace("variant", "status"))
}

fn time_span(text: &str) -> Result<Duration, String> {
    TimeSpan::try_from(Literal(text.to_owned())).map(|span| span.0)
}

#[derive(Args)]
pub struct DecisionArgs {
    /// Why, for the record
    #[arg(long, value_name = "TEXT", value_parser = not_blank)]
    reason: Option<String>,
    /// Who decides [default: this user]
    #[arg(long, value_name = "NAME", value_parser = not_blank)]
    by: Option<String>,
}

fn not_blank(text: &str) -> Result<String, &'static str> {
    match text.trim() {
        "" => Err("it is blank"),
        text => Ok(text.to_owned()),
    }
}

impl DecisionArgs {
    pub fn into_decision(self) -> OperatorDecision {
        let by = self
            .by
            .or_else(|| whoami::username().ok())
            .unwrap_or_else(|| "unknown".to_owned());
        OperatorDecision {
            by,
            reason: self.reason,
        }
    }
}

#[derive(Args)]
pub struct LoadArgs {
    /// Files, folders, or - for standard input
    #[arg(required = true)]
    pub paths: Vec<PathBuf>,
    #[command(flatten)]
    pub flags: LoadFlags,
}

#[derive(Args)]
pub struct ValidateArgs {
    /// Files to read [default: check the project]
    pub paths: Vec<PathBuf>,
    /// Also try the database, the archive, each source and the mail server
    #[arg(long, conflicts_with = "paths")]
    pub connect: bool,
    #[command(flatten)]
    pub flags: LoadFlags,
}

#[derive(Args)]
pub struct LoadFlags {
    /// Use this feed's contract, whatever the files' names and ages
    #[arg(long, value_name = "NAME")]
    pub feed: Option<String>,
    /// The name of the file on standard input, which gives it its date and lets it be sent again
    #[arg(long, value_name = "FILE")]
    pub name: Option<String>,
    /// Load a file even if it is a duplicate
    #[arg(long)]
    pub again: bool,
    /// Put all the files into this table, whose columns are the first file's
    #[arg(long, value_name = "NAME")]
    pub table: Option<String>,
    /// Give the table this file's columns instead
    #[arg(long, value_name = "FILE")]
    pub like: Option<PathBuf>,
    #[command(flatten)]
    pub contract_args: ContractArgs,
    #[command(flatten)]
    pub selection: SelectionArgs,
}

#[derive(Clone, Copy, ValueEnum)]
pub enum SchemaOf {
    /// The JSON Schema of feeds/NAME.toml
    Contract,
    /// The JSON Schema of loadgate.toml
    Project,
    /// The JSON Schema of processes/NAME.toml
    Process,
    /// Every key of the three, as Markdown
    Reference,
}
