//! Computes what is too slow for a request, such as a diff, while its page refreshes itself.

use std::collections::HashMap;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::{Arc, Condvar, Mutex, PoisonError};
use std::time::{Duration, Instant};

use super::request::Request;
use crate::model::{Error, Result, locked};
use crate::project::Runtime;

/// How long a request waits for a result, before its page says that it is being worked out.
const MAX_REQUEST_WAIT: Duration = Duration::from_secs(3);
/// A result is used for this many times as long as it took, which bounds the load of an open page.
const REUSE_FACTOR: u32 = 20;
/// How long a result is kept once it is due for renewal, for a page that refreshes seldom.
const KEPT_AFTER_DUE: Duration = Duration::from_mins(2);
/// The most computations of one kind that run at once. Each may hold a connection.
const MAX_RUNNING: usize = 3;

/// How a computation stands.
#[derive(Clone)]
pub enum Work<T> {
    Pending,
    Done(T),
    Failed(Error),
}

impl<T> Work<T> {
    pub fn is_pending(&self) -> bool {
        matches!(self, Self::Pending)
    }

    pub fn map<U>(self, change: impl FnOnce(T) -> U) -> Work<U> {
        match self {
            Self::Pending => Work::Pending,
            Self::Done(value) => Work::Done(change(value)),
            Self::Failed(error) => Work::Failed(error),
        }
    }
}

struct Entry<T> {
    work: Work<T>,
    /// When the result is to be computed again. It is `None` while that is being done.
    renew_at: Option<Instant>,
}

struct Shared<T> {
    entries: Mutex<HashMap<String, Entry<T>>>,
    finished: Condvar,
}

pub struct Background<T>(Arc<Shared<T>>);

impl<T> Default for Background<T> {
    fn default() -> Self {
        Self(Arc::new(Shared {
            entries: Mutex::default(),
            finished: Condvar::new(),
        }))
    }
}

impl<T: Clone + Send + 'static> Background<T> {
    /// Returns the result for `key`, which must change with whatever in the ledger or the project
    /// the result depends on. It may wait, so the caller must not hold a connection.
    pub fn get(
        &self,
        request: &Request,
        key: String,
        compute: impl FnOnce(&Runtime) -> Result<T> + Send + 'static,
    ) -> Work<T> {
        let mut entries = locked(&self.0.entries);
        entries.retain(|_, entry| {
            entry
                .renew_at
                .is_none_or(|at| at.elapsed() < KEPT_AFTER_DUE)
        });
        let running = entries.values().filter(|it| it.renew_at.is_none()).count();
        let is_due = |entry: &Entry<T>| entry.renew_at.is_some_and(|at| at <= Instant::now());
        if entries.get(&key).is_none_or(is_due) {
            // A page that is open goes on showing its result until the next is there.
            let shown = entries.get(&key).filter(|_| request.is_refresh());
            let work = shown.map_or(Work::Pending, |it| it.work.clone());
            if running >= MAX_RUNNING {
                return work;
            }
            entries.insert(
                key.clone(),
                Entry {
                    work,
                    renew_at: None,
                },
            );
            self.start(request.server.service.runtime(), key.clone(), compute);
        }
        let is_pending = |entries: &mut HashMap<String, Entry<T>>| {
            entries.get(&key).is_some_and(|it| it.work.is_pending())
        };
        let (entries, _) = (self.0.finished)
            .wait_timeout_while(entries, MAX_REQUEST_WAIT, is_pending)
            .unwrap_or_else(PoisonError::into_inner);
        entries
            .get(&key)
            .map_or(Work::Pending, |it| it.work.clone())
    }

    fn start(
        &self,
        runtime: Arc<Runtime>,
        key: String,
        compute: impl FnOnce(&Runtime) -> Result<T> + Send + 'static,
    ) {
        let shared = self.0.clone();
        std::thread::spawn(move || {
            let started = Instant::now();
            let result = catch_unwind(AssertUnwindSafe(|| compute(&runtime)))
                .unwrap_or_else(|_| Err(Error::failed("a task has panicked")))
                .map_err(|error| runtime.masked(error));
            // A failure may be a timeout, and should not be shown for long after its cause is gone.
            let reuse = if result.is_ok() { REUSE_FACTOR } else { 1 };
            let entry = Entry {
                work: result.map_or_else(Work::Failed, Work::Done),
                renew_at: Some(Instant::now() + started.elapsed() * reuse),
            };
            locked(&shared.entries).insert(key, entry);
            shared.finished.notify_all();
        });
    }
}
