"""The model's findings, as the problems that `build` and `check` report."""

from collections.abc import Iterable, Iterator

from render import annotations, codes
from render.codes import Code, Severity
from render.connections.databases import Protection
from render.connections.model import Call, Endpoint, Exposure, Finding, Via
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
    """Yield a render's warnings: the findings on servers that it, or an earlier one, wired."""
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
    """Yield an audit's findings. What is certainly broken is a fault."""
    for at, finding in (*_cut_off(found.calls), *_left_open(found.endpoints, found)):
        yield _problem("error" if finding.is_certain else "warning", at, finding)


def of_databases(found: Connections) -> Iterator[Problem]:
    """Yield a problem for each database connection: a warning if the user can improve it."""
    for at, holds, product, (protection, reason, remedy, _) in found.databases():
        message = f"the {product} connection of its {holds} is {protection}: {reason}"
        severity: Severity = "warning" if remedy else "note"
        yield problem(_DATABASE_CODES[protection], at, message, remedy, severity=severity)


def _cut_off(calls: Iterable[Call]) -> Iterator[Located]:
    """Yield the findings of calls. One stands for all the ports that a Service publishes."""
    published = set()
    for call in (each for each in calls if each.findings):
        if call.via == Via.SERVICE:
            if (call.client, call.at.path) in published:
                continue
            published.add((call.client, call.at.path))
        yield from ((call.at, finding) for finding in call.findings)


def _left_open(endpoints: Iterable[Endpoint], found: Connections) -> Iterator[Located]:
    """Yield the findings of open ports. One stands for all that a field opens on a workload."""
    seen = set()
    for endpoint in endpoints:
        for at, finding in _opening_fields(endpoint, found):
            if (key := (at.resource, at.path, endpoint.workload)) not in seen:
                seen.add(key)
                yield at, finding


def _problem(severity: Severity, at: Node, finding: Finding) -> Problem:
    return problem(finding.code, at, finding.message, finding.remedy, severity=severity)


def _opening_fields(endpoint: Endpoint, found: Connections) -> Iterator[tuple[Node, Finding]]:
    """Yield each field that opens an endpoint to strangers. None is certainly a mistake."""
    if endpoint.nested_at and not annotations.is_skipped(endpoint.workload):
        yield endpoint.nested_at, _nested(endpoint)
    if endpoint.is_unlocked and found.may_be_opened(endpoint):
        exposure = found.exposure(endpoint)
        yield from _published(endpoint, exposure)
        yield from _widened(exposure, f"run code through {endpoint}, with no login")
    elif (deed := _unwanted(endpoint)) and found.may_be_opened(endpoint):
        exposure = found.exposure(endpoint)
        yield from _widened(exposure, deed) if exposure.is_meant_closed else ()


def _unwanted(endpoint: Endpoint) -> str:
    """Say what a policy of ours prevents at an endpoint where no stranger could run code."""
    if endpoint.meant_for and endpoint.runs_code:
        return f"call {endpoint}, where the token crosses the network in the clear"
    if endpoint.lets_strangers_in:
        return f"call {endpoint.workload}, which does not keep strangers out"
    return ""


def _nested(endpoint: Endpoint) -> Finding:
    message = f"this {endpoint.title} is inside another object, where it gets no TLS"
    skip = f'annotate the {endpoint.workload.kind} {annotations.SKIP}: "true"'
    return Finding(
        codes.NESTED_SPEC, message, f"Render it on its own, or {skip}.", is_certain=False
    )


def _published(endpoint: Endpoint, exposure: Exposure) -> Iterator[tuple[Node, Finding]]:
    """Yield each route or Service that lets outsiders in, and asks for no login either."""
    for call in exposure.published:
        if not call.has_own_login and not _is_for_listed_addresses(call, exposure):
            message = f"publishes {endpoint}, where anyone can run code with no login"
            remedy = "Put a login in front of it, or turn the workload's token on."
            yield call.at, Finding(codes.NO_LOGIN, message, remedy, is_certain=False)


def _is_for_listed_addresses(call: Call, exposure: Exposure) -> bool:
    """Say whether a policy limits who calls a Service. Behind a route it sees only the router."""
    is_open = any(each.callers.endswith("/0") for each in exposure.openings)
    return call.via == Via.SERVICE and bool(exposure.policies) and not is_open


def _widened(exposure: Exposure, deed: str) -> Iterator[tuple[Node, Finding]]:
    """Yield each rule of another policy that admits whom the workload's own keeps out."""
    for opening in exposure.openings if exposure.has_own_policy else ():
        if opening.is_wide and not annotations.is_ours(opening.at.resource):
            message = f"lets {opening.callers} {deed}"
            remedy = "Narrow its podSelector or its ports: it adds to that workload's own policy."
            yield opening.at, Finding(codes.OPENED_BY_POLICY, message, remedy, is_certain=False)
