"""The downloader, against a server on the loopback interface. No public address is contacted."""

import bz2
import gzip
import hashlib
import io
import tarfile
import threading
import zipfile
from http.server import BaseHTTPRequestHandler, HTTPServer

import pyarrow.parquet as pq
import pytest

from harness import registry
from harness.files import REPOSITORY, HarnessError

CSV = b"1.0e+00,1,a\n0,2,\n1,,b\n0,4,a\n"
LAYOUT = '{ format = "csv", label = "y", columns = ["y", "x", "c"], strings = ["c"] }'
ROWS = [
    {"y": 1, "x": 1, "c": "a"},
    {"y": 0, "x": 2, "c": None},
    {"y": 1, "x": None, "c": "b"},
    {"y": 0, "x": 4, "c": "a"},
]


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.requests += 1
        if self.server.body is None:
            self.send_error(404)
            return
        self.send_response(200)
        self.send_header("Content-Length", str(len(self.server.body) + self.server.withheld))
        self.end_headers()
        self.wfile.write(self.server.body)


@pytest.fixture
def server(monkeypatch):
    monkeypatch.setenv("no_proxy", "*")
    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        server.body, server.requests, server.withheld = CSV, 0, 0
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        yield server
        server.shutdown()


@pytest.fixture
def fetch(server, tmp_path):
    def run(file="d.csv", source="", split="test_every = 2", layout=LAYOUT, objective="binary"):
        address = f'url = "http://127.0.0.1:{server.server_port}/data", file = "{file}"'
        (tmp_path / "registry.toml").write_text(
            f'[d]\ncredit = "c"\nlicence = "l"\nobjective = "{objective}"\nlayout = {layout}\n'
            f"train = {{ {address}{source} }}\n{split.replace('ADDRESS', address)}"
        )
        dataset = registry.fetch(tmp_path / "registry.toml", "d", tmp_path / "cache")
        return [pq.read_table(path).to_pylist() for path in (dataset.train, dataset.test)]

    return run


def zipped(members):
    with zipfile.ZipFile(buffer := io.BytesIO(), "w") as archive:
        for name, data in members.items():
            archive.writestr(name, data)
    return buffer.getvalue()


def tarred(members):
    with tarfile.open(fileobj=(buffer := io.BytesIO()), mode="w:gz") as archive:
        for name, data in members.items():
            entry = tarfile.TarInfo(name)
            entry.size = len(data)
            archive.addfile(entry, io.BytesIO(data))
    return buffer.getvalue()


PACKED = {
    "d.csv": CSV,
    "d.csv.gz": gzip.compress(CSV),
    "d.bz2": bz2.compress(CSV),
    "d.zip": zipped({"readme": b"no", "rows.txt": CSV}),
    "d.tar.gz": tarred({"readme": b"no", "./rows.txt": CSV}),
}


@pytest.mark.parametrize("file", PACKED)
def test_each_packing_is_verified_converted_and_split(server, fetch, file):
    server.body = PACKED[file]
    source = f', member = "rows.txt", sha256 = "{hashlib.sha256(server.body).hexdigest()}"'
    assert fetch(file, source, "rows = 4\ntest_last = 1") == [ROWS[:3], ROWS[3:]]


def test_a_file_is_downloaded_once_even_when_the_split_changes(server, fetch):
    assert fetch() == fetch() == [ROWS[::2], ROWS[1::2]]
    assert fetch(split="test_every = 4") == [ROWS[:3], ROWS[3:]]
    assert server.requests == 1


def test_a_header_tabs_and_a_threshold(server, fetch):
    server.body = b'x\tdelay\n"1"\t-3\n2\t20\n'
    layout = 'format = "tsv", header = true, label = "delay", columns = ["x", "delay"]'
    train, test = fetch(layout=f"{{ {layout}, positive_above = 0 }}")
    assert (train, test) == ([{"x": 1, "delay": 0}], [{"x": 2, "delay": 1}])


def test_libsvm_with_queries(server, fetch):
    server.body = zipped({"a": b"2 qid:16777217 1:0.5 3:7 # note\r\n\n", "b": b"0 qid:9 2:1\n"})
    layout = '{ format = "libsvm", label = "y", group = "q", columns = ["y", "q", "f1..3"] }'
    assert fetch("d.zip", ', member = "a"', 'test = { ADDRESS, member = "b" }', layout, "rank") == [
        [{"y": 2, "q": 16777217, "f1": 0.5, "f2": 0, "f3": 7}],
        [{"y": 0, "q": 9, "f1": 0, "f2": 1, "f3": 0}],
    ]
    assert server.requests == 1


@pytest.mark.parametrize(
    ("state", "source", "message"),
    [
        ({}, ', sha256 = "00"', "registry says 00"),
        ({}, ", bytes = 5", "registry says 5"),
        ({"withheld": 9}, "", "ended after"),
        ({"body": None}, "", "404.*put it at"),
    ],
)
def test_a_bad_download_leaves_nothing(server, fetch, tmp_path, state, source, message):
    vars(server).update(state)
    with pytest.raises(HarnessError, match=message):
        fetch(source=source)
    assert not [path for path in (tmp_path / "cache").rglob("*") if path.is_file()]


def test_a_file_put_in_place_by_hand_is_verified(server, fetch, tmp_path):
    (tmp_path / "cache/downloads").mkdir(parents=True)
    (tmp_path / "cache/downloads/d.csv").write_bytes(CSV)
    with pytest.raises(HarnessError, match="registry says 00"):
        fetch(source=', sha256 = "00"')
    assert fetch() == [ROWS[::2], ROWS[1::2]]
    assert server.requests == 0


@pytest.mark.parametrize(
    ("body", "arguments", "message"),
    [
        (CSV, {"split": "rows = 5\ntest_last = 1"}, "4 rows, but the registry says 5"),
        (CSV + b"1,2\n", {}, "Expected 3 columns"),
        (b"<html>", {"file": "d.zip"}, "not a zip file"),
        (b"1 3:1\n", {"layout": LAYOUT.replace("csv", "libsvm")}, "does not fit the columns"),
        (CSV, {"split": ""}, "give one of"),
    ],
)
def test_unexpected_content_is_refused(server, fetch, tmp_path, body, arguments, message):
    server.body = body
    with pytest.raises(HarnessError, match=message):
        fetch(**arguments)
    assert not list((tmp_path / "cache").rglob("*.parquet"))


def test_the_shipped_registry_has_the_published_widths():
    sets = registry.read(REPOSITORY / "datasets/registry.toml")
    widths = {name: len(s.layout.columns) - 1 - bool(s.layout.group) for name, s in sets.items()}
    assert widths == {
        "higgs": 28,
        "covertype": 54,
        "year_msd": 90,
        "epsilon": 2000,
        "criteo": 39,
        "airline_115m": 13,
        "airline_100k": 8,
        "airline_1m": 8,
        "airline_10m": 8,
        "mslr_web10k": 136,
        "mslr_web30k": 136,
    }
