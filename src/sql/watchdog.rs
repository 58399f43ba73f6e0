//! Stops a user's statement that runs past its timeout.

use std::time::Duration;

/// How long to wait before interrupting again. An interrupt between two statements is lost.
const REPEAT: Duration = Duration::from_millis(10);

/// Runs `work`. From `timeout` on, another thread calls `interrupt` until `work` has returned.
pub fn with_timeout<T>(
    timeout: Option<Duration>,
    interrupt: impl Fn() + Send,
    work: impl FnOnce() -> T,
) -> T {
    let (done, watched) = crossbeam_channel::bounded::<()>(0);
    std::thread::scope(|scope| {
        if let Some(mut wait) = timeout {
            scope.spawn(move || {
                while watched
                    .recv_timeout(wait)
                    .is_err_and(|error| error.is_timeout())
                {
                    interrupt();
                    wait = REPEAT;
                }
            });
        }
        let _done = done;
        work()
    })
}
