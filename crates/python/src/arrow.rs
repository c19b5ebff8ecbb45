//! Batches in and out through the Arrow C stream interface, which shares their buffers.

use std::ffi::CStr;

use arrow_array::ffi_stream::{FFI_ArrowArrayStream, RecordBatchStreamReader};
use arrow_array::{ArrayRef, RecordBatch, RecordBatchIterator, RecordBatchReader};
use arrow_schema::ArrowError;
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use pyo3::types::PyCapsule;

const STREAM: &CStr = c"arrow_array_stream";

/// Takes over the stream of an object that has `__arrow_c_stream__`.
#[allow(unsafe_code)]
pub fn import(table: &Bound<'_, PyAny>) -> PyResult<RecordBatchStreamReader> {
    let capsule = table.call_method0("__arrow_c_stream__")?.cast_into::<PyCapsule>()?;
    let stream = capsule.pointer_checked(Some(STREAM))?;
    // SAFETY: a capsule of this name holds an `ArrowArrayStream` that its consumer may move out.
    // `from_raw` leaves a released one behind, which the capsule's destructor passes over.
    let reader = unsafe { RecordBatchStreamReader::from_raw(stream.cast().as_ptr()) };
    reader.map_err(unreadable)
}

/// The named columns of a `pyarrow.RecordBatch`.
pub fn columns(batch: &Bound<'_, PyAny>) -> PyResult<Vec<(String, ArrayRef)>> {
    let mut reader = import(batch)?;
    let schema = reader.schema();
    let batch = reader.next().unwrap_or_else(|| Ok(RecordBatch::new_empty(schema.clone())));
    let batch = batch.map_err(unreadable)?;
    let names = schema.fields().iter().map(|field| field.name().clone());
    Ok(names.zip(batch.columns().iter().cloned()).collect())
}

fn unreadable(cause: ArrowError) -> PyErr {
    PyValueError::new_err(format!("cannot read the table: {cause}"))
}

/// One or more batches, for `pyarrow.table`.
#[pyclass(frozen, module = "outgrow._native")]
pub struct Results(pub Vec<RecordBatch>);

#[pymethods]
impl Results {
    #[pyo3(signature = (requested_schema = None))]
    fn __arrow_c_stream__<'py>(
        &self,
        py: Python<'py>,
        requested_schema: Option<Bound<'py, PyAny>>,
    ) -> PyResult<Bound<'py, PyCapsule>> {
        // The protocol lets a producer ignore the request.
        drop(requested_schema);
        let batches =
            RecordBatchIterator::new(self.0.clone().into_iter().map(Ok), self.0[0].schema());
        PyCapsule::new_with_value(py, FFI_ArrowArrayStream::new(Box::new(batches)), STREAM)
    }
}
