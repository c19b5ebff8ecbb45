"""Fetches a file once and checks it."""

import hashlib
import http.client
import shutil
import sys
import urllib.request
from dataclasses import dataclass
from pathlib import Path

from harness.files import HarnessError, replacing

TIMEOUT_SECONDS = 60


@dataclass(frozen=True)
class Source:
    url: str
    # Its name in the download folder. The ending says how it is packed.
    file: str
    sha256: str | None = None
    bytes: int | None = None


def _verify(source: Source, path: Path, origin: object) -> None:
    size = path.stat().st_size
    if source.bytes is not None and size != source.bytes:
        raise HarnessError(f"{origin} has {size} bytes, but the registry says {source.bytes}")
    with path.open("rb") as file:
        digest = hashlib.file_digest(file, "sha256").hexdigest()
    if source.sha256 is None:
        print(f"warning: no known checksum for {origin}; its SHA-256 is {digest}", file=sys.stderr)
    elif digest != source.sha256:
        raise HarnessError(f"{origin} has SHA-256 {digest}, but the registry says {source.sha256}")


def download(source: Source, folder: Path) -> Path:
    """Return the verified file in `folder`, fetching it only if it is not there."""
    path = folder / source.file
    if path.exists():
        _verify(source, path, path)
        return path
    print(f"downloading {source.url}", file=sys.stderr)
    with replacing(path) as partial:
        try:
            with (
                urllib.request.urlopen(source.url, timeout=TIMEOUT_SECONDS) as response,
                partial.open("wb") as file,
            ):
                shutil.copyfileobj(response, file, 1 << 20)
                promised = response.headers.get("Content-Length")
                if promised is not None and file.tell() != int(promised):
                    raise ConnectionError(f"it ended after {file.tell()} of {promised} bytes")
        except (OSError, ValueError, http.client.HTTPException) as error:
            raise HarnessError(
                f"cannot download {source.url}: {error}. If you have the file, put it at {path}"
            ) from error
        _verify(source, partial, source.url)
    return path
