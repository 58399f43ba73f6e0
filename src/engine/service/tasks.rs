//! The work of each of the service's tasks.

use std::cell::Cell;
use std::sync::Arc;
use std::time::{Duration, Instant};

use super::Service;
use super::scheduler::{Backoff, Task, TaskError};
use crate::config::Contract;
use crate::engine::commit::Committer;
use crate::engine::intake::delivery_records::DeliveryRecords;
use crate::engine::intake::pruning::Pruner;
use crate::engine::intake::renamed_feed::FeedRenamer;
use crate::engine::load::queue::{QueueObserver, QueueOptions};
use crate::engine::load::references::in_reference_order;
use crate::engine::monitor::alerts::Monitor;
use crate::engine::monitor::feed_runs::FeedRuns;
use crate::engine::monitor::outage::watch_database;
use crate::engine::processes::ProcessRunner;
use crate::engine::push::cleanup::remove_old_pushed_files;
use crate::engine::push::sender_inbox::SenderInbox;
use crate::engine::session::Session;
use crate::engine::worker::QueueWorker;
use crate::ledger::{LoadRecord, Queue};
use crate::model::{Load, Report, Result, Status, locked};
use crate::project::Runtime;

/// A queue with a backlog gives up its slot after this long, if another queue is waiting for one.
const TIME_SLICE: Duration = Duration::from_secs(5);

/// Watches the loads of one [`Task::LoadQueue`], and decides when the task should stop.
struct LoadTaskObserver<'a> {
    service: &'a Arc<Service>,
    session: &'a Session<'a>,
    queue: &'a Queue,
    started: Instant,
    has_failed: Cell<bool>,
    has_published: Cell<bool>,
}

impl QueueObserver for LoadTaskObserver<'_> {
    fn allows_next_load(&self) -> Result<bool> {
        let task = Task::LoadQueue(self.queue.clone());
        let must_yield = {
            let scheduler = locked(&self.service.scheduler);
            scheduler.is_stopping
                || (self.started.elapsed() > TIME_SLICE && scheduler.has_waiting_load(&task))
        };
        // The remaining loads must not use a contract that has been edited since the task started.
        let is_outdated = !std::ptr::eq(self.session.runtime, &*self.service.runtime());
        if must_yield || is_outdated {
            self.service.schedule([task], Backoff::Skip);
            return Ok(false);
        }
        if let Some(feed) = self.queue.feed()
            && ProcessRunner::new(self.session).must_run_before_next_load(feed)?
        {
            self.service
                .schedule([Task::RunProcesses], Backoff::Respect);
            return Ok(false);
        }
        Ok(true)
    }

    fn load_updated(&self, load: &Load) {
        if load.status == Status::Failed {
            self.has_failed.set(true);
        }
        if load.status == Status::Published {
            self.has_published.set(true);
        }
        if let Some(id) = load.id {
            (self.service.on_load_finished)(id);
        }
        if load.status.needs_attention() || load.status == Status::Failed {
            self.service.schedule([Task::Monitor], Backoff::Skip);
        }
    }
}

impl Service {
    pub(super) fn run_task(
        self: &Arc<Self>,
        task: &Task,
        runtime: &Runtime,
    ) -> Result<(), TaskError> {
        match task {
            Task::ScanSource(source) => self.scan_source(runtime, source),
            Task::LoadQueue(queue) => self.load_queue(runtime, queue),
            Task::Dispatch => Ok(self.dispatch(runtime)?),
            Task::WatchDatabase => Ok(self.send_outage_alerts(runtime)?),
            Task::RunProcesses => Ok(self.run_processes(runtime)?),
            Task::Monitor => monitor(runtime),
            Task::Maintenance => Ok(self.maintain(runtime)?),
        }
    }

    fn send_outage_alerts(&self, runtime: &Runtime) -> Result<()> {
        let outage = locked(&self.database_health).clone().and_then(Result::err);
        let send_errors = watch_database(runtime, outage.as_ref());
        send_errors.into_iter().next().map_or(Ok(()), Err)
    }

    fn run_processes(self: &Arc<Self>, runtime: &Runtime) -> Result<()> {
        let session = Session::open(runtime)?;
        let mut report = Report::default();
        FeedRenamer::new(&session).follow_renames()?;
        ProcessRunner::new(&session).run_ready(&mut report)?;
        if !report.processes.is_empty() {
            self.wake_dispatcher();
        }
        Ok(())
    }

    /// Runs the maintenance steps even if an earlier one fails, and returns the first error.
    fn maintain(self: &Arc<Self>, runtime: &Runtime) -> Result<()> {
        FeedRuns::new(&Session::open(runtime)?).register_feeds()?;
        let mut results = Vec::new();
        for inbox in SenderInbox::all(runtime) {
            results.push(
                inbox
                    .lock()
                    .and_then(|_lock| inbox.archive_new_files(runtime)),
            );
        }
        self.wake_dispatcher();
        // Another program may have changed a table that a held load refers to.
        self.schedule_feeds(runtime, |feed| feed.spec.references().next().is_some());
        let recorded = DeliveryRecords::new(&Session::open(runtime)?).write_delivery_records();
        results.push(recorded.and_then(|()| remove_old_pushed_files(runtime)));
        let session = Session::open(runtime)?;
        results.push(session.archive.remove_temporary_files());
        results.push(Pruner::new(&session).prune().map(drop));
        results.into_iter().collect()
    }

    /// Schedules the queues that have work, then the processes and the monitor. Its query is also
    /// the service's check of the database.
    fn dispatch(self: &Arc<Self>, runtime: &Runtime) -> Result<()> {
        let queues = Session::open(runtime).and_then(|Session { ledger, .. }| {
            let mut queues = ledger.unfinished_queues()?;
            queues.extend(ledger.queues_to_clean_up()?);
            Ok(queues)
        });
        let health = queues.as_ref().map(drop).map_err(Clone::clone);
        let previous_health = locked(&self.database_health).replace(health);
        if previous_health.as_ref().map(Result::is_ok) != Some(queues.is_ok()) {
            self.schedule([Task::WatchDatabase], Backoff::Skip);
        } else if locked(&self.scheduler).has_failed(&Task::WatchDatabase) {
            self.schedule([Task::WatchDatabase], Backoff::Respect);
        }
        let mut tasks: Vec<_> = queues?.into_iter().map(Task::LoadQueue).collect();
        if matches!(previous_health, Some(Err(_))) {
            self.retry_all_feeds(runtime);
        }
        if !runtime.config.processes.is_empty() {
            tasks.push(Task::RunProcesses);
        }
        tasks.push(Task::Monitor);
        self.schedule(tasks, Backoff::Respect);
        Ok(())
    }

    /// Ends every task's backoff, and schedules the queue of each enabled feed.
    pub(super) fn retry_all_feeds(self: &Arc<Self>, runtime: &Runtime) {
        locked(&self.scheduler).reset_backoff();
        self.schedule_feeds(runtime, |_| true);
    }

    fn schedule_feeds(self: &Arc<Self>, runtime: &Runtime, is_wanted: impl Fn(&Contract) -> bool) {
        let feeds = runtime.config.enabled().filter(|feed| is_wanted(feed));
        let queues = feeds.map(|contract| Queue::of_feed(contract.name()));
        self.schedule(queues.map(Task::LoadQueue), Backoff::Skip);
    }

    /// Schedules the feeds that this one refers to and that have untried loads. Returns whether
    /// there are any, which it should then wait for.
    fn schedule_referred_feeds(
        self: &Arc<Self>,
        session: &Session,
        contract: &Contract,
    ) -> Result<bool> {
        let feeds: Vec<_> = session.runtime.config.enabled().collect();
        let groups = in_reference_order(&feeds);
        let is_earlier =
            |group: &&Vec<&Contract>| group.iter().all(|it| it.name() != contract.name());
        let mut must_wait = false;
        for feed in groups.iter().take_while(is_earlier).flatten() {
            let queue = Queue::of_feed(feed.name());
            let is_untried =
                |it: &LoadRecord| it.load.status == Status::Pending && it.load.reason.is_none();
            if contract.refers_to(feed) && session.ledger.open_loads(&queue)?.iter().any(is_untried)
            {
                self.schedule([Task::LoadQueue(queue)], Backoff::Respect);
                must_wait = true;
            }
        }
        Ok(must_wait)
    }

    fn load_queue(self: &Arc<Self>, runtime: &Runtime, queue: &Queue) -> Result<(), TaskError> {
        let session = Session::open(runtime)?;
        let contract = match queue.feed().map(|feed| runtime.config.contract(feed)) {
            None => None,
            Some(Ok(contract)) if contract.is_enabled() => Some(contract),
            Some(_) => return Ok(Committer::new(&session).clean_up_if_free(queue)?),
        };
        if let Some(contract) = contract
            && self.schedule_referred_feeds(&session, contract)?
        {
            return Ok(());
        }
        // If another worker has the queue, the next dispatch finds whatever that worker leaves.
        let Some(lock) = session.ledger.lock_queue_if_free(queue)? else {
            return Ok(());
        };
        if contract.is_some_and(|contract| contract.spec.in_order()) {
            DeliveryRecords::new(&session).read_delivery_records()?;
        }
        let observer = LoadTaskObserver {
            service: self,
            session: &session,
            queue,
            started: Instant::now(),
            has_failed: Cell::new(false),
            has_published: Cell::new(false),
        };
        let options = QueueOptions {
            contract,
            retry: true,
            observer: Some(&observer),
            ..QueueOptions::default()
        };
        QueueWorker::new(&session).work(queue, &*lock, options, &mut Report::default())?;
        if let Some(contract) = contract {
            self.rescan_after_load(contract);
            if observer.has_published.get() {
                self.schedule_feeds(runtime, |feed| feed.refers_to(contract));
            }
        }
        if !runtime.config.processes.is_empty() {
            self.schedule([Task::RunProcesses], Backoff::Respect);
        }
        if observer.has_failed.get() {
            return Err(TaskError::Traced);
        }
        Ok(())
    }
}

/// Compares the archive's delivery records with the ledger, and sends the alerts that are due.
fn monitor(runtime: &Runtime) -> Result<(), TaskError> {
    let session = Session::open(runtime)?;
    let mut report = Report::default();
    let compared = DeliveryRecords::new(&session).read_delivery_records();
    Monitor::new(&session).review_and_alert(&mut report)?;
    compared?;
    if !report.unsent.is_empty() {
        return Err(TaskError::Traced);
    }
    Ok(())
}
