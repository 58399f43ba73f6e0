//! Checks the blocks that are not commands.

use regex::Regex;
use toml::{Table, Value};

use super::assert_no_faults;
use super::page::{Block, all_pages, read};
use crate::support::{Ran, Site, text};

#[test]
fn every_block_is_checked_or_marked_as_not_run() {
    let mut faults = Vec::new();
    for block in all_pages().iter().flat_map(|page| &page.blocks) {
        let result = match block.language.as_str() {
            "json" => serde_json::from_str::<serde_json::Value>(&block.text)
                .map(drop)
                .map_err(|error| error.to_string()),
            "toml" => check_toml(block),
            _ if !block.runs => Ok(()),
            // `examples.rs` runs these, and compares their output.
            "sh" | "sql" | "text" => Ok(()),
            "rust" if read("tests/it/docs/library_example.rs").contains(&block.text) => Ok(()),
            "rust" => Err("this is not the code in library_example.rs".to_owned()),
            other => Err(format!("no test runs `{other}`; mark the block `no-run`")),
        };
        if let Err(fault) = result {
            faults.push(format!("{}: {fault}", block.place));
        }
    }
    assert_no_faults(&faults);
}

/// Writes the block to the file that it names, and has `loadgate validate` check the project.
/// That command connects to no server.
fn check_toml(block: &Block) -> Result<(), String> {
    let mut keys: Table = block.text.parse().map_err(|error| format!("{error}"))?;
    if !block.runs {
        return Ok(());
    }
    let first_line = Regex::new(r"^# (loadgate\.toml|(?:feeds|processes)/\w+\.toml)\n").unwrap();
    let Some(named) = first_line.captures(&block.text) else {
        return Err("the first line must name the file, such as `# feeds/sales.toml`".to_owned());
    };
    let file = &named[1];
    if file.starts_with("feeds/") {
        add_if_missing(&mut keys, "files", "pattern", "*.csv");
        add_if_missing(&mut keys, "table", "mode", "append");
    }

    // The feed and the process that examples refer to.
    let site = Site::new();
    site.named_feed("sales", "append", "");
    site.process("merge", "after = 'sales'\nsql = 'select 1'");
    site.write(file, keys.to_string());

    let mut validate = site.command("validate --json");
    for variable in Regex::new(r"\$\{(\w+)\}")
        .unwrap()
        .captures_iter(&block.text)
    {
        let name = &variable[1];
        let is_url = name.ends_with("_URL");
        validate.env(
            name,
            if is_url {
                "https://127.0.0.1/"
            } else {
                "sig=1"
            },
        );
    }
    let ran = Ran::of(&mut validate);
    if ran.code == Some(0) {
        return Ok(());
    }
    let report: serde_json::Value = serde_json::from_str(&ran.stdout).unwrap();
    let errors = report["errors"].as_array().unwrap();
    let mut messages = errors.iter().map(|error| text(&error["message"]));
    // The reader supplies the key files that an example names.
    let is_about_key_file =
        |message: &str| message.contains("keys/") && message.contains("does not exist");
    match messages.find(|message| !is_about_key_file(message)) {
        Some(message) => Err(message),
        None => Ok(()),
    }
}

fn add_if_missing(keys: &mut Table, section: &str, key: &str, value: &str) {
    let section = keys.entry(section).or_insert(Value::Table(Table::new()));
    let section = section.as_table_mut().unwrap();
    section.entry(key).or_insert(value.into());
}
