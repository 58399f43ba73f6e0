//! Tests how figures are compared with a check's limits.

use jiff::civil::date;
use jiff::tz::TimeZone;

use super::bounds::ComparedGroups;
use super::figures::{Figures, Sums};
use super::group_totals::Measure;
use crate::config::Check;
use crate::model::Sum;

fn sum_check(settings: &str) -> Check {
    toml::from_str(&format!("kind = 'sum'\ncolumn = 'amount'\n{settings}")).unwrap()
}

/// Parses a total such as `5`, or groups such as `north=5 south=7`.
fn figures(text: &str) -> Figures {
    let group = |text: &str| {
        let (name, value) = text.split_once('=').unwrap_or(("", text));
        (name.to_owned(), value.parse().unwrap())
    };
    text.split_whitespace().map(group).collect()
}

fn outcome(settings: &str, before: Option<&str>, now: &str) -> String {
    let check = sum_check(settings);
    let measure = Measure::of(&check, date(2026, 3, 10), &TimeZone::UTC).unwrap();
    let groups = ComparedGroups::of(&check, figures(now), before.map(figures));
    let (passed, detail) = groups.unwrap().outcome(&measure);
    format!("{}: {detail}", if passed { "pass" } else { "fail" })
}

#[test]
fn min_and_max_are_inclusive() {
    let cases = [
        ("9.99", "fail: 9.99 now, and min is 10"),
        ("10", "pass: 10 now; min is 10; max is 20"),
        ("20", "pass: 20 now; min is 10; max is 20"),
        ("20.01", "fail: 20.01 now, and max is 20"),
    ];
    for (now, wanted) in cases {
        assert_eq!(outcome("min = 10\nmax = 20", None, now), wanted);
    }
}

#[test]
fn max_change_is_inclusive_and_applies_in_both_directions() {
    let cases = [
        (
            "100",
            "110",
            "pass: 100 before, 110 now, a change of +10%; max_change is 10%",
        ),
        (
            "100",
            "90",
            "pass: 100 before, 90 now, a change of -10%; max_change is 10%",
        ),
        (
            "100",
            "111",
            "fail: 100 before, 111 now, a change of +11%, and max_change is 10%",
        ),
        (
            "100",
            "89",
            "fail: 100 before, 89 now, a change of -11%, and max_change is 10%",
        ),
        (
            "-100",
            "-95",
            "pass: -100 before, -95 now, a change of +5%; max_change is 10%",
        ),
        (
            "0",
            "0",
            "pass: 0 before, 0 now, a change of 0%; max_change is 10%",
        ),
        (
            "0",
            "1",
            "fail: 0 before, 1 now, and new_groups = true would allow that",
        ),
    ];
    for (before, now, wanted) in cases {
        assert_eq!(outcome("max_change = '10%'", Some(before), now), wanted);
    }
}

#[test]
fn a_change_just_past_the_limit_is_not_shown_as_the_limit() {
    assert_eq!(
        outcome("max_change = '10%'", Some("1000000"), "1100001"),
        "fail: 1000000 before, 1100001 now, a change of +10.01%, and max_change is 10%"
    );
}

#[test]
fn the_first_load_passes_max_change_and_says_why() {
    assert_eq!(
        outcome("max_change = '10%'", None, "5"),
        "pass: 5 now; max_change is 10%; nothing to compare with, as no earlier load stands"
    );
}

#[test]
fn a_group_that_disappears_fails_even_if_the_total_is_the_same() {
    assert_eq!(
        outcome(
            "by = 'shop'\nmax_change = '10%'",
            Some("a=100 b=5"),
            "a=105"
        ),
        "fail: shop \"b\": 5 before, none now, a change of -100%, and max_change is 10%"
    );
}

#[test]
fn a_new_group_fails_unless_new_groups_allows_it() {
    let settings = "by = 'shop'\nmax_change = '10%'";
    assert_eq!(
        outcome(settings, Some("a=100"), "a=102 b=5"),
        "fail: shop \"b\": none before, 5 now, and new_groups = true would allow that"
    );
    assert_eq!(
        outcome(
            &format!("{settings}\nnew_groups = true"),
            Some("a=100"),
            "a=102 b=5"
        ),
        "pass: 2 groups, in all 100 before, 107 now, a change of +7%; \
        most changed is shop \"a\": 100 before, 102 now, a change of +2%; max_change is 10%"
    );
}

#[test]
fn a_load_with_no_rows_does_not_escape_a_minimum_by_having_no_groups() {
    assert_eq!(
        outcome("by = 'shop'\nmin = 1", None, ""),
        "fail: no rows, and min is 1"
    );
}

#[test]
fn the_figures_list_the_total_and_then_the_failed_groups_first() {
    let check = sum_check("by = 'shop'\nmin = 5\nmax = 9");
    let table = ComparedGroups::of(&check, figures("a=7 b=3"), None)
        .unwrap()
        .table();
    let rows: Vec<_> = table
        .iter()
        .map(|row| {
            (
                row.group.as_str(),
                row.now.as_deref(),
                row.limit.as_deref(),
                row.passed,
            )
        })
        .collect();
    let limit = Some("at least 5, at most 9");
    assert_eq!(
        rows,
        [
            ("", Some("10"), None, true),
            ("shop \"b\"", Some("3"), limit, false),
            ("shop \"a\"", Some("7"), limit, true),
        ]
    );
}

#[test]
fn groups_that_do_not_fit_in_memory_are_compared_as_others_are() {
    // Each group comes in two parts, with a spill between them.
    let in_two_parts = |groups: std::ops::Range<u32>, odd_one: u32| {
        let mut figures = Figures::default();
        let part = |number: u32| {
            let mut sum = Sum::default();
            sum.add_units(if number == odd_one { 9 } else { 5 }, 0);
            (number.to_string().into(), sum)
        };
        for _ in 0..2 {
            figures
                .add(Sums::from_iter(groups.clone().map(part)))
                .unwrap();
        }
        assert!(figures.in_memory().is_none());
        figures
    };
    let check = sum_check("by = 'shop'\nmax_change = '10%'\nnew_groups = true");
    let measure = Measure::of(&check, date(2026, 3, 10), &TimeZone::UTC).unwrap();
    let detail = |before| {
        let groups = ComparedGroups::of(&check, in_two_parts(1..40_000, 77), Some(before));
        groups.unwrap().outcome(&measure).1
    };
    assert_eq!(
        detail(in_two_parts(0..39_999, 0)),
        "shop \"0\": 18 before, none now, a change of -100%, and max_change is 10%; \
        shop \"77\": 10 before, 18 now, a change of +80%, and max_change is 10%"
    );
    assert_eq!(
        detail(figures("5=10 77=17")),
        "39,999 groups, in all 27 before, 399998 now, a change of +1481374.07%; most changed is \
        shop \"77\": 17 before, 18 now, a change of +5.88%; max_change is 10%"
    );
}
