"""Turn the survey's calls and endpoints into trials, and say which can't be tried."""

from collections import defaultdict
from collections.abc import Iterator

from render import annotations, codes
from render.connections.certificates import CertificateFile
from render.connections.labels import Answer, Labels, all_of
from render.connections.model import Call, Endpoint, Finding, Login, Security, Via
from render.connections.policies import Admission, Peer
from render.connections.survey import Connections
from render.connections.verdicts import covers, is_known
from render.manifests import target as targets
from render.manifests.containers import Ref
from render.manifests.resource import Json, Resource
from render.steps.verify.trials import Expectation, Plan, Target, Trial, Untried, probing_of
from render.words import some
from render.workloads.probing import Credentials, Probing
from render.workloads.registry import Workloads

_ASK_FOR_A_TOKEN = (Login.TOKEN, Login.OIDC)
_START_IN_PLAINTEXT = {25: "SMTP", 389: "LDAP", 587: "SMTP", 3306: "MySQL", 4222: "NATS"}
_SERVICE_CA = "openshift-service-ca.crt", "service-ca.crt"  # OpenShift puts it in each namespace
_OTHER_CALLERS = {
    Via.ROUTE: "a router makes this call",
    Via.SERVICE: "its callers are outside the cluster",
    Via.SCRAPE: "Prometheus makes this call",
    Via.OPERATOR: "a Job can't stand in for an operator or for a server's own pods",
}


class _Unfit(Exception):
    """Raised with the reason why a trial can't be made."""


def plan_trials(found: Connections, workloads: Workloads, elsewhere: str = "") -> Plan:
    """Plan an app's trials. A stranger calls from `elsewhere` if a policy admits its neighbours."""
    return _Planner(found, workloads, elsewhere).plan()


class _Planner:
    def __init__(self, found: Connections, workloads: Workloads, elsewhere: str) -> None:
        self._found, self._workloads, self._elsewhere = found, workloads, elsewhere
        self._catalog, self._index = found.catalog, found.catalog.index
        self._containers = {each.peer: each for each in found.servers.containers}
        self._untried: dict[Untried, None] = {}
        # A pod with one of these labels would pass for a server.
        selectors = [each["spec"]["selector"] for each in self._index.of_kind("", "Service")]
        selectors += [
            each.at(("spec", "podSelector", "matchLabels"))
            for each in filter(annotations.is_ours, found.network.policies)
        ]
        self._selected = {(key, str(v)) for each in selectors for key, v in each.mapping.items()}

    def plan(self) -> Plan:
        trials: dict[object, Trial] = {}
        for call in self._found.calls:
            if call.via not in (Via.UNMOUNTED, Via.CLUSTER_IP):  # these have no caller
                caller = str(self._index.id_of(call.client))
                try:
                    trial = self._of_call(call, caller)
                    trials.setdefault(trial[:4] + trial[5:], trial)  # many containers make one call
                except _Unfit as unfit:
                    target = f"{call.host}:{call.port}" if call.port else call.host
                    self._skip(
                        f"{call.caller} of {caller}" if call.caller else caller, target, unfit
                    )
        for database in self._found.databases:
            client = self._index.id_of(database.at.resource)
            target = f"{database.product} of its {database.holds}"
            self._skip(str(client), target, "a Job has no database's driver or password")
        planned = list(trials.values())
        by_workload: dict[Resource, dict[object, Endpoint]] = defaultdict(dict)
        for each in self._found.endpoints:
            if is_known(each) and self._probing(each).is_always_open(each) and each.service:
                by_workload[each.workload].setdefault(each.key, each)
        for servers in by_workload.values():
            planned += self._of_workload(list(servers.values()))
        return Plan(planned, list(self._untried))

    def _skip(self, caller: str, target: object, reason: object) -> None:
        self._untried[Untried(caller, str(target), str(reason))] = None

    def _probing(self, server: Endpoint) -> Probing:
        return probing_of(server, self._workloads)

    def _of_call(self, call: Call, caller: str) -> Trial:
        """Return the trial that has the label, the CA and the credentials of a call's client."""
        server, source, service = call.server, call.source, self._found.servers.service_of(call)
        for finding in call.findings:
            # A used app may have been rendered with a stand-in for its seed.
            is_used = server and server.workload in self._catalog.used
            is_excused = is_used and finding.code == codes.UNTRUSTED_CA and call.anchors
            if not is_excused and not self._is_settled_by_trying(call, finding):
                raise _Unfit(f"the manifests show that it may fail: {finding.message}")
        if not server or not service or not call.port:
            raise _Unfit("it leads to no Service of the input")
        if call.via in _OTHER_CALLERS or not source:
            raise _Unfit(_OTHER_CALLERS.get(call.via, "the API server makes this call"))
        if call.is_guess or not call.names_port:
            raise _Unfit("the manifests do not show that it is made")
        namespace, probing = source.namespace or "", self._probing(server)
        target = Target(self._index.namespace_of(service.at.resource), service.name, call.port)
        self._require_server(server, target, namespace)
        labels = self._ours(source.labels.known)
        admitted = self._admits(namespace, labels, server)
        is_blocked = any(each.code == codes.BLOCKED_BY_POLICY for each in call.findings)
        if is_blocked and admitted is not False:
            raise _Unfit("a policy may stop it by the app's own labels, which a Job never copies")
        is_doubted = admitted is False or (admitted is None and self._admits_peer(source, server))
        if is_doubted and not is_blocked:
            raise _Unfit("a policy admits it by the app's own labels, which a Job never copies")
        container = self._containers.get(source)
        given = probing.credentials(container) if container else Credentials()
        trial = Trial(caller, namespace, labels, target, server, host=call.host)
        if server.is_encrypted:
            name, served = call.server_name or call.host, call.served
            is_named = call.server_name != "" or not served or covers(served, name)
            name = name if is_named else _name(served, target)
            trial = trial._replace(name=name, cas=(_mounted(call.anchors, namespace, "CA"),))
        if server.login == Login.CERTIFICATE:
            if not given.key:
                raise _Unfit("the manifests do not show which Secret holds its key")
            certificate = _mounted(call.certificate, namespace, "certificate")
            return trial._replace(certificate=certificate, credentials=Credentials(given.key))
        request = probing.guarded_request(server) if server.login in _ASK_FOR_A_TOKEN else None
        if request and given.token:
            return trial._replace(request=request, credentials=Credentials(token=given.token))
        if server.login in _ASK_FOR_A_TOKEN:
            self._skip(f"{caller}, with its token", target, "a Job can't get or use that token")
        return trial

    def _is_settled_by_trying(self, call: Call, finding: Finding) -> bool:
        """Say whether a policy stops a call that is meant to work, unless the cluster has more."""
        if finding.code != codes.BLOCKED_BY_POLICY or finding.is_certain or not call.source:
            return False
        settings, client = self._catalog.settings, self._index.id_of(call.at.resource)
        return not any(
            entry["code"] == finding.code.name
            and targets.Target.parse(entry.get("target") or "").fits(*client)
            for entry in (settings.accept if settings else ())
        )

    def _of_workload(self, servers: list[Endpoint]) -> Iterator[Trial]:
        """Yield the trials that need no client in the input: of each pod, and of strangers."""
        targets, clients = {}, list[Trial]()
        proxied = {each.leads_to for each in servers}
        for server in servers:
            namespace = self._index.namespace_of(server.workload)
            service = self._found.servers.service(server.service, namespace)
            port = server.target_port if service and service.is_headless else server.port
            target = Target(namespace, server.service, port or 0)
            try:
                if not port or not service or not service.dialled(port):
                    raise _Unfit("no Service of the input has that port")
                self._require_server(server, target, namespace)
                targets[server.key] = target
                if server.role not in proxied:  # or we would send the token in the clear
                    for each in (target, *self._named_targets(server, namespace)):
                        clients.append(self._of_any_client(server, each))
            except _Unfit as unfit:
                self._skip("any client", target, unfit)
        yield from clients
        for server in (each for each in servers if each.key in targets):
            if witness := next((each for each in clients if each.vouches_for(server)), None):
                yield from self._of_strangers(server, targets[server.key], witness)
            else:
                self._skip("a stranger", targets[server.key], "no client's trial reaches it first")

    def _named_targets(self, server: Endpoint, namespace: str) -> Iterator[Target]:
        """Yield the other Services through which a server presents its second certificate."""
        names = server.named_certificate.names if server.named_certificate else ()
        for name in sorted({each.partition(".")[0] for each in names} - {server.service}):
            service = self._found.servers.service(name, namespace)
            for port in service.ports if service else ():
                if port.number and port.server and port.server.key == server.key:
                    yield Target(namespace, name, port.number)

    def _of_any_client(self, server: Endpoint, target: Target) -> Trial:
        probing, namespace = self._probing(server), target.namespace
        labels = self._ours(probing.client_labels(server, namespace))
        if self._may_be_stopped(namespace, labels, server):
            raise _Unfit("a policy may stop a pod that has only a client's label")
        trial = Trial("any client", namespace, labels, target, server, host=target.host)
        if server.is_encrypted:
            served = server.certificate_for(target.host)
            current = _mounted(served, namespace, "certificate")
            owner = annotations.owner_of(server.workload) or server.workload.id
            model = self._found.servers.models.get(server.model)
            offered = (
                model.published_ca(served, owner.name, self._catalog) if model and served else None
            )
            # Not every issuer writes a ca.crt. Then the chain itself has to do.
            cas = (offered.ref,) if offered else (current._replace(key="ca.crt"), current)
            name = _name(served, target)
            trial = trial._replace(name=name, cas=tuple(dict.fromkeys(cas)), current=current)
        if server.login == Login.TOKEN and (request := probing.guarded_request(server)):
            token = Credentials(token=probing.own_token(server, self._catalog))
            trial = trial._replace(request=request, credentials=token)
        return trial

    def _of_strangers(self, server: Endpoint, target: Target, witness: Trial) -> Iterator[Trial]:
        """Yield a trial for the policy of a port, and one for its login."""
        near = Trial("a stranger", target.namespace, (), target, server, host=target.host)
        is_admitted = self._admits(target.namespace, (), server)
        by_policy = self._by_policy(near)
        if not by_policy and self._by_policy(near._replace(namespace="another namespace")):
            far = near._replace(
                caller=f"a stranger in {self._elsewhere}", namespace=self._elsewhere
            )
            if not (by_policy := self._by_policy(far) if self._elsewhere else None):
                reason = "its policy admits this namespace, and there is no other for the stranger"
                self._skip("a stranger in another namespace", target, reason)
        elif not by_policy and server.login not in (Login.CERTIFICATE, *_ASK_FOR_A_TOKEN):
            self._skip("a stranger", target, "the manifests show nothing that surely refuses it")
        yield from filter(None, [by_policy])
        if not is_admitted:  # then the login is all that stops one who copies the label
            near = near._replace(caller="a stranger with a client's label", labels=witness.labels)
        near = near._replace(name=witness.name if server.is_encrypted else "")
        if self._may_be_stopped(near.namespace, near.labels, server):
            return
        if server.login == Login.CERTIFICATE:
            yield near._replace(expects=Expectation.CERTIFICATE)
        elif server.login in _ASK_FOR_A_TOKEN:
            if request := self._probing(server).guarded_request(server):
                yield near._replace(expects=Expectation.TOKEN, request=request)
            else:
                self._skip(near.caller, target, "a Job knows no request that needs its token")

    def _by_policy(self, stranger: Trial) -> Trial | None:
        """Return the stranger's trial if the server's policies, and no others, surely refuse it."""
        server, network = stranger.server, self._found.network
        if not server.pods or not server.target_port:
            return None
        ends = Peer(stranger.namespace, Labels({})), server.pods[0], server.target_port
        ingress = network.ingress(*ends)
        if ingress.is_admitted is not False or not network.egress(*ends).is_admitted:
            return None
        if network.may_resolve(ends[0]) is False:
            return None
        policies = f"NetworkPolicy {some([each.name for each in ingress.policies], 2)}"
        return stranger._replace(expects=Expectation.POLICY, policies=policies)

    def _require_server(self, server: Endpoint, target: Target, namespace: str) -> None:
        if reason := self._probing(server).absence(server.workload):
            raise _Unfit(reason)
        if not namespace or not target.namespace:
            raise _Unfit("the input names no namespace for it")
        if server.has_unseen_policy:
            raise _Unfit("its operator makes its policy, which may keep a Job out")
        if server.security == Security.UNKNOWN or server.is_guess:
            raise _Unfit("the manifests do not show whether it serves TLS")
        if not server.model and (protocol := _START_IN_PLAINTEXT.get(server.target_port or 0)):
            raise _Unfit(f"a Job does not know how {protocol} starts TLS")

    def _ours(self, labels: Json) -> tuple[tuple[str, str], ...]:
        """Keep the labels that we give to clients. Any other may make a pod part of an app."""
        ours = {(k, str(v)) for k, v in labels.items() if k.startswith(annotations.PREFIX)}
        return tuple(sorted(ours - self._selected))

    def _admits(
        self, namespace: str, labels: tuple[tuple[str, str], ...], server: Endpoint
    ) -> Answer:
        return self._admits_peer(Peer(namespace, Labels(dict(labels))), server)

    def _admits_peer(self, source: Peer, server: Endpoint) -> Answer:
        if self._found.network.may_resolve(source) is False:
            return False
        admissions = self._admissions(source, server)
        return all_of(each.is_admitted for each in admissions) if admissions else None

    def _may_be_stopped(
        self, namespace: str, labels: tuple[tuple[str, str], ...], server: Endpoint
    ) -> bool:
        """Say whether a policy applies to a call that no client makes, and may not let it by."""
        source = Peer(namespace, Labels(dict(labels)))
        return self._admits_peer(source, server) is False or any(
            each.policies and not each.is_admitted for each in self._admissions(source, server)
        )

    def _admissions(self, source: Peer, server: Endpoint) -> tuple[Admission, ...]:
        if not server.pods or not server.target_port:
            return ()
        ends, network = (source, server.pods[0], server.target_port), self._found.network
        return network.ingress(*ends), network.egress(*ends)


def _mounted(file: CertificateFile | None, namespace: str, what: str) -> Ref:
    """Return the key that a Job in `namespace` mounts in order to have a file."""
    if file and file.ref.kind in ("Secret", "ConfigMap") and file.ref.namespace == namespace:
        return file.ref
    if file and file.source == "service-ca":
        return Ref("ConfigMap", namespace, *_SERVICE_CA)
    raise _Unfit(f"the manifests do not show which Secret or ConfigMap holds its {what}")


def _name(served: CertificateFile | None, target: Target) -> str:
    """Return the Service's name if the certificate has it, or else one that it does have."""
    if not served or not served.names or covers(served, target.host):
        return target.host
    return served.names[0].replace("*", target.service)
