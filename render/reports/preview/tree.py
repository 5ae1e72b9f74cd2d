"""An app's preview, drawn for a terminal."""

import re
import textwrap
from collections import Counter
from collections.abc import Iterator, Sequence

from click import style

from render import codes
from render.connections.databases import Protection
from render.connections.model import Security
from render.identity import ResourceId
from render.problems import mask
from render.reports.preview.result import (
    AppPreview,
    Bundle,
    Certificate,
    Dial,
    Port,
    Store,
    WorkloadPreview,
)
from render.words import counted

WIDTH = 80
_LABEL = 8  # columns
_SECURITY = {Security.PLAINTEXT: "PLAINTEXT", Security.UNKNOWN: "perhaps PLAINTEXT"}
Row = tuple[str, str]  # a label and its text


def draw(app: AppPreview) -> str:
    """Draw a tree for each workload, and end with a summary."""
    blocks = ["\n".join(_workload(workload)) for workload in app.workloads]
    return "\n\n".join([*blocks, "\n".join(textwrap.wrap(_summary(app), WIDTH))])


def _workload(workload: WorkloadPreview) -> Iterator[str]:
    heading = mask(str(workload.name))
    yield from (style(line, bold=True) for line in textwrap.wrap(heading, WIDTH))
    branches = [[("from", str(workload.owner))]] if workload.owner else []
    if renewal := workload.renewal:
        advice = [("avoid", renewal.remedy)] if renewal.remedy else []
        branches.append([("renewal", renewal.effect), *advice])
    branches += map(_port, workload.serves)
    branches += map(_dial, workload.calls)
    branches += map(_store, workload.databases)
    branches += map(_bundle, workload.bundles)
    for branch in branches:
        is_last = branch is branches[-1]
        for index, (label, words) in enumerate(branch):
            stem = "   " if is_last else "│  "
            lead = stem + ("  " if index else "")
            first = lead if index else "└─ " if is_last else "├─ "
            room = WIDTH - len(lead) - _LABEL
            head, *rest = textwrap.wrap(mask(words), room, break_on_hyphens=False) or [""]
            yield style(first + label.ljust(_LABEL), dim=True) + _coloured(head)
            yield from (style(lead, dim=True) + " " * _LABEL + _coloured(line) for line in rest)


def _coloured(line: str) -> str:
    line = re.sub(r"\b(mutual )?TLS\b", lambda word: style(word[0], "green"), line)
    line = line.replace("PLAINTEXT", style("PLAINTEXT", "yellow"))
    return line.replace("FAILS", style("FAILS", "red"))


def _port(served: Port) -> list[Row]:
    service, port = served.service, served.port
    address = f" at {service}:{port}" if service else f" at port {port}" if port else ""
    security = _SECURITY.get(served.security, served.security)
    rows = [("serves", f"{served.title}{address}, {security}")]
    rows += [("note", served.note)] if served.note else []
    return rows + _certificate(served.certificate, per_pod=served.security == Security.MUTUAL_TLS)


def _dial(call: Dial) -> list[Row]:
    host = call.host.removesuffix(".svc.cluster.local")
    address = f"{host}:{call.port}" if call.port else host
    if call.fails and call.verdict != codes.UNTRUSTED_CA.name:
        return [("calls", f"{address}, which FAILS: {call.verdict}")]
    if not call.tls:
        return [("calls", address if call.tls is None else f"{address}, PLAINTEXT")]
    verdict = {True: "", False: ", which FAILS to verify it", None: ", not verified here"}
    ca = f"{_short(call.ca)}{verdict[call.verifies]}" if call.ca else "the default CAs"
    return [("trusts", address), ("by", ca), *_certificate(call.certificate, per_pod=False)]


def _store(store: Store) -> list[Row]:
    security = "PLAINTEXT" if store.security == Protection.PLAINTEXT else store.security
    return [("stores", f"{store.holds} in {store.product}, {security}"), ("note", store.reason)]


def _bundle(bundle: Bundle) -> list[Row]:
    cas = counted(bundle.certificates, "CA") if bundle.certificates else "OpenShift's CAs"
    return [("trusts", f"{cas} in {_short(bundle.name)}")]


def _certificate(certificate: Certificate | None, *, per_pod: bool) -> list[Row]:
    if not certificate:
        return []
    issuer, end, day = certificate.issuer, certificate.not_after, certificate.next_renewal
    if not issuer:
        return [("from", f"{_short(certificate.secret)}, which is not in the input")]
    renewal = {
        "calendar": f"renews on {day}",
        "commit": "pinned: `rotate --renew` renews it",
        "user": "you renew it",
    }.get(certificate.renewed_by, f"{certificate.renewed_by} renews it")
    if day and not end:
        renewal += f"; pods restart on {day}"
    names = _folded(certificate.names)
    if per_pod:
        names, issuer = [*names, "each pod's IPs"], f"{issuer}, for this cluster alone"
    rows = [("issuer", issuer)]
    rows += [("names", ", ".join(names))] if names else []
    return [*rows, ("valid", f"{certificate.not_before} to {end}, {renewal}" if end else renewal)]


def _folded(names: Sequence[str]) -> list[str]:
    """Write a, a.b and a.b.c as a[.b[.c]]."""
    runs: list[list[str]] = []
    for name in names:
        if runs and name.startswith(f"{runs[-1][-1]}."):
            runs[-1].append(name)
        else:
            runs.append([name])
    steps = ([b.removeprefix(a) for a, b in zip(["", *run], run, strict=False)] for run in runs)
    return ["[".join(parts) + "]" * (len(parts) - 1) for parts in steps]


def _short(resource: ResourceId) -> str:
    return f"{resource.kind} {resource.name}"


def _summary(app: AppPreview) -> str:
    ports = [each for workload in app.workloads for each in workload.serves]
    calls = [each for workload in app.workloads for each in workload.calls]
    stores = [each for workload in app.workloads for each in workload.databases]
    security = Counter(each.security for each in ports)
    plain, unknown = security[Security.PLAINTEXT], security[Security.UNKNOWN]
    certificates = [each.certificate for each in ports] + [each.certificate for each in calls]
    due = min(filter(None, (each.next_renewal for each in certificates if each)), default=None)
    counts = [f"{counted(len(ports) - plain - unknown, 'endpoint')} with TLS"]
    counts += [f"{plain or 'none'} plaintext"] if plain or not unknown else []
    counts += [f"{unknown} that the manifests don't show"] if unknown else []
    sentences = [f"{app.date}, {app.issuer} issuer: {', '.join(counts)}."]
    if unsure := sum(each.security != Protection.VERIFIED for each in stores):
        sentences.append(f"{counted(unsure, 'database connection')} not shown to be verified.")
    if failing := sum(each.fails for each in calls):
        sentences.append(f"{counted(failing, 'call')} will fail.")
    return " ".join([*sentences, f"Next renewal: {due}."] if due else sentences)
