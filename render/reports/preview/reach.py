"""Who can reach an endpoint, as `preview` says it."""

from render.connections.model import Endpoint, Exposure, Login
from render.manifests.resource import Json


def as_data(exposure: Exposure) -> Json:
    """The `reach` of an endpoint in `preview -o json`."""
    return {
        "limitedBy": [str(policy) for policy in exposure.policies],
        "openedBy": [
            {"policy": str(each.at.resource), "to": each.callers} for each in exposure.openings
        ],
        "publishedBy": list(dict.fromkeys(str(call.client) for call in exposure.published)),
    }


def notes(endpoint: Endpoint, exposure: Exposure) -> list[str]:
    """What guards it, and what opens it. A policy that another one undoes is no guard."""
    found, is_wide = [], any(each.is_wide for each in exposure.openings)
    if endpoint.meant_for and not endpoint.has_unseen_policy:
        found += _admitted(endpoint, exposure)
    elif endpoint.runs_code and endpoint.login != Login.CERTIFICATE:
        guards = []
        if (exposure.policies or endpoint.has_unseen_policy) and not is_wide:
            guards.append("a NetworkPolicy")
        if endpoint.login not in (Login.NONE, Login.UNVERIFIED, Login.UNKNOWN):
            guards.append("a token" if endpoint.login == Login.TOKEN else endpoint.login)
        note = f"behind {' and '.join(guards)}" if guards else "anyone who reaches it can run code"
        found += [note, *_openings(exposure)]
    elif exposure.is_meant_closed and endpoint.lets_strangers_in:
        found += ["behind a NetworkPolicy"] if exposure.policies and not is_wide else []
        found += _openings(exposure)
    for call in exposure.published:
        client = call.client
        by = f"{client.kind} {client.name}" if client is not endpoint.workload else ""
        found.append(f"published by {by or call.caller or f'Service {call.host}'}")
    return list(dict.fromkeys(found))


def _admitted(endpoint: Endpoint, exposure: Exposure) -> list[str]:
    """For a port that we mean to close."""
    if not exposure.has_own_policy:
        return _openings(exposure) if exposure.policies else ["no NetworkPolicy closes it"]
    only = "" if exposure.openings else "only "
    return [f"open {only}to {endpoint.meant_for}", *_openings(exposure)]


def _openings(exposure: Exposure) -> list[str]:
    return [f"NetworkPolicy {e.at.resource.name} admits {e.callers}" for e in exposure.openings]
