//! The manual says what the program does.
//!
//! These tests find the pages themselves, so a new page or code block is checked without being
//! listed here. A block's language says how:
//!
//! | block | check |
//! |---|---|
//! | `sh` | Runs in its page's shell and folder. It must print the `text` block after it. |
//! | `sql` | Runs in the page's database, after the page's commands. |
//! | `toml` | Is accepted as the file that its first line names, such as `# feeds/sales.toml`. |
//! | `json` | Parses. |
//! | `rust` | Is the code in `library_example.rs`, which is compiled and run. |
//!
//! Mark a block that cannot run with `no-run` after its language, or with a comment that starts
//! with `<!-- no-run` above it. Its `loadgate` commands must still have real subcommands and flags.

mod command_lines;
mod examples;
mod library_example;
mod links;
mod page;
mod servers;
mod snippets;

use self::page::{example_project, read};
use crate::support::*;

#[test]
fn the_reference_is_the_one_that_the_program_prints() {
    let printed = Site::new().call("schema reference", 0).stdout;
    assert!(
        printed == read("docs/reference.md"),
        "run: cargo run -- schema reference > docs/reference.md"
    );
}

#[test]
fn serve_gives_the_same_report_as_run_in_the_morning_example() {
    let site = example_project("examples/morning", "");
    for file in site.files("late") {
        site.deliver(&file, fs_err::read(site.path("late").join(&file)).unwrap());
    }
    let settings = fs_err::read_to_string(site.path("loadgate.toml")).unwrap();
    assert!(
        !settings.contains("destination"),
        "the server gets other settings"
    );
    let _served = site.serve("");
    eventually(|| site.call("trace", 0).stdout.contains("report succeeded"));
    assert_eq!(
        site.rows("select * from report"),
        ["North|200", "South|30.5"]
    );
}

/// Fails with all the faults at once, so that one run shows every page that needs work.
#[track_caller]
fn assert_no_faults(faults: &[String]) {
    assert!(faults.is_empty(), "\n{}\n", faults.join("\n\n"));
}
