//! Compressed files and archives.

use crate::support::*;

const ONE: &[u8] = b"id,qty\n1,5\n";
const TWO: &[u8] = b"qty;id\n7;2\n";

fn site_with_feed(toml: &str) -> Site {
    let site = Site::new();
    site.feed("replace", &format!("files.pattern = '*'\n{toml}"));
    site
}

#[test]
fn every_compression_and_archive_gives_the_same_rows() {
    let both = [("north.csv", ONE), ("sub/south.txt", TWO)];
    let files = [
        [gzipped(ONE), gzipped("2,7\n")].concat(),
        zstd::encode_all(A.as_bytes(), 1).unwrap(),
        zipped(&[
            ("../../a.csv", A.as_bytes()),
            ("__MACOSX/._a.csv", b"\0\x05"),
            (".hidden", b"x"),
        ]),
        zipped(&both),
        tarred(&both),
        gzipped(tarred(&both)),
        zipped(&[
            ("a.tar.gz", &gzipped(tarred(&[("b.csv.gz", &gzipped(ONE))]))),
            ("c.xlsx", &book([sheet("S", (0, 0), "id,qty\n2,7")])),
        ]),
    ];
    for (index, file) in files.iter().enumerate() {
        let site = site_with_feed("");
        site.send(&format!("{index}.csv"), file, "published");
        assert_eq!(site.table(), ["1|5", "2|7"], "file {index}");
    }
}

#[test]
fn each_member_is_accounted_for() {
    let site = site_with_feed(
        "files.members = '*.csv'\nrejects.max = 1\n\
         columns = { id = 'integer', qty = 'integer', part = { meta = 'file_name' } }",
    );
    let load = site.send(
        "a.zip",
        zipped(&[
            ("x/b.csv", b"id,qty\n2,7\n3,x\n"),
            ("a.csv", ONE),
            ("notes.pdf", b"%PDF-1"),
        ]),
        "published",
    );
    let members = site.loads("show 1", 0)[0]["members"]
        .as_array()
        .unwrap()
        .clone();
    let members: Vec<_> = members
        .iter()
        .map(|member| {
            format!(
                "{} {} {} {}",
                text(&member["name"]),
                member["skipped"],
                member["rows_read"],
                member["rows_loaded"]
            )
        })
        .collect();
    assert_eq!(
        members,
        ["a.csv false 1 1", "x/b.csv false 2 1", "notes.pdf true 0 0"]
    );
    assert_eq!(
        (text(&load["rejects"][0]["file"]), reject_lines(&load)),
        ("a.zip/x/b.csv".into(), vec![3])
    );
    assert_eq!(
        site.rows("select part from t order by id"),
        ["a.csv", "b.csv"]
    );
}

#[test]
fn a_damaged_archive_is_refused_whole() {
    let site = site_with_feed("");
    let long = generated("id,qty", 5000, |n| format!("{n},1"));
    let members = [("a.csv", ONE), ("b.csv", long.as_bytes())];
    let cut = |bytes: Vec<u8>, by: usize| bytes[..bytes.len() - by].to_vec();
    let mut flipped = zipped(&members);
    flipped[300] ^= 0x10;
    let cases = [
        (cut(gzipped(&long), 4), "truncated"),
        (
            cut(zstd::encode_all(long.as_bytes(), 1).unwrap(), 50),
            "truncated",
        ),
        (cut(zipped(&members), 30), "truncated"),
        (flipped, "b.csv"),
        (cut(tarred(&members), 2000), "truncated"),
        (tarred(&members)[..1024].to_vec(), "truncated"),
        (cut(gzipped(tarred(&members)), 4), "truncated"),
        (zipped(&[]), "empty"),
        (
            zipped(&[("a.csv", ONE), ("b.csv", b"id\n1\n")]),
            "b.csv: line 1",
        ),
        (zipped(&[("a.csv", ONE), ("b.csv", b"%PDF-1.7")]), "PDF"),
        (b"Rar!\x1a\x07".to_vec(), "RAR"),
    ];
    for (index, (file, word)) in cases.iter().enumerate() {
        mentions(
            &site.send(&format!("{index}.dat"), file, "refused")["reason"],
            &[word],
        );
    }
}

#[test]
fn a_file_past_a_limit_is_refused_and_the_limit_is_named() {
    let site = site_with_feed("");
    site.settings(
        "limits = { unpacked_bytes = 100000, expansion = 20, archive_members = 3, \
         workbook_bytes = 1000 }",
    );
    let nested =
        |depth| (0..depth).fold(A.as_bytes().to_vec(), |inner, _| zipped(&[("in", &inner)]));
    site.send("deep.zip", nested(3), "published");
    let long = generated("id,qty", 100_000, |_| "1,1".into());
    let cases = [
        (nested(4), "archive_depth"),
        (
            (0..4).fold(ONE.to_vec(), |inner, _| gzipped(inner)),
            "archive_depth",
        ),
        (gzipped(&long), "expansion"),
        (zipped(&[("a", long.as_bytes())]), "expansion"),
        (
            tarred(&[("a", ONE), ("b", ONE), ("c", ONE), ("d", ONE)]),
            "archive_members",
        ),
        (book([sheet("S", (0, 0), A)]), "workbook_bytes"),
    ];
    for (index, (file, word)) in cases.iter().enumerate() {
        mentions(
            &site.send(&format!("{index}.dat"), file, "refused")["reason"],
            &[word],
        );
    }
}

#[test]
fn two_zips_that_are_joined_are_refused() {
    let zips = [("a.csv", A), ("b.csv", B)].map(|(name, rows)| zipped(&[(name, rows.as_bytes())]));
    let refused = Site::new().load("both.zip", zips.concat(), "--table t", "refused");
    mentions(&refused["reason"], &["before its zip"]);
}
