"""Builds and runs images with no engine, no registry and no network."""

import os
import subprocess

import pytest

from .tools import need


class Buildah:
    """The real buildah, with all its images and containers in `folder`."""

    def __init__(self, folder):
        offline = [need("unshare"), "--net", "--mount", "--propagation=private"]
        if os.geteuid() or subprocess.run([*offline, "true"], capture_output=True).returncode:
            pytest.skip("needs root, with the right to make namespaces")
        storage = [f"--root={folder}/images", f"--runroot={folder}/run", "--storage-driver=vfs"]
        self._command = [*offline, need("buildah"), *storage]

    def __call__(self, *arguments):
        """What a command prints. It must succeed."""
        command = [*self._command, *map(str, arguments)]
        done = subprocess.run(command, capture_output=True, text=True, timeout=1200)
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout.strip()

    def image(self, name, files):
        """Makes an image. `files` maps each of its paths to the file or folder to put there."""
        container = self("from", "scratch")
        for target, source in files.items():
            self("copy", container, source, target)
        self("commit", "--quiet", "--rm", container, name)

    def build(self, context, *flags, **build_arguments):
        """Builds the Dockerfile in `context`, and returns a container of the result."""
        given = [f"--build-arg={name}={value}" for name, value in build_arguments.items()]
        self("build", "--isolation=chroot", "--pull-never", "--tag=built", *flags, *given, context)
        return self("from", "--pull-never", "localhost/built")

    def running(self, container, *flags):
        """The start of a command line that runs the rest in `container`."""
        return [*self._command, "run", "--isolation=chroot", *flags, container, "--"]
