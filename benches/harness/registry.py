"""The public data sets of datasets/registry.toml: download, convert, split and cache."""

import re
import sys
import tarfile
import tomllib
import zipfile
import zlib
from collections.abc import Iterator
from dataclasses import asdict, dataclass, field
from pathlib import Path

import numpy as np
import pyarrow as pa

from harness import convert, files
from harness.convert import Layout
from harness.download import Source, download
from harness.files import HarnessError
from harness.generate import write_parquet
from harness.task import Dataset

UNREADABLE = (
    ValueError,
    KeyError,
    EOFError,
    OSError,
    zlib.error,
    zipfile.BadZipFile,
    tarfile.TarError,
)


@dataclass(frozen=True)
class Part:
    source: Source
    member: str | None = None


@dataclass(frozen=True)
class PublicSet:
    credit: str
    licence: str
    objective: str
    layout: Layout
    train: Part
    # Exactly one of the next three says where the test rows come from.
    test: Part | None = None
    test_last: int | None = None
    test_every: int | None = None
    # The rows of the training source, where known. `test_last` needs it.
    rows: int | None = None
    categorical: list[str] = field(default_factory=list)

    def __post_init__(self) -> None:
        if sum(map(bool, (self.test, self.test_last, self.test_every))) != 1:
            raise ValueError("give one of test, test_last and test_every")
        if self.test_last and not self.rows:
            raise ValueError("test_last needs rows")
        if self.layout.format not in ("csv", "tsv", "libsvm"):
            raise ValueError(f"unknown format {self.layout.format!r}")
        named = {self.layout.label, *self.layout.strings, *self.categorical}
        if unknown := named - set(self.layout.columns):
            raise ValueError(f"{sorted(unknown)} are not among the columns")


def expand(names: list[str]) -> list[str]:
    """Spell out ranges: "f1..3" is f1, f2 and f3."""
    expanded: list[str] = []
    for name in names:
        if span := re.fullmatch(r"(\D+)(\d+)\.\.(\d+)", name):
            expanded += [f"{span[1]}{i}" for i in range(int(span[2]), int(span[3]) + 1)]
        else:
            expanded.append(name)
    return expanded


def read(path: Path) -> dict[str, PublicSet]:
    sets = {}
    place = str(path)
    try:
        for name, entry in tomllib.loads(path.read_text(encoding="utf-8")).items():
            place = f"{path}, {name}"
            layout = entry["layout"]
            lists = {key: expand(layout[key]) for key in ("columns", "strings") if key in layout}
            entry["layout"] = Layout(**layout | lists)
            for part in {"train", "test"} & entry.keys():
                member = entry[part].pop("member", None)
                entry[part] = Part(Source(**entry[part]), member)
            sets[name] = PublicSet(**entry)
    except (ValueError, TypeError, KeyError) as error:
        raise HarnessError(f"{place}: {error}") from error
    return sets


def _tables(public: PublicSet, is_test: bool, path: Path, has_classes: bool) -> Iterator[pa.Table]:
    """The training or the test rows of the downloaded file at `path`."""
    part = public.test if is_test and public.test else public.train
    seen = 0
    for table in convert.read(path, part.member, public.layout, has_classes):
        numbers = np.arange(seen, seen + len(table)) + 1
        seen += len(table)
        if public.test_every:
            yield table.filter((numbers % public.test_every == 0) == is_test)
        elif public.test_last and public.rows:
            yield table.filter((numbers > public.rows - public.test_last) == is_test)
        else:
            yield table
    if part is public.train and public.rows not in (None, seen):
        raise ValueError(f"it has {seen} rows, but the registry says {public.rows}")


def fetch(registry: Path, name: str, cache: Path) -> Dataset:
    sets = read(registry)
    if name not in sets:
        raise HarnessError(f"no data set {name!r}; the registry has {', '.join(sets)}")
    public, folder = sets[name], cache / "public" / name
    paths = folder / "train.parquet", folder / "test.parquet"
    dataset = Dataset(
        name,
        *paths,
        public.layout.label,
        public.objective,
        group=public.layout.group,
        categorical=tuple(public.categorical),
    )
    if files.is_stamped(folder, asdict(public), paths):
        return dataset
    print(f"{name}: {public.credit}. Licence: {public.licence}", file=sys.stderr)
    (folder / files.STAMP).unlink(missing_ok=True)
    sources = [public.train.source, (public.test or public.train).source]
    downloads = {source: download(source, cache / "downloads") for source in dict.fromkeys(sources)}
    for is_test, path, source in zip((False, True), paths, sources, strict=True):
        tables = _tables(public, is_test, downloads[source], dataset.has_classes)
        try:
            write_parquet(path, convert.row_groups(tables))
        except UNREADABLE as error:
            raise HarnessError(f"cannot convert {downloads[source]}: {error}") from error
    files.stamp(folder, asdict(public), paths)
    return dataset
