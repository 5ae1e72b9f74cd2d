"""The record of a `rotate` step that is under way, from which the next run finishes it.

Configs are replaced one by one. The record is written before the first, and removed once the
user has been told. So a run that is killed has either changed nothing, or left a record.
"""

import json
import os
import shlex
from collections.abc import Collection
from pathlib import Path
from typing import NamedTuple

from render import codes
from render.outputs import files, terminal
from render.problems import Place, failure, mask
from render.sources.files import Disk

_FILE_NAME = "tls-render-rotate.pending"
_GIVE_UP = "Restore the configs from Git, and delete {}."


class Edit(NamedTuple):
    before: bytes
    after: bytes


class Step(NamedTuple):
    """One step of `rotate`, in the configs at or below a folder."""

    folder: Path
    arguments: list[str]  # of `rotate`: a path from that folder, and then the options
    edits: dict[Path, Edit]
    said: str

    def take(self) -> None:
        """Edit every config, and tell the user. The caller holds the configs' locks."""
        if not self.edits:
            terminal.show(self.said)
            return
        with files.rewriting({file: edit.after for file, edit in self.edits.items()}):
            files.create(self._record, self._encoded())
        self._end(self.said)

    def finish(self, arguments: list[str]) -> None:
        """Edit the configs that a killed run left out, if `arguments` ask for the same step."""
        if arguments != self.arguments:
            path, *options = self.arguments
            command = shlex.join(["tls-render", "rotate", str(self.folder / path), *options])
            message, remedy = "records a step that was interrupted", f"Finish it first: {command}"
            raise failure(codes.WRONG_STEP, Place(str(self._record)), message, remedy)
        behind = {}
        for file, edit in self.edits.items():
            if (data := file.read_bytes()) not in edit:
                message = "was edited after a step was interrupted, so that step can't be finished"
                remedy = _GIVE_UP.format(self._record)
                raise failure(codes.WRONG_STEP, Place(str(file)), message, remedy)
            if data == edit.before:
                behind[file] = edit.after
        files.rewrite_all(behind)
        self._end(f"Finished the step that was interrupted, and took no other.\n{mask(self.said)}")

    @property
    def _record(self) -> Path:
        return self.folder / _FILE_NAME

    def _encoded(self) -> bytes:
        edits = {
            str(file.relative_to(self.folder)): [data.hex() for data in edit]
            for file, edit in self.edits.items()
        }
        return json.dumps({"arguments": self.arguments, "edits": edits, "said": self.said}).encode()

    def _end(self, said: str) -> None:
        terminal.announce(said)
        self._record.unlink(missing_ok=True)


def interrupted(folder: Path, configs: Collection[Path]) -> Step | None:
    """Return the unfinished step that is recorded in `folder`, or that edits one of `configs`."""
    ours = {file.resolve() for file in configs}
    for each in sorted({parent for file in configs for parent in _beside(file).parents}):
        record = each / _FILE_NAME
        # A folder above may be one that all users can write to.
        if record.is_file() and (each == folder.resolve() or record.stat().st_uid == os.getuid()):
            step = _read(record)
            if each == folder.resolve() or any(file.resolve() in ours for file in step.edits):
                return step
    return None


def _beside(file: Path) -> Path:
    """Return the file's path from its real folder. The file itself may be a link."""
    return file.parent.resolve() / file.name


def _read(record: Path) -> Step:
    folder = record.parent
    try:
        body = json.loads(Disk().read(record))
        edits = {
            folder / name: Edit(*map(bytes.fromhex, pair)) for name, pair in body["edits"].items()
        }
        path, *options = map(str, body["arguments"])
        if all(_beside(file).is_relative_to(folder) for file in edits):
            return Step(folder, [path, *options], edits, str(body["said"]))
    except (ValueError, TypeError, KeyError, AttributeError):
        pass
    message = "is not the record of a step that rotate began"
    raise failure(codes.WRONG_STEP, Place(str(record)), message, _GIVE_UP.format("it"))
