"""How the connections of two renders differ: TLS that goes on or off, and calls' verdicts."""

from collections import defaultdict
from collections.abc import Callable, Iterator

from render import annotations, codes
from render.analysis import AppAnalysis
from render.connections.addresses import addresses_of
from render.connections.model import Call, Endpoint, Security, Via
from render.identity import ResourceId
from render.manifests.resource import Resource, is_same
from render.reports.diff import declared
from render.reports.diff.result import CallChange, Switch

Counterpart = Callable[[Resource], Resource | None]  # an old resource, as the new side has it


def switches(old: AppAnalysis, new: AppAnalysis) -> list[Switch]:
    """Return the servers whose TLS goes on or off, by the user's resource that they are for."""
    before, after = _by_service(old), _by_service(new)
    found: dict[tuple[ResourceId, bool], dict[str, None]] = defaultdict(dict)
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
    switched = (Switch(*key, tuple(sorted(titles))) for key, titles in found.items())
    return sorted(switched, key=lambda each: (str(each.resource), each.is_on))


def call_changes(
    old: AppAnalysis, new: AppAnalysis, counterpart: Counterpart
) -> tuple[list[CallChange], list[Call]]:
    """Return the changes of verdict, failures first, and the new side's calls that begin to fail.

    A caller that moves to another port is making the same call.
    """
    before, after = _by_ends(old), _by_ends(new)
    found, broken = [], []
    for key, calls in after.items():
        ports = {call.port for call in calls}
        failed = {each.port for each in before.get(key, ()) if each.findings}
        failing = {each.port for each in calls if each.findings}
        for call in calls:
            client, did_fail = _owner(call.client, new), call.port in failed or failed - ports
            if call.findings and not did_fail:
                first = call.findings[0]
                broken.append(call)
                found.append(CallChange(client, True, call.verdict, first.message, first.remedy))
            elif call.server and call.port not in failing and did_fail:
                found.append(CallChange(client, False, call.verdict, _reaches(call, call.server)))
    for call in old.calls:
        if _loses_its_service(call, counterpart(call.client), new):
            message = f"calls {call.host}, which is removed"
            remedy = "Remove the call too, unless another app brings that Service."
            found.append(
                CallChange(_owner(call.client, old), True, codes.NOT_IN_INPUT.name, message, remedy)
            )
    for call, why in declared.cut_off(old, new, counterpart):
        found.append(
            CallChange(_owner(call.client, old), True, why.code.name, why.message, why.remedy)
        )
    return sorted(dict.fromkeys(found), key=lambda each: (not each.fails, str(each.client))), broken


def _reaches(call: Call, server: Endpoint) -> str:
    return f"{call.caller} reaches {server}".lstrip()


def _owner(resource: Resource, side: AppAnalysis) -> ResourceId:
    """Return the user's resource, which is one for a FeatureStore and for its Deployment."""
    return annotations.owner_of(resource) or side.group.catalog.index.id_of(resource)


def _by_service(side: AppAnalysis) -> dict[tuple[str, str], list[Endpoint]]:
    found = defaultdict(list)
    for each in side.endpoints:
        if each.service and each.is_listed and each.security != Security.UNKNOWN:
            found[side.group.catalog.index.namespace_of(each.workload), each.service].append(each)
    return found


def _by_ends(side: AppAnalysis) -> dict[tuple[ResourceId, str, str], list[Call]]:
    found = defaultdict(list)
    for call in side.calls:
        found[_owner(call.client, side), call.caller, call.host.partition(".")[0]].append(call)
    return found


def _loses_its_service(call: Call, client: Resource | None, new: AppAnalysis) -> bool:
    """Tell whether a call is still made though its Service is gone, which no survey reports."""
    if (
        not client
        or not call.server
        or call.findings
        or new.group.connections.servers.service_of(call)
    ):
        return False
    if call.via == Via.ADDRESS:
        return call.host in _hosts(client, new)
    is_written = call.via in (Via.CONFIG, Via.ROUTE) and not annotations.is_ours(client)
    return is_written and is_same(client.at(call.at.path).value, call.at.value)


def _hosts(client: Resource, side: AppAnalysis) -> Iterator[str]:
    for template in side.group.catalog.index.pod_templates(client):
        for container in side.group.catalog.containers_of(template):
            yield from (address.host for _, address in addresses_of(container))
