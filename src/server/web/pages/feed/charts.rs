//! Chooses a feed's charts, and their points.

use std::collections::HashSet;

use jiff::SignedDuration;

use super::has_deadlines;
use crate::config::{CheckKind, Contract};
use crate::engine::monitor::deadlines::lateness_of;
use crate::engine::query::Queries;
use crate::model::wording::grouped;
use crate::model::{Load, Result};
use crate::project::Runtime;
use crate::server::web::html::charts::{Chart, Point};
use crate::server::web::html::text::grouped_decimal;

fn duration_text(time: SignedDuration) -> String {
    match time.as_mins().abs() {
        minutes @ ..120 => format!("{minutes} min"),
        minutes => format!("{} h", minutes / 60),
    }
}

fn chart(
    loads: &[Load],
    title: &str,
    line: Option<&'static str>,
    measure: impl Fn(&Load) -> Option<(f64, String)>,
) -> Chart {
    let point = |load: &Load| {
        measure(load).map(|(value, label)| Point {
            load: load.clone(),
            value,
            label,
        })
    };
    Chart {
        title: title.to_owned(),
        line,
        points: loads.iter().filter_map(point).collect(),
    }
}

/// Returns a chart for each sum that is checked. Checks that add up the same rows share one.
fn sums(queries: &Queries, contract: &Contract, loads: &[Load]) -> Result<Vec<Chart>> {
    let totals =
        queries.checked_totals(&Vec::from_iter(loads.iter().filter_map(|load| load.id)))?;
    let checks: Vec<_> = contract
        .spec
        .enabled_checks()
        .filter(|it| it.kind == CheckKind::Sum)
        .collect();
    let (mut charts, mut columns) = (Vec::new(), HashSet::new());
    for (index, check) in checks.iter().enumerate() {
        let (name, column) = (check.to_string(), check.column.as_deref().unwrap_or(""));
        // Checks with no name of their own may have one description.
        let earlier_of_same_name = checks[..index]
            .iter()
            .filter(|it| it.to_string() == name)
            .count();
        let title = match (&check.period, &check.name) {
            (None, _) if !columns.insert(column) => continue,
            (None, _) => format!("Sum of {column}"),
            (Some(_), Some(name)) => format!("Sum of {column}: {name}"),
            (Some(period), None) => format!(
                "Sum of {column} in a period of {} (sum {})",
                period.column,
                index + 1
            ),
        };
        charts.push(chart(loads, &title, None, |load| {
            let mut own = totals
                .iter()
                .filter(|(id, check, _)| Some(*id) == load.id && *check == name);
            let (.., total) = own.nth(earlier_of_same_name)?;
            let value = total.parse().ok().filter(|value: &f64| value.is_finite())?;
            Some((value, grouped_decimal(total)))
        }));
    }
    Ok(charts)
}

fn arrivals(runtime: &Runtime, contract: &Contract, loads: &[Load]) -> Chart {
    if has_deadlines(contract) {
        return chart(loads, "Arrival", Some("above the line is late"), |load| {
            let late = lateness_of(runtime, contract, load.received_at?)?;
            let word = if late.is_positive() { "late" } else { "early" };
            Some((
                late.as_secs_f64(),
                format!("{} {word}", duration_text(late)),
            ))
        });
    }
    chart(loads, "Time of arrival", Some("the line is noon"), |load| {
        let time = runtime.config.zone.to_datetime(load.received_at?).time();
        let hours = f64::from(time.hour() - 12) + f64::from(time.minute()) / 60.0;
        Some((hours, time.strftime("%H:%M").to_string()))
    })
}

/// `loads` are the deliveries, in the order of their file dates.
pub fn charts(
    runtime: &Runtime,
    queries: &Queries,
    contract: &Contract,
    loads: &[Load],
) -> Result<Vec<Chart>> {
    let mut charts = vec![chart(loads, "Good rows", None, |load| {
        (load.rows_read > 0).then(|| (load.rows_loaded as f64, grouped(load.rows_loaded)))
    })];
    charts.extend(sums(queries, contract, loads)?);
    charts.push(arrivals(runtime, contract, loads));
    Ok(charts)
}
