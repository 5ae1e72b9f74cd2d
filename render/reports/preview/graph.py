"""A preview as a Mermaid flowchart: who signs for whom, and who calls whom."""

import re
from collections import defaultdict
from collections.abc import Hashable, Iterator
from enum import Enum
from typing import NamedTuple

from render.connections.databases import Protection
from render.connections.model import Security
from render.problems import mask
from render.reports.preview.result import AppPreview, Link, Member, Preview, WorkloadPreview


class _Shape(Enum):
    RESOURCE = '["{}"]'
    CA = '(["{}"])'
    DATABASE = '[("{}")]'
    PLAINTEXT = '{{{{"{}"}}}}'


class _Box(NamedTuple):
    trust_domain: str
    app: str | None = None  # None for what the apps of a trust domain share


class _Node(NamedTuple):
    box: _Box
    shape: _Shape
    label: str
    scope: Hashable = None  # tells it from another node with this label in this box


class _Edge(NamedTuple):
    start: _Node
    arrow: str
    label: str
    end: _Node


def draw(preview: Preview) -> str:
    """Draw the graph. With many apps, each trust domain is a box, with a box for each app."""
    edges = dict.fromkeys(edge for app in preview.apps for edge in _edges(app))
    nodes = [_resource(app, each) for app in preview.apps for each in app.workloads]
    nodes += [node for edge in edges for node in (edge.start, edge.end)]
    ids = {node: f"n{number}" for number, node in enumerate(dict.fromkeys(nodes), 1)}
    declared = {node: ids[node] + node.shape.value.format(_escaped(node.label)) for node in ids}
    lines = list(_boxes(preview, declared) if preview.is_recursive else declared.values())
    lines += (f'{ids[e.start]} {e.arrow}|"{_escaped(e.label)}"| {ids[e.end]}' for e in edges)
    return "\n  ".join(["flowchart LR", *lines])


def _boxes(preview: Preview, declared: dict[_Node, str]) -> Iterator[str]:
    contents: dict[_Box, list[str]] = defaultdict(list)
    for node, line in declared.items():
        contents[node.box].append(line)
    domains: dict[str, list[tuple[int, str]]] = defaultdict(list)
    for number, each in enumerate(preview.apps, 1):
        domains[each.trust_domain].append((number, each.app))
    for place, (domain, apps) in enumerate(sorted(domains.items()), 1):
        yield f'subgraph d{place}["trust domain {_escaped(domain)}"]'
        yield from (f"  {line}" for line in contents[_Box(domain)])
        for number, app in apps:
            yield f'  subgraph a{number}["{_escaped(app)}"]'
            yield from (f"    {line}" for line in contents[_Box(domain, app)])
            yield "  end"
        yield "end"


def _edges(app: AppPreview) -> Iterator[_Edge]:
    for workload in app.workloads:
        this = _resource(app, workload)
        yield from _served(workload, this)
        for store in workload.databases:
            database = _Node(this.box, _Shape.DATABASE, f"{store.product}: {store.holds}", this)
            arrow = "-->" if store.security == Protection.VERIFIED else "-.->"
            yield _Edge(this, arrow, store.security, database)
        for bundle in workload.bundles:
            yield _Edge(this, "-->", "trusts", _Node(this.box, _Shape.CA, str(bundle.name)))
    for link in app.links:
        yield _Edge(_end(app, link.client), *_arrow(link), _end(app, link.server))


def _served(workload: WorkloadPreview, this: _Node) -> Iterator[_Edge]:
    signed: dict[_Node, list[str]] = defaultdict(list)
    # The CA of a port with mutual TLS signs for this workload alone, also on its other ports.
    mutual = (port.certificate for port in workload.serves if port.security == Security.MUTUAL_TLS)
    own = {each.secret for each in mutual if each}
    for port in workload.serves:
        if certificate := port.certificate:
            name = certificate.issuer or str(certificate.secret)
            if certificate.secret in own:
                signer = _Node(this.box, _Shape.CA, name, this)
            else:
                signer = _Node(_Box(this.box.trust_domain), _Shape.CA, name)
            signed[signer].append(port.title)
    for signer, titles in signed.items():
        yield _Edge(signer, "==>", f"signs {', '.join(titles)}", this)
    if plain := [each.title for each in workload.serves if each.security == Security.PLAINTEXT]:
        yield _Edge(_Node(this.box, _Shape.PLAINTEXT, "plaintext"), "-.->", ", ".join(plain), this)


def _arrow(link: Link) -> tuple[str, str]:
    if link.fault:
        return "-.->", f"FAILS: {link.fault}"
    if link.security in (Security.TLS, Security.MUTUAL_TLS):
        return "-->", link.security
    return "-.->", "plaintext" if link.security == Security.PLAINTEXT else "calls"


def _resource(app: AppPreview, workload: WorkloadPreview) -> _Node:
    return _end(app, Member(app.app, workload.owner or workload.name))


def _end(app: AppPreview, end: Member | str) -> _Node:
    if isinstance(end, Member):
        return _Node(_Box(app.trust_domain, end.app), _Shape.RESOURCE, str(end.resource))
    return _Node(_Box(app.trust_domain), _Shape.RESOURCE, end)


def _escaped(label: str) -> str:
    """Write text so that Mermaid shows it as it is, between quotes."""
    return re.sub(r"[^\w ./:,()*'-]", lambda match: f"#{ord(match[0])};", mask(label))
