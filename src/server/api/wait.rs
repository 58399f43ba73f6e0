//! Starts the loads of a pushed file, and waits for their outcome.

use std::collections::HashSet;
use std::sync::Arc;
use std::time::Duration;

use tokio::time::{Instant, timeout_at};

use crate::engine::push::{PushResult, RequestError};
use crate::engine::query::Queries;
use crate::model::protocol::PushResponse;
use crate::model::{Load, Result, Status};
use crate::project::Runtime;
use crate::server::Server;

/// How often to read the ledger. If another process loads the file, only the ledger shows it.
const POLL_INTERVAL: Duration = Duration::from_secs(2);
/// How long to wait for the retry of a load that had already failed.
const RETRY_WAIT: Duration = Duration::from_secs(10);

impl Server {
    /// Starts the loads that `receive` records, and waits at most `max_wait` for them to finish.
    pub(super) async fn receive_and_wait(
        self: &Arc<Self>,
        max_wait: Duration,
        receive: impl FnOnce(&Runtime) -> Result<PushResult, RequestError> + Send + 'static,
    ) -> Result<PushResponse, RequestError> {
        let (pushed, mut finished_loads) = self
            .in_turn(|server, runtime| {
                let pushed = receive(runtime)?;
                let finished_loads = server.finished_loads.subscribe();
                server.service.load_pushed(&pushed);
                Ok((pushed, finished_loads))
            })
            .await?;
        let ids: Vec<_> = pushed.loads.iter().map(|(_, id)| *id).collect();
        let started = Instant::now();
        let mut announced = HashSet::new();
        loop {
            let wanted = ids.clone();
            let loads: Vec<Load> = self
                .in_turn(move |_, runtime| {
                    let loads = wanted.iter().map(|id| Queries::open(runtime)?.show(*id));
                    Ok(loads.collect::<Result<_>>()?)
                })
                .await?;
            let has_finished = |load: &Load| match load.status {
                Status::Pending => load.reason.is_some(),
                Status::Failed => {
                    load.id.is_some_and(|id| announced.contains(&id))
                        || started.elapsed() > RETRY_WAIT
                }
                _ => true,
            };
            if loads.iter().all(has_finished)
                || started.elapsed() >= max_wait
                || self.stopping.is_cancelled()
            {
                return Ok(PushResponse {
                    loads,
                    waiting: pushed.waiting,
                    errors: Vec::new(),
                });
            }
            let remaining = max_wait.saturating_sub(started.elapsed());
            let next_poll = Instant::now() + POLL_INTERVAL.min(remaining);
            while let Ok(Ok(id)) = timeout_at(next_poll, finished_loads.recv()).await {
                if ids.contains(&id) {
                    announced.insert(id);
                    break;
                }
            }
        }
    }
}
