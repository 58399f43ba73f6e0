//! Makes senders take turns, so that any number of them need little memory and few threads.

use std::pin::pin;
use std::time::Duration;

use tokio::sync::Semaphore;
use tokio::time::timeout;

/// Receiving a file takes a thread and some megabytes, and more at once would be no faster.
const TURNS: usize = 8;
/// After this, a request goes on without its turn, so that slow senders keep no other waiting.
const LONGEST_TURN: Duration = Duration::from_secs(2);
/// The most requests that run at once, with or without a turn. The pages and the rest of the API
/// have the runtime's other threads.
const MAX_RUNNING: usize = 256;

pub struct Turns {
    turns: Semaphore,
    running: Semaphore,
}

impl Default for Turns {
    fn default() -> Self {
        Self {
            turns: Semaphore::new(TURNS),
            running: Semaphore::new(MAX_RUNNING),
        }
    }
}

impl Turns {
    /// Starts `work` once those who came earlier have started theirs, and a turn is free.
    pub async fn run<T>(&self, work: impl Future<Output = T>) -> T {
        let _running = self.running.acquire().await;
        let turn = self.turns.acquire().await;
        let mut work = pin!(work);
        if let Ok(result) = timeout(LONGEST_TURN, &mut work).await {
            return result;
        }
        drop(turn);
        work.await
    }
}
