"""Two library modules compile costly patterns at import, for features that we don't use."""

import re
import sys
from functools import cached_property
from typing import Any

# The urlize filter, and the parser of RFC 4514 names. Both only call their patterns' methods.
MODULES = ("jinja2.utils", "cryptography.x509.name")
_compile = re.compile


class _Deferred:
    def __init__(self, pattern: Any, flags: int) -> None:
        self._source = (pattern, flags)

    @cached_property
    def _compiled(self) -> re.Pattern[Any]:
        return _compile(*self._source)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._compiled, name)


def compile_on_first_use() -> None:
    """Only for a process of our own, since it replaces re.compile."""

    def choose(pattern: Any, flags: int = 0) -> Any:
        is_idle = sys._getframe(1).f_globals.get("__name__") in MODULES
        return _Deferred(pattern, flags) if is_idle else _compile(pattern, flags)

    re.compile = choose
