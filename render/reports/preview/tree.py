"""A preview's outline, drawn for a terminal or as a Mermaid graph."""

import re
import textwrap
from collections import Counter
from collections.abc import Iterator

from click import style

from render.connections.databases import Protection
from render.connections.model import Security
from render.manifests.resource import Json
from render.problems import mask
from render.words import counted

WIDTH = 80
_LABEL = 8  # columns
_SECURITY = {Security.PLAINTEXT: "PLAINTEXT", Security.UNKNOWN: "perhaps PLAINTEXT"}
_EDGES = {True: ("-->", "trusts"), False: ("-.->", "plaintext"), None: ("-.->", "calls")}
Row = tuple[str, str]  # a label and its text


def text(outline: Json) -> str:
    """A tree for each workload, and a summary."""
    blocks = ["\n".join(_workload(workload)) for workload in outline["workloads"]]
    return "\n\n".join([*blocks, "\n".join(textwrap.wrap(_summary(outline), WIDTH))])


def _workload(workload: Json) -> Iterator[str]:
    kind, _, name = str(workload["from"] or "").partition("/")
    heading = mask(workload["name"])
    yield from (style(line, bold=True) for line in textwrap.wrap(heading, WIDTH))
    branches = [[("from", f"{kind} {name}")]] if name else []
    if renewal := workload["renewal"]:
        advice = [("avoid", renewal["remedy"])] if renewal["remedy"] else []
        branches.append([("renewal", renewal["effect"]), *advice])
    branches += [_endpoint(endpoint) for endpoint in workload["serves"]]
    branches += [_call(call) for call in workload["calls"]]
    branches += [_database(database) for database in workload["databases"]]
    branches += [[("trusts", _bundle(bundle))] for bundle in workload["bundles"]]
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


def _endpoint(endpoint: Json) -> list[Row]:
    service, port = endpoint["service"], endpoint["port"]
    address = f" at {service}:{port}" if service else f" at port {port}" if port else ""
    security = _SECURITY.get(endpoint["security"], endpoint["security"])
    rows = [("serves", f"{endpoint['title']}{address}, {security}")]
    rows += [("note", endpoint["note"])] if endpoint["note"] else []
    return rows + _certificate(endpoint["certificate"], per_pod=security == Security.MUTUAL_TLS)


def _call(call: Json) -> list[Row]:
    host = call["host"].removesuffix(".svc.cluster.local")
    address = f"{host}:{call['port']}" if call["port"] else host
    if _fails(call) and call["verdict"] != "untrusted-ca":
        return [("calls", f"{address}, which FAILS: {call['verdict']}")]
    if not call["tls"]:
        return [("calls", address if call["tls"] is None else f"{address}, PLAINTEXT")]
    verdict = {True: "", False: ", which FAILS to verify it", None: ", not verified here"}
    ca = f"{_short(call['ca'])}{verdict[call['verifies']]}" if call["ca"] else "the default CAs"
    return [("trusts", address), ("by", ca), *_certificate(call["certificate"], per_pod=False)]


def _database(database: Json) -> list[Row]:
    security = database["security"].replace("plaintext", "PLAINTEXT")
    words = f"{database['holds']} in {database['product']}, {security}"
    return [("stores", words), ("note", database["reason"])]


def _fails(call: Json) -> bool:
    return call["verdict"] not in ("works", "unknown")


def _bundle(bundle: Json) -> str:
    count = bundle["certificates"]
    cas = counted(count, "CA") if count else "OpenShift's CAs"
    return f"{cas} in {_short(bundle['name'])}"


def _certificate(certificate: Json | None, *, per_pod: bool) -> list[Row]:
    if not certificate:
        return []
    issuer, end, day = certificate["issuer"], certificate["notAfter"], certificate["nextRenewal"]
    if not issuer:
        return [("from", f"{_short(certificate['secret'])}, which is not in the input")]
    renewal = {
        "calendar": f"renews on {day}",
        "commit": "pinned: `rotate --renew` renews it",
        "user": "you renew it",
    }.get(certificate["renewedBy"], f"{certificate['renewedBy']} renews it")
    if day and not end:
        renewal += f"; pods restart on {day}"
    names = _folded(certificate["names"])
    if per_pod:
        names, issuer = [*names, "each pod's IPs"], f"{issuer}, for this cluster alone"
    rows = [("issuer", issuer)]
    rows += [("names", ", ".join(names))] if names else []
    return [*rows, ("valid", f"{certificate['notBefore']} to {end}, {renewal}" if end else renewal)]


def _folded(names: list[str]) -> list[str]:
    """a, a.b and a.b.c as a[.b[.c]]."""
    runs: list[list[str]] = []
    for name in names:
        if runs and name.startswith(f"{runs[-1][-1]}."):
            runs[-1].append(name)
        else:
            runs.append([name])
    steps = ([b.removeprefix(a) for a, b in zip(["", *run], run, strict=False)] for run in runs)
    return ["[".join(parts) + "]" * (len(parts) - 1) for parts in steps]


def _short(name: str) -> str:
    return re.sub(r" [^ /]*/", " ", name)


def _summary(outline: Json) -> str:
    endpoints = [each for workload in outline["workloads"] for each in workload["serves"]]
    security = Counter(each["security"] for each in endpoints)
    plain, unknown = security[Security.PLAINTEXT], security[Security.UNKNOWN]
    calls = [each for workload in outline["workloads"] for each in workload["calls"]]
    certificates = [each["certificate"] for each in endpoints + calls if each["certificate"]]
    due = min(filter(None, (each["nextRenewal"] for each in certificates)), default=None)
    counts = [f"{counted(len(endpoints) - plain - unknown, 'endpoint')} with TLS"]
    counts += [f"{plain or 'none'} plaintext"] if plain or not unknown else []
    counts += [f"{unknown} that the manifests don't show"] if unknown else []
    sentences = [f"{outline['date']}, {outline['issuer']} issuer: {', '.join(counts)}."]
    stores = [each for workload in outline["workloads"] for each in workload["databases"]]
    if unsure := sum(each["security"] != Protection.VERIFIED for each in stores):
        sentences.append(f"{counted(unsure, 'database connection')} not shown to be verified.")
    if failing := sum(map(_fails, calls)):
        sentences.append(f"{counted(failing, 'call')} will fail.")
    return " ".join([*sentences, f"Next renewal: {due}."] if due else sentences)


def mermaid(outline: Json) -> str:
    """A flowchart of who signs for whom, and who calls whom."""
    nodes: dict[str, str] = {}
    lines = ["flowchart LR"]

    def node(title: str, shape: str = '["{}"]') -> str:
        if title not in nodes:
            nodes[title] = f"n{len(nodes) + 1}"
            lines.append(f"  {nodes[title]}{shape.format(escaped(title))}")
        return nodes[title]

    def edge(start: str, arrow: str, label: str, end: str) -> None:
        lines.append(f'  {start} {arrow}|"{escaped(label)}"| {end}')

    for workload in outline["workloads"]:
        this = node(workload["name"])
        plain = []
        for each in workload["serves"]:
            if each["security"] == Security.PLAINTEXT:
                plain.append(each["title"])
            if certificate := each["certificate"]:
                signer = certificate["issuer"] or certificate["secret"]
                if signer.endswith(" CA") and each["security"] == Security.MUTUAL_TLS:
                    signer += f" ({workload['name']})"  # two namespaces may share the name
                edge(node(signer, '(["{}"])'), "==>", f"signs {each['title']}", this)
        if plain:
            edge(node("plaintext", '{{{{"{}"}}}}'), "-.->", ", ".join(plain), this)
        for call in workload["calls"]:
            arrow, label = _EDGES[call["tls"]]
            if call["verifies"] is False:
                label = "FAILS to verify"
            elif _fails(call):
                label = f"FAILS: {call['verdict']}"
            edge(this, arrow, label, node(call["workload"] or call["host"]))
        for each in workload["databases"]:
            store = node(f"{each['product']}: {each['holds']} of {workload['name']}", '[("{}")]')
            arrow = "-->" if each["security"] == Protection.VERIFIED else "-.->"
            edge(this, arrow, each["security"], store)
        for bundle in workload["bundles"]:
            edge(this, "-->", "trusts", node(bundle["name"], '(["{}"])'))
    return "\n".join(dict.fromkeys(lines))


def escaped(label: str) -> str:
    """Text that Mermaid shows as it is, between quotes."""
    return re.sub(r"[^\w ./:,()*'-]", lambda match: f"#{ord(match[0])};", mask(label))
