//! The `loadgate` commands that no test runs still have real subcommands and flags.

use std::collections::HashMap;

use regex::Regex;

use super::assert_no_faults;
use super::page::all_pages;
use crate::support::Site;

#[test]
fn commands_in_sentences_and_in_blocks_that_do_not_run_exist() {
    let mut checker = CommandChecker::new();
    let mut faults = Vec::new();
    for page in all_pages() {
        let blocks = page.blocks.iter().filter(|block| !block.runs);
        let texts = blocks.map(|block| &block.text).chain(&page.inline_code);
        for text in texts {
            let unknown = checker.unknown_words(text).into_iter();
            faults.extend(unknown.map(|word| format!("{}: `{word}` in: {text}", page.path)));
        }
    }
    assert_no_faults(&faults);
}

#[test]
fn a_wrong_subcommand_or_flag_is_noticed() {
    let script = "ExecStart=/usr/bin/loadgate -C /srv serv
        * * * * * loadgate run --quick && ls -l
        A=1 loadgate token add ops --admin --root
        pip install loadgate --user";
    let unknown = CommandChecker::new().unknown_words(script);
    assert_eq!(unknown, ["serv", "--quick", "--root"]);
}

/// Compares command lines with what `--help` prints.
struct CommandChecker {
    site: Site,
    /// Finds `loadgate` where a command can start, and captures its arguments.
    command_line: Regex,
    help_by_command: HashMap<String, String>,
}

impl CommandChecker {
    fn new() -> Self {
        let start = r#"(?:^|[|;&("*=])\s*(?:\w+=\S* +)*(?:sudo +)?(?:\S*/)?"#;
        let pattern = format!(r"(?m){start}loadgate +([^\n|;&#<>]*)");
        Self {
            site: Site::new(),
            command_line: Regex::new(&pattern).unwrap(),
            help_by_command: HashMap::new(),
        }
    }

    /// Returns the first unknown subcommand or flag of each command in the text.
    fn unknown_words(&mut self, text: &str) -> Vec<String> {
        let text = text.replace("\\\n", " ");
        let commands: Vec<_> = self.command_line.captures_iter(&text).collect();
        commands
            .iter()
            .filter_map(|command| self.first_unknown_word(&command[1]))
            .collect()
    }

    fn first_unknown_word(&mut self, arguments: &str) -> Option<String> {
        let mut command = String::new();
        let mut words = arguments.split_whitespace();
        while let Some(word) = words.next() {
            let word = word.trim_end_matches(['"', ')', ',']);
            let help = self.help(&command);
            if word.starts_with('-') && word != "-" {
                let flag = regex::escape(word.split('=').next().unwrap());
                let listed = format!(r"(?m)^ +(?:-\w, )?{flag}(?:, --[\w-]+)?( <|\s|$)");
                let Some(found) = Regex::new(&listed).unwrap().captures(help) else {
                    return Some(word.to_owned());
                };
                if &found[1] == " <" && !word.contains('=') {
                    words.next();
                }
            } else if let Some((_, subcommands)) = help.split_once("\nCommands:") {
                let subcommands = subcommands.split("\n\n").next().unwrap();
                if !subcommands.contains(&format!("\n  {word} ")) {
                    return Some(word.to_owned());
                }
                command = format!("{command} {word}");
            }
        }
        None
    }

    fn help(&mut self, command: &str) -> &str {
        self.help_by_command
            .entry(command.to_owned())
            .or_insert_with(|| self.site.call(&format!("{command} --help"), 0).stdout)
    }
}
