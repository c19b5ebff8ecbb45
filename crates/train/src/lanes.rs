//! Spreads numbered tasks over a fixed set of workers, each with buffers of its own.

use std::ops::Range;
use std::sync::atomic::{AtomicUsize, Ordering};

use outgrow_runtime::{Job, Result};
use rayon::prelude::*;

/// Runs `work` once for each task. Workers take tasks in rising order, which keeps reads
/// sequential; which worker gets a task varies, so results must not depend on that.
pub(crate) fn spread<Lane: Send>(
    lanes: &mut [Lane],
    tasks: Range<usize>,
    job: &Job,
    work: impl Fn(&mut Lane, usize) -> Result<()> + Sync,
) -> Result<()> {
    run(lanes, tasks, 0, job, |lane, task, _| work(lane, task))
}

/// As [`spread`], but `work` is also told the task that its worker will get next. The last few
/// are not promised, so that the workers end together.
pub(crate) fn spread_looking_ahead<Lane: Send>(
    lanes: &mut [Lane],
    tasks: Range<usize>,
    job: &Job,
    work: impl Fn(&mut Lane, usize, Option<usize>) -> Result<()> + Sync,
) -> Result<()> {
    let promised_end = tasks.end.saturating_sub(3 * (lanes.len() - 1));
    run(lanes, tasks, promised_end, job, work)
}

fn run<Lane: Send>(
    lanes: &mut [Lane],
    tasks: Range<usize>,
    promised_end: usize,
    job: &Job,
    work: impl Fn(&mut Lane, usize, Option<usize>) -> Result<()> + Sync,
) -> Result<()> {
    let next = AtomicUsize::new(tasks.start);
    let claim = || Some(next.fetch_add(1, Ordering::Relaxed)).filter(|task| *task < tasks.end);
    let drain = |lane: &mut Lane| {
        let mut promised = None;
        while let Some(task) = promised.or_else(claim) {
            promised = (task < promised_end).then(claim).flatten();
            if let Err(error) = job.check_cancelled().and_then(|()| work(lane, task, promised)) {
                next.store(tasks.end, Ordering::Relaxed);
                return Err(error);
            }
        }
        Ok(())
    };
    match &mut *lanes {
        [first, rest @ ..] if rest.is_empty() || tasks.len() <= 1 => drain(first),
        _ => job.install(|| lanes.par_iter_mut().with_max_len(1).try_for_each(drain)),
    }
}

/// As [`spread`], with a worker for each of the job's threads. Returns the workers.
pub(crate) fn spread_new<Lane: Send>(
    new_lane: impl FnMut() -> Lane,
    tasks: Range<usize>,
    job: &Job,
    work: impl Fn(&mut Lane, usize) -> Result<()> + Sync,
) -> Result<Vec<Lane>> {
    let count = job.threads().min(tasks.len()).max(1);
    let mut lanes: Vec<Lane> = std::iter::repeat_with(new_lane).take(count).collect();
    spread(&mut lanes, tasks, job, work)?;
    Ok(lanes)
}

/// Locks a mutex. A panic elsewhere is already on its way up, so poison adds nothing.
pub(crate) fn lock<T>(mutex: &std::sync::Mutex<T>) -> std::sync::MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(std::sync::PoisonError::into_inner)
}
