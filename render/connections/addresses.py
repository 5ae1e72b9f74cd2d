"""The addresses that a container is given. Each variable, word and config value is read alone.

Secrets are not read: a message would repeat what they hold.
"""

import json
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from functools import lru_cache
from itertools import pairwise
from typing import Any, NamedTuple

from render import annotations
from render.connections.catalog import Container
from render.connections.shell import Command, Shell, Word
from render.manifests import reader
from render.manifests.resource import Node
from render.problems import Failure

# Whether each speaks TLS. Any other, such as grpc:// or ray://, leaves that to the client.
_SCHEMES = {"http": False, "ws": False, "https": True, "wss": True, "grpcs": True}
_ADDRESS = re.compile(
    r"(?:dns:(?://[^/]*+/)?|(?:jdbc:)?(?P<scheme>[a-z][a-z0-9+]*+)://(?:[^\s/@]*+@)?)?"
    r"(?P<host>[a-z][a-z0-9.-]*+|127\.0\.0\.1|\[::1\]|\$\{status\.podIP\})"
    r"(?::(?P<port>\d{1,5}))?(?P<path>[/?#]\S*+)?",
    re.IGNORECASE,
)
_OWN_POD = ("localhost", "127.0.0.1", "[::1]", "${status.podip}")
_LOWEST_PORT = 80  # after a bare name, a lower number is far more likely an image's tag
_SEPARATORS = re.compile(r"""[\s,;|"'`<>\[\]=]++|(?<!\$)[({]|[)}](?![\w.:-])""")
_NAME_PARTS = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]++|\d++")
_NOT_DIALLED = re.compile(
    r"\b(?:no ?proxy|origins?|cors|referr?ers?|allow(?:ed|list)?|audiences?|images?|tags?|help"
    r"|description|comment|message|headers?|labels?|annotations?)\b"
)
_RARELY_DIALLED = re.compile(
    r"\b(?:advertised?|redirect|public|external|link|iframe|display|browser|docs"
    r"|old|previous|legacy|deprecated|excluded?|ignored?|blocked|blocklist|deny|denylist)\b"
)
_WAITS = re.compile(r"\b(?:wait|await|nc|ncat|netcat|telnet|dockerize|wait4x)\b")
_HOST_WORD = re.compile(r"(?:host ?name|host|server|address|addr|endpoint|url|uri|service|ip)\b")
_HOST_ALONE = re.compile(r"(?:host|host ?name|address|addr|svc|endpoint)$")
_SETTING = re.compile(r"""(?:export )?["']?([\w.-]++)["']?[ \t]*+(?:=|:(?=\s)|(?=\s))\s*+(.*)""")
_COMMENT = re.compile(r"(?:^|(?<=\s))(?:#|//\s).*|^[ \t]*+;.*", re.MULTILINE)
_DIALLING_CODE = re.compile(
    r"\b(ray\.init|JobSubmissionClient|(?:requests|httpx)\.[a-z]++|urlopen|fetch|(?:in)?secure_channel)"
    r"""\(\s*+(?:\w++\s*+=\s*+)?f?["']([^"'\s]++)["']"""
)
_NOT_CONFIG = (".md", ".txt", ".rst", ".html", ".crt", ".pem")
_PRINTERS = ("echo", "printf", "logger")
_NEVER_DIAL = ("grep", "egrep", "test", "[", "[[", "case", ":", "true", "unset")
# These pass an address on, or take an image's name.
_PASS_ON = ("awk", "jq", "yq", "for", "kubectl", "oc", "helm", "docker", "podman", "crane")
_HTTP_CLIENTS = ("curl", "wget")
# The values of these options of curl and wget are no URLs.
_TEXT_OPTIONS = (
    *("-A", "-d", "-e", "-H", "-o", "-O", "-u", "-w", "-X"),
    *("--data", "--data-raw", "--output", "--request", "--resolve", "--user"),
)


class Address(NamedTuple):
    """A host and port that a container is given."""

    host: str
    port: int  # 0 if the program chooses it
    scheme: str = ""
    path: str = ""
    purpose: str = ""  # the name of its variable or option, or how its command starts
    is_guess: bool = False  # whether the container may never dial it
    only_connects: bool = False  # whether it only waits for the port to open

    @property
    def uses_tls(self) -> bool | None:
        return _SCHEMES.get(self.scheme)

    @property
    def is_own_pod(self) -> bool:
        return self.host in _OWN_POD


Found = Iterator[tuple[Node, Address]]


def addresses_of(
    container: Container, more: Iterable[Node] = (), added: Mapping[str, str] = {}
) -> Found:
    """Yield a container's addresses, each with its field.

    `more` are fields that are read as files, and `added` the variables that the kubelet sets.
    """
    shell, variables = Shell(container, container.mounts, added=added), container.variables
    settings = [
        (name, Word(text, variables[name].at)) for name, text in shell.inputs.settings.items()
    ]
    found = [*_in_settings([*settings, *_mapped_variables(container.node)])]
    for command in (*shell.main_commands(), *shell.hook_commands()):
        found += _guessed(_in_command(command)) if command.is_in_branch else _in_command(command)
    found += _guessed(_in_settings(list(_parameters(container.node))))
    for at in (each for each in more if each.value):
        found += _in_file(str(at.key), at.text or json.dumps({at.key: at.value}), at, shell)
    for mount, ref in container.files("ConfigMap"):
        is_read = ref not in shell.inputs.scripts_run and not ref.key.endswith(_NOT_CONFIG)
        holder = container.catalog.holder(ref) if is_read else None
        # A file of ours is read by its workload, which knows what each address is for.
        if holder and not annotations.is_ours(holder):
            found += _in_file(ref.key, holder["data"][ref.key].text, mount, shell)
    found.sort(key=lambda each: each[1].is_guess)  # of two calls that are alike, the first counts
    aliases = container.pod_spec["hostAliases"]
    elsewhere = {name.text.lower() for alias in aliases for name in alias["hostnames"]}
    return ((at, address) for at, address in found if address.host not in elsewhere)


def _mapped_variables(container: Node) -> Iterator[tuple[str, Word]]:
    """Yield the variables that a custom kind, such as Spark's, gives as a mapping."""
    for name, field in (*container["env"].entries(), *container["envVars"].entries()):
        yield name, Word(str(field.value), field)


def _parameters(holder: Node) -> Iterator[tuple[str, Word]]:
    """Yield the parameters of a workflow or a Spark job, which may reach its containers."""
    for each in (*holder["params"], *holder["parameters"]):
        yield each.name, Word(str((each["value"] or each["default"]).value), each)
    for name, field in holder["sparkConf"].entries():
        yield name, Word(str(field.value), field)


def parse_address(text: str, port: str = "", scheme: str = "") -> Address | None:
    """Read a text that is one address. `port` and `scheme` stand in for those that it lacks."""
    if not (match := _ADDRESS.fullmatch(text)):
        return None
    scheme = (match["scheme"] or scheme).lower()
    usual = {True: 443, False: 80, None: 0}[_SCHEMES.get(scheme)]
    number = int(match["port"] or port or usual)
    if number < (1 if scheme else _LOWEST_PORT):
        return None
    return Address(match["host"].lower().rstrip("."), number, scheme, match["path"] or "")


@lru_cache(maxsize=256)  # many pods run the same script
def _in_value(text: str) -> tuple[Address, ...]:
    """Read a value: an address, a list of them, or other text that may mention some."""
    if ":" not in text:
        return ()
    if whole := parse_address(text.strip()):
        return (whole,)
    text = _COMMENT.sub("", text) if "\n" in text else text
    dialled = {match[2]: match[1] for match in _DIALLING_CODE.finditer(text)}
    parts = {part: parse_address(part.rstrip(".")) for part in _SEPARATORS.split(text) if part}
    is_list = all(parts.values())
    return tuple(
        address._replace(purpose=dialled.get(part, ""), is_guess=not (is_list or part in dialled))
        for part, address in parts.items()
        if address
    )


@lru_cache(maxsize=4096)
def _words_of(name: str) -> str:
    """Spell `feastURL`, `--feast-url` and `FEAST_URL` alike, as "feast url"."""
    return " ".join(_NAME_PARTS.findall(name)).lower()


def _in_settings(settings: Sequence[tuple[str, Word]]) -> Found:
    """Read values that are named side by side, so that one may be the port of another."""
    values = {_words_of(name): value.text for name, value in settings}
    for name, (text, at) in settings:
        words = _words_of(name)
        if _NOT_DIALLED.search(words):
            continue
        found: Iterable[Address]
        if text.startswith("-"):  # as in JAVA_OPTS
            options = _options([Word(each, at) for each in text.split()])
            found = (each for _, each in _in_settings([(k.lstrip("-"), v) for k, v in options]))
        elif port := _beside(words, "port", values, r"\d{1,5}"):
            scheme = _beside(words, "scheme", values, "https?")
            paired = parse_address(
                text, port, scheme or _beside(words, "protocol", values, "https?")
            )
            found = [paired] if paired else _in_value(text)
        elif _HOST_ALONE.search(words) and re.fullmatch(r"[a-z][a-z0-9.-]*", text):
            found = [Address(text.rstrip("."), 0, is_guess=True)]
        else:
            found = _in_value(text)
        for address in found:
            is_off = _beside(words, "enabled", values, "(?i)false|0|no|off")
            is_guess = address.is_guess or bool(is_off or _RARELY_DIALLED.search(words))
            waits = address.scheme == "tcp" or bool(_WAITS.search(words) and not address.scheme)
            purpose = address.purpose or name
            yield at, address._replace(purpose=purpose, is_guess=is_guess, only_connects=waits)


def _beside(name: str, wanted: str, values: Mapping[str, str], pattern: str) -> str:
    """Return the setting that goes with a host's, as DB_PORT does with DB_HOST or with DB."""
    names = [f"{name} {wanted}", "p" if (name, wanted) == ("h", "port") else ""]
    if hosts := list(_HOST_WORD.finditer(name)):
        names.append(name[: hosts[-1].start()] + wanted + name[hosts[-1].end() :])
    found = (values.get(each, "") for each in names if each)
    return next((each for each in found if re.fullmatch(pattern, each)), "")


def _options(arguments: Sequence[Word]) -> Iterator[tuple[str, Word]]:
    """Yield each argument that is no flag, with the name of the option that it may belong to."""
    flag = ""
    for word in arguments:
        name, equals, value = word.text.lstrip("-").partition("=")
        if equals and re.fullmatch(r"[\w.-]+", name) and not value.startswith("-"):
            yield name, word._replace(text=value)
        elif not word.text.startswith("-"):
            yield flag, word
        flag = word.text if word.text.startswith("-") and not equals else ""


def _in_command(command: Command) -> Found:
    yield from _in_settings(command.exported)
    for text, at in command.documents:
        yield from ((at, each) for each in _in_value(text + "\n"))
    program, arguments = command.program, command.arguments
    if program in _NEVER_DIAL or (program in _PRINTERS and not command.is_captured):
        arguments = [word for word in arguments if word.text.startswith("/dev/tcp/")]
    elif program == "sed":
        arguments = [word._replace(text=_replacement(word.text)) for word in arguments]
    options = list(_options(arguments))
    if program in _HTTP_CLIENTS:
        options = [(name, _as_url(v)) for name, v in options if name not in _TEXT_OPTIONS]
    found = list(_in_settings(options))
    waits = bool(_WAITS.search(_words_of(program)))
    for (host, at), (port, _) in pairwise(arguments if waits else ()):
        if re.fullmatch(r"\d{1,5}", port) and (paired := parse_address(host, port)):
            found.append((at, paired))
    for text, at in arguments:
        if text.startswith("/dev/tcp/") and (opened := parse_address(text[9:].replace("/", ":"))):
            yield at, opened._replace(only_connects=True)
    start = " ".join([program, *(word.text[:20] for word in arguments[:1])])
    scheme = _grpcurl_scheme(command) if program == "grpcurl" else ""
    is_guess = program in (*_PRINTERS, *_PASS_ON, "sed")
    for at, address in found:
        changed = address._replace(
            scheme=address.scheme or scheme,
            purpose=f"{start} {address.purpose}".strip(),
            is_guess=address.is_guess or is_guess,
            only_connects=address.only_connects or (waits and address.uses_tls is None),
        )
        yield at, changed


def _replacement(expression: str) -> str:
    """Return what a sed expression such as `s|old|new|` writes. It only looks for the rest."""
    parts = expression.split(expression[1]) if re.match(r"s\W", expression) else []
    return parts[2] if len(parts) == 4 else ""


def _as_url(word: Word) -> Word:
    """curl and wget take an address with no scheme as plain HTTP."""
    return word if "://" in word.text else word._replace(text=f"http://{word.text}")


def _grpcurl_scheme(command: Command) -> str:
    return "grpcs" if command.option("-plaintext", "--plaintext") is None else "http"


def _guessed(found: Found) -> Found:
    return ((at, address._replace(is_guess=True)) for at, address in found)


def _in_file(name: str, text: str, at: Node, shell: Shell) -> Found:
    """Read a file, which its container may never open."""
    if name.endswith(".sh") or name == "entrypoint":
        commands = shell.script(Word(text, at))
        return _guessed(each for command in commands for each in _in_command(command))
    sections = _sections(shell.inputs.filled(text, at) if "${" in text else text)
    named = ([(key, Word(value, at)) for key, value in section] for section in sections)
    return _guessed(each for section in named for each in _in_settings(section))


Section = list[tuple[str, str]]


@lru_cache(maxsize=256)  # many pods may mount one file
def _sections(text: str) -> list[Section]:
    """Split a config file into its mappings, or else into its sections of `name = value` lines."""
    with suppress(Failure):
        values = [each.value for each in reader.documents(text, "")]
        if values and all(type(each) is dict for each in values):
            return [section for each in values for section in _mappings(each, "")]
    sections: list[Section] = [[]]
    for line in map(str.strip, _COMMENT.sub("", text).splitlines()):
        if line.startswith("["):
            sections.append([])
        match = _SETTING.fullmatch(line)
        sections[-1].append((match[1], match[2].strip("\"',; ")) if match else ("", line))
    return sections


def _mappings(value: Any, name: str) -> Iterator[Section]:
    """Yield the scalars of each mapping and list in a value. A list's items go by its name."""
    if _NOT_DIALLED.search(_words_of(name)):
        return
    pairs = list(value.items()) if type(value) is dict else [(name, item) for item in value]
    yield [(str(key), str(item)) for key, item in pairs if type(item) in (str, int)]
    for key, item in pairs:
        if type(item) in (dict, list):
            yield from _mappings(item, str(key))
