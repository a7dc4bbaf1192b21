"""Which code a stage runs, and a snapshot of it for jobs to run from."""

import ast
import json
import subprocess
from collections.abc import Iterable
from functools import cache
from importlib import metadata
from pathlib import Path

from horl_hpc import __version__
from horl_hpc.pipeline.own_files import source_of
from horl_hpc.storage.files import atomic
from horl_hpc.storage.fingerprints import digest

PACKAGE = Path(__file__).resolve().parents[1]

# These word messages, or reach a result only through the settings that are in its key already.
NOT_IN_KEYS = ("horl_hpc.config.", "horl_hpc.errors", "horl_hpc.progress", "horl_hpc.pipeline.registry")


@cache
def code_digest(*modules: str) -> str:
    """A digest of these modules and all that they import from this package, comments and layout aside."""
    return digest(_with_imports(modules))


@cache
def own_digest(file: Path) -> str:
    """Likewise, of a user's own file."""
    text, imported = _normal_form(source_of(file), "")
    return digest([text, _with_imports(imported)])


def _with_imports(modules: Iterable[str]) -> dict[str, str]:
    found: dict[str, str] = {}
    waiting = list(modules)
    while waiting:
        module = waiting.pop()
        if module not in found and not module.startswith(NOT_IN_KEYS) and _file_of(module) in _sources():
            found[module], imported = _parsed(module)
            waiting += imported
    return found


@cache
def describe() -> dict[str, str]:
    version = {"version": __version__, "snapshot": digest(_sources())}
    return version | ({"commit": commit} if (commit := _commit()) else {})


def snapshot_folder(out: Path) -> Path:
    return out / "code" / digest(_sources())


def save_snapshot(out: Path) -> Path:
    """Write the very text that the keys were computed from, whatever has been edited since."""
    folder = snapshot_folder(out)
    for name, text in _sources().items():
        _save(text, folder / name)
    return folder


def place_in_snapshot(file: Path, name: str) -> str:
    """Of a user's own file. Runs that share a snapshot may each have another version of it."""
    return f"own/{digest(source_of(file))}/{name}"


def save_own(file: Path, copy: Path) -> None:
    _save(source_of(file), copy)


def _save(text: str, file: Path) -> None:
    if not file.exists():
        with atomic(file) as temporary:
            temporary.write_text(text, encoding="utf-8")


@cache
def _sources() -> dict[str, str]:
    files = sorted(PACKAGE.rglob("*.py"))
    return {str(file.relative_to(PACKAGE.parent)): file.read_text(encoding="utf-8") for file in files}


def _file_of(module: str) -> str:
    return module.replace(".", "/") + ".py"


@cache
def _parsed(module: str) -> tuple[str, list[str]]:
    return _normal_form(_sources()[_file_of(module)], module)


def _normal_form(text: str, module: str) -> tuple[str, list[str]]:
    """The module's code without comments or layout, and every name that it may import as a module."""
    tree = ast.parse(text)
    imported = []
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            imported += [alias.name for alias in node.names]
        elif isinstance(node, ast.ImportFrom):
            parent = module.split(".")[: -node.level] if node.level else []
            source = ".".join([*parent, *([node.module] if node.module else [])])
            imported += [source, *(f"{source}.{alias.name}" for alias in node.names)]
        elif isinstance(node, ast.Module | ast.ClassDef | ast.FunctionDef) and ast.get_docstring(node) is not None:
            del node.body[0]
    return ast.unparse(tree), imported


def _commit() -> str | None:
    """From the checkout that the package lies in, or from the git URL that it was installed from."""
    try:
        if (PACKAGE.parent / ".git").exists():
            command = ["git", "describe", "--always", "--dirty", "--abbrev=40", "--exclude=*"]
            return subprocess.run(command, cwd=PACKAGE, capture_output=True, text=True, check=False).stdout.strip()
        origin = json.loads(metadata.distribution("horl-hpc").read_text("direct_url.json") or "{}")
    except (OSError, metadata.PackageNotFoundError):
        return None
    return str(origin.get("vcs_info", {}).get("commit_id", ""))
