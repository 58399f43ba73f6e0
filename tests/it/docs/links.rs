//! Links lead somewhere, and the index leads to every page.

use std::path::PathBuf;

use super::assert_no_faults;
use super::page::{Page, all_pages, in_repository};

/// Returns the file that a relative link names, if it exists.
fn target_of(page: &Page, link: &str) -> Option<PathBuf> {
    let own_path = in_repository(&page.path);
    let target = match link.split('#').next().unwrap() {
        "" => own_path,
        file => own_path.parent().unwrap().join(file),
    };
    fs_err::canonicalize(target).ok()
}

fn canonical_path(page: &Page) -> PathBuf {
    fs_err::canonicalize(in_repository(&page.path)).unwrap()
}

#[test]
fn every_relative_link_and_anchor_resolves() {
    let pages = all_pages();
    let mut faults = Vec::new();
    for page in &pages {
        for link in page.links.iter().filter(|link| !link.contains("://")) {
            let Some(target) = target_of(page, link) else {
                faults.push(format!("{}: {link} names no file", page.path));
                continue;
            };
            let Some((_, anchor)) = link.split_once('#') else {
                continue;
            };
            let linked = pages.iter().find(|other| canonical_path(other) == target);
            if !linked.is_some_and(|linked| linked.anchors.iter().any(|name| name == anchor)) {
                faults.push(format!("{}: {link} names no heading", page.path));
            }
        }
    }
    assert_no_faults(&faults);
}

#[test]
fn every_page_is_in_the_index() {
    let index = Page::parse("docs/README.md");
    let listed: Vec<_> = index
        .links
        .iter()
        .filter_map(|link| target_of(&index, link))
        .collect();
    let faults: Vec<_> = all_pages()
        .iter()
        .filter(|page| page.path.contains('/') && page.path != index.path)
        .filter(|page| !listed.contains(&canonical_path(page)))
        .map(|page| format!("{} is not in {}", page.path, index.path))
        .collect();
    assert_no_faults(&faults);
}
