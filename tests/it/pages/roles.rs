//! Who may see and do what.

use std::collections::BTreeSet;

use super::{Admin, Visitor, lacks, submit_form};
use crate::support::*;

/// Each route, and the initials of those who may use it: sender, viewer, operator, admin.
const ROUTES: [(&str, &str); 35] = [
    ("GET /", "svoa"),
    ("GET /feeds/{feed}", "voa"),
    ("GET /feeds/{feed}/edit", "a"),
    ("POST /feeds/{feed}/edit", "a"),
    ("GET /feeds/{feed}/open", "voa"),
    ("POST /feeds/{feed}/open", "oa"),
    ("POST /feeds/{feed}/rollback", "oa"),
    ("POST /feeds/{feed}/run", "oa"),
    ("POST /feeds/{feed}/upload", "soa"),
    ("GET /feeds/{feed}/uploads/{id}", "soa"),
    ("POST /feeds/{feed}/uploads/{id}", "soa"),
    ("GET /loads/{id}", "voa"),
    ("POST /loads/{id}/approve", "oa"),
    ("POST /loads/{id}/discard", "oa"),
    ("GET /loads/{id}/files/{index}", "voa"),
    ("GET /loads/{id}/rejects.csv", "svoa"),
    ("POST /loads/{id}/retry", "oa"),
    ("GET /loads/{id}/rollback", "oa"),
    ("GET /new", "a"),
    ("GET /new/contract", "a"),
    ("POST /new/contract", "a"),
    ("POST /new/fetch", "a"),
    ("GET /new/source/{kind}", "a"),
    ("POST /new/source/{kind}", "a"),
    ("POST /new/upload", "a"),
    ("GET /processes", "voa"),
    ("POST /processes/{name}/run", "oa"),
    ("GET /send", "soa"),
    ("GET /send/{feed}", "soa"),
    // The load is the sender's, so it is nobody else's own.
    ("GET /send/{feed}/{id}", "s"),
    ("GET /sources", "a"),
    ("GET /sources/{name}", "a"),
    ("POST /sources/{name}", "a"),
    ("GET /trace", "voa"),
    ("POST /sign-out", "svoa"),
];

#[test]
fn the_list_has_every_route() {
    let source = include_str!("../../../src/server/web/routes.rs");
    let entry = regex::Regex::new(r#"\("(/[^"]*)",\s+\S+,\s+(Get|Post)"#).unwrap();
    let line = |found: regex::Captures| format!("{} {}", found[2].to_uppercase(), &found[1]);
    let routes: BTreeSet<_> = entry.captures_iter(source).map(line).collect();
    assert_eq!(routes, ROUTES.map(|(route, _)| route.to_owned()).into());
}

#[test]
fn every_route_admits_exactly_its_roles_and_every_form_needs_its_session() {
    let site = Site::new();
    site.feed("append", "");
    site.process("p", "sql = 'select 1'");
    let served = site.serve("");
    served.put("a.csv", A);
    let [viewer, operator, admin] =
        ["v --viewer", "o --operator", "a --admin"].map(|it| site.token(it));
    let tokens = [
        ('s', &served.token),
        ('v', &viewer),
        ('o', &operator),
        ('a', &admin),
    ];
    let visitors = tokens.map(|(initial, token)| (initial, Visitor::sign_in(&served, token)));
    for (route, admitted) in ROUTES {
        let values = [
            ("{feed}", "t"),
            ("{id}", "1"),
            ("{index}", "0"),
            ("{kind}", "s3"),
            ("{name}", "p"),
        ];
        let line = values.iter().fold(route.to_owned(), |line, (name, value)| {
            line.replace(name, value)
        });
        assert_eq!(answer(served.request(&line)).0, 401, "{line}");
        for (initial, visitor) in &visitors {
            let csrf = [("csrf", visitor.csrf.as_str())];
            if line.starts_with("POST") && !line.ends_with("/upload") {
                assert_eq!(submit_form(visitor.request(&line), &[]).0, 403, "{line}");
                let from_elsewhere = visitor
                    .request(&line)
                    .header("origin", "http://elsewhere.example");
                assert_eq!(submit_form(from_elsewhere, &csrf).0, 403, "{line}");
            }
            let (status, page) = submit_form(visitor.request(&line), &csrf);
            assert!(
                status < 500 && status != 401,
                "{initial} {line}: {status} {page}"
            );
            assert_eq!(
                status != 403,
                admitted.contains(*initial),
                "{initial} {line}: {status}"
            );
        }
    }
}

#[test]
fn an_address_with_no_page_is_not_found() {
    let site = Site::new();
    site.feed("append", "");
    site.send("a.csv", A, "published");
    let admin = Admin::of(&site);
    for page in [
        "/loads/9",
        "/loads/x",
        "/feeds/..%2Floadgate",
        "/loads/1/files/1",
        "/new/contract?sample=..",
        "/loads/1/approve",
        "/none",
    ] {
        assert_eq!(
            answer(admin.request(&format!("GET {page}"))).0,
            404,
            "{page}"
        );
    }
}

#[test]
fn a_viewer_has_no_buttons_and_no_values_that_a_feed_masks() {
    let site = Site::new();
    let columns = |card: &str| format!("columns = {{ id = 'integer', card = {card} }}");
    site.feed("append", &columns("'text'"));
    site.send(
        "before.csv",
        "id,card\n1,4111222233334444\nx,4111222233335555\n",
        "held",
    );
    site.feed("append", &columns("{ mask = 'last4' }"));
    site.load(
        "after.csv",
        "id,card\n2,4111222233336666\ny,4111222233337777\n",
        "--feed t",
        "held",
    );
    site.feed(
        "append",
        &format!("enabled = false\n{}", columns("{ mask = 'last4' }")),
    );
    let served = site.serve("");
    let [viewer, operator] =
        ["v --viewer", "o --operator"].map(|it| Visitor::sign_in(&served, &site.token(it)));
    for load in ["/loads/1", "/loads/2"] {
        lacks(viewer.read(load), &["41112222", "Download", "Discard"]);
        for download in ["files/0", "rejects.csv"] {
            assert_eq!(viewer.get(&format!("{load}/{download}")).0, 403);
            mentions(operator.get(&format!("{load}/{download}")).1, &["41112222"]);
        }
    }
    let by_api = served
        .request("GET /api/v1/loads/1")
        .bearer_auth(site.token("api --viewer"));
    assert_eq!(
        answer(by_api).1["loads"][0]["rejects"],
        serde_json::json!([])
    );
    mentions(viewer.read("/loads/2"), &["*6666"]);
    lacks(viewer.read("/loads/2"), &["+ added"]);
    lacks(
        viewer.read("/feeds/t"),
        &["Run now", "Upload", "Edit", "New feed"],
    );
    lacks(operator.read("/feeds/t"), &["Edit", "New feed"]);
}

#[test]
fn a_sender_sees_its_specification_and_its_own_files_and_nothing_else() {
    let site = Site::new();
    site.feed(
        "replace",
        "rules = [{ when = 'empty', reject = '<script>[x](y) is needed' }]\n\
         checks = [{ kind = 'sum', column = 'qty', max_change = '1%' }]",
    );
    site.named_feed("payroll", "replace", "files.pattern = 'pay.txt'");
    site.send("theirs.csv", "id,qty\n77,1234\n", "published");
    let served = site.serve("[senders.other]\nfeeds = 't'");
    let [sender, other] =
        [&served.token, &site.token("other")].map(|token| Visitor::sign_in(&served, token));
    assert_eq!(
        [sender.get("/").1, sender.get("/send").1],
        ["/send", "/send/t"]
    );
    let (_, page) = sender.get("/send/t");
    mentions(
        &page,
        &[
            "<td><code>qty</code></td><td>whole number</td>",
            "&lt;script&gt;x is needed",
        ],
    );
    lacks(page, &["theirs.csv", "payroll", "Overview"]);

    let upload = sender.upload("mine.csv", "id,qty\n1,5\n2,many\n");
    let verdict = sender.read(&upload);
    mentions(
        &verdict,
        &[
            "would be held",
            "Line 3 , qty many",
            "compares the file with other data",
        ],
    );
    lacks(verdict, &["1234", "would change"]);
    assert_eq!(site.statuses("history", 0), ["published"]);
    assert_eq!([other.get(&upload).0, other.post(&upload, &[]).0], [404; 2]);

    assert_eq!(sender.post(&upload, &[]).1, "/send/t/2?did=upload");
    site.comes_to(&["published", "held"]);
    mentions(
        sender.read("/send/t/2"),
        &["Send a corrected file", "Line 3 , qty many"],
    );
    mentions(
        sender.get("/loads/2/rejects.csv").1,
        &["mine.csv,3,qty,many"],
    );
    lacks(other.read("/send/t"), &["mine.csv"]);
    for path in [
        "/send/t/1",
        "/send/t/2",
        "/send/t/3",
        "/loads/2/rejects.csv",
        "/send/payroll",
        "/send/none",
    ] {
        assert_eq!(other.get(path).0, 403, "{path}");
    }
}
