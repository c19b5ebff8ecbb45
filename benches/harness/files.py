"""Whole-or-nothing writes, and the stamps that say whether a cached folder is still good."""

import json
import os
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

REPOSITORY = Path(__file__).resolve().parents[2]
STAMP = "stamp.json"


class HarnessError(Exception):
    """A failure that the user can act on: printed without a traceback."""


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yield a temporary name that becomes `path` if the block succeeds."""
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".{path.name}.{os.getpid()}.partial")
    try:
        yield partial
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def write_text(path: Path, text: str) -> None:
    with replacing(path) as partial:
        partial.write_text(text, encoding="utf-8")


def _stamp_text(recipe: Mapping[str, object], files: Iterable[Path]) -> str:
    sizes = {path.name: path.stat().st_size for path in files}
    return json.dumps({"recipe": recipe, "bytes": sizes}, sort_keys=True)


def stamp(folder: Path, recipe: Mapping[str, object], files: Iterable[Path]) -> None:
    write_text(folder / STAMP, _stamp_text(recipe, files))


def is_stamped(folder: Path, recipe: Mapping[str, object], files: Iterable[Path]) -> bool:
    """Whether `files` were made from `recipe` and still have the sizes they had then."""
    try:
        return (folder / STAMP).read_text(encoding="utf-8") == _stamp_text(recipe, files)
    except FileNotFoundError:
        return False
