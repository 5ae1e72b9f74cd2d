"""What the Argo CD and Flux objects of a repository say about the folders that they sync."""

import os
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from pathlib import PurePath
from typing import NamedTuple

from render.manifests.resource import Json, Node, Resource
from render.manifests.shapes import LABEL

MAY_DEPLOY = re.compile(r"argoproj\.io/|toolkit\.fluxcd\.io/")
_SYNCING = ("Application", "ApplicationSet", "AppProject", "Kustomization", "GitRepository")
_HELM_VALUES = ("values", "valuesObject", "parameters", "fileParameters")


class Deployer(NamedTuple):
    """An Application, a Flux Kustomization or a HelmRelease, for one folder."""

    namespace: str  # for objects that name none, or empty
    values_files: frozenset[str]
    edits: bool  # whether it has values or patches of its own


class Deployers:
    """The deployers among some documents, by the path that each names."""

    def __init__(self, documents: Iterable[Json]) -> None:
        self._by_path: dict[tuple[str, ...], list[Deployer]] = defaultdict(list)
        for body in documents:
            for path, deployer in _read(Resource(body).root):
                if parts := PurePath(os.path.normpath(path)).parts:
                    self._by_path[parts].append(deployer)

    def of(self, folder: str) -> list[Deployer]:
        """Return those whose path is the longest ending of `folder`. Theirs start at the top."""
        parts = PurePath(folder).parts
        endings = (parts[start:] for start in range(len(parts)))
        return next((self._by_path[each] for each in endings if each in self._by_path), [])


def only_syncs(documents: list[Json]) -> bool:
    """Tell whether documents only have Argo CD or Flux sync folders, and so make no call."""
    roots = [Resource(body).root for body in documents]
    charts = (
        each["chart"]
        for root in roots
        for each in (root["spec"]["source"], *root["spec"]["sources"])
    )
    return bool(roots) and all(root["kind"].text in _SYNCING for root in roots) and not any(charts)


def _read(root: Node) -> Iterator[tuple[str, Deployer]]:
    kind, spec = root["kind"].text, root["spec"]
    if kind == "ApplicationSet":
        kind, spec = "Application", spec["template"]["spec"]
    if kind == "Application":
        for source in (spec["source"], *spec["sources"]):
            helm = source["helm"]
            edits = any(helm[key] for key in _HELM_VALUES) or bool(source["kustomize"]["patches"])
            namespace = spec["destination"]["namespace"]
            yield source["path"].text, _deployer(namespace, helm["valueFiles"], edits=edits)
    elif kind == "Kustomization":
        edits = bool(spec["patches"] or spec["components"])
        yield spec["path"].text, _deployer(spec["targetNamespace"], (), edits=edits)
    elif kind == "HelmRelease":
        chart = spec["chart"]["spec"]
        namespace = spec["targetNamespace"] or root["metadata"]["namespace"]
        edits = bool(spec["values"] or spec["valuesFrom"] or spec["postRenderers"])
        if chart["sourceRef"]["kind"].text != "HelmRepository":
            yield chart["chart"].text, _deployer(namespace, chart["valuesFiles"], edits=edits)


def _deployer(namespace: Node, values_files: Iterable[Node], *, edits: bool) -> Deployer:
    names = frozenset(os.path.normpath(each.text) for each in values_files) - {"values.yaml"}
    return Deployer(namespace.text if LABEL.accepts(namespace.text) else "", names, edits)
