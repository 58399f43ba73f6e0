//! A feed, and a simple model of what its table and ledger must hold.

use std::os::unix::process::ExitStatusExt;

use fastrand::Rng;
use jiff::ToSpan;

use crate::support::*;

/// `changes` is an upsert in which a row with a negative `qty` deletes its key.
pub const MODES: [&str; 6] = [
    "replace",
    "append",
    "upsert",
    "replace_by",
    "changes",
    "history",
];

type Rows = Vec<(u8, u32)>;

pub struct Scenario<'a> {
    pub site: &'a Site,
    pub rng: Rng,
    pub mode: &'static str,
    table: Rows,
    /// What the table was before the last delivery.
    before: Rows,
    /// The expected status of each load, in order.
    statuses: Vec<&'static str>,
    /// Whether to pad each file, so that it takes the code paths for large files.
    pub large: bool,
}

fn format_rows(rows: &Rows) -> Vec<String> {
    let mut rows = rows.clone();
    rows.sort_unstable();
    rows.iter().map(|(id, qty)| format!("{id}|{qty}")).collect()
}

/// Returns the line that deletes a key, if there is one.
pub fn deletion(id: Option<u8>) -> String {
    id.map_or(String::new(), |id| format!("{id},-1\n"))
}

impl<'a> Scenario<'a> {
    pub fn new(site: &'a Site, mode: &'static str, seed: u64) -> Self {
        let scenario = Self {
            site,
            rng: Rng::with_seed(seed),
            mode,
            table: Vec::new(),
            before: Vec::new(),
            statuses: Vec::new(),
            large: false,
        };
        scenario.write_contract("files.marker = '{file}.done'\nfiles.after_load = 'delete'");
        scenario
    }

    pub fn table_mode(&self) -> &'static str {
        if self.mode == "changes" {
            "upsert"
        } else {
            self.mode
        }
    }

    /// Returns a key that a file with these `ids` is to delete, if its mode can.
    pub fn key_to_delete(&mut self, ids: &[u8]) -> Option<u8> {
        let id = (self.mode == "changes").then(|| self.rng.u8(..6));
        id.filter(|id| !ids.contains(id))
    }

    pub fn key_setting(&self) -> &'static str {
        match self.mode {
            "upsert" => "table.key = 'id'",
            "replace_by" => "table.by = 'id'",
            "changes" => "table.key = 'id'\ntable.delete_when = 'qty < 0'",
            "history" => "table.key = 'id'\ntable.allow_empty = true",
            _ => "",
        }
    }

    pub fn write_contract(&self, more: &str) {
        let keys = self.key_setting();
        self.site.feed(
            self.table_mode(),
            &format!("{DATED}\nfiles.in_order = false\n{keys}\n{more}"),
        );
    }

    /// Delivers the next day's file, and updates the model to the result of a complete run.
    pub fn deliver(&mut self, good: bool) {
        let number = self.statuses.len() as u32;
        let ids = (0..9).filter(|id| *id == number as u8 % 9 || self.rng.bool());
        let rows: Rows = ids.map(|id| (id, number)).collect();
        let padding = " ".repeat(if self.large {
            (3 << 20) / rows.len()
        } else {
            0
        });
        let file = generated("id,qty", rows.len(), |n| {
            format!("{},{}{padding}", rows[n].0, rows[n].1)
        });
        let deleted = self.key_to_delete(&rows.iter().map(|row| row.0).collect::<Vec<_>>());
        let file = file + &deletion(deleted);
        let day = jiff::civil::date(2001, 1, 1)
            .checked_add(i64::from(number).days())
            .unwrap();
        let name = day.strftime("t_%Y%m%d.csv").to_string();
        self.site
            .deliver(&name, file + if good { "" } else { "9,many\n" });
        self.site.deliver(&format!("{name}.done"), "");
        self.before.clone_from(&self.table);
        if good {
            self.publish(rows);
            self.table.retain(|row| Some(row.0) != deleted);
        }
        self.statuses.push(if good { "published" } else { "held" });
    }

    fn publish(&mut self, rows: Rows) {
        match self.mode {
            "append" => {}
            "history" => self.table.clear(),
            "replace" => {
                self.table.clear();
                for status in &mut self.statuses {
                    if *status == "held" {
                        *status = "skipped";
                    }
                }
            }
            _ => self
                .table
                .retain(|old| rows.iter().all(|new| new.0 != old.0)),
        }
        self.table.extend(rows);
    }

    pub fn stored_rows(&self) -> Vec<String> {
        let exists = self.site.database.tables().contains(&"t".to_owned());
        match self.mode {
            _ if !exists => Vec::new(),
            "history" => self
                .site
                .rows("select id, qty from t where valid_to is null order by 1, 2"),
            _ => self.site.table(),
        }
    }

    /// Runs a command that is killed at a failpoint. Returns whether it reached the failpoint.
    pub fn dies_at(&self, args: &str, failpoint: &str) -> bool {
        let child = self.site.start(args, &format!("{failpoint}=return(kill)"));
        child.wait_with_output().unwrap().status.signal().is_some()
    }

    pub fn is_table_new(&self) -> bool {
        self.stored_rows() == format_rows(&self.table)
    }

    #[track_caller]
    pub fn assert_table_is_old_or_new(&self) {
        let stored_rows = self.stored_rows();
        assert!(
            stored_rows == format_rows(&self.before) || stored_rows == format_rows(&self.table),
            "{stored_rows:?}"
        );
    }

    /// One more run must finish the job, and leave nothing behind.
    #[track_caller]
    pub fn assert_recovers(&self, after: &str) {
        let site = self.site;
        let after = format!("{} after {after}", self.mode);
        self.assert_table_is_old_or_new();
        let ran = Ran::of(&mut site.command("run"));
        assert!(matches!(ran.code, Some(0 | 3)), "{after}: {}", ran.stderr);
        assert_eq!(self.stored_rows(), format_rows(&self.table), "{after}");
        assert_eq!(
            site.rows("select status from loadgate_loads order by id"),
            self.statuses,
            "{after}"
        );
        let held =
            "select '_loadgate_stage_' || id from loadgate_loads where status = 'held' order by 1";
        assert_eq!(site.database.working_tables(), site.rows(held), "{after}");
        let unpublished = self
            .statuses
            .iter()
            .filter(|status| **status != "published")
            .count();
        assert_eq!(site.files("inbox").len(), unpublished * 2, "{after}");
        let archive = site.files(".loadgate/archive");
        let copies = archive
            .iter()
            .filter(|name| !name.ends_with(".lock") && !name.starts_with("deliveries/"));
        assert_eq!(copies.count(), self.statuses.len(), "{after}: {archive:?}");
    }
}
