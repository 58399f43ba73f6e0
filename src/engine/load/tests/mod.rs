//! A feed whose files and history are in memory, for testing what the engine decides.

mod decisions;
mod objections;
mod queue;

use std::collections::HashMap;
use std::io::{Cursor, Read};

use sha2::{Digest, Sha256};
use tempfile::TempDir;

use super::context::LoadContext;
use super::evaluate::Evaluator;
use super::job::Job;
use super::objections::Purpose;
use super::past_load::PastLoad;
use super::predicted_history::PredictedHistory;
use crate::config::Contract;
use crate::engine::session::ReadOnlySession;
use crate::ledger::{Arrived, LoadRecord, Queue};
use crate::model::{DeliveredFile, FileDate, Load, LoadId, Objection, ReasonCode, Result};
use crate::project::Runtime;

const NOW: &str = "2026-03-10T12:00:00Z";

/// Parses the contract of the feed `sales`. Unless `settings` has its own, it gets a pattern like
/// `sales_20260301.csv` and the integer columns `id` and `amount`.
pub fn contract(settings: &str) -> Contract {
    let mut toml = String::new();
    if !settings.contains("files.pattern") {
        toml += "files.pattern = 'sales_{%Y%m%d}.csv'\n";
    }
    if !settings.contains("columns") {
        toml += "columns = { id = 'integer', amount = 'integer' }\n";
    }
    Contract::parse("sales", &(toml + settings)).unwrap()
}

/// Returns each objection's code and subject.
pub fn codes(objections: &[Objection]) -> Vec<(ReasonCode, Option<&str>)> {
    objections
        .iter()
        .map(|objection| (objection.code, objection.subject.as_deref()))
        .collect()
}

/// The feed `sales` on 10 March 2026. It has no ledger, and its destination is always empty.
pub struct TestFeed {
    pub runtime: Runtime,
    pub contract: Contract,
    history: PredictedHistory<'static>,
    /// The text of each delivered file, by its hash.
    files: HashMap<String, String>,
    last_id: LoadId,
    _folder: TempDir,
}

impl TestFeed {
    pub fn new(settings: &str) -> Self {
        let folder = tempfile::tempdir().unwrap();
        Self {
            runtime: Runtime::open(folder.path(), None)
                .unwrap()
                .with_now(NOW.parse().unwrap()),
            contract: contract(settings),
            history: PredictedHistory::after(None),
            files: HashMap::new(),
            last_id: 0,
            _folder: folder,
        }
    }

    /// Returns a pending load of a new file. Loads are numbered from 1.
    pub fn receive(&mut self, path: &str, text: &str) -> LoadRecord {
        let sha256 = hex::encode(Sha256::digest(text));
        self.files.insert(sha256.clone(), text.to_owned());
        let facts = self.contract.spec.files.parse_name(path).unwrap();
        let today = FileDate {
            at: self.runtime.today().into(),
            timed: false,
        };
        let file = DeliveredFile {
            path: path.to_owned(),
            sha256,
            size: text.len() as u64,
            facts: facts.clone(),
            ..DeliveredFile::default()
        };
        let arrived = Arrived {
            files: vec![file],
            delivery: facts.delivery_key(path),
            file_date: facts.date.unwrap_or(today),
            facts,
            again: false,
            any_age: false,
            marker: None,
            pushed: None,
            listing_id: None,
            archived_at: None,
            recovered: false,
        };
        let queue = Queue::of_feed("sales");
        let table = "sales".to_owned();
        let mut record = LoadRecord::new(
            queue,
            arrived,
            &self.contract.hash,
            table,
            self.runtime.now(),
        );
        self.last_id += 1;
        record.load.id = Some(self.last_id);
        record
    }

    /// Calls `work` with the context and the job of a load.
    pub fn with_job<T>(
        &self,
        record: &LoadRecord,
        work: impl for<'a> FnOnce(LoadContext<'a>, Job<'a>) -> T,
    ) -> T {
        let session = ReadOnlySession::offline(&self.runtime).unwrap();
        let context = LoadContext {
            history: &self.history,
            ..session.context()
        };
        let files = &self.files;
        let open = |file: &DeliveredFile| -> Result<Box<dyn Read + Send>> {
            Ok(Box::new(Cursor::new(files[&file.sha256].clone())))
        };
        let job = Job {
            record,
            contract: &self.contract,
            open: &open,
            at: self.runtime.now(),
        };
        work(context, job)
    }

    /// Evaluates a load, adds it to the history if it is published, and returns its outcome.
    pub fn evaluate(&mut self, mut record: LoadRecord) -> Load {
        let mut load = record.load.clone();
        let (decision, result) = self.with_job(&record.clone(), |context, job| {
            let evaluator = Evaluator::new(context, Purpose::Load);
            let (decision, _) = evaluator
                .decide(&mut record, job.contract, job.open)
                .unwrap();
            let job = Job {
                record: &record,
                ..job
            };
            let read = || evaluator.read_for_prediction(job, decision.displaces());
            let result = evaluator.predict(job, &decision, read, &mut load);
            (decision, result)
        });
        match result {
            Ok(Some(result)) => {
                record.load = load.clone();
                let published = PastLoad {
                    erasures: Default::default(),
                    record,
                    contract: self.contract.clone(),
                    as_read: result.as_read,
                };
                self.history.publish(published, decision.displaces());
            }
            Ok(None) => {}
            Err(error) => load.set_error(&error),
        }
        load
    }

    /// Receives and evaluates a file that has these rows below the header `id,amount`.
    pub fn deliver(&mut self, path: &str, rows: &str) -> Load {
        let record = self.receive(path, &format!("id,amount\n{rows}"));
        self.evaluate(record)
    }
}
