"""Installs the peers and builds outgrow. Standard library only: `benches/run` starts here."""

import os
import shutil
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path

from harness import files, options
from harness.files import REPOSITORY, HarnessError

BENCHES = REPOSITORY / "benches"
# On an older Python, pip would settle for an older and slower XGBoost.
OLDEST_PYTHON = (3, 12)


def _call(*command: str | Path) -> None:
    words = [str(word) for word in command]
    print("+", *words, file=sys.stderr)
    try:
        subprocess.run(words, stdout=sys.stderr, check=True)
    except (OSError, subprocess.CalledProcessError) as error:
        raise HarnessError(f"`{' '.join(words)}` failed: {error}") from error


def _is_recent(python: str) -> bool:
    test = f"import ensurepip, sys; sys.exit(sys.version_info < {OLDEST_PYTHON})"
    return subprocess.run([python, "-c", test], capture_output=True, check=False).returncode == 0


def _create_environment(folder: Path) -> None:
    for name in (sys.executable, "python3.12", "python3.13", "python3.14"):
        if (python := shutil.which(name)) and _is_recent(python):
            return _call(python, "-m", "venv", folder)
    for manager in ("micromamba", "mamba", "conda"):
        if shutil.which(manager):
            channel = ["--override-channels", "-c", "conda-forge"]
            return _call(manager, "create", "-qy", "-p", folder, *channel, "python=3.12", "pip")
    if shutil.which("uv"):
        return _call("uv", "venv", "--seed", "--python", "3.12", folder)
    raise HarnessError(
        "the peers need Python 3.12 or later: install it, uv or micromamba, or pass --python"
    )


def install_peers(cache: Path) -> Path:
    """Return the interpreter of the cached environment, making it first if it is out of date."""
    folder = cache / "peers"
    python = folder / "bin" / "python"
    requirements = BENCHES / "requirements.txt"
    recipe = {"requirements": requirements.read_text(encoding="utf-8")}
    if not files.is_stamped(folder, recipe, [python]):
        shutil.rmtree(folder, ignore_errors=True)
        _create_environment(folder)
        _call(python, "-m", "pip", "install", "--quiet", "--requirement", requirements)
        files.stamp(folder, recipe, [python])
    return python


def install_outgrow(cache: Path) -> Path:
    """Build this checkout the way a user would."""
    root = cache / "outgrow"
    _call("cargo", "install", "--locked", "--force", "--path", REPOSITORY, "--root", root)
    return root / "bin" / "outgrow"


def install_package(python: Path) -> None:
    """Build this checkout's Python package into `python`, with MPI and Dask."""
    _call(python, "-m", "pip", "install", "--quiet", f"{REPOSITORY}[mpi,dask]", "mpich")


def main(arguments: Sequence[str]) -> int:
    """Replace this process with the harness, in an interpreter that has the peers."""
    chosen = options.parse(arguments)
    try:
        python = chosen.python or install_peers(chosen.cache)
        variables = os.environ | {"PYTHONPATH": str(BENCHES)}
        os.execve(python, [str(python), "-m", "harness", *arguments], variables)
    except HarnessError as error:
        print(f"error: {error}", file=sys.stderr)
    except OSError as error:
        print(f"error: cannot start the peers' Python: {error}", file=sys.stderr)
    return 1
