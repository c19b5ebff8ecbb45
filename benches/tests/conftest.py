import json
import sys
from pathlib import Path

import pytest

from harness import options, suites

STAND_IN = Path(__file__).with_name("stand_in.py")


@pytest.fixture
def run_suite(tmp_path):
    """Runs one suite on tiny data against stand_in.py; returns its verdict and its JSON."""
    binary = tmp_path / "outgrow"
    binary.write_text(f'#!/bin/sh\nexec "{sys.executable}" "{STAND_IN}" "$@"\n')
    binary.chmod(0o755)

    def run(suite, *flags):
        shared = ["--outgrow", binary, "--cache", tmp_path, "--out", tmp_path / "out"]
        small = ["--tools", "outgrow", "--scale", "0.0001", "--trees", "2", "--repeat", "1"]
        passed = suites.run(options.parse([suite, *map(str, [*shared, *small, *flags])]))
        return passed, json.loads((tmp_path / "out" / f"{suite}.json").read_text())

    return run
