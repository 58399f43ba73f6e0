//! Whether a process is ready, and if not, what it waits for.

use crate::config::{Process, Readiness};
use crate::engine::Project;
use crate::ledger::{Inputs, Ledger, RunStatus};
use crate::model::Result;

pub enum Standing {
    Ready,
    /// Or its worker has died.
    Running,
    /// For these inputs.
    Waiting(Vec<String>),
    /// It is not run again until it has new input or a new recipe, or is asked for.
    Failed(String),
    /// By this process, which has failed.
    Blocked(String),
}

/// Also gives what a run would be for, if it started now.
pub fn standing(
    project: &Project,
    ledger: &Ledger,
    process: &Process,
) -> Result<(Standing, Inputs)> {
    let (recipe, seen) = (&process.recipe, ledger.seen_by(&process.name)?);
    let (mut inputs, mut lacking) =
        (Inputs { seen: seen.clone(), load_ids: Vec::new() }, Vec::new());
    for name in recipe.after.iter() {
        let (before, mut last) = (seen.get(name).copied().unwrap_or(0), None);
        if project.processes.contains_key(name) {
            for run in ledger.successes(name, before)? {
                // What it has consumed, this one consumes through it.
                inputs.seen.extend(
                    run.inputs.seen.into_iter().filter(|(far, _)| !recipe.after.contains(far)),
                );
                inputs.load_ids.extend(run.inputs.load_ids);
                last = Some(run.id);
            }
        } else {
            for (order, load, published) in
                ledger.verdicts(name, before, recipe.wait == Readiness::Settled)?
            {
                inputs.load_ids.extend(published.then_some(load));
                last = Some(order);
            }
        }
        match last {
            Some(last) => drop(inputs.seen.insert(name.clone(), last)),
            None => lacking.push(name.clone()),
        }
    }
    inputs.load_ids.sort_unstable();
    inputs.load_ids.dedup();

    let has_enough =
        lacking.len() < recipe.after.len() && (recipe.wait == Readiness::Any || lacking.is_empty());
    let mut blocker = None;
    for name in process
        .upstream(&project.processes)
        .into_iter()
        .filter(|name| project.processes.contains_key(*name))
    {
        blocker = blocker.or(ledger.last_run(name)?.filter(|run| run.status == RunStatus::Failed));
    }
    let standing = match (ledger.last_run(&process.name)?, blocker) {
        (Some(run), _) if run.status == RunStatus::Running => Standing::Running,
        (Some(run), _)
            if run.status == RunStatus::Failed
                && (!has_enough
                    || (run.inputs.seen == inputs.seen && run.recipe == process.hash)) =>
        {
            Standing::Failed(run.reason.unwrap_or_default())
        }
        (_, Some(failed)) => Standing::Blocked(failed.process),
        _ if has_enough => Standing::Ready,
        _ => Standing::Waiting(lacking),
    };
    Ok((standing, inputs))
}
