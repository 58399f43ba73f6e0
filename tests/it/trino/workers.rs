//! Two workers, which share only a ledger, a source and an archive, on a cluster of two nodes.

use crate::support::*;

#[test]
#[ignore = "needs Trino; scripts/test runs it"]
fn two_workers_share_the_feeds_and_one_finishes_what_the_other_dies_in() {
    TRINO.add_second_node();
    let first = Site::new().in_lake(Some(Site::postgres().database.url()));
    let second = Site::new();
    let source = Prefix::new();
    let archive = Prefix::new();
    let places = format!(
        "\n[sources.far]\n{}\n[archive]\n{}",
        source.keys(MINIO.port),
        archive.keys(MINIO.port)
    );
    for site in [&first, &second] {
        site.write("loadgate.toml", first.lake().settings() + &places);
        for feed in ["a", "b", "c"] {
            site.named_feed(
                feed,
                "append",
                &format!("files.pattern = '{feed}*'\nfiles.source = 'far'\ntable.name = 't'"),
            );
        }
    }
    let rows = |qty| generated("id,qty", 50_000, |id| format!("{id},{qty}"));
    for (qty, name) in ["a1", "a2", "b1", "b2", "c1", "c2"].iter().enumerate() {
        source.put(name, &rows(qty));
    }
    for run in [&first, &second].map(|site| site.start("run --json", "")) {
        mentions(Ran::wait(run).exits(0).stdout, &["published"]);
    }

    source.put("a3", &rows(6));
    assert_eq!(
        Ran::wait(first.start("run", "order.started=return(kill)")).code,
        None
    );
    second.one("run", "a3", "published");
    let counts: Vec<_> = (0..7).map(|qty| format!("{qty}|50000")).collect();
    assert_eq!(
        first.rows("select qty, count(*) from t group by 1 order by 1"),
        counts
    );
    assert_eq!(
        (
            first.statuses("history", 0),
            first.database.working_tables()
        ),
        (vec!["published".into(); 7], vec![])
    );
    // Trino chooses which nodes run a small query, so this is all that is certain.
    let nodes = "select count(*) from system.runtime.nodes where state = 'active'";
    assert_eq!(first.rows(nodes), ["2"]);
}
