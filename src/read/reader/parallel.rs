//! Works on a stream's items on several threads, and hands the results over in order.

use std::ops::ControlFlow;
use std::sync::{LazyLock, Mutex};

use crossbeam_channel::bounded;

use crate::model::Result;

/// Past a few parsers the destination is the limit, and more only cost memory.
static WORKERS: LazyLock<usize> = LazyLock::new(|| {
    std::thread::available_parallelism()
        .map_or(1, usize::from)
        .min(6)
});

/// Calls `take` on this thread with what `work` makes of each item, until it breaks.
/// Only a few items are in memory at once. A `small` stream is not worth a thread.
pub fn map_in_order<T, U: Send>(
    items: impl Iterator<Item = Result<T>> + Send,
    small: bool,
    work: impl Fn(T) -> Result<U> + Sync,
    mut take: impl FnMut(U) -> Result<ControlFlow<()>>,
) -> Result<ControlFlow<()>> {
    let mut drain = |results: &mut dyn Iterator<Item = Result<U>>| {
        for result in results {
            if take(result?)?.is_break() {
                return Ok(ControlFlow::Break(()));
            }
        }
        Ok(ControlFlow::Continue(()))
    };
    if small {
        return drain(&mut items.map(|item| work(item?)));
    }
    let items = Mutex::new(items);
    std::thread::scope(|scope| {
        let (queue, slots) = bounded(*WORKERS * 2 + 1);
        for _ in 0..*WORKERS {
            let queue = queue.clone();
            let items = &items;
            let work = &work;
            // Each worker reads its own next item, which is then already in its core's cache.
            scope.spawn(move || {
                while let Ok(mut items) = items.lock() {
                    let Some(item) = items.next() else { break };
                    let (result, slot) = bounded(1);
                    if queue.send(slot).is_err() {
                        break;
                    }
                    drop(items);
                    let _ = result.send(item.and_then(work));
                }
            });
        }
        drop(queue);
        // A slot stays empty only if its worker panicked, which the scope passes on.
        drain(&mut slots.into_iter().map_while(|slot| slot.recv().ok()))
    })
}
