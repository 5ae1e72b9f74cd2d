"""Read an app's preview from its analysis."""

from collections import defaultdict
from collections.abc import Iterator
from datetime import date, timedelta

from render import annotations, codes
from render.analysis import AppAnalysis
from render.config.settings import Settings
from render.connections.certificates import CertificateFile, accepts, without_key_id
from render.connections.model import Call, Endpoint, Exposure, Login, Security, Via
from render.identity import ResourceId
from render.issuers import issuer_class
from render.issuers.base import CERT_MANAGER, SERVING_CERT_SECRET
from render.manifests.containers import Ref
from render.manifests.kinds import apply_order
from render.manifests.resource import Resource
from render.pki import chains
from render.pki.validity import RENEWAL_DAYS, period_start
from render.reports.preview.result import (
    AppPreview,
    Bundle,
    Certificate,
    Dial,
    Link,
    Member,
    OpenedBy,
    Port,
    Reach,
    Renewal,
    Store,
    WorkloadPreview,
)

_BUNDLE = "ca-bundle.crt"
_SHOW_PORTS = (Via.ADDRESS, Via.ROUTE)  # a port that is seldom used is shown if these lead to it
_BY_SCHEME = {True: Security.TLS, False: Security.PLAINTEXT, None: Security.UNKNOWN}


def describe(analysed: AppAnalysis, settings: Settings) -> AppPreview:
    """Describe an app that was rendered with these settings."""
    app, describer, issuer = analysed.app, _Describer(analysed, settings), settings.issuer
    return AppPreview(
        app.name,
        app.today,
        issuer.type,
        issuer.trust_domain,
        describer.workloads(),
        describer.certificates(),
        list(dict.fromkeys(describer.links())),
        sorted([*app.resources, *app.hooks], key=apply_order),
    )


class _Describer:
    def __init__(self, analysed: AppAnalysis, settings: Settings) -> None:
        self._analysed, self._app, self._group = analysed, analysed.app, analysed.group
        self._catalog, self._workloads = self._group.catalog, self._group.workloads
        self._period = issuer_class(settings).lifetime(settings.issuer).restart_days
        self._is_pinned = bool(settings.issuer.issued_at)

    def workloads(self) -> list[WorkloadPreview]:
        """Describe each resource that serves, calls or trusts something."""
        calls = self._analysed.calls
        called = {call.server.key for call in calls if call.server and call.via in _SHOW_PORTS}
        ports: dict[Resource, list[Port]] = defaultdict(list)
        for endpoint in self._analysed.endpoints:
            if endpoint.is_listed or endpoint.key in called:
                ports[endpoint.workload].append(self._port(endpoint))
        dials: dict[Resource, dict[Dial, None]] = defaultdict(dict)
        for call in _shown(calls):
            dials[call.client][self._dial(call)] = None
        stores: dict[Resource, list[Store]] = defaultdict(list)
        for each in self._analysed.databases:
            store = Store(each.holds, each.product, each.verdict.protection, each.verdict.reason)
            stores[each.at.resource].append(store)
        return [
            WorkloadPreview(
                each.id,
                annotations.owner_of(each),
                ports[each],
                list(dials[each]),
                stores[each],
                bundles,
                self._renewal(each, ports[each]),
            )
            for each in self._app.resources
            for bundles in [self._bundles(each)]
            if ports[each] or dials[each] or stores[each] or bundles
        ]

    def certificates(self) -> list[Certificate]:
        """Describe each certificate that the app holds, asks for or serves."""
        used = [each.certificate for each in self._analysed.endpoints]
        used += [each.certificate for each in self._analysed.calls]
        held = (each for each in map(self._catalog.read, self._secrets()) if each.is_readable)
        known = (each for each in (*used, *held) if each and each.is_known)
        own = {_id(each.ref): each for each in known if each.holder not in self._app.used}
        return [self._certificate(each) for each in own.values()]

    def links(self) -> Iterator[Link]:
        """Yield the calls that fail, and those that the user's own resources make."""
        for call in self._analysed.calls:
            if not call.findings and call.via in (Via.OPERATOR, Via.UNMOUNTED):
                continue
            fault = call.findings[0].code if call.findings else None
            if fault == codes.UNTRUSTED_CA and self._group.needs_the_seed(call):
                fault = None
            security = call.server.security if call.server else _BY_SCHEME[call.uses_tls]
            client = self._member(call.client)
            servers = set(map(self._member, self._group.connections.workloads_of(call)))
            yield from (Link(client, each, security, fault) for each in sorted(servers - {client}))
            if not servers and (fault or call.via == Via.CONFIG):
                yield Link(client, call.host, security, fault)

    def _member(self, resource: Resource) -> Member:
        app = self._group.app_of(resource)
        return Member(app.name, annotations.owner_of(resource) or resource.id)

    def _secrets(self) -> Iterator[Ref]:
        for resource in self._app.resources:
            name, key = resource.annotation(SERVING_CERT_SECRET).text, "tls.crt"
            if resource.is_a(CERT_MANAGER, "Certificate"):
                name = resource["spec"]["secretName"].text
            elif resource.is_a("", "Secret"):
                name, key = resource.name, "ca.crt" if resource["data"]["ca.key"] else key
            if name:
                yield Ref("Secret", self._catalog.index.namespace_of(resource), name, key)

    def _port(self, endpoint: Endpoint) -> Port:
        exposure = self._group.connections.exposure(endpoint)
        namespace = self._catalog.index.namespace_of(endpoint.workload)
        served = endpoint.certificate_for(f"{endpoint.service}.{namespace}.svc")
        cost = self._workloads.restart_cost(endpoint.workload, self._catalog.index)
        notes = list(filter(None, [endpoint.note, *_access_notes(endpoint, exposure)]))
        is_plain = endpoint.security == Security.PLAINTEXT
        if is_plain and not endpoint.note and not annotations.is_rendered(endpoint.workload):
            notes.append("as far as the manifests show")
        return Port(
            endpoint.title,
            endpoint.service or None,
            endpoint.port,
            endpoint.security,
            "; ".join(notes) or None,
            endpoint.login,
            _reach(exposure),
            self._certificate(served, reloads=cost.reloads) if served else None,
        )

    def _dial(self, call: Call) -> Dial:
        server, anchors, served = call.server, call.anchors, call.served
        return Dial(
            call.host,
            call.port,
            server.workload.id if server else None,
            call.uses_tls,
            _id(anchors.ref) if anchors else None,
            accepts(anchors, served) if anchors and served else None,
            self._certificate(call.certificate) if call.certificate else None,
            call.via,
            call.verdict,
        )

    def _renewal(self, resource: Resource, ports: list[Port]) -> Renewal | None:
        cost = self._workloads.restart_cost(resource, self._catalog.index)
        renewers = {each.certificate.renewed_by for each in ports if each.certificate}
        if cost.reloads and renewers:
            return Renewal("reloads in the running pod", None)
        if cost.words and renewers - {"user"}:
            return Renewal(f"replaces the pod, which {cost.words}", cost.remedy)
        return None

    def _bundles(self, resource: Resource) -> list[Bundle]:
        refs = {
            ref
            for template in self._catalog.index.pod_templates(resource)
            for container in self._catalog.containers_of(template)
            for _, ref in container.files()
            if ref.key == _BUNDLE
            and (holder := self._catalog.holder(ref))
            and annotations.is_ours(holder)
        }
        read = self._catalog.read
        return [Bundle(_id(ref), len(read(ref).certificates) or None) for ref in sorted(refs)]

    def _certificate(self, file: CertificateFile, *, reloads: bool = False) -> Certificate:
        first = file.certificates[0] if file.certificates else None
        renewer, day = self._next_renewal(file)
        if reloads and not first:  # it is renewed in the cluster, on no day of ours
            day = None
        return Certificate(
            _id(file.ref),
            without_key_id(file.issuer) or None,
            file.names,
            first.not_valid_before_utc.date() if first else None,
            chains.expiry_of(first) if first else None,
            renewer,
            None if self._is_pinned else day,
        )

    def _next_renewal(self, file: CertificateFile) -> tuple[str, date | None]:
        """Return who renews a certificate, and when the render next changes for it."""
        holder, in_cluster = file.holder, file.source in ("cert-manager", "service-ca")
        if not holder or not (
            annotations.is_ours(holder) or (in_cluster and annotations.is_rendered(holder))
        ):
            return file.source if in_cluster else "user", None
        own_name = f"{holder.kind}/{holder.id.namespaced_name}"
        owner = holder.annotation(annotations.OWNER).text or own_name
        start = period_start(owner, self._app.today, self._period)
        is_ca = bool(holder["spec"]["isCA"].value or holder["data"]["ca.key"])
        if in_cluster:
            workload = self._workloads.owner_of(holder, self._catalog.index)
            is_calendar = not is_ca and workload.changes.restarts_on_renewal
            return file.source, start + timedelta(self._period) if is_calendar else None
        if is_ca:
            eve = date(start.year - start.year % 5 + 5, 1, 1) - timedelta(1)
            start = period_start(owner, eve)
        return "commit" if self._is_pinned else "calendar", start + timedelta(RENEWAL_DAYS)


def _id(ref: Ref) -> ResourceId:
    return ResourceId(ref.kind, ref.namespace, ref.name)


def _shown(calls: list[Call]) -> Iterator[Call]:
    """Yield the calls that fail, and those of clients. A config says more than a script does."""
    configured = {(each.client, each.host, each.port) for each in calls if each.via == Via.CONFIG}
    for call in calls:
        is_new = call.via == Via.ADDRESS and (call.client, call.host, call.port) not in configured
        if call.findings or call.via == Via.CONFIG or is_new:
            yield call


def _reach(exposure: Exposure) -> Reach:
    return Reach(
        [policy.id for policy in exposure.policies],
        [OpenedBy(each.at.resource.id, each.callers) for each in exposure.openings],
        list(dict.fromkeys(call.client.id for call in exposure.published)),
    )


def _access_notes(endpoint: Endpoint, exposure: Exposure) -> list[str]:
    """Say what guards a port, and what opens it. A policy that another one undoes is no guard."""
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
    """Say who may call a port that we mean to close."""
    if not exposure.has_own_policy:
        return _openings(exposure) if exposure.policies else ["no NetworkPolicy closes it"]
    only = "" if exposure.openings else "only "
    return [f"open {only}to {endpoint.meant_for}", *_openings(exposure)]


def _openings(exposure: Exposure) -> list[str]:
    return [f"NetworkPolicy {e.at.resource.name} admits {e.callers}" for e in exposure.openings]
