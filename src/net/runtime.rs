//! The async runtime that all network code shares, and the signal handler that runs on it.

use std::sync::LazyLock;

use tokio::runtime::Runtime;

use crate::model::Result;

static RUNTIME: LazyLock<Runtime> = LazyLock::new(|| {
    let runtime = tokio::runtime::Builder::new_multi_thread()
        .worker_threads(2)
        // Each SFTP session keeps one. The server's own limit on connections bounds them.
        .max_blocking_threads(1 << 16)
        .enable_all()
        .build();
    runtime.expect("the system has no room for two threads")
});

pub fn block_on<F: Future>(future: F) -> F::Output {
    RUNTIME.block_on(future)
}

/// Calls `stop` at the first Ctrl-C or SIGTERM. A second signal ends the process.
pub fn on_signal(stop: impl FnOnce() + Send + 'static) -> Result<()> {
    let _context = RUNTIME.enter();
    #[cfg(unix)]
    let (mut interrupt, mut terminate) = {
        use tokio::signal::unix::{SignalKind, signal};
        (
            signal(SignalKind::interrupt())?,
            signal(SignalKind::terminate())?,
        )
    };
    #[cfg(windows)]
    let (mut interrupt, mut terminate) = (
        tokio::signal::windows::ctrl_c()?,
        tokio::signal::windows::ctrl_close()?,
    );
    RUNTIME.spawn(async move {
        tokio::select! { _ = interrupt.recv() => {}, _ = terminate.recv() => {} }
        stop();
        tokio::select! { _ = interrupt.recv() => {}, _ = terminate.recv() => {} }
        std::process::exit(1);
    });
    Ok(())
}
