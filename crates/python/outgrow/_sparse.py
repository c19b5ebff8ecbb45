"""A SciPy sparse matrix as the compressed rows that the native code reads in place."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from outgrow._columns import Column


class Sparse:
    """The attributes are Arrow batches, which share the buffers of a CSR matrix of floats."""

    def __init__(self, matrix: Any, names: Sequence[str], beside: Mapping[str, Column]) -> None:
        if matrix.dtype.kind == "c":
            raise ValueError(f"Complex data not supported: the matrix is {matrix.dtype}")
        matrix = matrix.tocsr()
        values, columns = matrix.data[: matrix.nnz], matrix.indices[: matrix.nnz]
        values = values.astype(np.float32 if values.dtype == np.float32 else np.float64, copy=False)
        columns = columns.view(np.uint32) if columns.dtype == np.int32 else columns
        self.names = list(names)
        self.row_starts = pa.record_batch({"starts": pa.array(matrix.indptr, pa.uint64())})
        self.entries = pa.record_batch(
            {"columns": pa.array(columns, pa.uint32()), "values": pa.array(values)}
        )
        self.beside = pa.record_batch({name: _whole(found) for name, found in beside.items()})


def _whole(column: Column) -> Any:
    values = column.take(0, column.rows)
    return values.combine_chunks() if isinstance(values, pa.ChunkedArray) else values
