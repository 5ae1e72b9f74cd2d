"""Which unchanged apps a change may concern, told from the words of their files with no render.

To call a server, to be called, or to put a policy around either, an app must name a namespace that
the other has or dials. It must also name one of the other's objects, unless a selector finds them.
"""

import re
from collections.abc import Iterable, Iterator, Set
from typing import Any

from render import annotations
from render.analysis.app import UNKNOWN_NAMESPACE, App
from render.sources.digests import TEMPLATED, Words

# These reach other apps' objects by labels, or for a whole namespace.
_SELECTING = {"NetworkPolicy", "CiliumNetworkPolicy", "Namespace", "ReferenceGrant", "Gateway"}
_MONITORS = {"ServiceMonitor", "PodMonitor"}
_ROUTING = ("networking.k8s.io", "route.openshift.io", "gateway.networking.k8s.io")
_NO_ADDRESSES = {"apiVersion", "kind", "name", "image", "labels", "matchLabels", "mountPath"}
_WORD = re.compile(r"[a-z0-9][-a-z0-9]*")
# A whole value, the start of NAMESPACE/NAME, or a part of a host name after its first.
_NAMESPACE = re.compile(r"\A[-a-z0-9]+\Z|(?<![-\w/])[-a-z0-9]+(?=/)|(?<=[a-z0-9)}]\.)[-a-z0-9]+")
_MAX_PARTS = 12  # of a name with dashes


class Reach:
    """The namespaces and names that some changed apps have or mention."""

    def __init__(self, apps: Iterable[App]) -> None:
        self._namespaces: set[str] = set()
        self._names: set[str] = set()
        self._mentions: set[str] = set()
        self._dialled: set[str] = set()  # the words that may be another namespace
        self._kinds: set[str] = set()
        for app in apps:
            for each in app.resources:
                self._namespaces.add(each.name if each.kind == "Namespace" else each.namespace)
                self._names.add((annotations.owner_of(each) or each.id).name)
                if not annotations.is_ours(each):
                    self._kinds.add(each.kind)
                    skipped = set() if each.group in _ROUTING else _NO_ADDRESSES
                    for text in _texts(each.body, skipped):
                        self._mentions.update(_WORD.findall(text))
                        self._dialled.update(_NAMESPACE.findall(text))
        self._hosts = _parts(self._mentions - self._names)

    def may_concern(self, other: Words) -> bool:
        """Tell whether an app whose files hold these words must be analysed with the changed."""
        if "any" in other.all and other.all & _MONITORS:
            return True
        if "any" in self._mentions and self._kinds & _MONITORS:
            return True
        if self._namespaces & other.all or self._dialled & other.namespaces:
            if (_SELECTING | _MONITORS) & (self._kinds | other.all) or TEMPLATED in other.all:
                return True
        elif UNKNOWN_NAMESPACE not in self._namespaces | other.namespaces:
            return False
        return bool(self._hosts & other.names or self._names & _parts(other.all))


def _texts(value: Any, skipped: Set[str]) -> Iterator[str]:
    if type(value) is dict:
        for key, item in value.items():
            if key == "any" and item is True:
                yield key
            elif key not in skipped:
                yield from _texts(item, skipped)
    elif type(value) is list:
        for item in value:
            yield from _texts(item, skipped)
    elif type(value) is str:
        yield value


def _parts(words: Iterable[str]) -> set[str]:
    """Return each run of a word's parts: feast-shop-online is a Service of the store shop."""
    found: set[str] = set()
    for word in words:
        parts = word.split("-")[:_MAX_PARTS]
        for start in range(len(parts)):
            found.update("-".join(parts[start:end]) for end in range(start + 1, len(parts) + 1))
    return found
