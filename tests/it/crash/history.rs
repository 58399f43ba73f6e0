//! Random histories of deliveries and operators' decisions, in which any step may be killed. After
//! each step the table, the ledger and the load that checks compare with must match a model.

use super::scenario::{Scenario, deletion};
use super::{Destination, FAILPOINTS, in_every_mode};
use crate::support::*;

with_transactions!(
    #[ignore = "slow; scripts/test runs it"]
    random_histories_match_the_model
);

const DEPTH: usize = 2;

#[derive(Clone, Default)]
struct Load {
    day: usize,
    ids: Vec<u8>,
    deleted: Option<u8>,
    is_good: bool,
    status: &'static str,
    displaced_by: Option<usize>,
    /// The load that superseded it, and the status that it gets back if that is rolled back.
    superseded_by: Option<(usize, &'static str)>,
    undoable: bool,
    was_superseded_while_held: bool,
}

struct History<'a> {
    scenario: Scenario<'a>,
    /// A load's id is its index here plus one. The id is also the `qty` of each of its rows.
    loads: Vec<Load>,
    /// The indexes of the published loads, in the order of publishing.
    published: Vec<usize>,
}

impl History<'_> {
    /// Returns the expected rows: each one's id, and the index of its load.
    fn table(&self) -> Vec<(u8, usize)> {
        let mut table = Vec::<(u8, usize)>::new();
        for (index, load) in self
            .published
            .iter()
            .map(|&index| (index, &self.loads[index]))
        {
            match self.scenario.mode {
                "append" if load.displaced_by.is_some() => continue,
                "append" => {}
                "replace" => table.clear(),
                _ => table.retain(|(id, _)| !load.ids.contains(id) && load.deleted != Some(*id)),
            }
            table.extend(load.ids.iter().map(|&id| (id, index)));
        }
        table.sort_unstable();
        table
    }

    fn current_loads(&self) -> impl DoubleEndedIterator<Item = usize> {
        self.published
            .iter()
            .copied()
            .filter(|&index| self.loads[index].displaced_by.is_none())
    }

    fn publish(&mut self, index: usize) {
        let day = self.loads[index].day;
        let replaces = self.scenario.mode == "replace";
        for (other, load) in self
            .loads
            .iter_mut()
            .enumerate()
            .filter(|(other, _)| *other != index)
        {
            match load.status {
                "published" if load.day == day => {
                    load.displaced_by = load.displaced_by.or(Some(index))
                }
                "held" if (load.day == day && other < index) || (replaces && load.day < day) => {
                    (load.status, load.superseded_by) = ("skipped", Some((index, "held")));
                    load.was_superseded_while_held = true;
                }
                _ => {}
            }
        }
        (self.loads[index].status, self.loads[index].undoable) = ("published", true);
        self.published.push(index);
        let undoable: Vec<_> = self
            .published
            .iter()
            .copied()
            .filter(|&other| self.loads[other].undoable)
            .collect();
        for &old in undoable.iter().rev().skip(DEPTH) {
            self.loads[old].undoable = false;
        }
    }

    /// Runs a command until the load has `status`. Half of the time, the first attempt is killed.
    fn run_until_status(&mut self, args: &str, failpoints: &[&str], index: usize, status: &str) {
        let site = self.scenario.site;
        if self.scenario.rng.bool() {
            let failpoints = super::with_commit_failpoints(site, failpoints);
            let failpoint = self.scenario.rng.choice(failpoints).unwrap();
            self.scenario.dies_at(args, failpoint);
            Ran::of(&mut site.command("run"));
        }
        let is_done = || {
            site.rows(&format!(
                "select status from loadgate_loads where id = {}",
                index + 1
            )) == [status]
        };
        let tries = (0..2)
            .take_while(|_| !is_done())
            .map(|_| Ran::of(&mut site.command(args)).stderr);
        let stderr: String = tries.collect();
        assert!(is_done(), "{} {args}: {stderr}", self.scenario.mode);
    }

    /// Updates the model with what a run does to a pending load.
    fn process(&mut self, index: usize) {
        let Load {
            day, ids, is_good, ..
        } = self.loads[index].clone();
        let is_newer = |other: &usize| self.loads[*other].day > day;
        let newest = self
            .published
            .iter()
            .copied()
            .filter(is_newer)
            .max_by_key(|&other| (self.loads[other].day, other));
        let replaces_newer_rows = self
            .table()
            .iter()
            .any(|(id, other)| ids.contains(id) && is_newer(other));
        match (self.scenario.mode, newest) {
            ("replace", Some(by)) => {
                self.loads[index].status = "skipped";
                self.loads[index].superseded_by = Some((by, "pending"));
            }
            ("upsert" | "changes", Some(_)) => self.loads[index].status = "held",
            ("replace_by", _) if replaces_newer_rows => self.loads[index].status = "held",
            _ if is_good => self.publish(index),
            _ => self.loads[index].status = "held",
        }
    }

    fn deliver(&mut self, day: usize) {
        let index = self.loads.len();
        let mode = self.scenario.mode;
        let rng = &mut self.scenario.rng;
        let ids: Vec<u8> = (0..6)
            .filter(|id| *id == index as u8 % 6 || rng.u8(..3) == 0)
            .collect();
        let good = rng.u8(..4) > 0;
        let padding = if rng.u8(..3) == 0 {
            (3 << 20) / ids.len()
        } else {
            0
        };
        let version = self
            .current_loads()
            .find(|&other| self.loads[other].day == day && mode != "replace");
        let previous = version
            .or(self.current_loads().next_back())
            .map(|other| (other + 1) * self.loads[other].ids.len());
        let file = generated("id,qty", ids.len(), |n| {
            format!("{},{}{}", ids[n], index + 1, " ".repeat(padding))
        });
        let deleted = self.scenario.key_to_delete(&ids);
        self.scenario.site.deliver(
            &format!("t_{}0101.csv", 1001 + day),
            file + &deletion(deleted) + if good { "" } else { "9,many\n" },
        );
        self.loads.push(Load {
            day,
            ids,
            deleted,
            is_good: good,
            status: "pending",
            ..Load::default()
        });
        self.process(index);
        let status = self.loads[index].status;
        let predicted = Ran::of(&mut self.scenario.site.command("run --dry-run --json")).stdout;
        let predicted: serde_json::Value = serde_json::from_str(&predicted).unwrap();
        assert_eq!(
            predicted["loads"][0]["status"], status,
            "{mode}: {predicted}"
        );
        self.run_until_status("run", &FAILPOINTS[..9], index, status);
        let compared = self.scenario.site.rows(&format!(
            "select detail from loadgate_checks where load_id = {}",
            index + 1
        ));
        if status != "skipped" {
            let reported = compared[0]
                .split_once(" before")
                .map(|(sum, _)| sum.parse().unwrap());
            assert_eq!(reported, previous, "{mode}");
        }
    }

    fn approve_or_discard(&mut self, index: usize) {
        if self.scenario.rng.bool() {
            self.publish(index);
            self.run_until_status(
                &format!("approve {} --reason test", index + 1),
                &FAILPOINTS[4..9],
                index,
                "published",
            );
        } else {
            self.loads[index].status = "discarded";
            self.run_until_status(
                &format!("discard {}", index + 1),
                &["discard.written"],
                index,
                "discarded",
            );
        }
    }

    /// Whether a load with no undo data can be rolled back. It must be out of `published`.
    fn archive_can_undo(&self, index: usize) -> bool {
        let load = &self.loads[index];
        let overwrote = |(id, _): &(u8, usize)| load.ids.contains(id) || load.deleted == Some(*id);
        let is_displaced = |other: &usize| self.loads[*other].displaced_by == Some(index);
        // Trino cannot remove a load's rows and load an earlier file in one step.
        let can_reload = !self.scenario.site.is_trino();
        match self.scenario.mode {
            "replace" => can_reload || self.published.is_empty(),
            "append" => can_reload || !self.published.iter().any(is_displaced),
            _ => !self.table().iter().any(overwrote),
        }
    }

    fn roll_back(&mut self, index: usize) {
        self.published.pop();
        if !self.loads[index].undoable && !self.archive_can_undo(index) {
            self.published.push(index);
            self.scenario.site.call("rollback t", 3);
            return;
        }
        self.loads[index].status = "rolled_back";
        for load in &mut self.loads {
            if load.displaced_by == Some(index) {
                load.displaced_by = None;
            }
        }
        self.run_until_status(
            "rollback t",
            &["rollback.written", "stage.written"],
            index,
            "rolled_back",
        );
        for load in &mut self.loads {
            if let Some((_, status)) = load.superseded_by.take_if(|(by, _)| *by == index) {
                load.status = status;
            }
        }
        let mut pending: Vec<_> = (0..self.loads.len())
            .filter(|&index| self.loads[index].status == "pending")
            .collect();
        pending.sort_by_key(|&index| self.loads[index].day);
        for &index in &pending {
            self.process(index);
        }
        if !pending.is_empty() {
            Ran::of(&mut self.scenario.site.command("run"));
        }
    }

    fn replay(&mut self) {
        let site = self.scenario.site;
        let mode = self.scenario.mode;
        if self.scenario.rng.bool() {
            let failpoint = self
                .scenario
                .rng
                .choice(["replay.written", "stage.written"])
                .unwrap();
            assert!(self.scenario.dies_at("replay t", failpoint));
            if site.holds_ledger() {
                return;
            }
            // This run cleans up, and records the replay if it had committed.
            Ran::of(&mut site.command("run"));
            if failpoint == "stage.written" {
                return;
            }
        } else {
            site.execute("update t set qty = 0");
            site.call("replay t", 0);
        }
        let replayed: Vec<_> = match mode {
            "replace" => Vec::new(),
            "append" => self.current_loads().collect(),
            _ => self.published.clone(),
        };
        for (age, &index) in replayed.iter().rev().enumerate() {
            let displaced = self
                .loads
                .iter()
                .any(|load| load.status == "published" && load.displaced_by == Some(index));
            let survives = !site.is_trino() || (mode == "append" && self.loads[index].undoable);
            self.loads[index].undoable =
                age < DEPTH && survives && !(mode == "append" && displaced);
        }
    }

    fn step(&mut self) {
        let held: Vec<_> = (0..self.loads.len())
            .filter(|&index| self.loads[index].status == "held")
            .collect();
        let days = self
            .loads
            .iter()
            .map(|load| load.day + 1)
            .max()
            .unwrap_or(0);
        let rng = &mut self.scenario.rng;
        match (rng.u8(..10), rng.choice(held), self.published.last()) {
            (0..=2, Some(index), _) => self.approve_or_discard(index),
            (3..=4, _, Some(&index)) => self.roll_back(index),
            (5, _, Some(_)) => self.replay(),
            (6..=7, ..) if days > 0 => {
                let day = days - 1 - rng.usize(..days.min(3));
                self.deliver(day);
            }
            _ => self.deliver(days),
        }
        let site = self.scenario.site;
        let mode = self.scenario.mode;
        let table: Vec<_> = self
            .table()
            .iter()
            .map(|(id, index)| format!("{id}|{}", index + 1))
            .collect();
        assert_eq!(self.scenario.stored_rows(), table, "{mode}");
        let statuses: Vec<_> = self.loads.iter().map(|load| load.status).collect();
        assert_eq!(
            site.rows("select status from loadgate_loads order by id"),
            statuses,
            "{mode}"
        );
        let is_staged =
            |(_, load): &(usize, &Load)| load.status == "held" && !load.was_superseded_while_held;
        let staged = self.loads.iter().enumerate().filter(is_staged);
        let mut staged: Vec<_> = staged
            .map(|(index, _)| format!("_loadgate_stage_{}", index + 1))
            .collect();
        staged.sort();
        assert_eq!(site.database.working_tables(), staged, "{mode}");
        assert!(site.database.kept_tables().len() <= DEPTH * 2, "{mode}");
    }
}

/// `scripts/crash-test` runs this for longer.
fn random_histories_match_the_model(destination: Destination) {
    let (kills, seed) = super::kills_and_seed(100, 8);
    // The histories are many and short, because replays get slower as a history grows.
    for round in 0..kills.div_ceil(100) {
        in_every_mode(destination, seed + round, |scenario| {
            play_history(scenario, 25)
        });
    }
}

/// Plays a random history of this many steps, and checks the project after each.
pub fn play_history(scenario: Scenario, steps: usize) {
    if scenario.mode == "history" {
        return super::versions::play(scenario, steps);
    }
    let more = "files.on_resend = 'replace'\n\
        checks = [{ kind = 'sum', column = 'qty', max_change = '0%', severity = 'warn' }]";
    scenario.write_contract(&format!("table.rollback_depth = {DEPTH}\n{more}"));
    scenario.site.call("run", 0);
    let mut history = History {
        scenario,
        loads: Vec::new(),
        published: Vec::new(),
    };
    for _ in 0..steps {
        history.step();
    }
}
