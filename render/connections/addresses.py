"""The addresses in a container's variables, arguments and ConfigMaps.

Secrets are not read: a message would repeat what they hold.
"""

import re
from collections.abc import Iterable, Iterator
from functools import lru_cache
from typing import NamedTuple

from render import annotations
from render.connections.catalog import Container
from render.manifests.containers import Ref
from render.manifests.resource import Node
from render.templating import scripts

# Whether each speaks TLS. Any other, such as grpc:// or ray://, leaves that to the client.
_SCHEMES = {"http": False, "ws": False, "https": True, "wss": True, "grpcs": True}
_HOST = r"[a-z][a-z0-9.-]*+(?![\w$({@])"
_ADDRESS = re.compile(
    rf"(?<![\w.$/)}}-])(?:(?P<scheme>[a-z]++)://(?:[^\s/@]*+@)?(?P<url>{_HOST})|(?P<host>{_HOST})(?=:\d))"
    r"(?::(?P<port>\d{1,5}\b)?(?P<unread>[\w$({<%])?)?(?=(?P<path>/[\w/-]{0,80})?)",
    re.IGNORECASE,
)
# As in `--host a --port 1`, and in a config file's two lines.
_HOST_THEN_PORT = re.compile(
    rf"""(host["']?[\s:=]++["']?{_HOST})["',\s]++[\w.-]{{0,40}}port["']?[\s:=]++["']?(?=\d)""",
    re.IGNORECASE,
)
_REFERENCE = re.compile(r"\$[({]?(\w+)[)}]?")
_COMMENT = re.compile(r"#(?<![^ \t\n]#).*")  # from a # that starts a word
_NOT_CALLS = re.compile("no_?proxy|origin|referr?er|allowed|audience", re.IGNORECASE)
_NOT_CONFIG = (".md", ".txt", ".rst", ".html", ".crt", ".pem")
_LONGEST = 4096  # of a value that is put in for a variable's name


class Address(NamedTuple):
    host: str
    port: int
    scheme: str = ""
    path: str = ""  # or how a long one starts
    purpose: str = ""  # the name of the variable that holds it, or the command line
    is_in_file: bool = False  # which may go unread

    @property
    def uses_tls(self) -> bool | None:
        return _SCHEMES.get(self.scheme)


@lru_cache(maxsize=1024)
def addresses_in(text: str) -> tuple[Address, ...]:
    """Return each URL and host:port outside comments, if its port can be read."""
    words = _HOST_THEN_PORT.sub(r"\1:", _COMMENT.sub("", text)).split()
    candidates = " ".join([word for word in words if ":" in word])  # the search is slow
    found = []
    for match in _ADDRESS.finditer(candidates):
        scheme = (match["scheme"] or "").lower()
        port = match["port"] or {True: 443, False: 80, None: None}[_SCHEMES.get(scheme)]
        if port and not match["unread"]:
            host = (match["url"] or match["host"]).lower().rstrip(".")
            found.append(Address(host, int(port), scheme, match["path"] or ""))
    return tuple(dict.fromkeys(found))


def addresses_of(container: Container, more: Iterable[Node] = ()) -> Iterator[tuple[Node, Address]]:
    """Yield a container's addresses, each with its field. `more` are fields read as files."""
    for at, text, purpose in (*_texts(container), *((at, at.text, "") for at in more if at.text)):
        for address in addresses_in(text):
            yield at, address._replace(purpose=purpose, is_in_file=not purpose)


def _texts(container: Container) -> Iterator[tuple[Node, str, str]]:
    """Yield each text to search, with its field, and with its purpose unless it is a file."""
    variables = container.variables
    values: dict[str, str] = {}

    def expanded(text: str, at: Node) -> str:
        def filled(found: re.Match[str]) -> str:
            return values.get(found[1], found[0])[:_LONGEST]

        return (
            container.expansions.substitute(_REFERENCE, filled, text, at) if "$" in text else text
        )

    for name, variable in variables.items():
        if variable.value is not None:
            values[name] = expanded(variable.value, variable.at)
    for name, value in values.items():
        port = values.get(name.removesuffix("HOST") + "PORT") if name.endswith("HOST") else None
        text = f"{value}:{port}" if port else value
        if ":" in text and not _NOT_CALLS.search(name):
            yield variables[name].at, text, name
    fields = [container.node["command"], container.node["args"]]
    command, arguments = ([str(word.value) for word in each] for each in fields)
    for at, words in zip(fields, (command, arguments), strict=True):
        if line := " ".join(filter(_may_dial, words)):
            yield at, expanded(line, at), " ".join(command + arguments)
    for mount, ref in container.files("ConfigMap"):
        if text := _config_file(container, ref):
            yield mount, text, ""


def _may_dial(word: str) -> bool:
    if word.startswith("-"):
        return not _NOT_CALLS.search(word.partition("=")[0])
    return word not in scripts().values()  # ours get each address from a variable


def _config_file(container: Container, ref: Ref) -> str:
    """Return a mounted file's text, unless we wrote it: its own workload reads such a file."""
    holder = None if ref.key.endswith(_NOT_CONFIG) else container.catalog.holder(ref)
    return holder["data"][ref.key].text if holder and not annotations.is_ours(holder) else ""
