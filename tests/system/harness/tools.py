"""Finds the programs that scripts/setup installs."""

import os
import shutil
import sys
from pathlib import Path

import pytest

CHECKOUT = Path(__file__).resolve().parents[3]
TOOLS = (CHECKOUT / ".tools").resolve()  # Its scripts name their interpreter by its real path.
WORKLOADS = TOOLS / "workloads"
SHARED = CHECKOUT.parent / "shared"  # Other projects' files: see docs/development.md.


def search_path():
    """PATH with our pinned programs first. Workloads come last: they bring a second Python."""
    first = [Path(sys.executable).parent, TOOLS / "programs/bin", TOOLS / "npm/node_modules/.bin"]
    last = ["/usr/sbin", "/sbin", TOOLS / "node/bin", WORKLOADS / "bin"]
    return os.pathsep.join(map(str, [*first, os.environ.get("PATH", os.defpath), *last]))


def need(program):
    """The program's path. Skips the test if it isn't installed."""
    found = shutil.which(program, path=search_path())
    if not found:
        pytest.skip(f"needs {program}, which scripts/setup installs given micromamba and root")
    return found
