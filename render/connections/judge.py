"""The judge, which holds each call against the network and against every check."""

from dataclasses import replace

from render import codes
from render.connections.called import ServiceName
from render.connections.catalog import Relation
from render.connections.certificates import accepts
from render.connections.labels import all_of
from render.connections.model import Call, Endpoint, Finding, Security, Service, Via
from render.connections.policies import Admission, Network, Peer
from render.connections.servers import Servers
from render.connections.unlisted import installs_chart
from render.connections.verdicts import (
    CHECKS,
    Attempt,
    blocked_on_ingress,
    dead_end,
    is_known,
    known_port,
    trust_between,
    wrong_port,
)

_UNLISTED = (
    "tls-render edits the pods of this kind once spec.podTemplates lists it. "
    "Until then, a policy of ours admits them only as one of its peers."
)
_IN_A_CHART = (
    "tls-render edits a chart's pods only if it renders that chart. "
    "Otherwise a policy of ours admits them only as one of its peers."
)
# What a caller needs before an annotation can find a server of another app.
_BEFORE_ANNOTATING = {
    Relation.UNRELATED: "An annotation finds that server only if spec.uses lists its app.",
    Relation.NO_CONFIG: (
        "An annotation works only if this folder has a tls-render.yaml, "
        "whose spec.uses lists the server's app."
    ),
}
# Policies of these projects add to the NetworkPolicies, or overrule them.
_OTHER_POLICIES = {
    "cilium.io": ("CiliumNetworkPolicy", "CiliumClusterwideNetworkPolicy"),
    "projectcalico.org": ("NetworkPolicy", "GlobalNetworkPolicy"),
    "crd.projectcalico.org": ("NetworkPolicy", "GlobalNetworkPolicy"),
    "policy.networking.k8s.io": ("AdminNetworkPolicy", "ClusterNetworkPolicy"),
}


class Judge:
    """A judge gives each call its verdict."""

    def __init__(self, servers: Servers, network: Network) -> None:
        self._servers, self._network, index = servers, network, servers.catalog.index
        self._sees_all_policies = not any(
            index.of_kind(group, *kinds) for group, kinds in _OTHER_POLICIES.items()
        )
        self._neighbours: dict[str | None, Peer] = {}  # a router in each namespace
        self._unlisted = {each.node.resource for each in servers.unlisted_containers}

    def judged(self, call: Call) -> Call:
        """Return the call with its `verdict`, and with one finding for each thing to be done."""
        found: list[Finding | None] = []
        verdict = "unknown"
        if not call.server:
            service = self._servers.service_of(call)
            found += (self._wrong_port(call, service), dead_end(call, service)) if service else ()
        # Only a client's own config tells enough to judge a call to just any server.
        elif call.via in (Via.CONFIG, Via.UNMOUNTED) or is_known(call.server):
            attempt = self._attempt(call, call.server)
            found += (check(attempt) for check in CHECKS)
            verdict = "works" if _surely_works(attempt) else verdict
        by_remedy: dict[str, Finding] = {}
        for finding in filter(None, found):
            by_remedy.setdefault(finding.remedy, self._with_certainty(finding, call))
        is_judged = found and (any(found) or call.server)
        findings = (*(call.findings if is_judged else ()), *by_remedy.values())
        if findings and (first := self._before_annotating(call)):
            findings = tuple(e._replace(remedy=f"{first} {e.remedy}".rstrip()) for e in findings)
        return call._replace(
            findings=findings, verdict=findings[0].code.name if findings else verdict
        )

    def _wrong_port(self, call: Call, service: Service) -> Finding | None:
        """Find a call to a missing port. Its remedy also gets it past the right port's policy."""
        found, port, source = wrong_port(call, service), known_port(service), call.source
        # Within one app, the annotation that the remedy advises also admits the caller.
        if (
            not (found and port and port.server and source)
            or self._relation(call) is Relation.SAME_APP
        ):
            return found
        name = ServiceName(
            self._servers.catalog.index.namespace_of(service.at.resource), service.name
        )
        labels = source.labels._replace(known=source.labels.known | {name.label: "true"})
        moved = call._replace(
            port=port.number, server=port.server, source=replace(source, labels=labels)
        )
        blocked = blocked_on_ingress(self._attempt(moved, port.server))
        return found._replace(remedy=f"{found.remedy} {blocked.remedy}") if blocked else found

    def _relation(self, call: Call) -> Relation:
        """Say how a pod's app stands to that of the Service which it dials."""
        is_a_pod = call.source and call.via in (Via.ADDRESS, Via.CONFIG)
        service = self._servers.service_of(call) if is_a_pod else None
        if not service or not service.behind:
            return Relation.SAME_APP
        return self._servers.catalog.relation(call.client, service.behind[0].workload)

    def _before_annotating(self, call: Call) -> str:
        """Say what it takes for an annotation on this caller to work, if anything."""
        needs = [_BEFORE_ANNOTATING.get(self._relation(call))]
        if call.client in self._unlisted:
            needs.append(_IN_A_CHART if installs_chart(call.client) else _UNLISTED)
        return " ".join(filter(None, needs))

    def _with_certainty(self, finding: Finding, call: Call) -> Finding:
        """Take back a finding's certainty if it rests on a guess."""
        is_sure = not call.is_guess
        if finding.code == codes.BLOCKED_BY_POLICY:
            # What is guessed of a route is its scheme, which no policy looks at.
            is_sure = self._is_kept_out_anywhere(call) if call.via == Via.ROUTE else is_sure
            is_sure = is_sure and self._sees_all_policies
        return finding._replace(is_certain=finding.is_certain and is_sure)

    def _is_kept_out_anywhere(self, call: Call) -> bool:
        """Say whether a router is kept out even if it runs in its server's own namespace."""
        if not (call.source and (server := call.server) and server.pods and server.target_port):
            return False
        pod = server.pods[0]
        near = self._neighbours.setdefault(
            pod.namespace, replace(call.source, namespace=pod.namespace)
        )
        return self._network.ingress(near, pod, server.target_port).is_admitted is False

    def _attempt(self, call: Call, server: Endpoint) -> Attempt:
        ingress = egress = dns = Admission(True)
        if call.source and server.pods and server.target_port:
            ends = call.source, server.pods[0], server.target_port
            ingress, egress = self._network.ingress(*ends), self._network.egress(*ends)
        if call.source and egress.policies:
            dns = Admission(self._network.may_resolve(call.source), egress.policies)
        if server.has_unseen_policy:
            ingress = Admission(None)
        model = self._servers.models.get(server.model)

        def advice() -> str:
            return model.advice(call, self._servers.catalog) if model else ""

        return Attempt(call, server, ingress, egress, dns, advice)


def _surely_works(attempt: Attempt) -> bool:
    """Say whether the input shows all that a call with no finding needs."""
    call, server = attempt.call, attempt.server
    admissions = (attempt.ingress, attempt.egress, attempt.dns)
    if not all_of(each.is_admitted for each in admissions) or server.security == Security.UNKNOWN:
        return False
    if not server.is_encrypted:
        return not call.uses_tls
    pairs = trust_between(call)
    return bool(pairs) and all(accepts(*pair) for pair in pairs)
