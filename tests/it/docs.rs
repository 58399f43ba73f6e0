//! The docs say what the program does.

use std::path::Path;

use crate::support::*;

fn read(path: &str) -> String {
    fs_err::read_to_string(Path::new(env!("CARGO_MANIFEST_DIR")).join(path)).unwrap()
}

/// A copy of the example project's own files.
fn example() -> Site {
    let (site, root) = (Site::new(), Path::new(env!("CARGO_MANIFEST_DIR")).join("examples/shop"));
    for folder in ["feeds", "inbox"] {
        for entry in fs_err::read_dir(root.join(folder)).unwrap().map(Result::unwrap) {
            site.write(
                &format!("{folder}/{}", entry.file_name().display()),
                fs_err::read(entry.path()).unwrap(),
            );
        }
    }
    site
}

#[test]
fn the_reference_is_the_one_that_the_program_prints() {
    let printed = Site::new().call("schema reference", 0).stdout;
    assert!(
        printed == read("docs/reference.md"),
        "run: cargo run -- schema reference > docs/reference.md"
    );
}

#[test]
fn the_example_prints_what_the_readme_shows() {
    let ran = example().call("run", 3);
    mentions(read("README.md"), &[&ran.stdout, ran.stderr.lines().next().unwrap()]);
}
