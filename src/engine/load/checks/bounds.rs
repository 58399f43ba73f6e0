//! Compares a check's figures with `min`, `max` and `max_change`, and describes the result.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use bigdecimal::{BigDecimal, RoundingMode, Zero};

use super::figures::{Figures, Group};
use super::group_totals::{Days, GROUP_SEPARATOR, Measure};
use super::{FAILURES_SHOWN, NO_PREVIOUS_LOAD, list_failures};
use crate::config::{Check, Percent};
use crate::model::wording::{count, quoted};
use crate::model::{CheckFigure, Result, plain_digits};

impl Group {
    /// Returns the relative change as a numerator and a denominator, or `None` if the group is new
    /// or has changed from zero.
    fn change(&self) -> Option<(BigDecimal, BigDecimal)> {
        match (self.before.as_ref()?, &self.now) {
            (_, None) => Some(((-1).into(), 1.into())),
            (before, Some(now)) if before.is_zero() && now.is_zero() => Some((0.into(), 1.into())),
            (before, Some(_)) if before.is_zero() => None,
            (before, Some(now)) => Some((now - before, before.abs())),
        }
    }

    /// Describes the limit that the group breaks, if any. `compared` says whether there is a
    /// previous load.
    fn broken_limit(&self, check: &Check, compared: bool) -> Option<String> {
        if let (Some(now), Some(min)) = (&self.now, &check.min)
            && *now < min.0
        {
            return Some(format!("min is {}", plain_digits(&min.0)));
        }
        if let (Some(now), Some(max)) = (&self.now, &check.max)
            && *now > max.0
        {
            return Some(format!("max is {}", plain_digits(&max.0)));
        }
        if !compared {
            return None;
        }
        let max_change = check.max_change?;
        match self.change() {
            None if check.new_groups => None,
            None => Some("new_groups = true would allow that".to_owned()),
            Some((difference, base)) => {
                let allowed = base * BigDecimal::from(max_change.0);
                if difference.abs() * BigDecimal::from(Percent::WHOLE) > allowed {
                    Some(format!("max_change is {max_change}"))
                } else {
                    None
                }
            }
        }
    }

    /// Returns by how much the figure has moved, which with no previous load is its size.
    fn movement(&self) -> BigDecimal {
        match (self.before.as_ref(), self.now.as_ref()) {
            (Some(before), Some(now)) => (now - before).abs(),
            (before, now) => before.or(now).map(BigDecimal::abs).unwrap_or_default(),
        }
    }

    /// Returns its place in a list of failures, which starts with the groups that have vanished.
    fn place(&self) -> (bool, &str) {
        (self.now.is_some(), &self.name)
    }

    fn has_changed_more_than(&self, other: &Self) -> bool {
        let by_change = match (self.change(), other.change()) {
            (Some((ours, our_base)), Some((theirs, their_base))) => {
                (ours.abs() * their_base).cmp(&(theirs.abs() * our_base))
            }
            (ours, theirs) => ours.is_some().cmp(&theirs.is_some()),
        };
        by_change.then(self.place().cmp(&other.place())).is_gt()
    }

    fn label(&self, by: &[String]) -> String {
        let value = |(column, value): (&String, &str)| match value {
            "" => format!("{column} empty"),
            _ => format!("{column} {}", quoted(value)),
        };
        by.iter()
            .zip(self.name.split(GROUP_SEPARATOR))
            .map(value)
            .collect::<Vec<_>>()
            .join(", ")
    }

    fn percent(&self) -> Option<String> {
        let (difference, base) = self.change()?;
        let percent = (difference * BigDecimal::from(100) / base).normalized();
        let decimals = (3 - percent.digits() as i64 + percent.fractional_digit_count()).max(2);
        let near = percent.with_scale_round(decimals, RoundingMode::HalfUp);
        let away = percent.with_scale_round(decimals, RoundingMode::Up);
        // Limits are round numbers, and a change just past a limit must not be rounded to it.
        let percent = if near.normalized().fractional_digit_count() < decimals {
            away
        } else {
            near
        };
        let sign = if percent > BigDecimal::zero() {
            "+"
        } else {
            ""
        };
        Some(format!("{sign}{}%", plain_digits(&percent)))
    }

    fn describe(&self, by: &[String], compared: bool) -> String {
        let label = if by.is_empty() {
            String::new()
        } else {
            self.label(by) + ": "
        };
        let before = self.before.as_ref().map_or("none".to_owned(), plain_digits);
        let now = self.now.as_ref().map_or("none".to_owned(), plain_digits);
        match self.percent() {
            _ if !compared => format!("{label}{now} now"),
            None => format!("{label}{before} before, {now} now"),
            Some(percent) => format!("{label}{before} before, {now} now, a change of {percent}"),
        }
    }
}

/// The most groups whose figures are kept for a person to look at. Those that pass only fill the
/// list up to the second number.
const FAILED_GROUPS_KEPT: usize = 1000;
const GROUPS_KEPT: usize = 100;

/// Counts groups, and keeps the `LIMIT` of them that have the lowest keys.
#[derive(Default)]
struct First<Key: Ord, const LIMIT: usize> {
    kept: BinaryHeap<(Key, Group)>,
    all: u64,
}

impl<Key: Ord, const LIMIT: usize> First<Key, LIMIT> {
    fn add(&mut self, key: Key, group: &Group) {
        self.all += 1;
        if self.kept.len() < LIMIT {
            self.kept.push((key, group.clone()));
        } else if let Some(mut last) = self.kept.peek_mut()
            && (&key, group) < (&last.0, &last.1)
        {
            *last = (key, group.clone());
        }
    }

    fn sorted(&self) -> impl Iterator<Item = Group> + use<Key, LIMIT> {
        let mut kept = Vec::from_iter(&self.kept);
        kept.sort();
        Vec::from_iter(kept.into_iter().map(|(_, group)| group.clone())).into_iter()
    }
}

/// What one pass over the groups of this load and of the previous one has found.
pub struct ComparedGroups<'a> {
    check: &'a Check,
    /// There is a previous load.
    compared: bool,
    /// The sums over all groups.
    total: Group,
    groups_now: u64,
    failed: First<Reverse<BigDecimal>, FAILED_GROUPS_KEPT>,
    passed: First<Reverse<BigDecimal>, GROUPS_KEPT>,
    /// The failures in the order of [`Group::place`].
    listed: First<bool, FAILURES_SHOWN>,
    most_changed: Option<Group>,
}

impl<'a> ComparedGroups<'a> {
    /// `before` is `None` if there is no load to compare with.
    pub fn of(check: &'a Check, now: Figures, before: Option<Figures>) -> Result<Self> {
        let mut found = Self {
            check,
            compared: before.is_some(),
            total: Group {
                name: "".into(),
                before: before.is_some().then(BigDecimal::zero),
                now: Some(BigDecimal::zero()),
            },
            groups_now: 0,
            failed: First::default(),
            passed: First::default(),
            listed: First::default(),
            most_changed: None,
        };
        now.pair_with(before.unwrap_or_default(), |group| found.add(group))?;
        Ok(found)
    }

    fn add(&mut self, group: Group) {
        let Group { before, now, .. } = &mut self.total;
        for (total, figure) in [(before, &group.before), (now, &group.now)] {
            if let (Some(total), Some(figure)) = (total, figure) {
                *total += figure;
            }
        }
        self.groups_now += u64::from(group.now.is_some());
        if self.broken_limit(&group).is_some() {
            self.failed.add(Reverse(group.movement()), &group);
            self.listed.add(group.place().0, &group);
            return;
        }
        self.passed.add(Reverse(group.movement()), &group);
        let most_changed = self.most_changed.as_ref();
        if self.compared && most_changed.is_none_or(|most| group.has_changed_more_than(most)) {
            self.most_changed = Some(group);
        }
    }

    fn broken_limit(&self, group: &Group) -> Option<String> {
        group.broken_limit(self.check, self.compared)
    }

    /// Returns the figures of the total, of the groups that fail, and then of those that pass.
    pub fn table(&self) -> Vec<CheckFigure> {
        let check = self.check;
        let mut limits = Vec::new();
        if let Some(min) = &check.min {
            limits.push(format!("at least {}", plain_digits(&min.0)));
        }
        if let Some(max) = &check.max {
            limits.push(format!("at most {}", plain_digits(&max.0)));
        }
        if let Some(max_change) = check.max_change {
            limits.push(format!("±{max_change}"));
        }
        let figure = |group: &Group, by: &[String]| {
            // The limits of a check with `by` apply to each group, and not to the total.
            let has_limits = by == &check.by[..];
            CheckFigure {
                group: group.label(by),
                before: group.before.as_ref().map(plain_digits),
                now: group.now.as_ref().map(plain_digits),
                change: group.percent(),
                limit: has_limits.then(|| limits.join(", ")),
                passed: !has_limits || self.broken_limit(group).is_none(),
                groups: None,
            }
        };
        let mut table = vec![figure(&self.total, &[])];
        if !check.by.is_empty() {
            let Self { failed, passed, .. } = self;
            table[0].groups = Some((failed.all + passed.all, failed.all));
            let room = GROUPS_KEPT.saturating_sub(failed.kept.len());
            let kept = failed.sorted().chain(passed.sorted().take(room));
            table.extend(kept.map(|group| figure(&group, &check.by)));
        }
        table
    }

    /// Returns whether the figures pass, and describes them.
    pub fn outcome(&self, measure: &Measure) -> (bool, String) {
        let Self {
            check, compared, ..
        } = *self;
        let failure = self.describe_failures();
        let passed = failure.is_none();
        let mut detail = failure.unwrap_or_else(|| self.describe_pass());
        if let Some(Days {
            column,
            first,
            last,
        }) = &measure.period
        {
            let first = first.map(|day| format!(" from {day}")).unwrap_or_default();
            let last = last.map(|day| format!(" up to {day}")).unwrap_or_default();
            detail += &format!(" (for {column}{first}{last})");
        }
        if check.max_change.is_some() && !compared {
            detail += &format!("; {NO_PREVIOUS_LOAD}");
        }
        (passed, detail)
    }

    fn describe_failures(&self) -> Option<String> {
        if self.listed.all > 0 {
            let line = |group: Group| {
                let figures = group.describe(&self.check.by, self.compared);
                Some(format!("{figures}, and {}", self.broken_limit(&group)?))
            };
            let lines = self.listed.sorted().filter_map(line);
            return Some(list_failures(lines, self.listed.all));
        }
        // A load with no rows has no groups, so its total is checked instead.
        let limit = self.total.broken_limit(self.check, false)?;
        (self.groups_now == 0).then(|| format!("no rows, and {limit}"))
    }

    fn describe_pass(&self) -> String {
        let check = self.check;
        let mut detail = self.total.describe(&[], self.compared);
        if !check.by.is_empty() {
            detail = format!("{}, in all {detail}", count(self.groups_now, "group"));
            if let Some(group) = &self.most_changed {
                detail += &format!("; most changed is {}", group.describe(&check.by, true));
            }
        }
        if let Some(min) = &check.min {
            detail += &format!("; min is {}", plain_digits(&min.0));
        }
        if let Some(max) = &check.max {
            detail += &format!("; max is {}", plain_digits(&max.0));
        }
        if let Some(max_change) = check.max_change {
            detail += &format!("; max_change is {max_change}");
        }
        detail
    }
}
