"""Digests of values and of files' contents."""

import hashlib
import json
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from typing import Any

from horl_hpc.errors import InputError
from horl_hpc.progress import progress
from horl_hpc.storage.files import read_record, write_record

DIGITS = 16
FILES_AT_A_TIME = 4096


def digest(value: Any) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:DIGITS]


class Fingerprints:
    """Digests of contents, so that moving or touching a data set keeps its results.

    A file is read again only when its size or its times have changed.
    """

    def __init__(self, out: Path) -> None:
        self._file = out / "fingerprints.json"
        self._known: dict[str, list[Any]] = {}
        with suppress(InputError):  # only a cache: a damaged one is rebuilt
            self._known = (read_record(self._file) or {}).get("files", {})
        self._changed = False

    def of(self, files: Mapping[str, Path]) -> str:
        """One digest for all these files, each under a name that does not depend on where it lies."""
        paths = list(files.values())
        digests: list[str] = []
        with ThreadPoolExecutor(8) as pool, progress("checking files", len(paths)) as advance:
            for start in range(0, len(paths), FILES_AT_A_TIME):
                for found in pool.map(self._digest, paths[start : start + FILES_AT_A_TIME]):
                    digests.append(found)
                    advance()
        return digest(dict(zip(files, digests, strict=True)))

    def save(self) -> None:
        if self._changed:
            write_record(self._file, {"files": self._known})

    def _digest(self, file: Path) -> str:
        try:
            status = file.stat()
            stamp = [status.st_size, status.st_mtime_ns, status.st_ctime_ns]
            if self._known.get(str(file), [])[:3] != stamp:
                with file.open("rb") as opened:
                    self._known[str(file)] = [*stamp, hashlib.file_digest(opened, "sha256").hexdigest()[:DIGITS]]
                self._changed = True
        except OSError as error:
            raise InputError(f"{file}: {error.strerror}. Check the path and its permissions.") from None
        return str(self._known[str(file)][3])
