//! The resources of a job.

use std::fmt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use outgrow_runtime::{self as runtime, JobOptions, MIB, format_size};

use crate::{Cancel, Collective, Error, ErrorKind, Event, Model, Result, Usage};

/// The runtime starts no job in less.
const LEAST_MEMORY: u64 = 32 * MIB;

/// A memory budget, threads and a scratch folder, for any number of calls one after the other.
///
/// In a process that does other work, the budget bounds what outgrow adds.
///
/// ```
/// use outgrow::{Cancel, Event, Job};
///
/// let cancel = Cancel::new();
/// let job = Job::builder()
///     .memory(128 << 20)
///     .threads(2)
///     .cancel(cancel.clone())
///     .observer(|event| {
///         if let Event::Warning(text) = event {
///             eprintln!("{text}");
///         }
///     })
///     .build()?;
/// assert_eq!(job.usage().threads, 2);
/// # Ok::<(), outgrow::Error>(())
/// ```
#[derive(Clone)]
pub struct Job {
    pub(crate) inner: runtime::Job,
    /// What was asked for, which can be less than the runtime was given.
    memory: u64,
    threads: Option<usize>,
    pub(crate) scratch: Option<PathBuf>,
}

/// The settings of a [`Job`]. What is unset follows the machine or its container.
#[derive(Clone, Default)]
#[must_use]
pub struct JobBuilder(JobOptions);

impl JobBuilder {
    /// The budget in bytes. The default is half of the memory.
    pub fn memory(mut self, bytes: u64) -> Self {
        self.0.memory = Some(bytes);
        self
    }

    /// The most threads to use. A small budget runs fewer.
    pub fn threads(mut self, threads: usize) -> Self {
        self.0.threads = Some(threads);
        self
    }

    /// The folder for temporary files, which should be on a disk.
    pub fn scratch(mut self, folder: impl Into<PathBuf>) -> Self {
        self.0.scratch = Some(folder.into());
        self
    }

    /// Receives progress, notes and warnings, from any of the job's threads.
    pub fn observer(mut self, observer: impl Fn(Event<'_>) + Send + Sync + 'static) -> Self {
        self.0.observer = Some(Arc::new(observer));
        self
    }

    /// A switch that stops the job.
    pub fn cancel(mut self, cancel: Cancel) -> Self {
        self.0.cancel = cancel;
        self
    }

    /// Starts the threads.
    pub fn build(self) -> Result<Job> {
        let JobOptions { memory, threads, scratch, .. } = self.0.clone();
        // A budget that is too small for anything is refused by the call that knows what it needs.
        let at_least = memory.map(|bytes| bytes.max(LEAST_MEMORY));
        let inner = runtime::Job::new(JobOptions { memory: at_least, ..self.0 })?;
        Ok(Job { memory: memory.unwrap_or(inner.budget().limit()), inner, threads, scratch })
    }
}

impl Job {
    /// A builder with nothing set.
    pub fn builder() -> JobBuilder {
        JobBuilder::default()
    }

    /// What the job has taken so far.
    pub fn usage(&self) -> Usage {
        self.inner.usage()
    }

    /// As [`Model::load`], but refuses a model that does not fit in the budget.
    pub fn load_model(&self, path: impl AsRef<Path>) -> Result<Model> {
        Model::load_within(path.as_ref(), Some(self.inner.budget()))
    }

    /// This job as one of the ranks of `collective`.
    pub(crate) fn among(&self, collective: Arc<dyn Collective>) -> Result<Self> {
        Ok(Self { inner: self.inner.among(collective)?, ..self.clone() })
    }

    /// Refuses, naming the smallest budget that would do, unless `needed(threads)` bytes are free.
    pub(crate) fn require(&self, purpose: &str, needed: impl Fn(usize) -> u64) -> Result<()> {
        let fits = needed(self.inner.threads()) <= self.inner.budget().available();
        if fits && self.memory >= LEAST_MEMORY {
            return Ok(());
        }
        let message = format!(
            "--memory {} is too small for {purpose}; give at least --memory {}MiB",
            format_size(self.memory).replace(' ', ""),
            self.smallest_budget(self.memory, self.held()?, needed)? / MIB
        );
        Err(Error::new(ErrorKind::Budget, message))
    }

    /// The smallest budget from `start` up that leaves `needed(threads)` bytes beside `held`.
    /// A larger budget runs more threads, which need more in turn.
    pub(crate) fn smallest_budget(
        &self,
        start: u64,
        held: u64,
        needed: impl Fn(usize) -> u64,
    ) -> Result<u64> {
        let mut memory = start.max(LEAST_MEMORY).next_multiple_of(MIB);
        loop {
            let trial = self.idle_twin(memory)?;
            let needed = held.saturating_add(needed(trial.threads()));
            match needed.saturating_sub(trial.budget().available()) {
                0 => return Ok(memory),
                short if short >= 1 << 60 => return Ok(short),
                short => memory += short.next_multiple_of(MIB),
            }
        }
    }

    /// What is reserved besides the job's own overhead.
    pub(crate) fn held(&self) -> Result<u64> {
        let budget = self.inner.budget();
        Ok(self.idle_twin(budget.limit())?.budget().available() - budget.available())
    }

    fn idle_twin(&self, memory: u64) -> Result<runtime::Job> {
        let (memory, scratch) = (Some(memory), Some(self.inner.scratch_path().to_owned()));
        runtime::Job::new(JobOptions { memory, threads: self.threads, scratch, ..<_>::default() })
    }
}

impl fmt::Debug for Job {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut job = formatter.debug_struct("Job");
        job.field("memory", &self.memory).field("threads", &self.inner.threads());
        job.finish_non_exhaustive()
    }
}
