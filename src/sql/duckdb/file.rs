//! Holds a database file only while it is in use, since that keeps every other program out of it.
//!
//! The file's lock belongs to the process, and would not stop one process from opening the file
//! twice, which corrupts it. So all the sessions of a process share one [`DatabaseFile`].

use std::ops::Deref;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::{Duration, Instant};

use super::handles::{Connection, Database, Failure};
use super::library::Library;
use crate::model::{Error, Result, locked};

/// The file is closed once no one has used it for this long.
const IDLE: Duration = Duration::from_millis(250);
/// How often to try a file that another program holds.
const POLL: Duration = Duration::from_millis(50);

/// How one session reaches a file.
#[derive(Clone)]
pub struct Target {
    pub path: PathBuf,
    /// The file of DuckDB's library, if it is not the system's.
    pub library: Option<PathBuf>,
    pub lock_timeout: Duration,
    /// A session that only reads shares the file with other programs that only read.
    pub writes: bool,
}

struct OpenFile {
    database: Database,
    is_writable: bool,
}

#[derive(Default)]
struct Shared {
    open: Option<OpenFile>,
    sessions: usize,
    leases: usize,
    used_at: Option<Instant>,
    /// Whether a thread is waiting to close the file.
    is_watched: bool,
}

impl Shared {
    fn close_if_unused(&mut self) {
        if self.leases == 0 {
            self.open = None;
        }
    }
}

type SharedFile = Arc<Mutex<Shared>>;

/// One session's share of a file.
pub struct DatabaseFile {
    pub target: Target,
    shared: SharedFile,
}

/// A connection. The file stays open for as long as there is one.
pub struct Lease {
    // The fields are dropped in this order.
    connection: Connection,
    _count: LeaseCount,
}

struct LeaseCount(SharedFile);

impl Deref for Lease {
    type Target = Connection;

    fn deref(&self) -> &Connection {
        &self.connection
    }
}

impl Drop for LeaseCount {
    fn drop(&mut self) {
        let mut shared = locked(&self.0);
        shared.leases -= 1;
        shared.used_at = Some(Instant::now());
    }
}

/// Returns the one spelling of a path, whose file need not exist.
pub fn identity(path: &Path) -> PathBuf {
    let in_real_folder = || Some(path.parent()?.canonicalize().ok()?.join(path.file_name()?));
    let real = path.canonicalize().ok().or_else(in_real_folder);
    real.unwrap_or_else(|| path.to_owned())
}

impl DatabaseFile {
    pub fn new(target: Target) -> Self {
        static FILES: Mutex<Vec<(PathBuf, SharedFile)>> = Mutex::new(Vec::new());
        let path = identity(&target.path);
        let mut files = locked(&FILES);
        files.retain(|(_, shared)| Arc::strong_count(shared) > 1);
        let known = files.iter().find(|(known, _)| *known == path);
        let shared = known.map(|(_, shared)| shared.clone()).unwrap_or_else(|| {
            let shared = SharedFile::default();
            files.push((path, shared.clone()));
            shared
        });
        locked(&shared).sessions += 1;
        Self { target, shared }
    }

    /// Connects, and waits for the file if another program holds it.
    pub fn lease(&self) -> Result<Lease> {
        let Target {
            path, lock_timeout, ..
        } = &self.target;
        let library = Library::load(self.target.library.as_deref())?;
        let began = Instant::now();
        loop {
            let failure = match self.try_lease(library) {
                Ok(lease) => return Ok(lease),
                Err(failure) => failure,
            };
            let error = Error::failed(&failure.message);
            if !is_held_by_another(&failure) {
                return Err(error.at(path.display()));
            }
            if began.elapsed() >= *lock_timeout {
                let message = format!(
                    "another program holds {}, and DuckDB allows only one that writes",
                    path.display()
                );
                return Err(error
                    .at(message)
                    .with_hint("close the file there, or raise lock_timeout under [destination]"));
            }
            std::thread::sleep(POLL);
        }
    }

    fn try_lease(&self, library: &'static Library) -> Result<Lease, Failure> {
        let Target { path, writes, .. } = &self.target;
        let mut shared = locked(&self.shared);
        if *writes && shared.open.as_ref().is_some_and(|open| !open.is_writable) {
            shared.close_if_unused();
        }
        let open = match &shared.open {
            Some(open) => open,
            None => {
                let open = open(library, path, *writes)?;
                self.watch(&mut shared);
                shared.open.insert(open)
            }
        };
        if *writes && !open.is_writable {
            return Err(Failure::untyped(Some(format!(
                "{LOCK_CONFLICT}: a dry run is reading it"
            ))));
        }
        let connection = open.database.connect()?;
        shared.leases += 1;
        Ok(Lease {
            connection,
            _count: LeaseCount(self.shared.clone()),
        })
    }

    /// Starts a thread that closes the file once it is idle, unless there is such a thread.
    fn watch(&self, state: &mut MutexGuard<Shared>) {
        if std::mem::replace(&mut state.is_watched, true) {
            return;
        }
        let shared = self.shared.clone();
        std::thread::spawn(move || {
            loop {
                std::thread::sleep(POLL);
                let mut shared = locked(&shared);
                if shared.used_at.is_none_or(|at| at.elapsed() >= IDLE) {
                    shared.close_if_unused();
                }
                if shared.open.is_none() {
                    shared.is_watched = false;
                    return;
                }
            }
        });
    }

    /// Closes the file, once the other sessions that are using it have paused.
    pub fn release(&self) {
        let began = Instant::now();
        while began.elapsed() < self.target.lock_timeout {
            let mut shared = locked(&self.shared);
            shared.close_if_unused();
            if shared.open.is_none() {
                return;
            }
            drop(shared);
            std::thread::sleep(POLL);
        }
    }
}

impl Drop for DatabaseFile {
    fn drop(&mut self) {
        let mut shared = locked(&self.shared);
        shared.sessions -= 1;
        if shared.sessions == 0 {
            shared.close_if_unused();
        }
    }
}

/// DuckDB gives no type to an error in opening a file, only these words.
const LOCK_CONFLICT: &str = "Could not set lock";

fn is_held_by_another(failure: &Failure) -> bool {
    // The second is how Windows says it.
    [LOCK_CONFLICT, "used by another process"]
        .iter()
        .any(|words| failure.message.contains(words))
}

fn open(library: &'static Library, path: &Path, writes: bool) -> Result<OpenFile, Failure> {
    // No statement may download anything.
    let mut options = vec![("autoinstall_known_extensions", "false")];
    let mut name = path.to_string_lossy();
    match (writes, path.exists()) {
        (true, _) => {}
        (false, true) => options.push(("access_mode", "READ_ONLY")),
        (false, false) => name = "".into(),
    }
    let database = Database::open(library, &name, &options)?;
    // This fails only in a build that knows no zones, and so uses UTC.
    let _ = database.connect()?.run("SET GLOBAL TimeZone = 'UTC'");
    Ok(OpenFile {
        database,
        is_writable: writes,
    })
}
