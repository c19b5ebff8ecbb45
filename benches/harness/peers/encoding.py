"""Parquet to the columns that the peers take, and their predictions back to Parquet."""

import pickle
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
from numpy.typing import NDArray

from harness.loss import group_starts
from harness.task import Dataset


@dataclass(frozen=True)
class Rows:
    # Float32 columns with NaN for a missing value. A category is its code.
    features: pa.Table
    label: NDArray[np.float32]
    weight: NDArray[np.float32] | None
    group_sizes: NDArray[np.intp] | None


def _is_text(kind: pa.DataType) -> bool:
    return bool(
        pa.types.is_string(kind) or pa.types.is_large_string(kind) or pa.types.is_dictionary(kind)
    )


def _floats(column: pa.Array | pa.ChunkedArray) -> pa.Array:
    floats = column.cast(pa.float32(), safe=False)
    if isinstance(floats, pa.ChunkedArray):
        floats = floats.chunk(0) if floats.num_chunks == 1 else floats.combine_chunks()
    return floats.fill_null(np.nan) if floats.null_count else floats


def matrix(features: pa.Table) -> NDArray[np.float32]:
    """The rows one after another, which is the order that predictors walk them in."""
    (batch,) = features.to_batches()
    return np.asarray(batch.to_tensor())


class Encoder:
    """Gives each category and class a code that holds from one row group to the next."""

    def __init__(self, dataset: Dataset) -> None:
        self.dataset = dataset
        schema = pq.read_schema(dataset.train)
        roles = (dataset.label, dataset.weight, dataset.group)
        self.features: list[str] = [name for name in schema.names if name not in roles]
        self._text = [field.name for field in schema if _is_text(field.type)]
        self.categorical = [n for n in self.features if n in (*self._text, *dataset.categorical)]
        self.vocabularies: dict[str, pa.Array] = {}
        if dataset.has_classes:
            labels = pq.read_table(dataset.train, columns=[dataset.label])[dataset.label].unique()
            if pa.types.is_dictionary(labels.type):
                labels = labels.dictionary_decode()
            self.vocabularies[dataset.label] = labels.sort()

    @property
    def classes(self) -> list[str]:
        if not self.dataset.has_classes:
            return []
        return list(self.vocabularies[self.dataset.label].cast(pa.string()).to_pylist())

    def save(self, folder: Path) -> None:
        (folder / "encoder.pickle").write_bytes(pickle.dumps(self))

    @staticmethod
    def saved(folder: Path) -> "Encoder | None":
        path = folder / "encoder.pickle"
        return pickle.loads(path.read_bytes()) if path.exists() else None

    def _open(self, path: Path) -> pq.ParquetFile:
        # Strings stay in Parquet's own dictionaries, so that each is hashed once per row group.
        file = pq.read_metadata(path)
        text = [name for name in self._text if name in file.schema.names]
        return pq.ParquetFile(path, metadata=file, read_dictionary=text)

    def _codes(self, name: str, column: pa.ChunkedArray, learn: bool) -> pa.Array:
        encoded = column.dictionary_encode().combine_chunks()
        known = self.vocabularies.get(name)
        if known is None:
            self.vocabularies[name] = encoded.dictionary
            return _floats(encoded.indices)
        values = encoded.dictionary.cast(known.type)
        if learn:
            unseen = values.filter(pc.invert(pc.is_in(values, known)))
            known = self.vocabularies[name] = pa.concat_arrays([known, unseen])
        return _floats(_floats(pc.index_in(values, known)).take(encoded.indices))

    def _encode_features(self, columns: dict[str, pa.ChunkedArray], learn: bool) -> pa.Table:
        """Empties `columns` as it goes, so that the table is never held twice."""
        encoded = {}
        for name in self.features:
            column = columns.pop(name)
            is_category = name in self.categorical
            encoded[name] = self._codes(name, column, learn) if is_category else _floats(column)
        return pa.table(encoded)

    def training_rows(self, row_group: int | None = None) -> Rows:
        """One row group of the training file, or all of it."""
        dataset, file = self.dataset, self._open(self.dataset.train)
        columns = _columns(file.read() if row_group is None else file.read_row_group(row_group))
        label = columns[dataset.label]
        codes = self._codes(dataset.label, label, False) if dataset.has_classes else _floats(label)
        weight = _floats(columns[dataset.weight]).to_numpy() if dataset.weight else None
        sizes = None
        if dataset.group:
            sizes = np.diff(group_starts(columns[dataset.group]), append=len(label))
        rows = Rows(self._encode_features(columns, True), codes.to_numpy(), weight, sizes)
        if row_group is None:
            pa.default_memory_pool().release_unused()
        return rows

    def test_features(self) -> Iterator[pa.Table]:
        file = self._open(self.dataset.test)
        for index in range(file.num_row_groups):
            yield self._encode_features(_columns(file.read_row_group(index, self.features)), False)

    def prediction_table(self, values: NDArray[np.floating]) -> pa.Table:
        """The columns that `outgrow predict` writes."""
        classes = self.classes
        if not classes:
            return pa.table({"prediction": values})
        if values.ndim == 1:
            chances, best = [1 - values, values], (values > 0.5).astype(np.intp)
        else:
            chances, best = list(values.T), values.argmax(axis=1)
        columns = {f"p_{name}": column for name, column in zip(classes, chances, strict=True)}
        return pa.table({"prediction": pa.DictionaryArray.from_arrays(best, classes)} | columns)


def _columns(table: pa.Table) -> dict[str, pa.ChunkedArray]:
    return dict(zip(table.column_names, table.columns, strict=True))
