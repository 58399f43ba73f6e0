//! Measures the check on generated feeds: how many faults it catches, and how many ordinary days it
//! holds. `docs/usual.md` has the figures, which this prints with `--nocapture`.

use std::collections::BTreeMap;

use fastrand::Rng;
use jiff::ToSpan;
use jiff::civil::{Date, Weekday, date};

use super::*;
use crate::model::Profile;

#[derive(Clone, Copy)]
struct Feed {
    name: &'static str,
    rows: f64,
    weekend: f64,
    daily_growth: f64,
    month_end: f64,
    /// The standard deviation of a day's rows, as a share of them.
    noise: f64,
}

const STEADY: Feed = Feed {
    name: "steady",
    rows: 2000.0,
    weekend: 1.0,
    daily_growth: 0.0,
    month_end: 1.0,
    noise: 0.03,
};
const FEEDS: [Feed; 7] = [
    STEADY,
    Feed {
        name: "quiet weekends",
        weekend: 0.3,
        noise: 0.05,
        ..STEADY
    },
    Feed {
        name: "growing 1% a day",
        daily_growth: 0.01,
        noise: 0.05,
        ..STEADY
    },
    Feed {
        name: "month ends",
        month_end: 2.5,
        noise: 0.05,
        ..STEADY
    },
    Feed {
        name: "all three",
        weekend: 0.3,
        daily_growth: 0.003,
        month_end: 2.5,
        noise: 0.05,
        ..STEADY
    },
    Feed {
        name: "noisy",
        weekend: 0.5,
        noise: 0.1,
        ..STEADY
    },
    Feed {
        name: "small",
        rows: 100.0,
        noise: 0.1,
        ..STEADY
    },
];

fn normal(rng: &mut Rng) -> f64 {
    (0..12).map(|_| rng.f64()).sum::<f64>() - 6.0
}

#[derive(Clone, Copy)]
struct Day {
    date: Date,
    rows: f64,
    mean_amount: f64,
    empty_share: f64,
}

impl Feed {
    fn day(&self, number: i32, rng: &mut Rng) -> Day {
        let date = date(2026, 1, 5) + number.days();
        let is_weekend = matches!(date.weekday(), Weekday::Saturday | Weekday::Sunday);
        let factors = [
            if is_weekend { self.weekend } else { 1.0 },
            if date == date.last_of_month() {
                self.month_end
            } else {
                1.0
            },
            (1.0 + self.daily_growth).powi(number),
            (self.noise * normal(rng)).exp(),
        ];
        let rows = self.rows * factors.iter().product::<f64>();
        Day {
            date,
            rows,
            mean_amount: 40.0 * ((0.05 + 1.5 / rows.sqrt()) * normal(rng)).exp(),
            empty_share: 0.2 + 0.4 / rows.sqrt() * normal(rng),
        }
    }
}

impl Day {
    fn profile(&self) -> Profile {
        let sum = self.rows * self.mean_amount;
        let amount = ColumnProfile {
            sums: Some((sum, sum)),
            ..ColumnProfile::default()
        };
        let note = ColumnProfile {
            empty: (self.rows.floor() * self.empty_share) as u64,
            ..ColumnProfile::default()
        };
        Profile {
            rows: self.rows as u64,
            columns: [("amount".to_owned(), amount), ("note".to_owned(), note)].into(),
        }
    }

    fn outcome(&self, earlier: &[RecentLoad]) -> (bool, String) {
        let comparison = Comparison {
            check: &toml::from_str("kind = 'usual'").unwrap(),
            earlier: &earlier[earlier.len().saturating_sub(MOST_LOADS as usize)..],
            date: self.date.into(),
            rows: self.rows as u64,
            now: &Profiled {
                profile: self.profile(),
                values: BTreeMap::new(),
            },
        };
        comparison.outcome().unwrap()
    }

    /// Adds it to the earlier loads, with an approval if it is held. Returns whether it passed.
    fn load(&self, earlier: &mut Vec<RecentLoad>) -> bool {
        let (passed, _) = self.outcome(earlier);
        earlier.push(RecentLoad {
            date: self.date.into(),
            dated_delivery: None,
            rows: self.rows as u64,
            was_approved: !passed,
            profile: Some(self.profile()),
        });
        passed
    }
}

#[test]
fn it_catches_faults_and_holds_few_ordinary_days() {
    const DAYS: i32 = 365;
    const YEARS: u64 = 2;
    let faults: [fn(Day) -> Day; 4] = [
        |day| Day {
            rows: day.rows / 2.0,
            ..day
        },
        |day| Day {
            rows: day.rows * 2.0,
            ..day
        },
        |day| Day {
            empty_share: 1.0,
            ..day
        },
        |day| Day {
            mean_amount: day.mean_amount * 100.0,
            ..day
        },
    ];
    let mut results = Vec::new();
    for feed in FEEDS {
        let (mut judged, mut held, mut tried, mut caught) = (0.0, 0.0, 0.0, [0.0; 4]);
        for seed in 0..YEARS {
            let (mut rng, mut earlier) = (Rng::with_seed(seed), Vec::new());
            for number in 0..DAYS {
                let day = feed.day(number, &mut rng);
                let is_judged = earlier.len() >= LEAST_LOADS;
                if is_judged && number % 3 == 0 {
                    tried += 1.0;
                    for (fault, caught) in faults.iter().zip(&mut caught) {
                        *caught += f64::from(!fault(day).outcome(&earlier).0);
                    }
                }
                judged += f64::from(is_judged);
                held += f64::from(!day.load(&mut earlier));
            }
        }
        let (held, caught) = (100.0 * held / judged, caught.map(|it| 100.0 * it / tried));
        println!("{}: {held:.1}% held, {caught:.0?} caught", feed.name);
        results.push((feed, held, caught));
    }
    for (feed, held, caught) in results {
        let least = if feed.noise > 0.05 { 85.0 } else { 94.0 };
        assert!(
            held < 2.0 && caught.iter().all(|it| *it >= least),
            "{}",
            feed.name
        );
    }
}

#[test]
fn one_approval_is_enough_for_a_lasting_change_and_an_odd_day_teaches_nothing() {
    for is_lasting in [true, false] {
        let (mut rng, mut earlier) = (Rng::with_seed(1), Vec::new());
        let mut held = Vec::new();
        for number in 0..80 {
            let mut day = FEEDS[1].day(number, &mut rng);
            if number == 35 || number == 70 || (is_lasting && number > 35) {
                day.rows /= 3.0;
            }
            held.extend((!day.load(&mut earlier)).then_some(number));
        }
        assert_eq!(held, if is_lasting { vec![35] } else { vec![35, 70] });
    }
}

#[test]
fn a_size_that_drifts_and_jumps_is_held_only_at_the_jumps() {
    let (mut rng, mut earlier) = (Rng::with_seed(1), Vec::new());
    let (mut rows, mut held) = (500.0, Vec::new());
    for number in 0..90 {
        let growth = if number / 15 % 2 == 0 { 1.0 } else { 1.06 };
        rows *= if number == 50 {
            10.0
        } else {
            growth + 0.01 * normal(&mut rng)
        };
        let day = Day {
            rows,
            ..STEADY.day(number, &mut rng)
        };
        if earlier.len() >= LEAST_LOADS && !matches!(number, 50 | 51) {
            for rows in [rows / 2.0, rows * 2.0] {
                assert!(!Day { rows, ..day }.outcome(&earlier).0, "day {number}");
            }
        }
        held.extend((!day.load(&mut earlier)).then_some(number));
    }
    assert_eq!(held, [50]);
}
