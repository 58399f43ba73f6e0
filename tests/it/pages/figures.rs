//! Each figure is whole, and each list says what it leaves out.

use super::{Admin, lacks};
use crate::support::*;

on_ledger_databases!(
    a_held_load_shows_its_figures_rows_and_files,
    a_history_is_paged_and_filtered,
    a_search_ignores_letter_case_and_outer_spaces,
    charts_have_one_bar_for_each_delivery_in_the_order_of_file_dates,
);

fn a_held_load_shows_its_figures_rows_and_files(site: &Site) {
    let check = "[[checks]]\nkind = 'sum'\ncolumn = 'qty'\nby = 'id'\nmax_change = '10%'";
    site.feed(
        "replace",
        &format!("rejects.max = 1\nschedule.due = '0 6 * * *'\n{check}"),
    );
    site.send("a.csv", "id,qty\n1,1000\n2,7\n", "published");
    let name = "<img src=x>\"é.csv";
    let content = "id,qty\n1,1500\n2,7\n3,=1+1\n";
    site.send(name, content, "held");
    let admin = Admin::of(site);
    let cells = |page: &str| {
        regex::Regex::new("(<[^>]*>)+")
            .unwrap()
            .replace_all(page, "|")
            .into_owned()
    };
    mentions(
        cells(&admin.page("/loads/2")),
        &[
            "|All rows|1,007|1,507|+49.65%|",
            "|1,000|1,500|+50%|±10%|×|failed|",
            "|id|qty|1|1500|2|7|",
        ],
    );
    mentions(
        admin.page("/feeds/t"),
        &["Sum of qty", "1,007 to 1,507", "above the line is late"],
    );
    for page in [
        "/",
        "/feeds/t",
        "/loads/2",
        "/trace",
        "/new",
        "/feeds/t/open",
        "/feeds/t/edit",
    ] {
        let page = admin.page(page);
        assert!(
            page.contains("&lt;img src=x&gt;") && !page.contains("<img src=x"),
            "{page}"
        );
    }
    let file = admin.request("GET /loads/2/files/0").send().unwrap();
    mentions(
        file.headers()["content-disposition"].to_str().unwrap(),
        &["attachment; filename=\"_img_src_x___.csv\""],
    );
    assert_eq!(file.text().unwrap(), content);
    mentions(admin.page("/loads/2/rejects.csv"), &[",4,qty,'=1+1,"]);
}

fn a_history_is_paged_and_filtered(site: &Site) {
    site.feed("append", "");
    for n in 1..=30 {
        site.deliver(
            &format!("f{n:02}.csv"),
            format!("id,qty\n{n},{}\n", if n == 2 { "x" } else { "1" }),
        );
    }
    site.call("run", 3);
    let admin = Admin::of(site);
    let listed = |query: &str| {
        admin
            .page(&format!("/feeds/t?{query}"))
            .matches(".csv</a>")
            .count()
    };
    assert_eq!(
        ["", "before=6", "status=held", "file=F1", "file=%25"].map(listed),
        [25, 5, 1, 10, 0]
    );
    mentions(admin.page("/feeds/t"), &["?before=6#history"]);
}

fn a_search_ignores_letter_case_and_outer_spaces(site: &Site) {
    site.feed("append", "");
    site.send("ÉTÉ Ωb.csv", A, "published");
    site.send("ete.csv", B, "published");
    let admin = Admin::of(site);
    for search in ["été ωB", "ÉTÉ+", "+éTÉ"] {
        let history = admin.page(&format!("/feeds/t?file={search}"));
        assert_eq!(history.matches(".csv</a>").count(), 1, "{search}");
        let trace = admin.read(&format!("/trace?text={search}"));
        mentions(&trace, &["ÉTÉ Ωb.csv is published"]);
        lacks(trace, &["ete.csv"]);
    }
}

fn charts_have_one_bar_for_each_delivery_in_the_order_of_file_dates(site: &Site) {
    let sum = "{ kind = 'sum', column = 'qty', min = 0";
    let period = "period = { column = 'day', start = '2026-03-02' }";
    site.feed(
        "append",
        &format!(
            "{DATED}\nfiles.on_resend = 'replace'\n\
         columns = {{ id = 'integer', qty = 'integer', day = {{ meta = 'file_date' }} }}\n\
         checks = [{sum} }}, {sum}, by = 'id' }}, {sum}, {period} }}]"
        ),
    );
    for (name, qty) in [
        ("t_20260302.csv", 2),
        ("t_20260303.csv", 3),
        ("t_20260301.csv", 1),
        ("t_20260302_v2.csv", 22),
    ] {
        site.send(name, format!("id,qty\n1,{qty}\n"), "published");
    }
    let page = Admin::of(site).read("/feeds/t");
    let bars = "t_20260301.csv, published: 1 t_20260302_v2.csv, published: 22 t_20260303.csv, published: 3";
    mentions(
        &page,
        &[
            "The last 3 deliveries",
            &format!("Sum of qty 1 to 22 {bars} 2026-03-01 to 2026-03-03"),
            "Sum of qty in a period of day (sum 3) 0 to 22",
        ],
    );
    assert_eq!(page.matches("Sum of qty").count(), 2);
}

#[test]
fn groups_and_rejects_are_sorted_counted_and_paged() {
    let site = Site::new();
    site.feed("replace", "rejects.max = 50\nchecks = [{ kind = 'sum', column = 'qty', by = 'id', max_change = '1%' }]");
    site.send(
        "a.csv",
        generated("id,qty", 180, |id| format!("{id},10")),
        "published",
    );
    let row = |id: usize| match id {
        ..4 => format!("{id},10"),
        4..180 => format!("{id},{}", 10 + id),
        _ => format!("{id},x"),
    };
    site.send("b.csv", generated("id,qty", 230, row), "held");
    let admin = Admin::of(&site);
    mentions(
        admin.read("/loads/2"),
        &[
            "in 176 of 180 groups",
            "id \"179\" 10 189 +1790% ±1% × failed id \"178\"",
            "1 to 100 of 180 groups",
            "1 to 20 of 50 rejects",
        ],
    );
    let rest = admin.read("/loads/2?check-1=2&rejects=9");
    mentions(
        &rest,
        &[
            "id \"4\" 10 14",
            "101 to 176 of 180 groups",
            "41 to 50 of 50 rejects",
            "Line 231",
        ],
    );
    lacks(rest, &["id \"179\" 10 189", "Line 221"]);
}

#[test]
fn the_overview_counts_every_stopped_file_and_lists_what_verify_found() {
    let site = Site::new();
    site.feed("append", "");
    site.send("good.csv", A, "published");
    site.execute("delete from t where id = 1");
    site.call("verify", 3);
    for n in 0..11 {
        site.deliver(&format!("bad{n}.csv"), format!("id,qty\n{n},x\n"));
    }
    site.call("run", 3);
    for n in 0..60 {
        site.named_feed(&format!("other{n:02}"), "append", "files.pattern = 'none'");
    }
    let admin = Admin::of(&site);
    mentions(
        admin.read("/"),
        &[
            "12 things need attention",
            "t: found by verify",
            "t: 8 more files",
            "1 to 50 of 61 feeds",
        ],
    );
    mentions(
        admin.read("/?feeds=2"),
        &["other59", "51 to 61 of 61 feeds"],
    );
    lacks(admin.read("/?feed=OTHER5+"), &["other49", "61 feeds"]);
}

#[test]
fn the_calendar_shows_late_missing_waived_and_stopped_days() {
    let site = Site::new();
    site.feed(
        "append",
        &format!("{DATED}\nfiles.expect = 'daily'\nschedule.due = '0 6 * * *'"),
    );
    for (day, hour, qty) in [(2, 5, "2"), (3, 9, "3"), (6, 5, "6"), (7, 5, "x")] {
        site.deliver(&format!("t_2026030{day}.csv"), format!("id,qty\n1,{qty}\n"));
        Ran::of(&mut site.command(&format!("run --now 2026-03-0{day}T0{hour}:00:00Z")));
    }
    site.call("discard --feed t --date 2026-03-05 --reason closed", 0);
    let page = Admin::of(&site).page("/feeds/t?month=2026-03");
    let days = [
        "02: published",
        "03: late",
        "04: missing",
        "05: waived",
        "06: published",
        "07: stopped",
        "08: missing",
    ];
    for day in days {
        mentions(&page, &[&format!("aria-label=\"2026-03-{day}\"")]);
    }
    lacks(page, &["2026-03-01: "]);
}
