"""The one place that makes objects safe to show. What `preview` and `diff` print gets published."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import cache, lru_cache
from typing import Any

from render import annotations, templating
from render.manifests import reader, writer
from render.manifests.resource import LAST_APPLIED, Json, Path, Resource, unbase64
from render.problems import Failure
from render.reports import secrecy

HIDDEN = "(hidden)"
_SECRET_DATA = ("data", "stringData")
# Below these, the user chooses the names, so they say nothing of the values.
_FREE_FORM = {*_SECRET_DATA, "binaryData", "annotations", "env", "args", "command"}
_KNOWN_ANNOTATIONS = (annotations.PREFIX, "argocd.argoproj.io/", "cert-manager.io/", "helm.sh/")
# Every value of these mappings is a label's, and these fields of Kubernetes hold names.
_LABELS = {"labels", "matchLabels", "selector", "nodeSelector", "clusterSelector"}
_SELECTORS = {"matchExpressions", "matchFields", "tolerations", "items"}
_NAME_FIELDS = {"topologyKey", "clusterIP", "kind", "required"}
_FIELD_NAME = re.compile(r"[\w./*-]+")
_MIN_COPY = 6  # characters: a shorter value of a Secret would be found by chance


def may_show(path: Path, value: Any) -> bool:
    """Return whether `diff` may print a value. It needs none, so it prints only the plainest."""
    if type(value) is dict or type(value) is list:
        items = value.items() if type(value) is dict else enumerate(value)
        return all(_may_show_key(str(step)) and may_show((*path, step), v) for step, v in items)
    names = [step for step in path if type(step) is str]
    if _FREE_FORM.intersection(names):
        return False
    if type(value) is str:
        is_harmless = secrecy.is_plain_name(names[-1]) and secrecy.is_harmless(value, names[-1])
        return is_harmless and not secrecy.is_secret_text(value)
    if value is None or type(value) is bool:
        return True
    is_harmless = secrecy.is_harmless_number(value, names[-1])
    return is_harmless and not any(map(secrecy.is_secret_name, names))


def redacted(resources: list[Resource]) -> Iterator[Json]:
    """Return a copy of each body, with only the values that are known to be harmless."""
    secrets = (value for each in resources for value in _secret_values(each.body))
    redactor = _Redactor(secrets, {name for each in resources for name in _public_names(each)})
    return (redactor.hide(each.body) for each in resources)


class _Redactor:
    """Copies values for a report.

    `secrets` are the values of Secrets, which are hidden wherever they were copied to.
    `public` are the names of objects, which may be shown wherever they are used.
    """

    def __init__(self, secrets: Iterable[str], public: set[str]) -> None:
        self._public = public
        self._copies: dict[str, set[str]] = defaultdict(set)  # by their start
        self._parameters: set[str] = set()  # of a Template, which its Secrets are filled from
        for value in secrets:
            self._parameters.update(re.findall(r"\$\{+(\w+)\}", value))
            # Certificates are public, and keys are found by their form.
            if len(value) >= _MIN_COPY and not value.startswith(("-----BEGIN", "LS0tLS1CRUdJTi")):
                self._copies[value[:_MIN_COPY]].add(value)
        self._shown = cache(self._shown_text)

    def hide(self, value: Any, path: tuple[str, ...] = (), *, in_secret: bool = False) -> Any:
        """Return a copy of the field at `path`, which leaves out the positions in lists."""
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
        if _is_under_secret_name(path):
            return value if secrecy.is_reference(text) and not self._has_copy(text) else HIDDEN
        if type(value) is not str:
            is_shown = secrecy.is_harmless_number(value, name) and not self._has_copy(text)
            return value if is_shown else HIDDEN
        # A database's user may be called as its image is.
        is_plain = secrecy.is_plain_name(name) and not _FREE_FORM.intersection(path[-2:])
        return self._shown(text, _field_of(path), is_plain or path[-2:] == ("env", "name"))

    def _mapping(self, mapping: Json, path: tuple[str, ...], in_secret: bool) -> Json:
        copy: Json = {}
        for key, value in mapping.items():
            is_data = key in ("stringData", "binaryData") or (in_secret and _is_data(key, value))
            is_annotation = path[-1:] == ("annotations",) and not key.startswith(_KNOWN_ANNOTATIONS)
            if not _may_show_key(key):
                copy[f"{HIDDEN} {len(copy) + 1}"] = HIDDEN
            elif value and (is_data or key == LAST_APPLIED or (in_secret and is_annotation)):
                is_files = is_data and type(value) is dict
                copy[key] = dict.fromkeys(value, HIDDEN) if is_files else HIDDEN
            else:
                name = self._label_of(mapping, path) if key == "value" else key
                copy[key] = self.hide(value, (*path, name), in_secret=in_secret)
        return copy

    def _label_of(self, entry: Json, path: tuple[str, ...]) -> str:
        """A variable, a parameter, a header or a JSON patch names its `value` in another field."""
        labels = [entry[key] for key in ("name", "key", "path") if type(entry.get(key)) is str]
        is_secret = any(
            secrecy.is_secret_name(each)
            or each in self._parameters
            or re.match("/(data|stringData)(/|$)", each)
            for each in labels
        )
        return "secret" if is_secret else labels[0] if labels and "env" in path[-1:] else "value"

    def _shown_text(self, text: str, field: str | None, is_name: bool) -> str:
        """Return what to print for a text. With no `field`, tls-render wrote it."""
        if text in templating.scripts().values():
            return text
        texts = [] if is_name else [text, *secrecy.encoded_texts(text)]
        if any(map(self._has_copy, texts)):
            return HIDDEN
        if not secrecy.is_secret_text(text):
            if field is None or secrecy.is_harmless(text, field, self._public):
                return text
            if shown := self._shown_document(text):
                return shown
        return secrecy.harmless_start(text) + HIDDEN

    def _shown_document(self, text: str) -> str | None:
        """Text may be YAML or JSON in its turn, as Helm's values and Feast's config are."""
        if flag := re.match(r"--[a-z-]+=(?=\{)", text):
            inner = text[flag.end() :]
            return text if self._shown_document(inner) == inner else None
        with suppress(Failure):
            match reader.documents(text, "") if "\n" in text or text.startswith("{") else []:
                case [reader.Document(dict() as value)] if _is_config(value):
                    shown = self.hide(value)
                    # Comments, anchors, tags and directives are not in the value.
                    is_whole = shown == value and not re.search("[#&!%]", text)
                    return text if is_whole else writer.dump(shown)
        return None

    def _has_copy(self, text: str) -> bool:
        return bool(self._copies) and any(
            text.startswith(value, start)
            for start in range(len(text))
            for value in self._copies.get(text[start : start + _MIN_COPY], ())
        )


def _is_config(mapping: Json) -> bool:
    """Return whether a text that parsed as a mapping is one, and not words with a colon."""
    return all(_FIELD_NAME.fullmatch(key) and value is not None for key, value in mapping.items())


def _field_of(path: tuple[str, ...]) -> str | None:
    """Return the name to judge a value by, or None for an annotation of tls-render."""
    parent, name = ("", "", *path)[-2:]
    if parent == "annotations" and name.startswith(annotations.PREFIX):
        return None
    if parent == "annotations" and name.startswith(_KNOWN_ANNOTATIONS):
        return "name"
    is_selected = parent in _SELECTORS or parent.endswith("Ref")
    if parent in _LABELS or name in _NAME_FIELDS or (is_selected and name in ("key", "values")):
        return "kind"
    return "kind" if (parent, name) == ("tolerations", "value") else name


@lru_cache(maxsize=4096)
def _may_show_key(key: str) -> bool:
    """A mapping may be keyed by an address, as Docker's logins are."""
    is_field = _FIELD_NAME.fullmatch(key) or secrecy.is_harmless(key, "name")
    return key == "stringData" or (bool(is_field) and not secrecy.is_secret_text(key))


def _public_names(resource: Resource) -> Iterator[str]:
    """Yield an object's name and namespace, and the top folder of each mount in it."""
    yield from (resource.name, resource.namespace, f"{resource.name}.{resource.namespace}")
    yield from _mounted_folders(resource.body)


def _mounted_folders(value: Any) -> Iterator[str]:
    if type(value) is dict and type(path := value.get("mountPath")) is str:
        yield path.lstrip("/").partition("/")[0]
    elif type(value) in (dict, list):
        for item in value.values() if type(value) is dict else value:
            yield from _mounted_folders(item)


def _is_a_secret(mapping: Json) -> bool:
    """Return whether this is a Secret, or a kind from which a controller makes one."""
    return str(mapping.get("kind")).lower().endswith(("secret", "secretlist", "secrettemplate"))


def _is_data(key: str, value: Any) -> bool:
    # An ExternalSecret's list of that name says where to fetch from.
    is_list_of_sources = type(value) is list and all(type(item) is dict for item in value)
    return key in _SECRET_DATA and not is_list_of_sources


def _is_under_secret_name(path: tuple[str, ...]) -> bool:
    """`password` and `credentials.user` are secret, but a reference's `name` and `key` are not."""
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
