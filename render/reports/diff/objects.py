"""How one object differs from its earlier self, in words that show no secret."""

import json
from collections.abc import Iterator, Sequence
from typing import Any

from render.audit.redact import may_show
from render.connections.certificates import without_key_id
from render.issuers.base import CERT_MANAGER
from render.manifests import callers
from render.manifests.resource import Path, Resource, field_path, unbase64
from render.pki import chains, pem
from render.words import counted, some

_SHOWN = 48  # characters of a value
Change = tuple[Path, Any, Any]
Certificates = Sequence[pem.Certificate]


def differences(old: Any, new: Any, path: Path = ()) -> Iterator[Change]:
    """Each innermost field that differs, with both values."""
    if old == new:
        return
    if type(old) is dict and type(new) is dict:
        for key in sorted(old.keys() | new.keys()):
            yield from differences(old.get(key), new.get(key), (*path, key))
    elif (before := _by_name(old)) and (after := _by_name(new)) and before != after:
        yield from differences(before, after, path)
    elif type(old) is list and type(new) is list and len(old) == len(new):
        for index, pair in enumerate(zip(old, new, strict=True)):
            yield from differences(pair[0], pair[1], (*path, index))
    else:
        yield path, old, new


def phrase(change: Change) -> str:
    """One change in words, without its values if they are long or may be secret."""
    path, old, new = change
    field = field_path(path)
    if old is None or new is None:
        return f"{field} {'added' if old is None else 'removed'}"
    shown = [json.dumps(value, ensure_ascii=False) for value in (old, new)]
    if max(map(len, shown)) > _SHOWN or not (may_show(path, old) and may_show(path, new)):
        return f"{field} changed"
    return f"{field}: {shown[0]} → {shown[1]}"


def field_changes(old: Resource, new: Resource) -> list[Change]:
    """The differences, but for a Secret's values, which `certificate_changes` tells of."""
    sections = ("data", "stringData") if new.kind == "Secret" else ()
    return [
        (path, was, now)
        for path, was, now in differences(old.body, new.body)
        if not (path[0] in sections and path[1:] and None not in (was, now))
    ]


def certificate_changes(old: Resource, new: Resource) -> tuple[list[str], set[str]]:
    """What happened to its certificates and secret values, and the fields that this explains."""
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
    """A list whose items have names, so that one inserted item does not shift the rest."""
    if type(items) is not list or not all(type(item) is dict for item in items):
        return None
    named = {str(item.get("name") or item.get("groupName") or ""): item for item in items}
    return named if len(named) == len(items) and "" not in named else None
