"""Jinja templates to plain values.

A value never becomes YAML text. Each `{{ expression }}` prints a numbered hole; the text with
holes is parsed, and the values are put into the result. So no value can change the structure,
and the parsed text, which holds no values, is reused for every resource.
"""

import re
import sys
from collections.abc import Callable, Mapping, MutableMapping
from functools import cache, lru_cache
from pathlib import Path
from typing import Any

import jinja2
from jinja2.sandbox import ImmutableSandboxedEnvironment
from markupsafe import Markup

import render.templates
from render import codes
from render.codes import Code
from render.manifests import reader, scalars
from render.manifests.resource import clone
from render.problems import Failure, Place, Quote, failure, quoting_failure

FOLDER = Path(render.templates.__file__).parent

_REMEDY = "Correct it in the spec.templates folder."
_HOLE = re.compile("\ue000([0-9]+)\ue001")
_Fill = Callable[[list[Any]], Any]


class Engine:
    """Runs the templates of `loader` in this process, with no limit on time or memory."""

    def __init__(
        self,
        loader: jinja2.BaseLoader,
        script: Callable[[str], str],
        compiled: jinja2.BytecodeCache | None = None,
    ) -> None:
        self._values: list[Any] = []
        jinja = _Sandbox(
            loader=loader,
            undefined=jinja2.StrictUndefined,
            finalize=self._hole,
            autoescape=True,  # only so that macro output and `| safe` arrive marked as text
            trim_blocks=True,
            lstrip_blocks=True,
            keep_trailing_newline=True,
            auto_reload=False,
            bytecode_cache=compiled,
        )
        jinja.globals = {"range": jinja.globals["range"], "script": script}
        jinja.filters["literal"] = _literal
        del jinja.filters["random"]
        self.load = cache(jinja.get_template)
        self._skeleton = lru_cache(maxsize=512)(_skeleton)

    def documents(self, name: str, context: Mapping[str, Any]) -> list[Any]:
        """The YAML documents that the file `name` gives. Whatever goes wrong is a `Failure`."""
        self._values = []
        try:
            return self._skeleton(self.load(name).render(context), name)(self._values) or []
        except (Failure, MemoryError, Elsewhere):
            raise
        except Exception as error:  # an override can raise anything
            at = Place(f"template {name}", getattr(error, "lineno", 0) or 0)
            message, quote = f"it fails with {type(error).__name__}", Quote(str(error)[:1000])
            raise quoting_failure(codes.INVALID_TEMPLATE, at, message, quote, _REMEDY) from None

    @jinja2.pass_eval_context  # or Jinja would call it for constants as it compiles
    def _hole(self, _: object, value: Any) -> Any:
        if type(value) is Markup:
            return value
        self._values.append(value if type(value) is str else _plain(value))
        return f"\ue000{len(self._values) - 1}\ue001"


class Elsewhere(Exception):
    """A loader's answer for a template that must not run in this process."""


def template_failure(name: str, message: str, code: Code) -> Failure:
    """The error of one template, to raise."""
    return failure(code, Place(f"template {name}"), message, _REMEDY)


class _Sandbox(ImmutableSandboxedEnvironment):
    def make_globals(self, d: MutableMapping[str, Any] | None) -> dict[str, Any]:
        # Jinja's own ChainMap is slow to copy, and is copied for every render.
        return self.globals | dict(d or {})


def _literal(value: str | None) -> str | None:
    """The kubelet expands $(NAME) and $$ in variables and arguments."""
    return value and re.sub(r"\$(?=[$(])", "$$", value)


def _plain(value: Any) -> Any:
    if isinstance(value, dict):
        return {str(key): v if type(v) is str else _plain(v) for key, v in value.items()}
    if value is None or type(value) in (str, bool):
        return value
    if type(value) in (int, float):
        if not abs(value) <= sys.float_info.max:
            raise ValueError("it prints a number that Kubernetes can't hold")
        return value
    if isinstance(value, jinja2.Undefined):
        return str(value)  # raises, and names what is undefined
    if isinstance(value, list | tuple):
        return [item if type(item) is str else _plain(item) for item in value]
    raise TypeError(f"it prints a {type(value).__name__}, which is not a YAML value")


class _Bare(str):
    """A hole that is a whole unquoted scalar: it takes a value of any type."""


_DIALECT = reader.Dialect(
    lambda text: _Bare(text) if _HOLE.fullmatch(text) else scalars.as_kubectl(text), merges=False
)


def _skeleton(text: str, name: str) -> _Fill:
    parsed = reader.documents(text, f"output of template {name}", _DIALECT)
    return _compile([document.value for document in parsed])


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
