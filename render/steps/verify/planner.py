"""Turn the survey's calls and endpoints into trials, and say which can't be tried."""

from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress

from render import annotations, codes
from render.connections.certificates import CertificateFile
from render.connections.joined import OUR_VOLUMES
from render.connections.model import Call, Endpoint, Finding, Login, Security, Via
from render.connections.policies import Peer
from render.connections.survey import Connections
from render.connections.verdicts import covers, is_known
from render.manifests import target as targets
from render.manifests.containers import Ref
from render.manifests.resource import Resource
from render.steps.verify.job_policies import JobPolicies
from render.steps.verify.trials import Expectation, Plan, Target, Trial, Untried, probing_of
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
        self._policies = JobPolicies(found)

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
        """Return the trial of a call. One that has a warning must not go unnoticed."""
        server, source, service = call.server, call.source, self._found.servers.service_of(call)
        findings = [each for each in call.findings if not self._is_tested(call, each)]
        warnings = [each for each in findings if not self._is_accepted(call, each)]
        is_by_a_job = call.via not in _OTHER_CALLERS
        is_made = not call.is_guess and call.names_port
        is_within = source and (is_by_a_job or source.spec is not None)  # a Ray worker's call is
        if findings and not (warnings and server and is_made and is_within):
            raise _Unfit(f"the manifests show that it may fail: {findings[0].message}")
        if not server or not service or not call.port:
            raise _Unfit("it leads to no Service of the input")
        if not source or not (is_by_a_job or warnings):
            raise _Unfit(_OTHER_CALLERS.get(call.via, "the API server makes this call"))
        if not is_made:
            raise _Unfit("the manifests do not show that it is made")
        namespace, labels = source.namespace or "", self._policies.labels_from(source.labels.known)
        target = Target(self._index.namespace_of(service.at.resource), service.name, call.port)
        self._require_server(server, target, namespace)
        trial = Trial(caller, namespace, labels, target, server, host=call.host)
        job, client = (self._policies.admits(each, server) for each in (trial.pod, source))
        if warnings:
            # A policy outside the input may let the call through. A Job that is stopped as the
            # client is can tell.
            if is_by_a_job and job is False and all(map(_may_be_lifted, findings)):
                with suppress(_Unfit):
                    return self._with_credentials(trial, call, source)
            return trial._replace(warning=warnings[0])
        if job is False or (job is None and client):
            raise _Unfit("a policy admits it by the app's own labels, which a Job never copies")
        if job and not client:
            reason = "a policy may stop it by those, and a Job never copies them"
            self._skip(f"{caller}, with its own labels", target, reason)
        return self._with_credentials(trial, call, source)

    def _with_credentials(self, trial: Trial, call: Call, source: Peer) -> Trial:
        """Give a trial the CA, and the certificate or token, of a call's client."""
        namespace, target, server = trial.namespace, trial.target, trial.server
        probing = self._probing(server)
        container = self._containers.get(source)
        given = probing.credentials(container) if container else Credentials()
        if server.is_encrypted:
            name, served = call.server_name or call.host, call.served
            is_named = call.server_name != "" or not served or covers(served, name)
            name = name if is_named else _name(served, target)
            cas = (_mounted(each, namespace, "CA") for each in self._cas_of(call) or (None,))
            trial = trial._replace(name=name, cas=tuple(dict.fromkeys(cas)))
        if server.login == Login.CERTIFICATE:
            if not given.key:
                raise _Unfit("the manifests do not show which Secret holds its key")
            certificate = _mounted(call.certificate, namespace, "certificate")
            return trial._replace(certificate=certificate, credentials=Credentials(given.key))
        request = probing.guarded_request(server) if server.login in _ASK_FOR_A_TOKEN else None
        if request and given.token:
            return trial._replace(request=request, credentials=Credentials(token=given.token))
        if server.login in _ASK_FOR_A_TOKEN:
            self._skip(
                f"{trial.caller}, with its token", target, "a Job can't get or use that token"
            )
        return trial

    def _is_tested(self, call: Call, finding: Finding) -> bool:
        """Say whether a Job tests a doubted CA. Without the real seed, a right one looks wrong."""
        is_doubted = finding.code == codes.UNTRUSTED_CA and not self._is_accepted(call, finding)
        return is_doubted and bool(self._cas_of(call))

    def _cas_of(self, call: Call) -> list[CertificateFile]:
        """Return a client's CAs for a call, or all that it mounts if none of them seems to fit."""
        if call.anchors:
            return [call.anchors]
        container = self._containers.get(call.source) if call.source else None
        if not container or not call.has_no_ca or not call.server:
            return []
        # Those that we gave it surely do not fit a server of the same render.
        ignored = () if call.server.workload in self._catalog.used else OUR_VOLUMES
        refs = (ref for mount, ref in container.files() if mount.name not in ignored)
        files = map(self._catalog.read, refs)
        return [each for each in files if each.certificates and b"PRIVATE KEY" not in each.data]

    def _is_accepted(self, call: Call, finding: Finding) -> bool:
        settings, client = self._catalog.settings, self._index.id_of(call.client)
        return any(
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
        labels = self._policies.labels_from(probing.client_labels(server, namespace))
        trial = Trial("any client", namespace, labels, target, server, host=target.host)
        trial = trial._replace(is_of_each_pod=True)
        if self._policies.may_stop(trial):
            raise _Unfit("a policy may stop a pod that has only a client's label")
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
        request = probing.guarded_request(server)
        if request and server.login == Login.TOKEN:
            token = Credentials(token=probing.own_token(server, self._catalog))
            trial = trial._replace(request=request, credentials=token)
        elif request and probing.has_no_token(server, self._catalog):
            trial = trial._replace(request=request)
        return trial

    def _of_strangers(self, server: Endpoint, target: Target, witness: Trial) -> Iterator[Trial]:
        """Yield a trial for the policy of a port, and one for its login."""
        near = Trial("a stranger", target.namespace, (), target, server, host=target.host)
        near = near._replace(is_of_each_pod=True)
        is_admitted = self._policies.admits(near.pod, server)
        by_policy = self._by_policy(near)
        if not by_policy and self._by_policy(near._replace(namespace="another namespace")):
            far = near._replace(
                caller=f"a stranger in {self._elsewhere}", namespace=self._elsewhere
            )
            is_far = self._elsewhere not in ("", target.namespace)
            if not (by_policy := self._by_policy(far) if is_far else None):
                reason = (
                    f"the manifests do not show that only its policy refuses {self._elsewhere}"
                    if is_far
                    else f"its policy admits {target.namespace}, and no other namespace was given"
                )
                reason += "; verify.strangerNamespace names another"
                whom = "a stranger in another namespace"
                self._untried[Untried(whom, str(target), reason, needs_namespace=True)] = None
        elif not by_policy and server.login not in (Login.CERTIFICATE, *_ASK_FOR_A_TOKEN):
            self._skip("a stranger", target, "the manifests show nothing that surely refuses it")
        yield from filter(None, [by_policy])
        if not is_admitted:  # then the login is all that stops one who copies the label
            near = near._replace(caller="a stranger with a client's label", labels=witness.labels)
        near = near._replace(name=witness.name if server.is_encrypted else "")
        if self._policies.may_stop(near):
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
        policies = self._policies.refusing(stranger)
        return (
            stranger._replace(expects=Expectation.POLICY, policies=policies) if policies else None
        )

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


def _may_be_lifted(finding: Finding) -> bool:
    return finding.code == codes.BLOCKED_BY_POLICY and not finding.is_certain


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
