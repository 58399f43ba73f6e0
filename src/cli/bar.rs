//! The progress bar, drawn only on a terminal.

use indicatif::{ProgressBar, ProgressStyle};

use crate::Project;
use crate::engine::{Progress, Step};
use crate::model::wording::printable;

const TEMPLATE: &str =
    "{wide_msg} {bar:24} {percent:>3}% {decimal_bytes_per_sec:>12} {eta:>3} left";

pub struct Bar(ProgressBar);

impl Bar {
    pub fn attach(project: &mut Project, quiet: bool) -> Self {
        let bar = if quiet { ProgressBar::hidden() } else { ProgressBar::no_length() };
        bar.set_style(
            ProgressStyle::with_template(TEMPLATE).unwrap_or_else(|_| ProgressStyle::default_bar()),
        );
        if !bar.is_hidden() {
            let bar = bar.clone();
            project.progress = Progress::new(move |Step { label, done, total }| {
                let label = printable(label);
                if done < bar.position() || bar.message() != label {
                    bar.reset();
                    bar.set_length(total);
                    bar.set_message(label);
                }
                bar.set_position(done);
            });
        }
        Self(bar)
    }

    pub fn clear(&self) {
        self.0.finish_and_clear();
    }
}

impl Drop for Bar {
    fn drop(&mut self) {
        self.clear();
    }
}
