"""What a user installs from: a Git repository of tls-render, and the wheels that it needs."""

import shutil
import subprocess
import sys

import pytest

from tests.samples import git
from tests.system.harness.tools import CHECKOUT

REQUIREMENTS = CHECKOUT / "requirements.txt"


def committed(folder):
    """Make the folder a Git repository with one commit."""
    for arguments in (["init"], ["add", "."], ["commit", "--message=Add"]):
        git(folder, *arguments)
    return folder


def working_tree(folder):
    """Commit the working tree in `folder`, without what the checkout has built or ignores."""
    if not (CHECKOUT / ".git").exists():
        pytest.skip("needs a Git checkout")
    names = git(CHECKOUT, "ls-files", "-z", "-co", "--exclude-standard").split("\0")
    for name in filter(lambda name: (CHECKOUT / name).is_file(), names):
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(CHECKOUT / name, folder / name)
    return committed(folder)


def download_wheels(folder, *flags):
    pip = [sys.executable, "-m", "pip", "download", "--quiet", "--only-binary=:all:"]
    subprocess.run([*pip, f"--dest={folder}", *flags, f"--requirement={REQUIREMENTS}"], check=True)
    return folder
