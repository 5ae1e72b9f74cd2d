"""Find the file and line behind a problem with an object that kustomize built, or that we made."""

import os
import re
from collections.abc import Iterable, Sequence
from contextlib import suppress
from functools import cache
from pathlib import Path

from render import annotations
from render.identity import ResourceId
from render.manifests.parse import parse
from render.manifests.resource import Node, Resource
from render.problems import Failure, Place, Problem, Problems
from render.sources.files import KUSTOMIZATION_FILES, SUFFIXES, Disk

_STEP = re.compile(r"\[(\d+)\]|\[([^]]*)\]|([^.[]+)")
_ITEM_NAMES = ("name", "groupName")


def located(
    problems: Iterable[Problem], resources: list[Resource], files: Sequence[Path]
) -> list[Problem]:
    """Return the problems, each placed at the nearest field that one of `files` has written.

    A field that an inline patch sets is found at its parent in the base.
    """
    rendered = {each.id: each for each in resources}
    return [
        each if each.at.line else each._replace(at=_place(each.at, rendered, files))
        for each in problems
    ]


def _place(at: Place, rendered: dict[ResourceId, Resource], files: Sequence[Path]) -> Place:
    if os.path.isfile(at.file):  # noqa: PTH113
        files = [Path(at.file)]
    wanted, field = at.resource, at.field
    resource = rendered.get(wanted) if wanted else None
    if resource and (owner := annotations.owner_of(resource)):
        wanted, field = owner, ""
    path = [int(index) if index else key or word for index, key, word in _STEP.findall(field)]
    found = [_follow(path, each, resource) for each in _sources(wanted, files)] if wanted else []
    if found:
        # Patches are read first, and have the last word on a field. The base has the most fields.
        exact = (each for each in found if path and len(each.path) == len(path))
        best = next(exact, None) or max(
            found, key=lambda each: (len(each.path), len(str(each.resource.body)))
        )
        origin = best.resource.origin
        return at._replace(file=origin.source.name, line=origin.line(best.path))
    if at.file.startswith("kustomize build "):  # a generator made it
        return at._replace(file=next((str(f) for f in files if f.name in KUSTOMIZATION_FILES), ""))
    return at


def _sources(wanted: ResourceId, files: Sequence[Path]) -> list[Resource]:
    """Return the objects that may have become this one, through a prefix or a suffix."""
    kind, namespace, name = wanted
    objects = (each for file in dict.fromkeys(files) for each in _objects(file))
    alike = [each for each in objects if each.kind == kind and each.name_or_prefix in name]
    longest = max((len(each.name) for each in alike), default=0)
    alike = [each for each in alike if len(each.name) == longest]
    return [each for each in alike if each.namespace in ("", namespace)] or alike


def _follow(path: list[int | str], source: Resource, rendered: Resource | None) -> Node:
    """Follow `path` as far as the source goes. A patch may have moved a list's items."""
    node, final = source.root, (rendered or source).root
    for step in path:
        child, final = node[step], final[step]
        for key in _ITEM_NAMES if type(step) is int else ():
            if name := final[key].text:
                child = next((each for each in node if each[key].text == name), node[key])
        if not child:
            break
        node = child
    return node


@cache
def _objects(file: Path) -> list[Resource]:
    """Return the objects in a file. They are cached, since many apps share a base."""
    if not file.name.lower().endswith(SUFFIXES) or file.name in KUSTOMIZATION_FILES:
        return []
    with suppress(Failure):
        return parse(Disk().read(file, Place()), str(file), Problems())
    return []
