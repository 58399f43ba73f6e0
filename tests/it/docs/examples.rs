//! Runs each page's commands as a reader would: in order, in one shell, in a new folder.

use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Command, Stdio};

use regex::Regex;

use super::assert_no_faults;
use super::page::{Page, all_pages, example_project};
use super::servers::PAGES_WITH_SERVERS;
use crate::support::{Ran, Site, free_port};

/// The script prints this after each block.
const END_OF_BLOCK: &str = "<end of block>";

/// The port in the examples that start a server. Each page gets a free one instead.
const EXAMPLE_PORT: &str = "8420";

#[test]
fn the_examples_print_what_their_pages_show() {
    run_local_pages(|page| !needs_programs(page));
}

#[test]
#[ignore = "needs sqlite3, curl, GnuPG and OpenSSL; scripts/test runs it"]
fn the_examples_that_use_other_programs_print_what_their_pages_show() {
    run_local_pages(needs_programs);
}

#[test]
fn shown_lines_must_be_printed_whole_and_in_order() {
    let printed = "one\ntwo and three\nfour\n";
    assert_eq!(first_missing_line("one\ntwo …\n", printed), None);
    assert_eq!(first_missing_line("two\n", printed), Some("two"));
    assert_eq!(first_missing_line("four\none\n", printed), Some("one"));
}

fn needs_programs(page: &Page) -> bool {
    let programs = Regex::new(r"\b(sqlite3|curl|gpg|openssl) ").unwrap();
    page.runnable("sh")
        .any(|block| programs.is_match(&block.text))
}

/// Runs the chosen pages among those that need no server.
fn run_local_pages(is_chosen: impl Fn(&Page) -> bool) {
    let mut faults = Vec::new();
    for page in all_pages() {
        if PAGES_WITH_SERVERS.contains(&page.path.as_str()) || !is_chosen(&page) {
            continue;
        }
        let site = starting_folder(&page);
        faults.extend(run_commands(&page, &site, &[]).err());
        for block in page.runnable("sql") {
            site.execute(&block.text);
        }
    }
    assert_no_faults(&faults);
}

/// Returns the folder in which the page tells its reader to work.
fn starting_folder(page: &Page) -> Site {
    match page.path.as_str() {
        "README.md" => example_project("examples", "examples/"),
        "docs/star.md" => example_project("examples/star", ""),
        "docs/upgrading.md" => example_project("examples/morning", ""),
        path if path.starts_with("examples/") => {
            example_project(path.rsplit_once('/').unwrap().0, "")
        }
        _ => empty_folder(),
    }
}

pub fn empty_folder() -> Site {
    let site = Site::new();
    fs_err::remove_dir(site.path("inbox")).unwrap();
    site
}

/// Runs the page's `sh` blocks. Each must succeed, and print the `text` block that follows it.
pub fn run_commands(page: &Page, site: &Site, variables: &[(&str, &str)]) -> Result<(), String> {
    let script: String = page
        .runnable("sh")
        .map(|block| format!("{}echo '{END_OF_BLOCK}'\n", block.text))
        .collect();
    let script = script.replace(EXAMPLE_PORT, &free_port().to_string());
    let printed = run_script(&script, site, variables);
    let mut outputs = printed.split_inclusive(END_OF_BLOCK);

    for (index, block) in page.blocks.iter().enumerate() {
        if !block.runs || block.language != "sh" {
            continue;
        }
        let output = outputs.next().unwrap_or_default();
        let Some(output) = output.strip_suffix(END_OF_BLOCK) else {
            return Err(format!("{}: a command failed:\n{output}", block.place));
        };
        if let Some(shown) = page.blocks.get(index + 1)
            && shown.language == "text"
            && let Some(line) = first_missing_line(&shown.text, output)
        {
            return Err(format!("{}: `{line}` is not in:\n{output}", shown.place));
        }
    }
    Ok(())
}

/// Returns all that the script prints, up to its first failure. The script gets none of this
/// machine's credentials, and finds programs in `.home/bin` first.
fn run_script(script: &str, site: &Site, variables: &[(&str, &str)]) -> String {
    let home = site.path(".home");
    fs_err::create_dir_all(&home).unwrap();
    let built = Path::new(env!("CARGO_BIN_EXE_loadgate")).parent().unwrap();
    let search_path = format!(
        "{}/bin:{}:{}",
        home.display(),
        built.display(),
        std::env::var("PATH").unwrap()
    );
    // The output goes to a file, since a server in the background would keep a pipe open.
    let mut shell = Command::new("sh")
        .args(["-ec", &format!("exec > \"$HOME/output\" 2>&1\n{script}")])
        .current_dir(site.path(""))
        .env_clear()
        .env("HOME", &home)
        .env("PATH", search_path)
        .env("TZ", "UTC")
        .envs(variables.iter().copied())
        .stdin(Stdio::null())
        .process_group(0)
        .spawn()
        .unwrap();
    shell.wait().unwrap();
    let stop_background_jobs = format!("kill -s KILL -- -{}", shell.id());
    Ran::of(Command::new("sh").args(["-c", &stop_background_jobs]));
    fs_err::read_to_string(home.join("output")).unwrap()
}

/// Returns the first shown line that was not printed. A page may leave out printed lines, and `…`
/// stands for any text within a line.
fn first_missing_line<'a>(shown: &'a str, printed: &str) -> Option<&'a str> {
    let mut printed_lines = printed.lines();
    shown.lines().find(|line| {
        let pattern = format!("^{}$", regex::escape(line).replace('…', ".*"));
        let pattern = Regex::new(&pattern).unwrap();
        !printed_lines.any(|candidate| pattern.is_match(candidate))
    })
}
