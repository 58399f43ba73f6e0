//! Holds figures to `min`, `max` and `max_change`, and words the result.

use bigdecimal::{BigDecimal, RoundingMode, Zero};

use super::figures::{BETWEEN, Days, Figures, Measure};
use super::{NOTHING_BEFORE, some_of};
use crate::config::{Check, Percent};
use crate::model::plain_digits;
use crate::model::wording::{count, quoted};

/// One group, on both sides. A side is none where the group is not in it.
struct Group<'a> {
    name: &'a str,
    before: Option<&'a BigDecimal>,
    now: Option<&'a BigDecimal>,
}

impl Group<'_> {
    /// The change as a fraction, above and below the line; none if it has appeared or left zero.
    fn change(&self) -> Option<(BigDecimal, BigDecimal)> {
        match (self.before?, self.now) {
            (_, None) => Some(((-1).into(), 1.into())),
            (before, Some(now)) if before.is_zero() => now.is_zero().then(|| (0.into(), 1.into())),
            (before, Some(now)) => Some((now - before, before.abs())),
        }
    }

    /// The limit that it breaks, if any.
    fn breaks(&self, check: &Check, compared: bool) -> Option<String> {
        let min = check.min.as_ref().filter(|min| self.now.is_some_and(|now| *now < min.0));
        let max = check.max.as_ref().filter(|max| self.now.is_some_and(|now| *now > max.0));
        let changed = |most: Percent| match self.change() {
            None => (!check.new_groups).then(|| "new_groups = true would allow that".to_owned()),
            Some((by, of)) => (by.abs() * BigDecimal::from(Percent::WHOLE)
                > of * BigDecimal::from(most.0))
            .then(|| format!("max_change is {most}")),
        };
        (min.map(|min| format!("min is {}", plain_digits(&min.0))))
            .or(max.map(|max| format!("max is {}", plain_digits(&max.0))))
            .or_else(|| changed(check.max_change.filter(|_| compared)?))
    }

    fn describe(&self, by: &[String], compared: bool) -> String {
        let value = |(column, value): (&String, &str)| match value {
            "" => format!("{column} empty"),
            _ => format!("{column} {}", quoted(value)),
        };
        let values: Vec<_> = by.iter().zip(self.name.split(BETWEEN)).map(value).collect();
        let label = if values.is_empty() { String::new() } else { values.join(", ") + ": " };
        let [before, now] =
            [self.before, self.now].map(|it| it.map_or("none".to_owned(), plain_digits));
        match self.change() {
            _ if !compared => format!("{label}{now} now"),
            None => format!("{label}{before} before, {now} now"),
            Some((by, of)) => {
                let percent = (by * BigDecimal::from(100) / of).normalized();
                let decimals =
                    (3 - percent.digits() as i64 + percent.fractional_digit_count()).max(2);
                let [near, away] = [RoundingMode::HalfUp, RoundingMode::Up]
                    .map(|mode| percent.with_scale_round(decimals, mode));
                // Limits are round numbers, and what is past one must not look to be on it.
                let percent =
                    if near.normalized().fractional_digit_count() < decimals { away } else { near };
                let sign = if percent > BigDecimal::zero() { "+" } else { "" };
                format!(
                    "{label}{before} before, {now} now, a change of {sign}{}%",
                    plain_digits(&percent)
                )
            }
        }
    }
}

/// Whether the figures pass, and what they are. `before` is none if there is nothing to compare with.
pub fn judge(
    check: &Check,
    measure: &Measure,
    now: &Figures,
    before: Option<&Figures>,
) -> (bool, String) {
    let compared = before.is_some();
    let vanished = || before.into_iter().flatten().filter(|(name, _)| !now.contains_key(*name));
    let groups = || {
        vanished().chain(now).map(|(name, _)| Group {
            name,
            before: before.and_then(|it| it.get(name)),
            now: now.get(name),
        })
    };
    let failing = || groups().filter_map(|group| Some((group.breaks(check, compared)?, group)));
    let totals =
        [before, Some(now)].map(|it| it.map(|figures| figures.values().sum::<BigDecimal>()));
    let whole = Group { name: "", before: totals[0].as_ref(), now: totals[1].as_ref() };
    let no_group = now.is_empty().then(|| whole.breaks(check, false)).flatten();
    let (passed, mut detail) = match (failing().count() as u64, no_group) {
        (0, Some(limit)) => (false, format!("no rows, and {limit}")),
        (0, None) if check.by.is_empty() => (true, whole.describe(&[], compared)),
        (0, None) => {
            let size = |group: &Group| group.change().map(|(by, of)| by.abs() / of);
            let most = groups()
                .filter(|_| compared)
                .map(|it| (size(&it), it))
                .max_by(|a, b| a.0.cmp(&b.0));
            let most =
                most.map(|(_, it)| format!("; most changed is {}", it.describe(&check.by, true)));
            let (groups, whole) = (count(now.len() as u64, "group"), whole.describe(&[], compared));
            (true, format!("{groups}, in all {whole}{}", most.unwrap_or_default()))
        }
        (failures, _) => {
            let line = |(limit, group): (_, Group)| {
                format!("{}, and {limit}", group.describe(&check.by, compared))
            };
            (false, some_of(failing().map(line), failures))
        }
    };
    if passed {
        let amounts = [("min", &check.min), ("max", &check.max)];
        let amounts = amounts
            .into_iter()
            .filter_map(|(key, it)| Some(format!("; {key} is {}", plain_digits(&it.as_ref()?.0))));
        detail
            .extend(amounts.chain(check.max_change.map(|most| format!("; max_change is {most}"))));
    }
    if let Some(Days { column, first, last }) = &measure.period {
        let [first, last] = [("from", first), ("up to", last)]
            .map(|(word, day)| day.map(|day| format!(" {word} {day}")).unwrap_or_default());
        detail += &format!(" (for {column}{first}{last})");
    }
    if check.max_change.is_some() && !compared {
        detail += &format!("; {NOTHING_BEFORE}");
    }
    (passed, detail)
}
