"""How objects differ from their earlier selves, in words that show no secret."""

import json
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

from render import annotations
from render.connections.certificates import without_key_id
from render.issuers.base import CERT_MANAGER
from render.manifests import callers, pods
from render.manifests.index import Index
from render.manifests.resource import Path, Resource, field_path, is_same, unbase64
from render.pki import chains, pem
from render.reports.diff.result import ObjectChange, Sign
from render.reports.redact import may_show
from render.words import counted, some
from render.workloads.changes import Effect
from render.workloads.protocol import Workload
from render.workloads.registry import Workloads

_SHOWN = 48  # characters of a value
_MAX_FIELDS = 8  # for one object
_FOR_A_HASH = "to load its current certificates, CAs and client config"
Certificates = Sequence[pem.Certificate]


class _FieldChange(NamedTuple):
    path: Path
    old: Any
    new: Any


class ObjectChanges:
    """Each object's change in words. A certificate's change names the pods that it restarts."""

    def __init__(self, index: Index, effects: dict[Resource, Effect], workloads: Workloads) -> None:
        self._index, self._effects, self._workloads = index, effects, workloads
        self.found: list[ObjectChange] = []
        self._told: set[Resource] = set()
        self._readers: dict[tuple[str, str, str], dict[Resource, None]] = defaultdict(dict)
        for resource in index:
            for pod in index.pods(resource):
                for volume in pod.spec["volumes"]:
                    for kind, name, _ in pods.volume_sources(volume):
                        self._readers[kind, index.namespace_of(resource), name][resource] = None

    def add(self, new: Resource) -> None:
        """Describe an object that only the new side has."""
        self._note(new, "+", f"{_title(new)} added")

    def remove(self, old: Resource, *, is_left: bool) -> None:
        """Describe an object that only the old side has."""
        fate = "left behind, as its annotations ask" if is_left else "removed"
        self._note(old, "-", f"{_title(old)} {fate}")

    def edit(self, old: Resource, new: Resource) -> None:
        """Describe the change to an object that both sides have."""
        phrases, explained = _certificate_changes(old, new)
        fields = [
            _phrase(change)
            for change in _field_changes(old, new)
            if not explained.intersection(change.path) and not _is_stamp(change)
        ]
        if fields[_MAX_FIELDS:]:
            fields[_MAX_FIELDS:] = [f"and {counted(len(fields) - _MAX_FIELDS, 'more field')}"]
        effect = self._effects.get(new)
        if effect and (fields or new not in self._told):
            self._note(new, "~", f"{_title(new)} {effect.words}", fields or [_FOR_A_HASH])
        elif not effect:
            subject = (
                _role(new, self._workloads.owner_of(new, self._index)) if phrases else _title(new)
            )
            words = f"{subject} {', '.join(phrases) or _unexplained(old, new, fields)}"
            self._note(new, "~", "; ".join([words, *self._consequences(old, new)]), fields)

    def _note(self, changed: Resource, sign: Sign, words: str, details: Iterable[str] = ()) -> None:
        owner = annotations.owner_of(changed) or changed.id
        self.found.append(ObjectChange(owner, sign, changed.id, words, tuple(details)))

    def _consequences(self, old: Resource, new: Resource) -> list[str]:
        kind = "Secret" if new.kind == "Certificate" else new.kind
        name = new["spec"]["secretName"].text or new.name
        by_words: dict[str, list[str]] = defaultdict(list)
        for reader in self._readers.get((kind, self._index.namespace_of(new), name), ()):
            if effect := self._effects.get(reader):
                self._told.add(reader)
                by_words[effect.words].append(reader.name)
            elif self._workloads.restart_cost(reader, self._index).reloads:
                by_words["reloads it"].append(reader.name)
            elif old.files().get("tls.crt") != new.files().get("tls.crt"):
                by_words["keeps the old one until its next restart"].append(reader.name)
        return [
            f"{'each of ' if names[1:] else ''}{some(names)} {words}"
            for words, names in by_words.items()
        ]


def _title(resource: Resource) -> str:
    return f"{resource.kind} {resource.name_or_prefix}"


def _role(resource: Resource, workload: Workload) -> str:
    """Name a certificate by its server, as in "online certificate"."""
    owner = made_for.name if (made_for := annotations.owner_of(resource)) else ""
    if resource["data"]["ca.key"]:
        return f"CA {resource.name}"
    if resource.kind == "Certificate" or resource["data"]["tls.crt"]:
        role = workload.changes.certificate_title(resource.name, owner)
        return f"{role.removesuffix('-tls') if owner else resource.name} certificate"
    return f"{_title(resource)}:"


def _unexplained(old: Resource, new: Resource, fields: list[str]) -> str:
    """Say that an object changed, or that only its record of the settings did."""
    before, after = map(annotations.recorded_settings, (old, new))
    changed = annotations.differing(before, after) if before and not fields else []
    return f"only records the change of {some(changed)}" if changed else "changed"


def _is_stamp(change: _FieldChange) -> bool:
    """Tell whether a field is a hash of ours, which changes for a reason with its own line."""
    key = str(change.path[-1])
    return key.startswith(annotations.PREFIX) and not annotations.is_request(key)


def _differences(old: Any, new: Any, path: Path = ()) -> Iterator[_FieldChange]:
    """Yield each innermost field that differs, with both values."""
    if is_same(old, new):
        return
    if type(old) is dict and type(new) is dict:
        for key in sorted(old.keys() | new.keys()):
            yield from _differences(old.get(key), new.get(key), (*path, key))
    elif (before := _by_name(old)) and (after := _by_name(new)) and not is_same(before, after):
        yield from _differences(before, after, path)
    elif type(old) is list and type(new) is list and len(old) == len(new):
        for index, pair in enumerate(zip(old, new, strict=True)):
            yield from _differences(pair[0], pair[1], (*path, index))
    else:
        yield _FieldChange(path, old, new)


def _phrase(change: _FieldChange) -> str:
    """Put one change into words, without its values if they are long or may be secret."""
    path, old, new = change
    field = field_path(path)
    if old is None or new is None:
        return f"{field} {'added' if old is None else 'removed'}"
    shown = [json.dumps(value, ensure_ascii=False) for value in (old, new)]
    if max(map(len, shown)) > _SHOWN or not (may_show(path, old) and may_show(path, new)):
        return f"{field} changed"
    return f"{field}: {shown[0]} → {shown[1]}"


def _field_changes(old: Resource, new: Resource) -> list[_FieldChange]:
    """Return the differences, less a Secret's values, which `_certificate_changes` tells of."""
    sections = ("data", "stringData") if new.kind == "Secret" else ()
    return [
        _FieldChange(path, was, now)
        for path, was, now in _differences(old.body, new.body)
        if not (path[0] in sections and path[1:] and None not in (was, now))
    ]


def _certificate_changes(old: Resource, new: Resource) -> tuple[list[str], set[str]]:
    """Describe an object's changed certificates and secrets, and name the fields that hold them."""
    before, after = _files(old), _files(new)
    changed = sorted(k for k in before.keys() | after.keys() if before.get(k) != after.get(k))
    found: list[str] = []
    explained = set()
    for key in sorted(changed, key=lambda key: key == "ca.crt"):
        was, now = (pem.certificates_in(side.get(key, b"")) for side in (before, after))
        if was and now:
            partner = key.removesuffix(".crt") + ".key"
            is_own = partner in after and key != "ca.crt"
            words = _leaf(was[0], now[0]) if is_own else _anchors(was, now, own=partner in after)
            if not is_own and "tls.crt" in after:
                words = [f"its {key} {each}" for each in words]
                found = found or ["unchanged"]
            found += words
            explained |= {key, partner}
    if new.is_a(CERT_MANAGER, "Certificate"):
        names = ([name.text for name in side["spec"]["dnsNames"]] for side in (old, new))
        found += _names(*names)
        explained.add("dnsNames")
    hidden = [key for key in changed if key not in explained and key in before and key in after]
    if new.kind == "Secret" and hidden:
        found.append(f"{some(hidden)} changed (hidden)")
    return list(dict.fromkeys(found)), explained


def _files(resource: Resource) -> dict[str, bytes]:
    if configs := callers.client_configs(resource):
        return {"caBundle": b"\n".join(unbase64(each["caBundle"].text) for each in configs)}
    return resource.files() if resource.is_a("", "Secret", "ConfigMap") else {}


def _leaf(old: pem.Certificate, new: pem.Certificate) -> list[str]:
    found = []
    if old.issuer != new.issuer:
        title, was = (without_key_id(chains.issuer_title(each)) for each in (new, old))
        found.append(f"signed by {title} with a new key" if title == was else f"signed by {title}")
    if (end := chains.expiry_of(new)) != chains.expiry_of(old):
        found.append(f"renewed until {end}" if end > chains.expiry_of(old) else f"ends on {end}")
    if not found and pem.public_key_id(old) != pem.public_key_id(new):
        found.append("re-keyed")
    return found + _names(chains.alt_names(old), chains.alt_names(new)) or ["reissued"]


def _names(old: list[str], new: list[str]) -> list[str]:
    moves = (
        ([n for n in new if n not in old], "added"),
        ([n for n in old if n not in new], "removed"),
    )
    return [
        f"{counted(len(names), 'name', spelt=True)} {verb} ({some(names, 2)})"
        for names, verb in moves
        if names
    ]


def _anchors(old: Certificates, new: Certificates, *, own: bool) -> list[str]:
    was, now = (
        {pem.public_key_id(each): without_key_id(chains.title_of(each)) for each in side}
        for side in (old, new)
    )
    if was.keys() == now.keys():
        return ["reissued with the same key" if own else "holds a reissue of the same CA"]
    if own:
        return ["replaced"]
    gained, lost = ([a[key] for key in a if key not in b] for a, b in ((now, was), (was, now)))
    if gained == lost:
        return [f"trusts {some(gained, 2)} with a new key"]
    # The roots of two seeds share a title.
    gained = [f"a second {title}" if title in was.values() else title for title in gained]
    lost = [f"the other {title}" if title in now.values() else title for title in lost]
    moves = (("now trusts", gained), ("no longer trusts", lost))
    return [f"{verb} {some(titles, 2)}" for verb, titles in moves if titles]


def _by_name(items: Any) -> dict[str, Any] | None:
    """Key a list's items by their names, so that an inserted item does not shift the rest."""
    if type(items) is not list or not all(type(item) is dict for item in items):
        return None
    named = {str(item.get("name") or item.get("groupName") or ""): item for item in items}
    return named if len(named) == len(items) and "" not in named else None
