//! A release's commands, flags, keys, routes, views and JSON are all still there.
//!
//! [`describe`] lists them, one to a line. `tests/fixtures/interface` has that list for each release.

use std::collections::BTreeSet;
use std::path::Path;

use regex::Regex;
use serde_json::Value;

use crate::support::*;

type Facts = BTreeSet<String>;

/// With `RELEASED_LOADGATE` set to a release's program, this first saves that release's list.
#[test]
fn nothing_that_a_release_offered_is_gone() {
    let saved = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/fixtures/interface");
    if let Some(program) = std::env::var_os("RELEASED_LOADGATE") {
        let site = Site::new();
        *site.program.lock().unwrap() = program.into();
        let version = site.call("--version", 0).stdout.replace("loadgate ", "");
        let lines: String = describe(&site).iter().map(|it| format!("{it}\n")).collect();
        fs_err::write(saved.join(format!("{}.txt", version.trim())), lines).unwrap();
    }
    let now = describe(&Site::new());
    let releases = files_below(&saved);
    assert!(!releases.is_empty());
    for release in releases {
        let then = fs_err::read_to_string(saved.join(&release)).unwrap();
        let gone = Vec::from_iter(then.lines().filter(|fact| !now.contains(*fact)));
        assert!(gone.is_empty(), "{release}: {gone:#?}");
    }
}

fn describe(site: &Site) -> Facts {
    let mut facts = Facts::new();
    add_flags(site, "", &mut facts);
    for file in ["contract", "process", "project"] {
        let schema = serde_json::from_str(&site.call(&format!("schema {file}"), 0).stdout).unwrap();
        add_keys(&schema, &schema, &format!("key {file}"), &mut facts);
    }
    add_results(site, &mut facts);
    let columns = "select view.name || '.' || field.name from sqlite_schema view
        join pragma_table_info(view.name) field where view.name like 'loadgate%'";
    facts.extend(site.rows(columns).iter().map(|it| format!("view {it}")));
    add_routes(site, &mut facts);
    facts
}

fn add_flags(site: &Site, command: &str, facts: &mut Facts) {
    let help = site.call(&format!("{command} -h"), 0).stdout;
    let flag = Regex::new(r"(?m)^ {2,6}(?:(-\w),? )?(--[\w-]+)?").unwrap();
    for found in flag.captures_iter(&help) {
        let names = found.iter().skip(1).flatten();
        facts.extend(names.map(|name| format!("flag{command} {}", name.as_str())));
    }
    let listed = help.split_once("Commands:\n").map_or("", |(_, rest)| rest);
    let subcommand = Regex::new(r"(?m)^  (\w+)").unwrap();
    for found in subcommand.captures_iter(listed.split("\n\n").next().unwrap()) {
        if &found[1] != "help" {
            add_flags(site, &format!("{command} {}", &found[1]), facts);
        }
    }
}

/// Adds each key below a part of a JSON Schema, and each word that a key may be set to.
fn add_keys(root: &Value, schema: &Value, path: &str, facts: &mut Facts) {
    let items = |key: &str| schema[key].as_array().into_iter().flatten();
    if let Some(reference) = schema["$ref"].as_str() {
        add_keys(root, root.pointer(&reference[1..]).unwrap(), path, facts);
    }
    for (name, inner) in schema["properties"].as_object().into_iter().flatten() {
        facts.insert(format!("{path}.{name}"));
        add_keys(root, inner, &format!("{path}.{name}"), facts);
    }
    let words = items("enum").chain([&schema["const"]]);
    facts.extend(words.filter_map(|word| Some(format!("{path} = {}", word.as_str()?))));
    let elements = [&schema["items"], &schema["additionalProperties"]];
    let variants = ["anyOf", "oneOf", "allOf"].into_iter().flat_map(items);
    for inner in variants.chain(elements).filter(|it| it.is_object()) {
        add_keys(root, inner, path, facts);
    }
}

/// Adds the type of each field of a document. For a state or a count, it adds the value.
fn add_fields(value: &Value, path: &str, facts: &mut Facts) {
    let field = path.rsplit('.').next().unwrap();
    let is_exact = [
        "status", "state", "kind", "file", "sha256", "line", "passed",
    ]
    .contains(&field)
        || field.starts_with("rows");
    let kind = match value {
        Value::Object(fields) => {
            for (name, inner) in fields {
                add_fields(inner, &format!("{path}.{name}"), facts);
            }
            return;
        }
        Value::Array(items) => {
            for inner in items {
                add_fields(inner, &format!("{path}[]"), facts);
            }
            "list"
        }
        Value::Null => "",
        _ if is_exact => &value.to_string(),
        Value::Bool(_) => "boolean",
        Value::Number(_) => "number",
        Value::String(_) => "text",
    };
    facts.insert(path.to_owned());
    facts.insert(format!("{path} {kind}").trim_end().to_owned());
}

/// Uses each command that prints JSON, and adds its exit code and its fields.
fn add_results(site: &Site, facts: &mut Facts) {
    let contract = "checks = [{ kind = 'rows', max = 2 }]
        rules = [{ columns = 'qty', when = 'empty', set = '0' }]";
    site.feed("append", &format!("{DATED}\n{contract}"));
    site.process("p", "after = 't'\nsql = 'select 1'");
    site.deliver("t_20260301.csv", A);
    site.deliver("t_20260302.csv", "id,qty\n3,x\n4,\n");
    site.deliver("t_20260303.csv", "id,qty\n5,1\n6,1\n7,1\n");
    site.deliver("t_20260304.csv", A);
    site.deliver("other.csv", B);
    site.write("items.zip", zipped(&[("items.csv", B.as_bytes())]));
    let commands = [
        "validate",
        "validate inbox/t_20260302.csv --feed t",
        "run --dry-run",
        "run",
        "status --check",
        "history",
        "show 2",
        "show 99",
        "rejects 2",
        "approve 2 --reason fine --by ops",
        "discard 3",
        "process run p",
        "rollback t",
        "replay t",
        "fetch 1 --out fetched",
        "export t --out t.csv",
        "load items.zip --table items",
        "init stock inbox/other.csv",
        "trace",
    ];
    for command in commands {
        let ran = Ran::of(&mut site.command(&format!("{command} --json")));
        facts.insert(format!("exit `{command}` {}", ran.code.unwrap()));
        let document = serde_json::from_str(&ran.stdout).expect(command);
        add_fields(&document, &format!("json `{command}` "), facts);
    }
    facts.insert(format!("table {:?}", site.table()));
}

fn add_routes(site: &Site, facts: &mut Facts) {
    let served = site.serve("");
    let admin = site.token("ops --admin");
    let ask = |line| answer(served.request(line).bearer_auth(&admin));
    let specification = ask("GET /api/v1/openapi.json").1;
    for (path, methods) in specification["paths"].as_object().unwrap() {
        let methods = methods.as_object().unwrap().keys();
        facts.extend(methods.map(|method| format!("route {method} {path}")));
    }
    let replies = [
        ("a good file", served.put("t_20260305.csv", B)),
        ("a bad file", served.put("t_20260306.csv", "id,qty\n1,x\n")),
        ("a wrong name", served.put("wrong.txt", B)),
        ("no token", answer(served.request("GET /api/v1/status"))),
        ("a load", ask("GET /api/v1/loads/1")),
        ("the health", ask("GET /healthz")),
    ];
    for (name, (status, body)) in replies {
        facts.insert(format!("reply to {name}: {status}"));
        add_fields(&body, &format!("reply to {name}: "), facts);
    }
    let metrics = text(&ask("GET /metrics").1);
    let types = metrics
        .lines()
        .filter_map(|line| line.strip_prefix("# TYPE "));
    facts.extend(types.map(|it| format!("metric {it}")));
}
