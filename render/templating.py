"""Jinja templates to plain values.

A value never becomes YAML text. Each `{{ expression }}` prints a numbered hole; the text with
holes is parsed, and the values are put into the result. So no value can change the structure,
and the parsed text, which holds no values, is reused for every resource.
"""

import re
import sys
from collections.abc import Callable, Mapping, MutableMapping
from contextlib import suppress
from pathlib import Path
from types import FrameType
from typing import Any, ClassVar

import jinja2
from jinja2.bccache import Bucket
from jinja2.sandbox import ImmutableSandboxedEnvironment
from markupsafe import Markup

import render.templates
from render.manifests import reader, scalars
from render.manifests.resource import clone
from render.problems import Failure, Place, failure

FOLDER = Path(render.templates.__file__).parent
MAX_STEPS = 1_000_000  # lines of Python that an override may run
MAX_SIZE = 2**20  # of an override's text, and of anything that it multiplies

_HOLE = re.compile("\ue000([0-9]+)\ue001")
_Fill = Callable[[list[Any]], Any]


def template_names() -> list[str]:
    """The file name of each built-in template, relative to `FOLDER`."""
    return sorted(path.relative_to(FOLDER).as_posix() for path in FOLDER.rglob("*.j2"))


def compile_templates() -> None:
    """Fill the cache, for an install that will be read-only."""
    jinja = Templates({}, {})._jinja
    for name in template_names():
        jinja.get_template(name)


class Templates:
    """The built-in templates, and `overrides` by file name. Each gets the `common` context too."""

    def __init__(self, overrides: Mapping[str, str], common: Mapping[str, Any]) -> None:
        self._overridden, self._common = bool(overrides), common
        self._values: list[Any] = []
        self._skeletons: dict[str, _Fill] = {}
        self._loaded: dict[str, jinja2.Template] = {}
        self._scripts: dict[str, str] = {}
        self._jinja = _Sandbox(
            loader=jinja2.ChoiceLoader(
                [jinja2.DictLoader(overrides), jinja2.FileSystemLoader(FOLDER)]
            ),
            undefined=jinja2.StrictUndefined,
            finalize=jinja2.pass_eval_context(lambda _, value: self._hole(value)),
            autoescape=True,  # only so that macro output and `| safe` arrive marked as text
            trim_blocks=True,
            lstrip_blocks=True,
            keep_trailing_newline=True,
            auto_reload=False,
            bytecode_cache=None if overrides else _CompiledTemplates(),
        )
        self._jinja.globals = {"range": self._jinja.globals["range"], "script": self._script}
        self._jinja.filters["literal"] = _literal
        del self._jinja.filters["random"]

    def documents(self, name: str, context: Mapping[str, Any]) -> list[Any]:
        """The YAML documents that a template gives. Whatever goes wrong is a `Failure`."""
        name, context, self._values = f"{name}.yaml.j2", {**self._common, **context}, []
        try:
            text = self._bounded(name, context) if self._overridden else self._text(name, context)
            if text not in self._skeletons:
                parsed = reader.documents(text, f"output of template {name}", _DIALECT)
                self._skeletons[text] = _compile([document.value for document in parsed])
            return self._skeletons[text](self._values) or []
        except Failure:
            raise
        except Exception as error:  # an override can raise anything
            place = Place(f"template {name}", getattr(error, "lineno", 0) or 0)
            message = "it ran out of memory" if isinstance(error, MemoryError) else str(error)
            raise failure(place, message, "Correct it in the spec.templates folder.") from None

    def fragment(self, name: str, /, **context: Any) -> dict[str, Any]:
        """The one mapping that a template gives, or an empty one if it gives nothing."""
        match self.documents(name, context):
            case []:
                return {}
            case [dict() as only]:
                return only
        raise failure(Place(f"template {name}.yaml.j2"), "must give one mapping")

    def _text(self, name: str, context: Mapping[str, Any]) -> str:
        if name not in self._loaded:
            self._loaded[name] = self._jinja.get_template(name)
        return self._loaded[name].render(context)

    def _bounded(self, name: str, context: Mapping[str, Any]) -> str:
        """Counting steps, not seconds, gives every machine the same verdict."""
        self._loaded.setdefault(name, self._jinja.get_template(name))
        steps = 0

        def count(frame: FrameType, event: str, arg: Any) -> Any:
            nonlocal steps
            steps += 1
            if steps > MAX_STEPS:
                raise OverflowError(f"it does not end within {MAX_STEPS:,} steps")
            return count

        previous = sys.gettrace()
        sys.settrace(count)
        try:
            text = self._text(name, context)
        finally:
            sys.settrace(previous)
        if len(text) > MAX_SIZE:
            raise OverflowError("it prints more than 1 MiB")
        return text

    def _hole(self, value: Any) -> Any:
        if type(value) is Markup:
            return value
        self._values.append(value if type(value) is str else _plain(value))
        return f"\ue000{len(self._values) - 1}\ue001"

    def _script(self, name: str) -> str:
        if name not in self._scripts:
            if not re.fullmatch(r"\w+/[\w-]+\.(sh|py)", name):
                raise LookupError(f"there is no script {name}")
            self._scripts[name] = (FOLDER / name).read_text(encoding="utf-8")
        return self._scripts[name]


class _Sandbox(ImmutableSandboxedEnvironment):
    # One such operation can take hours or gigabytes, and would count as a single step.
    intercepted_binops: ClassVar[frozenset[str]] = frozenset({"*", "**"})  # type: ignore[misc]

    def make_globals(self, d: MutableMapping[str, Any] | None) -> dict[str, Any]:
        # Jinja's own ChainMap is slow to copy, and is copied for every render.
        return self.globals | dict(d or {})

    def call_binop(self, context: Any, operator: str, left: Any, right: Any) -> Any:
        a, b = (
            len(side) if isinstance(side, str | list | tuple) else side for side in (left, right)
        )
        if abs(a * b if operator == "*" else float(a) ** b) > MAX_SIZE * 1024:
            raise OverflowError(f"the result of {operator} is too large")
        if operator == "*" and (a, b) != (left, right) and a * b > MAX_SIZE:
            raise OverflowError("it builds a value of more than 1 MiB")
        return super().call_binop(context, operator, left, right)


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


def _literal(value: str | None) -> str | None:
    """The kubelet expands $(NAME) and $$ in variables and arguments."""
    return value and re.sub(r"\$(?=[$(])", "$$", value)


def _plain(value: Any) -> Any:
    if value is None or type(value) in (str, bool):
        return value
    if type(value) in (int, float):
        if not abs(value) <= sys.float_info.max:
            raise ValueError("it prints a number that Kubernetes can't hold")
        return value
    if isinstance(value, jinja2.Undefined):
        return str(value)  # raises, and names what is undefined
    if isinstance(value, dict):
        return {str(key): v if type(v) is str else _plain(v) for key, v in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    raise TypeError(f"it prints a {type(value).__name__}, which is not a YAML value")


class _Bare(str):
    """A hole that is a whole unquoted scalar: it takes a value of any type."""


_DIALECT = reader.Dialect(
    lambda text: _Bare(text) if _HOLE.fullmatch(text) else scalars.as_kubectl(text), merges=False
)


def _compile(node: Any) -> _Fill:
    """Nulls are left out, and so is a collection that held nothing else."""
    if isinstance(node, _Bare):
        index = int(node[1:-1])
        return lambda values: values[index]
    if isinstance(node, str) and _HOLE.search(node):
        return _compile_text(node)
    if node and isinstance(node, list):
        return _compile_list([_compile(item) for item in node])
    if node and isinstance(node, dict):
        return _compile_mapping(node)
    return lambda values: clone(node)


def _compile_text(text: str) -> _Fill:
    def word(value: Any) -> str:
        if isinstance(value, dict | list | None):
            raise TypeError("it puts a mapping, a list or null inside text")
        return value if isinstance(value, str) else scalars.literal(value)

    return lambda values: _HOLE.sub(lambda hole: word(values[int(hole[1])]), text)


def _compile_list(items: list[_Fill]) -> _Fill:
    def fill(values: list[Any]) -> list[Any] | None:
        filled = []
        for item in items:
            value = item(values)
            if type(value) is list:
                filled += value
            elif value is not None:
                filled.append(value)
        return filled or None

    return fill


def _compile_mapping(node: dict[str, Any]) -> _Fill:
    base = _compile(node.pop("<<")) if "<<" in node else None
    fixed = {
        key: value
        for key, value in node.items()
        if isinstance(value, str | int | float) and not _HOLE.search(f"{key}{value}")
    }
    rest = [
        (key, _compile_text(key) if _HOLE.search(key) else None, _compile(value))
        for key, value in node.items()
        if key not in fixed
    ]

    def fill(values: list[Any]) -> dict[str, Any] | None:
        filled = (base(values) or {}) | fixed if base else fixed.copy()
        for key, fill_key, item in rest:
            if (value := item(values)) is not None:
                filled[fill_key(values) if fill_key else key] = value
        return filled or None

    return fill
