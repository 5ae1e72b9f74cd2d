#!/usr/bin/env python
"""Puts the feature repository in place and links its config. Written by tls-render."""

import json
import os
import re
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

env = os.environ
origin, folder = env["REPO_ORIGIN"], Path(env["REPO_FOLDER"])


def run(*command: str) -> None:
    if subprocess.call(command):
        sys.exit(f"{command[0]} failed")  # the arguments may hold a token


def expand(text: str) -> str:
    """The operator's command line is expanded by the kubelet, and then by a shell."""
    variable = r"[$](?:[{]\w+[}]|[(]\w+[)]|\w+)"
    return re.sub(variable, lambda match: env.get(match[0][1:].strip("{}()"), match[0]), text)


if origin == "packaged":
    if not Path(env["REPO_PACKAGE"]).is_dir():
        sys.exit(f"the image has no folder {env['REPO_PACKAGE']}")
    shutil.rmtree(folder, ignore_errors=True)
    shutil.copytree(env["REPO_PACKAGE"], folder, symlinks=True)
    folder.chmod(0o775)
elif origin == "init" and not folder.is_dir():
    template = env["REPO_TEMPLATE"]
    choice = ["-m"] if template == "minimal" else ["-t", template]
    run("feast", "init", *choice, Path(env["REPO_PROJECT"]).name)
elif origin == "git" and not Path(env["REPO_PROJECT"], ".git").exists():
    git, clone = ["git"], env["REPO_PROJECT"] + ".partial"
    for setting in json.loads(env["REPO_GIT_CONFIGS"]):
        git += ["-c", expand(setting)]
    shutil.rmtree(clone, ignore_errors=True)
    run(*git, "clone", "--", expand(env["REPO_URL"]), clone)
    if env["REPO_REF"]:
        run(*git, "-C", clone, "checkout", "--quiet", expand(env["REPO_REF"]), "--")
    if (kept := Path(env["REPO_PROJECT"])).exists():  # on a claim: the sample of an earlier start
        kept.rename(tempfile.mkdtemp(prefix=f"{kept.name}.before-git.", dir=kept.parent))
    Path(clone).rename(env["REPO_PROJECT"])  # only now, so that a failed checkout is retried
if origin != "empty" and not folder.is_dir():
    sys.exit(f"the repository has no folder {folder}")
folder.mkdir(parents=True, exist_ok=True)
# A link, so that passwords stay in memory even when the repository is on a volume.
(folder / "feature_store.yaml").unlink(missing_ok=True)
(folder / "feature_store.yaml").symlink_to("/feast-config/feature_store.yaml")
