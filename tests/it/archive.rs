//! Any delivered file can be fetched from the archive, until it is pruned.

use crate::support::*;

#[test]
fn a_file_comes_back_as_it_was_delivered_and_overwrites_nothing() {
    let site = Site::new();
    site.feed("replace", "");
    site.send("a.csv", b"id,qty\n\xff\r\n", "refused");
    site.send("b.csv", B, "published");
    site.call("fetch 1", 0);
    assert_eq!(
        fs_err::read(site.path("a.csv")).unwrap(),
        b"id,qty\n\xff\r\n"
    );
    mentions(site.call("fetch 2 --out a.csv", 2).stderr, &["exists"]);
    assert_eq!(
        site.json("fetch 2 --out back/", 0)["files"][0],
        "back/b.csv"
    );
    assert_eq!(site.call("fetch 2 --out -", 0).stdout, B);
    site.call("fetch 3", 2);
}

fn pruning_keeps_the_files_of_open_loads_and_those_that_a_rollback_needs(site: &Site) {
    site.feed("append", "table.rollback_depth = 1");
    site.send("1.csv", "id,qty\n1,x\n", "held");
    for n in 2..=5 {
        site.send(&format!("{n}.csv"), format!("id,qty\n{n},1\n"), "published");
    }
    let kept = || {
        (1..=5)
            .filter(|n| Ran::of(&mut site.command(&format!("fetch {n} -o -"))).code == Some(0))
            .collect::<Vec<_>>()
    };
    site.settings("archive.keep_days = 2");
    site.call("run --now 2099-01-01", 0);
    assert_eq!(kept(), [1, 2, 3, 4, 5]);
    site.call("run --destination sqlite:trial.db", 3);
    for copy in site.files(".loadgate/archive") {
        site.set_modified(&format!(".loadgate/archive/{copy}"), "2020-01-01T00:00Z");
    }
    site.call("run --dry-run", 0);
    site.call("run --destination sqlite:trial.db", 0);
    assert_eq!(kept().len(), 5);
    site.call("run", 0);
    assert_eq!(kept(), [1, 4, 5]);
    mentions(site.call("fetch 2", 1).stderr, &["keep_days"]);
}

on_ledger_databases!(pruning_keeps_the_files_of_open_loads_and_those_that_a_rollback_needs);
