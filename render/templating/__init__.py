"""The built-in templates, which run here, and a user's overrides, which run in a worker."""

from collections.abc import Mapping
from contextlib import suppress
from functools import cache, cached_property, partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import jinja2
from jinja2.bccache import Bucket

from render import codes
from render.problems import Place, failure
from render.templating.engine import FOLDER, Elsewhere, Engine
from render.templating.ignored import IgnoredSettings

__all__ = [
    "FOLDER",
    "IgnoredSettings",
    "Templates",
    "compile_templates",
    "is_built_in",
    "scripts",
    "template_names",
]

if TYPE_CHECKING:
    from render.templating.worker import Worker


def template_names() -> list[str]:
    """The file name of each built-in template, relative to `FOLDER`."""
    return sorted(path.relative_to(FOLDER).as_posix() for path in FOLDER.rglob("*.j2"))


@cache
def scripts() -> dict[str, str]:
    """The text of each script that a template can put in a container, by file name."""
    paths = [*FOLDER.glob("*/*.sh"), *FOLDER.glob("*/*.py")]
    names = (path.relative_to(FOLDER).as_posix() for path in paths)
    return {name: _read(name) for name in names}


def is_built_in(name: str, text: str) -> bool:
    """Say whether a replacement is a plain copy of our own template."""
    return name in template_names() and text == _read(name)


def compile_templates() -> None:
    """Fill the cache, for an install that will be read-only."""
    engine = _built_in(frozenset())
    for name in template_names():
        engine.load(name)


class Templates:
    """The built-in templates, and `overrides` by file name. Each gets the `common` context too.

    A context holds only built-in types, since it may be sent to the worker. Close this after use.
    """

    def __init__(
        self,
        overrides: Mapping[str, str],
        common: Mapping[str, Any],
        ignored: IgnoredSettings | None = None,
    ) -> None:
        self._overrides, self._common, self._ignored = overrides, common, ignored
        self._engine = _built_in(frozenset(overrides))

    def documents(self, name: str, context: Mapping[str, Any]) -> list[Any]:
        """The YAML documents that a template gives. Whatever goes wrong is a `Failure`."""
        file, context = f"{name}.yaml.j2", {**self._common, **context}
        try:
            return self._engine.documents(file, context)
        except Elsewhere:  # it is overridden, or it includes one that is
            documents = self._worker.documents(file, context)
        if self._ignored:
            ours = partial(_built_in(frozenset()).documents, file)
            self._ignored.report(name, context, documents, ours)
        return documents

    def fragment(self, name: str, /, **context: Any) -> dict[str, Any]:
        """The one mapping that a template gives, or an empty one if it gives nothing."""
        match self.documents(name, context):
            case []:
                return {}
            case [dict() as only]:
                return only
        raise failure(
            codes.INVALID_TEMPLATE, Place(f"template {name}.yaml.j2"), "must give one mapping"
        )

    def close(self) -> None:
        """End the worker, if an override has run."""
        if "_worker" in vars(self):
            self._worker.close()

    @cached_property
    def _worker(self) -> "Worker":
        from render.templating.worker import Worker  # slow to import, and few apps need it

        sources = {name: _read(name) for name in template_names()}
        return Worker(sources | dict(self._overrides), scripts())


def _read(name: str) -> str:
    return (FOLDER / name).read_text(encoding="utf-8")


def _script(name: str) -> str:
    return scripts()[name]


@cache  # so that many apps load and parse each template once
def _built_in(overridden: frozenset[str]) -> Engine:
    def load(name: str) -> tuple[str, str, None]:
        if name in overridden:
            raise Elsewhere
        return _read(name), str(FOLDER / name), None

    return Engine(jinja2.FunctionLoader(load), _script, _CompiledTemplates())


class _CompiledTemplates(jinja2.FileSystemBytecodeCache):
    """Our own templates' code, kept where Python keeps its own and checked against the source."""

    def __init__(self) -> None:
        super().__init__(str(FOLDER / "__pycache__"), f"%s.jinja-{jinja2.__version__}")

    def load_bytecode(self, bucket: Bucket) -> None:
        with suppress(OSError, EOFError):
            super().load_bytecode(bucket)

    def dump_bytecode(self, bucket: Bucket) -> None:
        with suppress(OSError):
            Path(self.directory).mkdir(exist_ok=True)
            super().dump_bytecode(bucket)
