"""The checks for a way in that is left open."""

from collections.abc import Iterator

from render import annotations, codes
from render.connections.model import Call, Endpoint, Exposure, Finding, Via
from render.connections.survey import Connections
from render.manifests.resource import Node


def left_open(endpoint: Endpoint, found: Connections) -> Iterator[tuple[Node, Finding]]:
    """Each field that opens one of the survey's endpoints. None is certainly a mistake."""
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
    """What a policy of ours prevents, where no stranger could run code."""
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
    """A route or a Service lets outsiders in, and asks for no login either."""
    for call in exposure.published:
        if not call.has_own_login and not _is_for_listed_addresses(call, exposure):
            message = f"publishes {endpoint}, where anyone can run code with no login"
            remedy = "Put a login in front of it, or turn the workload's token on."
            yield call.at, Finding(codes.NO_LOGIN, message, remedy, is_certain=False)


def _is_for_listed_addresses(call: Call, exposure: Exposure) -> bool:
    """A policy sees who calls a Service. Of a route's callers it sees only the router."""
    is_open = any(each.callers.endswith("/0") for each in exposure.openings)
    return call.via == Via.SERVICE and bool(exposure.policies) and not is_open


def _widened(exposure: Exposure, deed: str) -> Iterator[tuple[Node, Finding]]:
    """Policies add up, so another can admit whom the workload's own keeps out."""
    for opening in exposure.openings if exposure.has_own_policy else ():
        if opening.is_wide and not annotations.is_ours(opening.at.resource):
            message = f"lets {opening.callers} {deed}"
            remedy = "Narrow its podSelector or its ports: it adds to that workload's own policy."
            yield opening.at, Finding(codes.OPENED_BY_POLICY, message, remedy, is_certain=False)
