"""`preview --recursive -o mermaid`: the servers of each app, and who calls them."""

from collections import defaultdict
from collections.abc import Iterator

from render import annotations
from render.analysis.app import App, Cluster, by_trust_domain, clusters_of
from render.connections.model import Call, Via
from render.connections.verdicts import is_known
from render.manifests.resource import Resource
from render.reports.preview.tree import escaped

Name = tuple[str, str]  # an app, and one of the user's resources in it


def mermaid(apps: list[App]) -> str:
    """A flowchart with a box for each trust domain, and in that for each app."""
    ids: dict[object, str] = defaultdict(lambda: f"n{len(ids) + 1}")
    lines, edges = ["flowchart LR"], dict[tuple[Name, str, Name], None]()
    for domain, members in by_trust_domain(apps).items():
        shown: dict[str, dict[Name, None]] = {app.name: {} for app in members}
        for cluster in clusters_of(members)[0]:
            servers = filter(is_known, cluster.connections.endpoints)
            names = [_name(each.workload, cluster) for each in servers]
            for start, arrow, end in _calls(cluster):
                names += start, end
                edges[start, arrow, end] = None
            for name in names:
                shown[name[0]][name] = None
        lines.append(f'  subgraph {ids[domain, None]}["trust domain {escaped(domain)}"]')
        for app, nodes in shown.items():
            lines.append(f'    subgraph {ids[app]}["{escaped(app)}"]')
            lines += (f'      {ids[name]}["{escaped(name[1])}"]' for name in nodes)
            lines.append("    end")
        lines.append("  end")
    return "\n".join(lines + [f"  {ids[start]} {arrow} {ids[end]}" for start, arrow, end in edges])


def _calls(cluster: Cluster) -> Iterator[tuple[Name, str, Name]]:
    for call in cluster.connections.calls:
        if call.findings or call.via not in (Via.OPERATOR, Via.UNMOUNTED):
            start = _name(call.client, cluster)
            ends = {_name(each, cluster) for each in cluster.connections.workloads_of(call)}
            yield from ((start, _arrow(call, cluster), end) for end in sorted(ends - {start}))


def _arrow(call: Call, cluster: Cluster) -> str:
    if call.findings and not (call.verdict == "untrusted-ca" and cluster.needs_the_seed(call)):
        return f'-.->|"FAILS: {call.verdict}"|'
    if call.server and call.server.is_encrypted:
        return f'-->|"{call.server.security}"|'
    return '-.->|"plaintext"|'


def _name(resource: Resource, cluster: Cluster) -> Name:
    return cluster.apps[resource].name, str(annotations.owner_of(resource) or resource)
