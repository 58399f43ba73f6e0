//! The example in `docs/library.md`. `snippets.rs` checks that the page has this very code.

use crate::support::*;

fn load_and_approve(folder: &std::path::Path) -> loadgate::Result<()> {
    let project = loadgate::Project::open(folder)?;
    let report = project.run(&Default::default())?;
    for load in &report.loads {
        if let (loadgate::Status::Held, Some(id)) = (load.status, load.id) {
            let decision = loadgate::OperatorDecision::by("ops").because("checked with the sender");
            project.approve(id, &decision)?;
        }
    }
    Ok(())
}

#[test]
fn the_library_example_publishes_a_held_file() {
    let site = Site::new();
    site.feed("append", "");
    site.deliver("a.csv", "id,qty\n1,5\n2,many\n");
    load_and_approve(&site.path("")).unwrap();
    assert_eq!(site.table(), ["1|5"]);
}
