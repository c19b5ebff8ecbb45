import os
import subprocess
import sys
import tempfile
import time

import numpy as np
import pytest

from harness import page_cache
from harness.process import ToolError, measure

MIB = 1 << 20


def test_the_peak_is_the_childs_own():
    ballast = np.ones(200 * MIB, dtype=np.uint8)
    assert measure(["true"]).peak_bytes < ballast.nbytes / 10
    hungry = measure([sys.executable, "-c", f"print(len(b'x' * {80 * MIB}))"])
    assert 80 * MIB < hungry.peak_bytes < 120 * MIB
    assert hungry.output == f"{80 * MIB}\n"


def test_wall_time_counts_waiting():
    usage = measure(["sleep", "0.2"])
    assert usage.cpu_seconds < 0.2 <= usage.seconds <= time.monotonic() - usage.started


@pytest.mark.parametrize(
    ("command", "message"),
    [(["/no/such/tool"], "cannot run /no/such/tool"), (["sh", "-c", "kill -9 $$"], "SIGKILL")],
)
def test_a_failure_names_its_cause(command, message):
    with pytest.raises(ToolError, match=message):
        measure(command)


def test_a_timeout_ends_the_tool(tmp_path):
    with pytest.raises(ToolError, match="--timeout"):
        measure(["sh", "-c", f"echo $$ > '{tmp_path}/id'; exec sleep 60"], timeout=0.5)
    with pytest.raises(ProcessLookupError):
        os.kill(int((tmp_path / "id").read_text()), 0)


@pytest.mark.skipif(sys.platform != "linux", reason="cold runs need Linux")
def test_eviction_finds_unnamed_files_and_only_the_tools_own(tmp_path):
    scratch = tmp_path / "scratch"
    (scratch / "store").mkdir(parents=True)
    (scratch / "store/segment").write_bytes(b"named")
    with (
        tempfile.TemporaryFile(dir=scratch, buffering=0) as inside,
        tempfile.TemporaryFile(dir=tmp_path, buffering=0) as outside,
    ):
        inside.write(b"unnamed")
        held = [inside.fileno(), outside.fileno()]
        with subprocess.Popen(["cat"], stdin=subprocess.PIPE, pass_fds=held) as tool:
            found = [path.read_bytes() for path in page_cache.files_in_use(scratch, tool.pid)]
    assert found == [b"named", b"unnamed"]
