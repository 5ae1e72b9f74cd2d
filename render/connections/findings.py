"""The model's findings, as the problems that `build` and `check` report."""

from collections.abc import Iterable, Iterator

from render import annotations, codes
from render.codes import Code, Severity
from render.connections import doors
from render.connections.databases import Protection
from render.connections.model import Call, Endpoint, Finding, Via
from render.connections.survey import Connections
from render.manifests.resource import Node
from render.problems import Problem, problem

Located = tuple[Node, Finding]
_DATABASE_CODES: dict[Protection, Code] = {
    Protection.VERIFIED: codes.DATABASE_VERIFIED,
    Protection.UNVERIFIED: codes.DATABASE_UNVERIFIED,
    Protection.PLAINTEXT: codes.DATABASE_PLAINTEXT,
    Protection.UNKNOWN: codes.DATABASE_UNKNOWN,
}


def warnings(found: Connections) -> Iterator[Problem]:
    """For a render: all that concerns the servers that it, or an earlier one, has wired."""
    wired = set(filter(annotations.is_rendered, (e.workload for e in found.servers.endpoints)))
    calls = (
        call
        for call in found.calls
        if call.findings and found.workloads_of(call) & wired
        # The step that wrote a config or a caBundle has said what it knows against it.
        if call.source or not annotations.is_rendered(call.client)
    )
    endpoints = (each for each in found.endpoints if each.workload in wired or each.nested_at)
    for at, finding in (*_cut_off(calls), *_left_open(endpoints, found)):
        yield _problem("warning", at, finding)


def faults_and_warnings(found: Connections) -> Iterator[Problem]:
    """For an audit: what is certainly broken is a fault."""
    for at, finding in (*_cut_off(found.calls), *_left_open(found.endpoints, found)):
        yield _problem("error" if finding.is_certain else "warning", at, finding)


def of_databases(found: Connections) -> Iterator[Problem]:
    """For an audit: one for every connection. It is a warning if the user can improve it."""
    for at, holds, product, (protection, reason, remedy, _) in found.databases():
        message = f"the {product} connection of its {holds} is {protection}: {reason}"
        severity: Severity = "warning" if remedy else "note"
        yield problem(_DATABASE_CODES[protection], at, message, remedy, severity=severity)


def _cut_off(calls: Iterable[Call]) -> Iterator[Located]:
    """One finding stands for all the ports that a Service publishes."""
    published = set()
    for call in (each for each in calls if each.findings):
        if call.via == Via.SERVICE:
            if (call.client, call.at.path) in published:
                continue
            published.add((call.client, call.at.path))
        yield from ((call.at, finding) for finding in call.findings)


def _left_open(endpoints: Iterable[Endpoint], found: Connections) -> Iterator[Located]:
    """One finding stands for all the ports that a field opens on a workload."""
    seen = set()
    for endpoint in endpoints:
        for at, finding in doors.left_open(endpoint, found):
            if (key := (at.resource, at.path, endpoint.workload)) not in seen:
                seen.add(key)
                yield at, finding


def _problem(severity: Severity, at: Node, finding: Finding) -> Problem:
    return problem(finding.code, at, finding.message, finding.remedy, severity=severity)
