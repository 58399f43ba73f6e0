//! Writes batches with binary COPY, over one connection or several.

use std::io::Write;
use std::sync::Arc;
use std::thread::JoinHandle;

use crossbeam_channel::{Receiver, Sender, bounded};

use super::binary::{ExtraColumn, HEADER, TRAILER, encode};
use crate::model::{Batch, BatchHook, Error, Result, Sink, failpoint};
use crate::sql::Sql;
use crate::sql::postgres::{Pooled, Postgres, error};

/// Another connection is added after this many batches, up to `MAX_CONNECTIONS`.
const BATCHES_PER_CONNECTION: usize = 16;
const MAX_CONNECTIONS: usize = 4;
/// The client copies each message twice, so larger ones only cost memory.
const MESSAGE_BYTES: usize = 64 << 10;

/// What to copy, and how.
#[derive(Clone)]
pub struct CopyJob {
    /// The SQL that runs before the `COPY`, in the same transaction.
    pub before: String,
    pub statement: String,
    pub extra: ExtraColumn,
    /// The columns that are copied into `jsonb`, and not into text.
    pub jsonb: Vec<usize>,
    /// Other connections can see the table, so they may help.
    pub parallel: bool,
}

/// Encoded rows, or `None` once all are sent. A queue that closes before that aborts the copy.
type Message = Option<Vec<u8>>;
type Stream = JoinHandle<(Pooled, Result<()>)>;

pub struct CopySink<'a> {
    database: &'a Postgres,
    job: CopyJob,
    queue: Option<Sender<Message>>,
    /// Kept only while another connection may join, so that a send fails once all have ended.
    receiver: Option<Receiver<Message>>,
    /// The first stream has the destination's own connection.
    streams: Vec<Stream>,
    batches: usize,
}

impl<'a> CopySink<'a> {
    pub fn start(database: &'a Postgres, job: CopyJob) -> Result<Self> {
        let (queue, receiver) = bounded(MAX_CONNECTIONS);
        let mut sink = Self {
            database,
            job,
            queue: Some(queue),
            receiver: None,
            streams: Vec::new(),
            batches: 0,
        };
        sink.add_stream(database.take_connection()?, receiver.clone());
        if sink.job.parallel {
            sink.receiver = Some(receiver);
        }
        Ok(sink)
    }

    fn add_stream(&mut self, mut connection: Pooled, receiver: Receiver<Message>) {
        let begin = match self.database.depth().get() {
            0 => Some(self.database.begin.clone()),
            _ => None,
        };
        let job = self.job.clone();
        self.streams.push(std::thread::spawn(move || {
            let mut result = stream(&mut connection, begin.as_deref(), &job, &receiver);
            if begin.is_some() {
                let ended =
                    connection.batch_execute(if result.is_ok() { "COMMIT" } else { "ROLLBACK" });
                connection.broken = ended.is_err();
                result = result.and(ended.map_err(error));
            }
            (connection, result)
        }));
    }

    /// Returns whether the message was queued while no stream had failed.
    fn send(&self, mut message: Message) -> bool {
        let Some(queue) = &self.queue else {
            return false;
        };
        loop {
            let ending = message.is_none();
            match queue.send_timeout(message, std::time::Duration::from_millis(100)) {
                Ok(()) => return ending || !self.streams.iter().any(JoinHandle::is_finished),
                Err(_) if self.streams.iter().all(JoinHandle::is_finished) => return false,
                Err(unsent) => message = unsent.into_inner(),
            }
        }
    }

    /// Waits for the streams. If several failed, it prefers an error that the server gave.
    fn close(&mut self) -> Result<()> {
        self.queue = None;
        self.receiver = None;
        let mut errors = Vec::new();
        for (index, stream) in self.streams.drain(..).enumerate() {
            let (connection, result) = stream
                .join()
                .unwrap_or_else(|panic| std::panic::resume_unwind(panic));
            errors.extend(result.err());
            if index == 0 {
                self.database.return_connection(connection);
            }
        }
        errors
            .into_iter()
            .min_by_key(|error| *error == abandoned())
            .map_or(Ok(()), Err)
    }
}

fn abandoned() -> Error {
    Error::failed("the copy was abandoned")
}

fn stream(
    connection: &mut Pooled,
    begin: Option<&str>,
    job: &CopyJob,
    receiver: &Receiver<Message>,
) -> Result<()> {
    connection
        .batch_execute(&format!("{};{}", begin.unwrap_or(""), job.before))
        .map_err(error)?;
    let mut writer = connection.copy_in(&job.statement).map_err(error)?;
    let lost = |cause: std::io::Error| match cause.downcast() {
        Ok(cause) => error(cause),
        Err(cause) => cause.into(),
    };
    writer.write_all(HEADER).map_err(lost)?;
    while let Some(rows) = receiver.recv().map_err(|_| abandoned())? {
        for message in rows.chunks(MESSAGE_BYTES) {
            writer.write_all(message).map_err(lost)?;
        }
    }
    writer.write_all(TRAILER).map_err(lost)?;
    writer.finish().map(drop).map_err(error)
}

impl Sink for CopySink<'_> {
    fn preparation(&self) -> Option<BatchHook> {
        let (extra, jsonb) = (self.job.extra, self.job.jsonb.clone());
        Some(Arc::new(move |batch| encode(batch, extra, &jsonb)))
    }

    fn write(&mut self, batch: Batch) -> Result<()> {
        self.batches += 1;
        if self.batches.is_multiple_of(BATCHES_PER_CONNECTION)
            && let Some(receiver) = self.receiver.take()
            && let Some(connection) = self.database.pool.try_take()
        {
            self.add_stream(connection, receiver.clone());
            if self.streams.len() < MAX_CONNECTIONS {
                self.receiver = Some(receiver);
            }
        }
        if !self.send(Some(batch.wire)) {
            return self.close().and(Err(abandoned()));
        }
        failpoint("stage.written")
    }

    fn finish(&mut self) -> Result<()> {
        for _ in 0..self.streams.len() {
            self.send(None);
        }
        self.close()
    }
}

impl Drop for CopySink<'_> {
    fn drop(&mut self) {
        let _ = self.close();
    }
}
