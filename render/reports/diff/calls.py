"""How the connections of two renders differ: TLS that goes on or off, and calls' verdicts."""

from collections import defaultdict
from collections.abc import Callable, Iterator
from typing import NamedTuple

from render import annotations
from render.connections.addresses import addresses_of
from render.connections.model import Call, Endpoint, Security, Via
from render.connections.survey import Connections
from render.manifests.resource import Resource

Counterpart = Callable[[Resource], Resource | None]  # an old resource, as the new side has it


class Switch(NamedTuple):
    """Servers that both sides have, and only one with TLS."""

    resource: str
    is_on: bool
    servers: tuple[str, ...]


class CallChange(NamedTuple):
    """A call that fails on one side only."""

    client: str
    fails: bool  # on the new side
    verdict: str  # on the new side
    message: str  # follows the client's name
    remedy: str = ""


def switches(old: Connections, new: Connections) -> list[Switch]:
    """By the user's resource that the servers are for."""
    before, after = _by_service(old), _by_service(new)
    found: dict[tuple[str, bool], dict[str, None]] = defaultdict(dict)
    for key in (each for each in after if each in before):
        was, now = ([each for each in side[key] if each.is_encrypted] for side in (before, after))
        for each in (now or was) if bool(was) != bool(now) else ():
            found[_owner(each.workload, new), bool(now)][each.title] = None
    for is_on, side, other in ((True, new, old), (False, old, new)):
        others = {(_owner(each.workload, other), each.role) for each in other.endpoints}
        for proxy in (each for each in side.endpoints if each.leads_to and each.is_listed):
            owner = _owner(proxy.workload, side)
            if (owner, proxy.leads_to) in others and (owner, proxy.role) not in others:
                found[owner, is_on][proxy.title] = None
    return [Switch(*key, tuple(sorted(titles))) for key, titles in sorted(found.items())]


def call_changes(old: Connections, new: Connections, counterpart: Counterpart) -> list[CallChange]:
    """Those that fail first. A caller that moves to another port is making the same call."""
    before, after = _by_ends(old), _by_ends(new)
    found = []
    for key, calls in after.items():
        ports = {call.port for call in calls}
        failed = {each.port for each in before.get(key, ()) if each.findings}
        failing = {each.port for each in calls if each.findings}
        for call in calls:
            client, did_fail = _owner(call.client, new), call.port in failed or failed - ports
            if call.findings and not did_fail:
                first = call.findings[0]
                found.append(CallChange(client, True, call.verdict, first.message, first.remedy))
            elif call.server and call.port not in failing and did_fail:
                found.append(CallChange(client, False, call.verdict, _reaches(call, call.server)))
    for call in old.calls:
        if _loses_its_service(call, counterpart(call.client), new):
            message = f"calls {call.host}, which is removed"
            remedy = "Remove the call too, unless another app brings that Service."
            found.append(
                CallChange(_owner(call.client, old), True, "not-in-input", message, remedy)
            )
    return sorted(dict.fromkeys(found), key=lambda each: (not each.fails, each.client))


def _reaches(call: Call, server: Endpoint) -> str:
    return f"{call.caller} reaches {server}".lstrip()


def _owner(resource: Resource, side: Connections) -> str:
    """The same for a FeatureStore and for the Deployment that replaces it."""
    return str(annotations.owner_of(resource) or side.catalog.index.id_of(resource))


def _by_service(side: Connections) -> dict[tuple[str, str], list[Endpoint]]:
    found = defaultdict(list)
    for each in side.endpoints:
        if each.service and each.is_listed and each.security != Security.UNKNOWN:
            found[side.catalog.index.namespace_of(each.workload), each.service].append(each)
    return found


def _by_ends(side: Connections) -> dict[tuple[str, str, str], list[Call]]:
    found = defaultdict(list)
    for call in side.calls:
        found[_owner(call.client, side), call.caller, call.host.partition(".")[0]].append(call)
    return found


def _loses_its_service(call: Call, client: Resource | None, new: Connections) -> bool:
    """The new side's survey has no word for it: an unknown address gets silence."""
    if not client or not call.server or call.findings or new.servers.service_of(call):
        return False
    if call.via == Via.ADDRESS:
        return call.host in _hosts(client, new)
    is_written = call.via in (Via.CONFIG, Via.ROUTE) and not annotations.is_ours(client)
    return is_written and client.at(call.at.path).value == call.at.value


def _hosts(client: Resource, side: Connections) -> Iterator[str]:
    for template in side.catalog.index.pod_templates(client):
        for container in side.catalog.containers_of(template):
            yield from (address.host for _, address in addresses_of(container))
