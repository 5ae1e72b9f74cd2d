"""Label selectors, for labels that the input may show only in part."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import Generic, NamedTuple, TypeVar

from render.manifests.resource import Json, Node

Answer = bool | None  # None: the input can't tell
_Item = TypeVar("_Item")


def all_of(answers: Iterable[Answer]) -> Answer:
    """Return False if any answer is, or else unknown if any is, or else True."""
    found: Answer = True
    for answer in answers:
        if answer is False:
            return False
        found = found and answer
    return found


def any_of(answers: Iterable[Answer]) -> Answer:
    """Return True if any answer is, or else unknown if any is, or else False."""
    return negated(all_of(map(negated, answers)))


def negated(answer: Answer) -> Answer:
    """Return the opposite answer. An unknown answer stays unknown."""
    return None if answer is None else not answer


class Labels(NamedTuple):
    """An object's labels. A value of None is one that only the cluster knows."""

    known: Json
    is_partial: bool = False  # whether it may have others
    never: tuple[str, ...] = ()  # how a `key=value` starts that it surely lacks
    stem: str = ""  # how each value starts that only the cluster knows

    def match(self, selector: Node) -> Answer:
        """Say whether a LabelSelector selects these labels. An empty one selects everything."""
        answers = [self._is_in(k, [v]) for k, v in selector["matchLabels"].mapping.items()]
        return all_of([*answers, *map(self._meets, selector["matchExpressions"])])

    def may_also_have(self, key: str) -> bool:
        """Say whether the cluster may give the object a label that the input does not show."""
        return key not in self.known and self._may_have(f"{key}=") is None

    def _meets(self, expression: Node) -> Answer:
        key, values = expression["key"].text, [each.value for each in expression["values"]]
        match expression["operator"].text:
            case "In":
                return self._is_in(key, values)
            case "NotIn":
                return negated(self._is_in(key, values))
            case "Exists":
                return self._has(key)
            case "DoesNotExist":
                return negated(self._has(key))
        return None

    def _has(self, key: str) -> Answer:
        return key in self.known or self._may_have(f"{key}=")

    def _is_in(self, key: str, values: list[object]) -> Answer:
        if key not in self.known:
            return any_of(self._may_have(f"{key}={value}") for value in values)
        if self.known[key] is None:
            return None if any(str(each).startswith(self.stem) for each in values) else False
        return str(self.known[key]) in map(str, values)

    def _may_have(self, label: str) -> Answer:
        return None if self.is_partial and not label.startswith(self.never) else False


class LabelIndex(Generic[_Item]):
    """An index that finds the items which a selector selects, without trying each."""

    def __init__(self, entries: Iterable[tuple[str, Json, _Item]]) -> None:
        """Each entry is an item's namespace, its labels and the item."""
        self._found: dict[tuple[str | None, ...], list[tuple[Json, _Item]]] = defaultdict(list)
        for namespace, labels, item in entries:
            for where in (namespace, None):
                for label in [(), *((key, str(value)) for key, value in labels.items())]:
                    self._found[where, *label].append((labels, item))

    def selected(self, namespace: str | None, selector: Node) -> Iterator[_Item]:
        """Yield the items that a LabelSelector surely selects in a namespace, or None for all."""
        wanted = [(k, str(v)) for k, v in selector["matchLabels"].mapping.items()]
        fewest = min((self._found.get((namespace, *label), []) for label in [(), *wanted]), key=len)
        return (item for labels, item in fewest if Labels(labels).match(selector))


def as_label_selector(labels: Node) -> Node:
    """Return a Service's selector in the form that other kinds use."""
    return Node(labels.resource, labels.path, {"matchLabels": labels.value})
