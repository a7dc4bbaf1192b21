"""Files that appear whole or not at all, and carry the version of their format."""

import json
import os
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from horl_hpc.errors import InputError

FORMAT_VERSION = 1
UNFINISHED_SUFFIX = ".tmp"


@contextmanager
def atomic(file: Path) -> Iterator[Path]:
    """Yield a temporary path, which takes the name `file` once the block has ended without an error."""
    file.parent.mkdir(parents=True, exist_ok=True)
    temporary = file.with_name(f".{file.name[:50]}.{uuid.uuid4().hex[:8]}{UNFINISHED_SUFFIX}")
    try:
        yield temporary
        with temporary.open("rb") as written:
            os.fsync(written.fileno())
        temporary.replace(file)
    finally:
        temporary.unlink(missing_ok=True)


def check_version(version: object, file: Path) -> None:
    if str(version) != str(FORMAT_VERSION):
        raise InputError(
            f"{file}: has format version {version}, and this horl reads version {FORMAT_VERSION}. "
            "If a later horl wrote it, upgrade."
        )


def write_record(file: Path, record: dict[str, Any]) -> None:
    with atomic(file) as temporary:
        temporary.write_text(json.dumps({"format_version": FORMAT_VERSION, **record}, indent=1) + "\n")


def read_record(file: Path) -> dict[str, Any] | None:
    """The record, or None if there is no such file."""
    try:
        record = {**json.loads(file.read_bytes())}
    except FileNotFoundError:
        return None
    except (ValueError, TypeError) as error:
        raise InputError(f"{file}: is damaged ({error}). Restore it, or remove its folder.") from None
    check_version(record.pop("format_version", None), file)
    return record
