"""The model's findings, as the problems that `build` and `check` report."""

from collections.abc import Iterable, Iterator

from render import annotations, codes
from render.codes import Code, Severity
from render.connections.catalog import Container
from render.connections.databases import Protection
from render.connections.model import Call, Endpoint, Exposure, Finding, Login, Security, Via
from render.connections.survey import Connections
from render.manifests.resource import Node, Resource
from render.problems import Problem, problem

_WIDE_RULES_FOR_EACH = 5
Located = tuple[Node, Finding]
_DATABASE_CODES: dict[Protection, Code] = {
    Protection.VERIFIED: codes.DATABASE_VERIFIED,
    Protection.UNVERIFIED: codes.DATABASE_UNVERIFIED,
    Protection.PLAINTEXT: codes.DATABASE_PLAINTEXT,
    Protection.UNKNOWN: codes.DATABASE_UNKNOWN,
    Protection.FAILING: codes.WRONG_SCHEME,
}


def of_a_render(found: Connections) -> Iterator[Problem]:
    """Yield the findings that concern what tls-render wires, with the severity of an audit.

    A call between two of the user's other objects is left out: no render has a part in it.
    """
    wired = {each.workload for each in found.servers.endpoints if _concerns_a_render(each)}
    calls = (call for call in found.calls if call.findings and _is_for_a_render(call, wired, found))
    endpoints = (each for each in found.endpoints if each.workload in wired)
    containers = (*found.catalog.containers, *found.servers.unlisted_containers)
    by_hand = _mounted_by_hand(containers, found)
    for at, finding in (*_cut_off(calls), *_left_open(endpoints, found), *by_hand):
        yield _problem(at, finding)
    ours = {each.id for each in wired}
    for each in of_databases(found):
        if each.severity != "note" and each.at.resource in ours:
            yield each


def _concerns_a_render(endpoint: Endpoint) -> bool:
    if annotations.is_rendered(endpoint.workload):
        return True
    is_unwired = endpoint.nested_at or endpoint.started_at or endpoint.unmounted
    return bool(is_unwired) or (
        endpoint.is_unlocked and not annotations.is_skipped(endpoint.workload)
    )


def _is_for_a_render(call: Call, wired: set[Resource], found: Connections) -> bool:
    is_ours = annotations.is_rendered(call.client)
    if is_ours and any(each.is_certain for each in call.findings):
        return True
    # The step that wrote a config or a caBundle has said what it suspects of it.
    return bool(found.workloads_of(call) & wired and (call.source or not is_ours))


def faults_and_warnings(found: Connections) -> Iterator[Problem]:
    """Yield an audit's findings. What is certainly broken is a fault."""
    # The audit itself looks for every file that the containers of known kinds read.
    by_hand = _mounted_by_hand(found.servers.unlisted_containers, found)
    for at, finding in (*_cut_off(found.calls), *_left_open(found.endpoints, found), *by_hand):
        yield _problem(at, finding)


def of_databases(found: Connections) -> Iterator[Problem]:
    """Yield a problem for each database connection: a warning if the user can improve it."""
    for at, holds, product, verdict, _ in found.databases:
        protection, remedy = verdict.protection, verdict.remedy
        message = f"the {product} connection of its {holds} is {protection}: {verdict.reason}"
        severity: Severity = "warning" if remedy else "note"
        severity = "error" if protection == Protection.FAILING else severity
        code = verdict.code or _DATABASE_CODES[protection]
        yield problem(code, at, message, remedy, severity=severity)


def _mounted_by_hand(containers: Iterable[Container], found: Connections) -> Iterator[Located]:
    """Yield what a user's container lacks because it mounts a client's ConfigMaps itself."""
    catalog = found.catalog
    by_kind = {kind: each for each in found.servers.models.values() for _, kind in each.kinds}
    for container in containers:
        resource = container.node.resource
        if (
            resource in catalog.used
            or annotations.is_ours(resource)
            or annotations.is_skipped(resource)
        ):
            continue
        refs = (ref for _, volume in container.mounts for ref, _ in volume.sources)
        holders = {ref: catalog.holder(ref) for ref in refs if ref.kind == "ConfigMap"}
        owners = {ref: annotations.owner_of(each) for ref, each in holders.items() if each}
        owner = next(filter(None, owners.values()), None)
        model = by_kind.get(owner.kind) if owner else None
        if not owner or not model or not model.client_annotation:
            continue
        remedy = f"Remove these mounts, and annotate it {model.client_annotation}: {owner.name}"
        if resource.annotation(model.client_annotation):
            remedy = "Remove these mounts: its annotation gives it the config and the CAs"
        if not catalog.pods_of[resource]:
            remedy += ", once spec.podTemplates lists its kind"
        for key, ref in container.missing_files():
            if owners.get(ref):
                message = f"{ref} has no {key.text}, so the pod can't start"
                yield key, Finding(codes.MISSING_FILE, message, remedy)
        for at, path in model.configured_paths(container):
            location, reads = container.locate(path), f"container {container.name} reads {path}"
            if not location.is_mounted:
                yield (
                    at,
                    Finding(codes.MISSING_FILE, f"{reads}, and nothing is mounted there", remedy),
                )
            elif location.lacking:
                message = f"{reads}, which {location.lacking} does not provide"
                yield at, Finding(codes.MISSING_FILE, message, remedy)


def _cut_off(calls: Iterable[Call]) -> Iterator[Located]:
    """Yield the findings of calls. One stands for all the ports that a Service publishes."""
    published = set()
    for call in calls:
        for finding in call.findings:
            if call.via == Via.SERVICE:
                if (key := (call.client, call.at.path, finding.code)) in published:
                    continue
                published.add(key)
            yield call.at, finding


def _left_open(endpoints: Iterable[Endpoint], found: Connections) -> Iterator[Located]:
    """Yield the findings of open ports. One stands for all that a field opens on a workload."""
    seen, reported = set(), set[Node]()
    for endpoint in endpoints:
        for at, finding in _opening_fields(endpoint, found, reported):
            subject = None if at is endpoint.unmounted else endpoint.workload
            if (key := (at.resource, at.path, subject, finding.code)) not in seen:
                seen.add(key)
                yield at, finding


def _problem(at: Node, finding: Finding) -> Problem:
    severity: Severity = "error" if finding.is_certain else "warning"
    return problem(finding.code, at, finding.message, finding.remedy, severity=severity)


def _opening_fields(
    endpoint: Endpoint, found: Connections, reported: set[Node]
) -> Iterator[Located]:
    """Yield each field that opens an endpoint to strangers."""
    if not annotations.is_skipped(endpoint.workload):
        if endpoint.nested_at:
            yield endpoint.nested_at, _nested(endpoint)
        if endpoint.started_at and endpoint.security == Security.PLAINTEXT:
            yield endpoint.started_at, _unwired(endpoint)
    if endpoint.unmounted:
        yield endpoint.unmounted, _unmounted(endpoint.unmounted)
    if not found.may_be_opened(endpoint):
        return
    if endpoint.is_unlocked:
        exposure = found.exposure(endpoint)
        remedy = "Put a login in front of it, or stop publishing it and use kubectl port-forward."
        yield from _published(endpoint, exposure, "where anyone can run code with no login", remedy)
        yield from _widened(exposure, f"run code through {endpoint}, with no login", reported)
    elif endpoint.started_at and not endpoint.runs_code and endpoint.login != Login.OIDC:
        remedy = "Have the server ask for a login, such as OIDC, or put one in front of it."
        harm = "which shows no login that keeps strangers out"
        yield from _published(endpoint, found.exposure(endpoint), harm, remedy)
    elif deed := _unwanted(endpoint):
        exposure = found.exposure(endpoint)
        yield from _widened(exposure, deed, reported) if exposure.is_meant_closed else ()


def _unwired(endpoint: Endpoint) -> Finding:
    message = f"runs {endpoint.title} in plaintext: tls-render gives no TLS to a plain pod's server"
    skip = f'annotate the {endpoint.workload.kind} {annotations.SKIP}: "true"'
    remedy = (
        f"Describe it as a custom resource that tls-render knows, give it TLS yourself, or {skip}."
    )
    return Finding(codes.PLAINTEXT, message, remedy, is_certain=False)


def _unmounted(request: Node) -> Finding:
    message = (
        f"no pod of this Service mounts Secret {request.text}, so none serves that certificate"
    )
    remedy = "Mount it in the server's pod, and point the server at its tls.crt and tls.key."
    return Finding(codes.PLAINTEXT, message, remedy, is_certain=False)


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


def _published(endpoint: Endpoint, exposure: Exposure, harm: str, remedy: str) -> Iterator[Located]:
    """Yield each route or Service that lets outsiders in, and asks for no login either."""
    # A policy sees who calls a Service. Of a route's callers it sees only the router.
    is_for_listed_addresses = exposure.policies and not exposure.admits_any_address
    for call in exposure.published:
        if not call.has_own_login and not (call.via == Via.SERVICE and is_for_listed_addresses):
            message = f"publishes {endpoint}, {harm}"
            # A finding on the way in, such as a missing grant, may keep everyone out.
            is_open = not call.findings and call.has_own_login is False
            yield (
                call.at,
                Finding(codes.NO_LOGIN, message, remedy, endpoint.is_unlocked and is_open),
            )


def _widened(exposure: Exposure, deed: str, reported: set[Node]) -> Iterator[Located]:
    """Yield each rule of another policy that admits whom the workload's own keeps out.

    Many rules may each open many workloads. Every rule is named, and every workload, but not
    every pair: `reported` holds the first rule of each list that was given in full.
    """
    remedy = "Narrow this policy's podSelector or ports. A call gets in if any policy admits it."
    for openings in filter(None, exposure.wide_by_others if exposure.has_own_policy else ()):
        limit = _WIDE_RULES_FOR_EACH if openings[0].at in reported else None
        reported.add(openings[0].at)
        for opening in openings[:limit]:
            message = f"lets {opening.callers} {deed}"
            yield opening.at, Finding(codes.OPENED_BY_POLICY, message, remedy, is_certain=False)
