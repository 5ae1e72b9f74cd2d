"""The one place that makes objects safe to show. What `preview` and `diff` print gets published."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import cache
from typing import Any

from render import annotations
from render.audit import secrecy
from render.manifests import reader
from render.manifests.resource import LAST_APPLIED, Json, Path, Resource, unbase64
from render.problems import Failure

HIDDEN = "(hidden)"
_SECRET_DATA = ("data", "stringData")
# Below these, the user chooses the names, so they say nothing of the values.
_FREE_FORM = {*_SECRET_DATA, "binaryData", "annotations", "env", "args", "command"}
_KNOWN_ANNOTATIONS = (annotations.PREFIX, "argocd.argoproj.io/", "cert-manager.io/", "helm.sh/")
_MIN_COPY = 6  # characters: a shorter value of a Secret would be found by chance


def may_show(path: Path, value: Any) -> bool:
    """For `diff`, which needs no value: true only where a secret has no reason to be."""
    if type(value) is dict or type(value) is list:
        items = value.items() if type(value) is dict else enumerate(value)
        return all(may_show((*path, step), item) for step, item in items)
    names = [step for step in path if type(step) is str]
    if _FREE_FORM.intersection(names):
        return False
    if type(value) is str:
        return secrecy.is_plain_name(names[-1]) and not secrecy.is_secret_text(value)
    return type(value) is bool or not any(map(secrecy.is_secret_name, names))


def redacted(resources: list[Resource]) -> Iterator[Json]:
    """A copy of each body, without what is or may be secret."""
    redactor = _Redactor(value for each in resources for value in _secret_values(each.body))
    return (redactor.hide(each.body) for each in resources)


class _Redactor:
    """`values` are those of Secrets. They are hidden wherever they were copied to."""

    def __init__(self, values: Iterable[str]) -> None:
        self._copies: dict[str, set[str]] = defaultdict(set)  # by their start
        self._parameters: set[str] = set()  # of a Template, which its Secrets are filled from
        for value in values:
            self._parameters.update(re.findall(r"\$\{+(\w+)\}", value))
            # Certificates are public, and keys are found by their form.
            if len(value) >= _MIN_COPY and not value.startswith(("-----BEGIN", "LS0tLS1CRUdJTi")):
                self._copies[value[:_MIN_COPY]].add(value)
        self._is_secret = cache(self._is_secret_text)

    def hide(self, value: Any, path: tuple[str, ...] = (), *, in_secret: bool = False) -> Any:
        """A copy of the field at `path`, which leaves out the positions in lists."""
        if type(value) is dict:
            return self._mapping(value, path, in_secret or _is_a_secret(value))
        if type(value) is list:
            flags = (each if type(each) is str else "" for each in (None, *value))
            return [
                self.hide(item, _under_flag(path, flag, item), in_secret=in_secret)
                for flag, item in zip(flags, value, strict=False)
            ]
        if value is None or type(value) is bool:
            return value
        text, name = str(value), path[-1] if path else ""
        is_plain = secrecy.is_plain_name(name) and not _FREE_FORM.intersection(path[-2:])
        if _is_under_secret_name(path) and not secrecy.is_reference(text):
            return HIDDEN
        is_name = is_plain or path[-2:] == ("env", "name")
        return HIDDEN if self._is_secret(text, is_name) else value

    def _mapping(self, mapping: Json, path: tuple[str, ...], in_secret: bool) -> Json:
        copy = {}
        for key, value in mapping.items():
            is_data = key in ("stringData", "binaryData") or (in_secret and _is_data(key, value))
            is_annotation = path[-1:] == ("annotations",) and not key.startswith(_KNOWN_ANNOTATIONS)
            if value and (is_data or key == LAST_APPLIED or (in_secret and is_annotation)):
                is_files = is_data and type(value) is dict
                copy[key] = dict.fromkeys(value, HIDDEN) if is_files else HIDDEN
            else:
                name = self._label_of(mapping) if key == "value" else key
                copy[key] = self.hide(value, (*path, name), in_secret=in_secret)
        return copy

    def _label_of(self, entry: Json) -> str:
        """A variable, a parameter, a header or a JSON patch names its `value` in another field."""
        labels = [entry[key] for key in ("name", "key", "path") if type(entry.get(key)) is str]
        is_secret = any(
            secrecy.is_secret_name(each)
            or each in self._parameters
            or re.match("/(data|stringData)(/|$)", each)
            for each in labels
        )
        return "secret" if is_secret else "value"

    def _is_secret_text(self, text: str, is_name: bool) -> bool:
        if secrecy.is_secret_text(text):
            return True
        # A database's user may be called as its image is.
        texts = [] if is_name else [text, *secrecy.encoded_texts(text)]
        return any(self._has_copy(each) or self._embeds_secret(each) for each in texts)

    def _has_copy(self, text: str) -> bool:
        return bool(self._copies) and any(
            text.startswith(value, start)
            for start in range(len(text))
            for value in self._copies.get(text[start : start + _MIN_COPY], ())
        )

    def _embeds_secret(self, text: str) -> bool:
        """Text may be YAML or JSON in its turn, as Helm's values and copies of an object are."""
        with suppress(Failure):
            documents = reader.documents(text, "") if ":" in text else []
            values = [each.value for each in documents if type(each.value) in (dict, list)]
            return bool(self.hide(values) != values)
        return False


def _is_a_secret(mapping: Json) -> bool:
    """A Secret, or a kind from which a controller makes one."""
    return str(mapping.get("kind")).lower().endswith(("secret", "secretlist", "secrettemplate"))


def _is_data(key: str, value: Any) -> bool:
    # An ExternalSecret's list of that name says where to fetch from.
    is_list_of_sources = type(value) is list and all(type(item) is dict for item in value)
    return key in _SECRET_DATA and not is_list_of_sources


def _is_under_secret_name(path: tuple[str, ...]) -> bool:
    """As `password` is, and `credentials.user`, but not the `name` and `key` that refer to one."""
    if not path or secrecy.is_plain_name(path[-1]) or path[-1].startswith(_KNOWN_ANNOTATIONS):
        return False
    if path[-2:-1] in (("labels",), ("annotations",)):
        return secrecy.is_secret_name(path[-1])
    if path[-1] == "key":
        return path[-2:-1] in (("tls",), ("data",), ("auth",), ("credentials",))
    return "openAPIV3Schema" not in path and any(map(secrecy.is_secret_name, path))


def _under_flag(path: tuple[str, ...], before: str, item: Any) -> tuple[str, ...]:
    """The argument after --password is named by it."""
    is_value = re.fullmatch(r"--?[\w.-]+", before) and not str(item).startswith("--")
    return (*path, before) if is_value else path


def _secret_values(value: Any, in_secret: bool = False) -> Iterator[str]:
    if type(value) is list:
        for item in value:
            yield from _secret_values(item, in_secret)
    elif type(value) is dict:
        in_secret = in_secret or _is_a_secret(value)
        for key, item in value.items():
            if in_secret and key in _SECRET_DATA and type(item) is dict:
                for text in map(str, item.values()):
                    yield text.strip()
                    if key == "data":
                        yield unbase64(text).decode(errors="replace").strip()
            else:
                yield from _secret_values(item, in_secret)
