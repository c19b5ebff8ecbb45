//! Dense and sparse matrices as tables.

use std::fmt;

use arrow_array::ArrayRef;
use arrow_buffer::ScalarBuffer;
use ndarray::{ArrayBase, ArrayView2, Ix2};
use outgrow_input::{Csr, Element, MatrixColumns, Source};

use crate::{Data, Job, Result};

/// The type of a [`Matrix`]'s cells: `f32` or `f64`. NaN is missing.
pub trait Float: Element {}

impl Float for f32 {}
impl Float for f64 {}

type Open<'a> = Box<dyn FnOnce(MatrixColumns, &Job) -> Result<Source> + 'a>;

/// A matrix with a row for each example, on its way to being [`Data`].
///
/// ```
/// use std::sync::Arc;
///
/// use outgrow::arrow_array::Float64Array;
/// use outgrow::ndarray::Array2;
/// use outgrow::{Job, Matrix, Trainer};
///
/// let job = Job::builder().build()?;
/// let cells = Array2::from_shape_fn((1000, 2), |(row, column)| (row >> column) as f32);
/// let labels = Float64Array::from_iter_values((0..1000).map(|row| f64::from(row).sqrt()));
/// let data = Matrix::view(cells.view()).column("y", Arc::new(labels)).into_data(&job)?;
/// let model = Trainer::new("y").train(data, &job)?.model;
/// assert!((model.predict_array(cells.view())?[[900, 0]] - 30.0).abs() < 0.5);
/// # Ok::<(), outgrow::Error>(())
/// ```
#[must_use]
pub struct Matrix<'a> {
    open: Open<'a>,
    columns: MatrixColumns,
}

impl<'a> Matrix<'a> {
    /// An owned or shared array, in any layout. Nothing is copied.
    pub fn array<S>(array: ArrayBase<S, Ix2>) -> Self
    where
        S: ndarray::Data<Elem: Float> + Send + Sync + 'static,
    {
        Self::new(Box::new(|columns, _| Ok(Source::from_array(array, columns))))
    }

    /// A borrowed array. It is copied to the scratch folder.
    pub fn view<T: Float>(view: ArrayView2<'a, T>) -> Self {
        Self::new(Box::new(move |columns, job| Source::from_view(view, columns, &job.inner)))
    }

    /// Compressed sparse rows, as SciPy's `indptr`, `indices` and `data`. An absent entry is 0.
    /// Each is a `Vec` or the values of an Arrow array, and none is copied.
    pub fn sparse<T: Float>(
        width: usize,
        row_starts: impl Into<ScalarBuffer<u64>>,
        columns: impl Into<ScalarBuffer<u32>>,
        values: impl Into<ScalarBuffer<T>>,
    ) -> Self {
        let (row_starts, columns, values) = (row_starts.into(), columns.into(), values.into());
        let matrix = Csr { width, row_starts, columns, values };
        Self::new(Box::new(|columns, _| Ok(Source::from_csr(matrix, columns))))
    }

    fn new(open: Open<'a>) -> Self {
        Self { open, columns: MatrixColumns::default() }
    }

    /// Names the matrix's columns, which are otherwise `f0`, `f1` and so on.
    pub fn names<S: Into<String>>(mut self, names: impl IntoIterator<Item = S>) -> Self {
        self.columns.names = names.into_iter().map(Into::into).collect();
        self
    }

    /// Adds a column beside the matrix, such as the label or the weight.
    pub fn column(mut self, name: impl Into<String>, values: ArrayRef) -> Self {
        self.columns.beside.push((name.into(), values));
        self
    }

    /// The table of the matrix and the columns beside it.
    pub fn into_data(self, job: &Job) -> Result<Data> {
        Ok(Data::from_sources(vec![(self.open)(self.columns, job)?]))
    }
}

impl fmt::Debug for Matrix<'_> {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_struct("Matrix").field("names", &self.columns.names).finish_non_exhaustive()
    }
}
