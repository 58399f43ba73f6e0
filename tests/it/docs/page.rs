//! Finds the manual's pages, and parses them.

use std::path::{Path, PathBuf};

use pulldown_cmark::{CodeBlockKind, Event, Options, Parser, Tag, TagEnd};

use crate::support::{Site, files_below};

#[derive(Default)]
pub struct Page {
    /// Its path below the repository's root.
    pub path: String,
    pub blocks: Vec<Block>,
    /// The targets of its links and images.
    pub links: Vec<String>,
    pub anchors: Vec<String>,
    pub inline_code: Vec<String>,
}

pub struct Block {
    /// The page and the line, for messages.
    pub place: String,
    pub language: String,
    /// It is false if the block is marked `no-run`.
    pub runs: bool,
    pub text: String,
}

pub fn in_repository(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join(path)
}

pub fn read(path: &str) -> String {
    fs_err::read_to_string(in_repository(path)).unwrap()
}

/// Returns the Markdown files in the root, in `docs`, and in each folder of `examples`.
pub fn all_pages() -> Vec<Page> {
    let names_in = |folder: &str| -> Vec<String> {
        let entries = fs_err::read_dir(in_repository(folder))
            .into_iter()
            .flatten();
        entries
            .map(|entry| format!("{folder}{}", entry.unwrap().file_name().display()))
            .collect()
    };
    let mut paths = [names_in(""), names_in("docs/")].concat();
    for example in names_in("examples/") {
        paths.extend(names_in(&format!("{example}/")));
    }
    paths.retain(|path| path.ends_with(".md"));
    paths.sort();
    paths.iter().map(|path| Page::parse(path)).collect()
}

/// Returns a project with a copy of `folder` at `prefix`, without the files that a run leaves.
pub fn example_project(folder: &str, prefix: &str) -> Site {
    let site = Site::new();
    let root = in_repository(folder);
    let is_own = |file: &&String| {
        [".toml", ".sql", ".csv"]
            .iter()
            .any(|end| file.ends_with(end))
    };
    for file in files_below(&root).iter().filter(is_own) {
        let content = fs_err::read(root.join(file)).unwrap();
        site.write(&format!("{prefix}{file}"), content);
    }
    site
}

impl Page {
    pub fn parse(path: &str) -> Self {
        let markdown = read(path);
        let mut page = Self {
            path: path.to_owned(),
            ..Self::default()
        };
        // The text since the start of the last heading or code block.
        let mut text = String::new();
        let mut info = String::new();
        let mut follows_marker = false;
        for (event, range) in Parser::new_ext(&markdown, Options::ENABLE_TABLES).into_offset_iter()
        {
            match event {
                Event::Start(Tag::Link { dest_url, .. } | Tag::Image { dest_url, .. }) => {
                    page.links.push(dest_url.into_string());
                }
                Event::Start(Tag::Heading { .. }) => text.clear(),
                Event::End(TagEnd::Heading(_)) => page.add_anchor(&text),
                Event::Start(Tag::CodeBlock(kind)) => {
                    text.clear();
                    info = match kind {
                        CodeBlockKind::Fenced(words) => words.into_string(),
                        CodeBlockKind::Indented => String::new(),
                    };
                }
                Event::End(TagEnd::CodeBlock) => {
                    let line = markdown[..range.start].matches('\n').count() + 1;
                    let language = info.strip_suffix(" no-run");
                    page.blocks.push(Block {
                        place: format!("{path}:{line}"),
                        language: language.unwrap_or(&info).to_owned(),
                        runs: language.is_none() && !follows_marker,
                        text: std::mem::take(&mut text),
                    });
                    follows_marker = false;
                }
                Event::Html(html) => follows_marker = html.starts_with("<!-- no-run"),
                Event::Text(piece) => text.push_str(&piece),
                Event::Code(code) => {
                    text.push_str(&code);
                    page.inline_code.push(code.into_string());
                }
                _ => {}
            }
        }
        page
    }

    /// Adds the anchor that GitHub gives a heading.
    fn add_anchor(&mut self, heading: &str) {
        let mut name = heading.to_lowercase().replace(' ', "-");
        name.retain(|letter| letter.is_alphanumeric() || "-_".contains(letter));
        let mut anchor = name.clone();
        let mut repeats = 0;
        while self.anchors.contains(&anchor) {
            repeats += 1;
            anchor = format!("{name}-{repeats}");
        }
        self.anchors.push(anchor);
    }

    /// Returns the blocks in this language that are not marked `no-run`.
    pub fn runnable(&self, language: &str) -> impl Iterator<Item = &Block> {
        self.blocks
            .iter()
            .filter(move |block| block.runs && block.language == language)
    }
}
