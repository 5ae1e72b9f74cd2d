"""`preview`: a survey as plain data, which each format then draws. No seed shows through it."""

import json
from collections import defaultdict
from collections.abc import Callable, Iterator
from datetime import date, timedelta

from render import annotations
from render.audit.redact import redacted
from render.config.settings import Settings
from render.connections.catalog import Catalog
from render.connections.certificates import CertificateFile, accepts, without_key_id
from render.connections.model import Call, Endpoint, Security, Via
from render.connections.survey import Connections
from render.issuers import issuer_class
from render.issuers.base import CERT_MANAGER, SERVING_CERT_SECRET
from render.manifests import writer
from render.manifests.containers import Ref
from render.manifests.resource import Json, Resource
from render.pipeline import Rendered
from render.pki import chains
from render.pki.validity import RENEWAL_DAYS, period_start
from render.reports.preview import reach
from render.reports.preview import tree as drawing
from render.workloads.registry import Workloads

_BUNDLE = "ca-bundle.crt"
_SHOW_PORTS = (Via.ADDRESS, Via.ROUTE)  # a port that is seldom used is shown if these lead to it


def outline(rendered: Rendered, today: date) -> Json:
    """What `preview -o json` prints: each workload with what it serves, calls and trusts."""
    found = rendered.connections()
    describer = _Describer(found, rendered.settings, today)
    serves: dict[Resource, list[Json]] = defaultdict(list)
    trusts: dict[Resource, list[Json]] = defaultdict(list)
    called = {call.server.key for call in found.calls if call.server and call.via in _SHOW_PORTS}
    for endpoint in found.endpoints:
        if endpoint.is_listed or endpoint.key in called:
            serves[endpoint.workload].append(describer.endpoint(endpoint))
    for call in _shown(found.calls):
        if (entry := describer.call(call)) not in trusts[call.client]:
            trusts[call.client].append(entry)
    databases: dict[Resource, list[Json]] = defaultdict(list)
    for at, holds, product, verdict in found.databases():
        entry = {"holds": holds, "product": product, "security": verdict.protection}
        databases[at.resource].append(entry | {"reason": verdict.reason})
    workloads = [
        {
            "name": str(resource),
            "from": resource.annotations.get(annotations.OWNER),
            "serves": serves[resource],
            "calls": trusts[resource],
            "databases": databases[resource],
            "bundles": bundles,
            "renewal": describer.renewal(resource, serves[resource]),
        }
        for resource in rendered.resources
        for bundles in [describer.bundles(resource)]
        if serves[resource] or trusts[resource] or databases[resource] or bundles
    ]
    return {"date": str(today), "issuer": rendered.settings.issuer.type, "workloads": workloads}


def certificates(rendered: Rendered, today: date) -> list[Json]:
    """Each that the app holds, asks for or serves, whether or not any workload shows it."""
    found = rendered.connections()
    describer = _Describer(found, rendered.settings, today)
    used = [each.certificate for each in found.endpoints] + [c.certificate for c in found.calls]
    held = (each for each in map(found.catalog.read, _secrets(found.catalog)) if each.is_readable)
    known = (each for each in (*used, *held) if each and each.is_known)
    by_secret = {str(each.ref): each for each in known if each.holder not in rendered.used}
    return [entry for each in by_secret.values() if (entry := describer.certificate(each))]


def _secrets(catalog: Catalog) -> Iterator[Ref]:
    for resource in catalog.index:
        name, key = resource.annotation(SERVING_CERT_SECRET).text, "tls.crt"
        if resource.is_a(CERT_MANAGER, "Certificate"):
            name = resource["spec"]["secretName"].text
        elif resource.is_a("", "Secret"):
            name, key = resource.name, "ca.crt" if resource["data"]["ca.key"] else key
        if name:
            yield Ref("Secret", catalog.index.namespace_of(resource), name, key)


def _shown(calls: list[Call]) -> Iterator[Call]:
    """Those that fail, and those of clients. A config says more of an address than a script."""
    configured = {(each.client, each.host, each.port) for each in calls if each.via == Via.CONFIG}
    for call in calls:
        is_new = call.via == Via.ADDRESS and (call.client, call.host, call.port) not in configured
        if call.findings or call.via == Via.CONFIG or is_new:
            yield call


class _Describer:
    def __init__(self, found: Connections, settings: Settings, today: date) -> None:
        self._found, self._catalog, self._today = found, found.catalog, today
        self._period = issuer_class(settings).lifetime(settings.issuer).restart_days
        self._is_pinned = bool(settings.issuer.issued_at)

    def endpoint(self, endpoint: Endpoint) -> Json:
        exposure = self._found.exposure(endpoint)
        cost = Workloads().restart_cost(endpoint.workload, self._catalog.index)
        notes = list(filter(None, [endpoint.note, *reach.notes(endpoint, exposure)]))
        is_plain = endpoint.security == Security.PLAINTEXT
        if is_plain and not endpoint.note and not annotations.is_rendered(endpoint.workload):
            notes.append("as far as the manifests show")
        return {
            "title": endpoint.title,
            "service": endpoint.service or None,
            "port": endpoint.port,
            "security": endpoint.security,
            "note": "; ".join(notes) or None,
            "login": endpoint.login,
            "reach": reach.as_data(exposure),
            "certificate": self.certificate(endpoint.certificate, reloads=cost.reloads),
        }

    def call(self, call: Call) -> Json:
        server, anchors = call.server, call.anchors
        served = server.certificate if server else None
        return {
            "host": call.host,
            "port": call.port,
            "workload": str(server.workload) if server else None,
            "tls": call.uses_tls,
            "ca": str(anchors.ref) if anchors else None,
            "verifies": accepts(anchors, served) if anchors and served else None,
            "certificate": self.certificate(call.certificate),
            "via": call.via,
            "verdict": call.verdict,
        }

    def renewal(self, resource: Resource, serves: list[Json]) -> Json | None:
        """What a renewal does to its pods, if that is more than an ordinary restart."""
        cost = Workloads().restart_cost(resource, self._catalog.index)
        renewers = {each["certificate"]["renewedBy"] for each in serves if each["certificate"]}
        if cost.reloads and renewers:
            return {"effect": "reloads in the running pod", "remedy": None}
        if cost.words and renewers - {"user"}:
            return {"effect": f"replaces the pod, which {cost.words}", "remedy": cost.remedy}
        return None

    def bundles(self, resource: Resource) -> list[Json]:
        refs = {
            ref
            for template in self._catalog.index.pod_templates(resource)
            for container in self._catalog.containers_of(template)
            for _, ref in container.files()
            if ref.key == _BUNDLE
            and (holder := self._catalog.holder(ref))
            and annotations.is_ours(holder)
        }
        counts = {str(ref): len(self._catalog.read(ref).certificates) for ref in sorted(refs)}
        return [{"name": name, "certificates": count or None} for name, count in counts.items()]

    def certificate(self, file: CertificateFile | None, *, reloads: bool = False) -> Json | None:
        if not file:
            return None
        first = file.certificates[0] if file.certificates else None
        renewer, day = self._renewal(file)
        if reloads and not first:  # it is renewed in the cluster, on no day of ours
            day = None
        return {
            "secret": str(file.ref),
            "issuer": without_key_id(file.issuer) or None,
            "names": list(file.names),
            "notBefore": str(first.not_valid_before_utc.date()) if first else None,
            "notAfter": str(chains.expiry_of(first)) if first else None,
            "renewedBy": renewer,
            "nextRenewal": str(day) if day and not self._is_pinned else None,
        }

    def _renewal(self, file: CertificateFile) -> tuple[str, date | None]:
        """Who renews it, and when the render next changes for it."""
        holder, in_cluster = file.holder, file.source in ("cert-manager", "service-ca")
        if not holder or not (
            annotations.is_ours(holder) or (in_cluster and annotations.is_rendered(holder))
        ):
            return file.source if in_cluster else "user", None
        own_name = f"{holder.kind}/{holder.id.namespaced_name}"
        owner = holder.annotation(annotations.OWNER).text or own_name
        start = period_start(owner, self._today, self._period)
        is_ca = bool(holder["spec"]["isCA"].value or holder["data"]["ca.key"])
        if in_cluster:
            is_calendar = not is_ca and Workloads().owner_of(holder).restarts_on_renewal
            return file.source, start + timedelta(self._period) if is_calendar else None
        if is_ca:
            eve = date(start.year - start.year % 5 + 5, 1, 1) - timedelta(1)
            start = period_start(owner, eve)
        return "commit" if self._is_pinned else "calendar", start + timedelta(RENEWAL_DAYS)


def _yaml(rendered: Rendered, today: date) -> str:
    return "".join(writer.dump_all(redacted(rendered.resources))).removesuffix("\n")


FORMATS: dict[str, Callable[[Rendered, date], str]] = {
    "text": lambda rendered, today: drawing.text(outline(rendered, today)),
    "json": lambda rendered, today: json.dumps(outline(rendered, today), indent=2),
    "mermaid": lambda rendered, today: drawing.mermaid(outline(rendered, today)),
    "yaml": _yaml,
}
