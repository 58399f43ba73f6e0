//! Whatever the order of its files, corrections, rollbacks, replays and kills, a history table is
//! what its current files give when they are applied by date.

use std::collections::BTreeMap;

use super::scenario::Scenario;
use super::{Destination, FAILPOINTS, kills_and_seed};

on_sqlite_and_postgres!(
    #[ignore = "slow; scripts/test runs it"]
    a_history_is_the_same_in_whatever_order_its_files_came
);

/// A file: its day, and for each key its `qty` and its `note`. A `qty` of -1 closes the key.
struct File {
    day: u8,
    rows: BTreeMap<u8, (i8, usize)>,
    is_published: bool,
}

struct Model<'a> {
    scenario: Scenario<'a>,
    keeps_missing: bool,
    /// Whether the table has `note`, which is not tracked.
    has_note: bool,
    /// A load's id is its index here plus one.
    files: Vec<File>,
    events: Vec<String>,
}

impl Model<'_> {
    /// Works the table out from nothing, a day at a time.
    fn expected(&self) -> Vec<String> {
        let published = self.files.iter().filter(|file| file.is_published);
        let by_day: BTreeMap<_, _> = published.map(|file| (file.day, &file.rows)).collect();
        let mut table = Vec::new();
        for id in 0..5 {
            let mut open: Option<(i8, usize, u8)> = None;
            let mut write = |(qty, note, from), to: String| {
                let note = if self.has_note { note } else { 0 };
                table.push(format!("{id}|{qty}|{note}|2026-03-{from}|{to}"));
            };
            for (&day, rows) in &by_day {
                let row = rows.get(&id).copied();
                if row.is_none() && self.keeps_missing {
                    continue;
                }
                let row = row.filter(|(qty, _)| *qty >= 0);
                if let Some(ended) = open.take_if(|open| row.is_none_or(|row| row.0 != open.0)) {
                    write(ended, format!("2026-03-{day}"));
                }
                open = row.map(|(qty, note)| (qty, note, open.map_or(day, |open| open.2)));
            }
            open.into_iter().for_each(|open| write(open, String::new()));
        }
        table
    }

    fn stored(&self) -> Vec<String> {
        let note = if self.has_note { "note" } else { "0" };
        let select = format!("select id, qty, {note}, valid_from, valid_to from t order by 1, 4");
        self.scenario.site.rows(&select)
    }

    /// A third of the time, the command is killed at one of these failpoints first.
    fn maybe_kill(&mut self, args: &str, failpoints: &[&str]) {
        self.events.push(args.to_owned());
        let site = self.scenario.site;
        if self.scenario.rng.u8(..3) == 0 {
            let failpoints = super::with_commit_failpoints(site, failpoints);
            let failpoint = self.scenario.rng.choice(failpoints).unwrap();
            self.events.push(format!("killed at {failpoint}"));
            self.scenario.dies_at(args, failpoint);
            site.call("run", 0);
        }
    }

    fn deliver(&mut self) {
        let (rng, number) = (&mut self.scenario.rng, self.files.len());
        // The note makes each file's content new.
        let mut rows = BTreeMap::from([(rng.u8(..5), (0, number))]);
        for id in 0..5 {
            if rng.u8(..4) > 0 {
                rows.insert(id, (rng.choice([-1, 0, 0, 0, 1, 1]).unwrap(), number));
            }
        }
        let day = rng.u8(10..17);
        let lines = rows
            .iter()
            .map(|(id, (qty, note))| format!("{id},{qty},{note}\n"));
        let (name, lines) = (
            format!("t_202603{day}_{number}.csv"),
            lines.collect::<String>(),
        );
        self.scenario
            .site
            .deliver(&name, format!("id,qty,note\n{lines}"));
        self.events.push(format!("{name} {lines:?}"));
        self.files.push(File {
            day,
            rows,
            is_published: true,
        });
        self.maybe_kill("run", &FAILPOINTS[4..9]);
        self.scenario.site.call("run", 0);
    }

    fn roll_back(&mut self, index: usize) {
        let (site, id) = (self.scenario.site, index + 1);
        let args = format!("rollback t --load {id}");
        self.maybe_kill(&args, &["rollback.written", "stage.written"]);
        if site.rows(&format!(
            "select status from loadgate_loads where id = {id}"
        )) == ["published"]
        {
            site.call(&args, 0);
        }
        self.files[index].is_published = false;
    }

    fn step(&mut self) {
        let published = (0..self.files.len()).filter(|&index| self.files[index].is_published);
        let published: Vec<_> = published.collect();
        let rng = &mut self.scenario.rng;
        match (rng.u8(..10), published.last(), rng.choice(&published)) {
            (0, Some(&index), _) | (1 | 2, _, Some(&index)) => self.roll_back(index),
            (3, Some(_), _) => {
                self.maybe_kill("replay t", &["replay.written", "stage.written"]);
                self.scenario.site.call("replay t", 0);
            }
            _ => self.deliver(),
        }
        assert_eq!(self.stored(), self.expected(), "{:#?}", self.events);
    }
}

/// Plays this many random steps, under rules that the scenario's seed chooses.
pub fn play(mut scenario: Scenario, steps: usize) {
    let variant = scenario.rng.u8(..4);
    play_variant(scenario, variant, steps);
}

fn play_variant(scenario: Scenario, variant: u8, steps: usize) {
    let (keeps_missing, has_note) = (variant & 1 == 1, variant & 2 == 2);
    let missing = if keeps_missing { "keep" } else { "close" };
    scenario.write_contract(&format!(
        "table.missing = '{missing}'\ntable.track = 'qty'\nfiles.on_resend = 'replace'\n\
         table.delete_when = 'qty < 0'\n\
         columns = {{ id = 'integer', qty = 'integer', note = {{ type = 'integer', ignore = {} }} }}",
        !has_note
    ));
    let mut model = Model {
        scenario,
        keeps_missing,
        has_note,
        files: Vec::new(),
        events: vec![format!("missing = {missing}, with note: {has_note}")],
    };
    for _ in 0..steps {
        model.step();
    }
    let site = model.scenario.site;
    assert_eq!(site.differences(""), [""; 0], "{:#?}", model.events);
    assert_eq!(site.database.working_tables(), [""; 0]);
}

/// `scripts/crash-test` runs this for longer.
fn a_history_is_the_same_in_whatever_order_its_files_came(destination: Destination) {
    let (kills, seed) = kills_and_seed(100, 16);
    for round in 0..kills.div_ceil(100) {
        std::thread::scope(|scope| {
            for variant in 0..4 {
                let seed = (seed + round) * 8 + destination.seed_offset() + u64::from(variant);
                scope.spawn(move || {
                    let site = destination.new_site();
                    play_variant(Scenario::new(&site, "history", seed), variant, 40);
                });
            }
        });
    }
}
