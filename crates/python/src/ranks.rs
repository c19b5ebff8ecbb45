//! The collective of `outgrow.mpi`. Its methods are generators that yield while MPI is at work,
//! so that the waiting is done here, where a signal can end it.

use std::ffi::OsString;
use std::sync::Arc;
use std::thread;
use std::time::{Duration, Instant};

use outgrow::{Cancel, Collective, Error, ErrorKind, Result};
use pyo3::prelude::*;
use pyo3::types::{PyByteArray, PyBytes};

/// After waiting for this long, a rank sleeps between looks and leaves its core to others.
const EAGER: Duration = Duration::from_millis(20);
const NAP: Duration = Duration::from_micros(200);

struct World {
    world: Py<PyAny>,
    rank: usize,
    ranks: usize,
}

/// Runs `outgrow train` as one rank of `world`, and returns its exit code.
#[pyfunction]
pub fn run_command_line_as_rank(arguments: Vec<OsString>, world: Bound<'_, PyAny>) -> PyResult<u8> {
    let (rank, ranks) = (world.getattr("rank")?.extract()?, world.getattr("ranks")?.extract()?);
    let collective = Arc::new(World { world: world.clone().unbind(), rank, ranks });
    Ok(world.py().detach(|| outgrow::run_command_line_as_rank(arguments, collective)))
}

impl Collective for World {
    fn rank(&self) -> usize {
        self.rank
    }

    fn ranks(&self) -> usize {
        self.ranks
    }

    fn sum(&self, values: &mut [u64], cancel: &Cancel) -> Result<()> {
        let bytes: &mut [u8] = bytemuck::cast_slice_mut(values);
        Python::attach(|py| {
            let (own, sums) = (PyBytes::new(py, bytes), PyByteArray::new(py, bytes));
            finish(self.world.bind(py).call_method1("sum", (own, &sums)), cancel)?;
            bytes.copy_from_slice(&sums.to_vec());
            Ok(())
        })
    }

    fn exchange(&self, outgoing: Vec<Vec<u8>>, cancel: &Cancel) -> Result<Vec<Vec<u8>>> {
        Python::attach(|py| {
            let outgoing: Vec<_> = outgoing.into_iter().map(|one| PyBytes::new(py, &one)).collect();
            let incoming: Vec<_> = outgoing.iter().map(|_| PyByteArray::new(py, &[])).collect();
            finish(self.world.bind(py).call_method1("exchange", (outgoing, &incoming)), cancel)?;
            Ok(incoming.iter().map(|message| message.to_vec()).collect())
        })
    }
}

fn finish(steps: PyResult<Bound<'_, PyAny>>, cancel: &Cancel) -> Result<()> {
    let failed = |cause: PyErr| Error::new(ErrorKind::Io, format!("MPI has failed: {cause}"));
    let (mut steps, started) =
        (steps.and_then(|it| it.try_iter()).map_err(failed)?, Instant::now());
    while steps.next().transpose().map_err(failed)?.is_some() {
        if cancel.is_cancelled() {
            // MPI may still write to the buffers that the generator holds.
            std::mem::forget(steps);
            return Err(Error::new(ErrorKind::Cancelled, "cancelled"));
        }
        if started.elapsed() < EAGER { thread::yield_now() } else { thread::sleep(NAP) }
    }
    Ok(())
}
