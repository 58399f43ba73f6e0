//! Runs another program, with a limit on its time.

use std::io::{Read, Seek, SeekFrom, Write};
use std::path::Path;
use std::process::Command;
use std::time::{Duration, Instant};

use process_wrap::std::CommandWrap;

use crate::model::{Error, Result};

/// Of more output than this, the end is kept.
const OUTPUT_BYTES: u64 = 64 << 10;

pub struct Call<'a> {
    /// The program, and then its arguments.
    pub command: &'a [String],
    pub folder: &'a Path,
    pub variables: &'a [(&'a str, String)],
    pub input: &'a str,
    pub timeout: Duration,
}

impl Call<'_> {
    /// Leaves what it wrote, to either stream, in `output`. `wanted` is asked often whether to go on.
    pub fn run(&self, output: &mut String, wanted: &mut dyn FnMut() -> bool) -> Result<()> {
        let (program, arguments) =
            self.command.split_first().ok_or_else(|| Error::config("the command is empty"))?;
        // Files, since a pipe would keep this waiting for whatever the program leaves running.
        let (mut input, mut written) = (tempfile::tempfile()?, tempfile::tempfile()?);
        input.write_all(self.input.as_bytes()).and_then(|()| input.rewind())?;
        let mut command = Command::new(program);
        command.args(arguments).current_dir(self.folder).envs(self.variables.iter().cloned());
        command.stdin(input).stdout(written.try_clone()?).stderr(written.try_clone()?);
        let mut command = CommandWrap::from(command);
        #[cfg(unix)]
        command.wrap(process_wrap::std::ProcessGroup::leader());
        #[cfg(windows)]
        command.wrap(process_wrap::std::JobObject);
        let mut child = command
            .spawn()
            .map_err(|error| Error::failed(format!("cannot start {program}: {error}")))?;
        let began = Instant::now();
        let ended = loop {
            match child.try_wait()? {
                Some(status) if status.success() => break Ok(()),
                Some(status) => break Err(format!("{program} ended with {status}")),
                None if began.elapsed() < self.timeout && wanted() => std::thread::sleep(
                    (began.elapsed() / 8)
                        .clamp(Duration::from_millis(1), Duration::from_millis(100)),
                ),
                None => {
                    child.kill()?;
                    let timeout = format!(
                        "ran past its timeout of {:#}",
                        jiff::SignedDuration::try_from(self.timeout).unwrap_or_default()
                    );
                    break Err(format!(
                        "{program} {}",
                        if began.elapsed() < self.timeout { "was stopped" } else { &timeout }
                    ));
                }
            }
        };
        let mut bytes = Vec::new();
        written.seek(SeekFrom::Start(written.metadata()?.len().saturating_sub(OUTPUT_BYTES)))?;
        written.take(OUTPUT_BYTES).read_to_end(&mut bytes)?;
        String::from_utf8_lossy(&bytes).trim().clone_into(output);
        let last = output
            .lines()
            .last()
            .map(|line| format!(": {}", crate::model::wording::shortened(line, 2000)));
        ended.map_err(|how| Error::failed(how + &last.unwrap_or_default()))
    }
}
