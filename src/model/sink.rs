//! The interface through which the reader hands batches to a destination.

use std::sync::Arc;

use super::{Batch, Result};

/// Work that runs on each batch on the parsing threads, so that the sink's thread need not do it.
pub type BatchHook = Arc<dyn Fn(&mut Batch) + Send + Sync>;

/// Takes the batches of one load, in order.
pub trait Sink {
    fn preparation(&self) -> Option<BatchHook> {
        None
    }

    fn write(&mut self, batch: Batch) -> Result<()>;

    /// Marks the end of the rows. A sink that is dropped before this keeps none of them.
    fn finish(&mut self) -> Result<()> {
        Ok(())
    }
}

/// A sink with an extra hook, which sees each batch first, on the parsing threads and in any order.
pub struct HookedSink<'a> {
    pub tap: Option<BatchHook>,
    pub sink: &'a mut dyn Sink,
}

impl Sink for HookedSink<'_> {
    fn preparation(&self) -> Option<BatchHook> {
        match (self.tap.clone(), self.sink.preparation()) {
            (Some(tap), Some(prepare)) => Some(Arc::new(move |batch| {
                tap(batch);
                prepare(batch);
            })),
            (tap, prepare) => tap.or(prepare),
        }
    }

    fn write(&mut self, batch: Batch) -> Result<()> {
        self.sink.write(batch)
    }

    fn finish(&mut self) -> Result<()> {
        self.sink.finish()
    }
}

/// Discards the rows, for a read that only counts them.
impl Sink for () {
    fn write(&mut self, _: Batch) -> Result<()> {
        Ok(())
    }
}

/// Keeps the rows in memory.
impl Sink for &mut Vec<Batch> {
    fn write(&mut self, batch: Batch) -> Result<()> {
        self.push(batch);
        Ok(())
    }
}
