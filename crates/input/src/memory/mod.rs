//! Sources that the calling program supplies: batches, dense arrays and sparse matrices.

mod csr;
mod matrix;

use std::error::Error as StdError;

use arrow_array::{RecordBatch, RecordBatchIterator, RecordBatchReader};
use arrow_schema::ArrowError;
use ndarray::{ArrayBase, ArrayView2, Data, Ix2};
use outgrow_runtime::{Error, Job, Result};

pub use self::csr::Csr;
pub use self::matrix::{Element, MatrixColumns};
use crate::sources::{self, Deferred};
use crate::typed::{ipc, stream};
use crate::{Source, typed};

type Cause = Box<dyn StdError + Send + Sync>;

impl Source {
    /// An Arrow batch reader. It is read once, and copied to scratch.
    pub fn from_reader(reader: impl RecordBatchReader + Send + 'static) -> Self {
        Self::Batches(Box::new(reader))
    }

    /// Batches that can be read only once, and so are copied to scratch. There must be at least
    /// one, and all must have the columns of the first.
    pub fn from_batches<I, E>(batches: I) -> Self
    where
        I: IntoIterator<Item = Result<RecordBatch, E>, IntoIter: Send + 'static>,
        E: Into<Cause>,
    {
        let batches = batches.into_iter();
        Deferred::source(|job| sources::spilled_part(ipc::spill(reader_of(batches)?, job)?, job))
    }

    /// Batches that `replay` gives anew, and alike, each time it is called. Nothing is copied.
    pub fn from_replay<I, E>(replay: impl Fn() -> I + Send + Sync + 'static) -> Self
    where
        I: IntoIterator<Item = Result<RecordBatch, E>, IntoIter: Send + 'static>,
        E: Into<Cause>,
    {
        Self::Replay(Box::new(move || reader_of(replay().into_iter())))
    }

    /// An owned or shared array with a row for each example, in any layout. Nothing is copied.
    pub fn from_array<S>(array: ArrayBase<S, Ix2>, columns: MatrixColumns) -> Self
    where
        S: Data<Elem: Element> + Send + Sync + 'static,
    {
        Deferred::source(|job| matrix::open(Box::new(array), columns, job))
    }

    /// A borrowed array with a row for each example. It is copied to scratch at once.
    pub fn from_view<T: Element>(
        view: ArrayView2<'_, T>,
        columns: MatrixColumns,
        job: &Job,
    ) -> Result<Self> {
        let file = matrix::spill(view, columns, job)?;
        Ok(Deferred::source(|job| sources::spilled_part(file, job)))
    }

    /// A sparse matrix with a row for each example. An absent entry is 0. Nothing is copied.
    pub fn from_csr<T: Element>(matrix: Csr<T>, columns: MatrixColumns) -> Self {
        Deferred::source(|job| matrix::open(Box::new(matrix.checked()?), columns, job))
    }
}

/// A reader with the schema of the first of `batches`.
fn reader_of<E: Into<Cause>>(
    batches: impl Iterator<Item = Result<RecordBatch, E>> + Send + 'static,
) -> Result<Box<dyn RecordBatchReader + Send>> {
    let mut batches = batches.map(|batch| batch.map_err(|e| ArrowError::ExternalError(e.into())));
    let first = batches.next().ok_or_else(|| Error::input("the input has no batches"))?;
    let first = first.map_err(|cause| typed::unreadable(stream::NAME, cause))?;
    let schema = first.schema();
    Ok(Box::new(RecordBatchIterator::new(std::iter::once(Ok(first)).chain(batches), schema)))
}
