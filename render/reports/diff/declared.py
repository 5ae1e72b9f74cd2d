"""The calls that a change cuts off, though each side alone shows nothing against them.

The annotation `calls` names a Service. The port, the scheme and the token are in the caller's
program, which is assumed to fit the old side, and so is held against the new one.
"""

from collections import defaultdict
from collections.abc import Callable, Iterator

from render import annotations, codes
from render.analysis import AppAnalysis
from render.connections.called import ServiceName
from render.connections.callers import ClientCAs
from render.connections.catalog import Container
from render.connections.model import Call, Endpoint, Finding, Login, Role, Security, Service, Via
from render.manifests.resource import Resource

_TOKENS = {Login.UNVERIFIED: "a ServiceAccount's token", Login.OIDC: "an OIDC token"}
_MOVE = "The input does not show its address. If it calls that, change it in the same sync."
_KEEP_BOTH = (
    "Sync the two together. To avoid the gap, have it trust both CAs first: "
    "`tls-render rotate` does so for a seed's root, and trust.sources for any other."
)


def cut_off(
    old: AppAnalysis, new: AppAnalysis, counterpart: Callable[[Resource], Resource | None]
) -> Iterator[tuple[Call, Finding]]:
    """Yield each sound call of the old side that the new side's server may refuse, with why."""
    earlier, servers = old.group.connections.servers, new.group.connections.servers
    by_ends: dict[tuple[Resource, int], dict[Role | None, Call]] = defaultdict(dict)
    for call in (each for each in new.calls if each.via == Via.ADDRESS):
        by_ends[call.client, id(servers.service_of(call))][call.server and call.server.role] = call
    for was in (each for each in old.calls if each.via == Via.ADDRESS and not each.findings):
        client, dialled = counterpart(was.client), earlier.service_of(was)
        if not (client and dialled and was.server):
            continue
        service = servers.service_of(was)
        calls = by_ends[client, id(service)] if service else {}
        if any(each.findings for each in calls.values()):  # that verdict tells of it
            continue
        label = ServiceName(
            earlier.catalog.index.namespace_of(dialled.at.resource), dialled.name
        ).label
        ran = old.group.declared.get((was.client, label))
        runs, now = new.group.declared.get((client, label)), calls.get(was.server.role)
        found = [_other_login(was.server, now.server) if now and now.server else None]
        # An address that the input shows is judged as that, even if its Service is removed.
        if runs and all(e.is_declared for e in calls.values()) and (was.is_declared or service):
            found.append(_other_address(was, was.server, service))
        if ran and runs and now:
            found.append(_other_ca(was, ran, now, runs))
        yield from ((was, each) for each in found if each)


def _other_login(was: Endpoint, now: Endpoint) -> Finding | None:
    if was.login in (now.login, Login.UNKNOWN) or now.login not in _TOKENS:
        return None
    message = f"calls {now}, which begins to answer 401 unless it sends {_TOKENS[now.login]}"
    remedy = "Have it send that token, as `Authorization: Bearer`, or keep the server's old login."
    return Finding(codes.MISSING_CREDENTIAL, message, remedy)


def _other_address(call: Call, was: Endpoint, service: Service | None) -> Finding | None:
    if not service or not service.behind:
        what = "leads to no pod any more" if service else "is removed"
        remedy = f"Remove it from {annotations.CALLS} too, unless another app brings it."
        return Finding(codes.NOT_IN_INPUT, f"calls {call.host}, which {what}", remedy)
    if not (now := service.dialled(call.port)):
        message = f"calls {call.host}, which no longer serves port {call.port}"
        return Finding(codes.WRONG_PORT, message, _MOVE)
    if was.is_encrypted == now.is_encrypted or Security.UNKNOWN in (was.security, now.security):
        return None
    message = f"calls {call.host}, whose port {call.port} "
    message += "begins to need TLS" if now.is_encrypted else "no longer has TLS"
    return Finding(codes.WRONG_SCHEME, message, _MOVE)


def _other_ca(was: Call, ran: Container, now: Call, runs: Container) -> Finding | None:
    """Find a caller whose old pods can't verify the new server, or whose new pods the old one."""
    if not (was.anchors and now.anchors):
        return None
    pairs = (ran, now), (runs, was)
    if all(ClientCAs(each).added_to(call._replace(anchors=None)).anchors for each, call in pairs):
        return None
    message = f"calls {now.server}, which gets another CA, so it fails until both have new pods"
    return Finding(codes.UNTRUSTED_CA, message, _KEEP_BOTH)
