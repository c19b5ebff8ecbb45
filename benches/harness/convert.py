"""Streams the published text files of a public data set into typed Arrow tables."""

import bz2
import gzip
import itertools
import tarfile
import zipfile
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import IO, cast

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv

# The size of a row group, in cells: about a million rows of a narrow table.
GROUP_CELLS = 1 << 25


@dataclass(frozen=True)
class Layout:
    format: str
    label: str
    # In file order. For LibSVM: the label, the query if there is one, then the features.
    columns: list[str]
    header: bool = False
    strings: list[str] = field(default_factory=list)
    group: str | None = None
    # Turns a numeric label into 1 above this value and 0 otherwise.
    positive_above: float | None = None


@contextmanager
def unpacked(path: Path, member: str | None) -> Iterator[IO[bytes]]:
    """Read a file or one member of an archive. Nothing is extracted to disk."""
    with ExitStack() as stack:
        if path.suffix == ".zip":
            archive = stack.enter_context(zipfile.ZipFile(path))
            stream = archive.open(member or archive.namelist()[0])
        elif path.name.endswith(".tar.gz"):
            tar = stack.enter_context(tarfile.open(path))
            found = next((item for item in tar if Path(item.name) == Path(member or "")), None)
            if found is None or not found.isfile():
                raise ValueError(f"it has no member {member}")
            stream = cast(IO[bytes], tar.extractfile(found))
        elif path.suffix == ".gz":
            stream = cast(IO[bytes], gzip.GzipFile(path))
        else:
            stream = bz2.BZ2File(path) if path.suffix == ".bz2" else path.open("rb")
        yield stack.enter_context(stream)


def _delimited(stream: IO[bytes], layout: Layout) -> Iterator[pa.Table]:
    types = {
        name: pa.string() if name in layout.strings else pa.float32() for name in layout.columns
    }
    reader = csv.open_csv(
        stream,
        csv.ReadOptions(column_names=None if layout.header else layout.columns),
        csv.ParseOptions(delimiter="\t" if layout.format == "tsv" else ","),
        csv.ConvertOptions(
            column_types=types,
            include_columns=layout.columns,
            null_values=[""],
            strings_can_be_null=True,
        ),
    )
    for batch in reader:
        yield pa.Table.from_batches([batch])


def _libsvm(stream: IO[bytes], layout: Layout) -> Iterator[pa.Table]:
    roles = 2 if layout.group else 1
    lines = (fields for line in stream if (fields := line.partition(b"#")[0].strip()))
    while block := list(itertools.islice(lines, 4096)):
        cells = np.zeros((len(layout.columns), len(block)))
        for row, line in enumerate(block):
            numbers = np.array(line.replace(b"qid:", b"").replace(b":", b" ").split(), np.float64)
            indices, values = numbers[roles::2].astype(np.intp), numbers[roles + 1 :: 2]
            in_range = np.all((indices >= 1) & (indices <= len(cells) - roles))
            if len(indices) != len(values) or not in_range:
                raise ValueError(f"a line does not fit the columns: {line[:60]!r}")
            cells[:roles, row] = numbers[:roles]
            cells[indices + roles - 1, row] = values
        yield pa.table(
            {
                name: column.astype(np.int64 if name == layout.group else np.float32)
                for name, column in zip(layout.columns, cells, strict=True)
            }
        )


def read(path: Path, member: str | None, layout: Layout, has_classes: bool) -> Iterator[pa.Table]:
    parse = {"csv": _delimited, "tsv": _delimited, "libsvm": _libsvm}[layout.format]
    with unpacked(path, member) as stream:
        for table in parse(stream, layout):
            label = table[layout.label]
            if layout.positive_above is not None:
                label = pc.greater(label, layout.positive_above)
            if has_classes and layout.label not in layout.strings:
                label = label.cast(pa.int32())
            yield table.set_column(layout.columns.index(layout.label), layout.label, label)


def row_groups(tables: Iterable[pa.Table]) -> Iterator[pa.Table]:
    """Join small tables into ones that make good row groups."""
    pending: list[pa.Table] = []
    cells = 0
    for table in filter(len, tables):
        pending.append(table)
        cells += table.num_rows * table.num_columns
        if cells >= GROUP_CELLS:
            yield pa.concat_tables(pending)
            pending, cells = [], 0
    if pending:
        yield pa.concat_tables(pending)
