"""The user's sidecars, probes and scrape annotations that Ray's token would shut out.

No sidecar gets the token on a guess: it lets its holder run code, and a proxy would not send it.
"""

import re
from collections.abc import Iterator

from render import codes
from render.context import Context
from render.manifests.containers import Environment, Mounts, volumes_of
from render.manifests.index import Index
from render.manifests.pods import Pod
from render.manifests.resource import Node
from render.workloads.ray.spec import auth
from render.workloads.ray.spec.cluster import Cluster
from render.workloads.ray.spec.kinds import own_head_service, port_number
from render.workloads.ray.spec.sidecars import DASHBOARD_TLS_PORT

_DASHBOARD, _METRICS = "dashboard", "metrics"
_ADDRESS = re.compile(
    r"(?<![\w.-])(?P<host>[\w.-]++|\[::1\]|\$\((?:POD|MY_POD)_IP\)):(?P<port>[0-9]{1,5})\b"
    r"(?P<path>/[\w./-]{0,80})?"
)
_OWN_POD = ("localhost", "127.0.0.1", "[::1]", "$(POD_IP)", "$(MY_POD_IP)")
_CALLS_DASHBOARD = re.compile(r"\b(?:ray (?:job|list|summary|logs)|serve (?:deploy|status))\b")
_PROBES = ("startupProbe", "readinessProbe", "livenessProbe")
_Ports = dict[int | None, str]  # what a message calls each port that asks for the token


def warn_of_refused_callers(cluster: Cluster, ctx: Context) -> None:
    """Report what the cluster's own pod templates show to call Ray over HTTP with no token."""
    head = cluster.head.main_container
    if auth.mode_of(head, ctx.index) != "token" or auth.has_old_tag(head):
        return
    guarded = [_guarded_ports(cluster, number, ctx.index) for number in range(len(cluster.pods))]
    for pod, ports in zip(cluster.pods, guarded, strict=True):
        rays = [each.path for each in cluster.grpc_containers(pod)]
        for container in pod.users_containers:
            _warn_of_probes(container, ports, ctx)
            if container.path not in rays:
                _warn_of_sidecar(container, pod, cluster, (ports, guarded[0]), ctx)
        _warn_of_scrape_annotation(pod, ports, ctx)


def _guarded_ports(cluster: Cluster, number: int, index: Index) -> _Ports:
    listening = cluster.ports[number]
    found: _Ports = {listening["dashboard-agent-listen-port"][0]: "dashboard agent"}
    if auth.guards_metrics(cluster.pods[number].main_container, index):
        found[listening["metrics-export-port"][0]] = _METRICS
    if number == 0:
        found[cluster.dashboard_port] = _DASHBOARD
    return found


def _warn_of_sidecar(
    container: Node, pod: Pod, cluster: Cluster, guarded: tuple[_Ports, _Ports], ctx: Context
) -> None:
    """`guarded` holds the ports of the sidecar's own pod, and those of the head."""
    environment = Environment(container, ctx.index)
    mounts = Mounts(container, volumes_of(pod.spec, ctx.index))
    secret = auth.token_secret(cluster.resource) or auth.kuberay_secret(cluster.names)
    # A proxy may take the token under any variable, or as a file.
    sources = [each.source for each in environment.variables.values()]
    sources += [ref for mount in mounts for ref, _ in mount.volume.sources]
    if {auth.TOKEN, auth.TOKEN_PATH} & environment.variables.keys() or any(
        ref and secret and (ref.kind, ref.name) == ("Secret", secret) for ref in sources
    ):
        return
    own, of_head = guarded
    head = own_head_service(cluster.resource) or f"{cluster.names.name}-head-svc"
    called: dict[str, Node] = {}
    for at, text in _settings(environment, mounts):
        for host, port, _ in _addresses(text):
            ports = own if host in _OWN_POD else of_head if host.split(".")[0] == head else {}
            if port in ports:
                called.setdefault(ports[port], at)
    line = " ".join(text for _, text in environment.command_line)
    if pod is cluster.head and _CALLS_DASHBOARD.search(line) and "--address" not in line:
        called.setdefault(_DASHBOARD, container["args"] or container["command"])
    for what, at in called.items():
        message = f"the sidecar {container.name} calls Ray's {what} without the token it asks for"
        remedy = _sidecar_remedy(what, secret, has_https=ctx.settings.ray.https is True)
        ctx.problems.add(codes.MISSING_CREDENTIAL, at, message, remedy, severity="warning")


def _sidecar_remedy(what: str, secret: str, *, has_https: bool) -> str:
    source = f"Secret {secret}" if secret else "a Secret that you name in authOptions.secretName"
    remedy = (
        f"Give it {auth.MODE}=token, and {auth.TOKEN} from the key {auth.TOKEN_KEY} of {source}. "
        "A program that is not Ray's must send the token as `Authorization: Bearer TOKEN`."
    )
    if what == _DASHBOARD and has_https:
        remedy += (
            f" If it is a login proxy: port {DASHBOARD_TLS_PORT} of ray.https bypasses it and asks"
            " only for the token, and its own ports get no TLS and are open to anyone."
        )
    return remedy


def _settings(environment: Environment, mounts: Mounts) -> Iterator[tuple[Node, str]]:
    """Yield a container's variables, arguments and ConfigMap files, each with its field."""
    yield from ((each.at, each.value or "") for each in environment.variables.values())
    yield from environment.command_line
    for mount in mounts:
        for ref, source in mount.volume.sources:
            holder = environment.index.find_generated("ConfigMap", ref.namespace, ref.name)
            if holder and ref.kind == "ConfigMap":
                keys = [item["key"].text for item in source["items"]] or holder["data"].mapping
                yield from ((mount.at, holder["data"][key].text) for key in keys)


def _addresses(text: str) -> Iterator[tuple[str, int, str]]:
    """Yield each host, port and path in the text, except Ray's health checks, which are public."""
    for host, port, path in _ADDRESS.findall(text):
        if not path.endswith("healthz"):
            yield host, int(port), path


def _warn_of_probes(container: Node, ports: _Ports, ctx: Context) -> None:
    named = {port.name: port_number(port["containerPort"]) for port in container["ports"]}
    for probe in (container[key] for key in _PROBES):
        get, line = probe["httpGet"], " ".join(word.text for word in probe["exec"]["command"])
        asked: list[tuple[int | None, str]] = []
        if get and not get["httpHeaders"]:
            asked += [(port_number(get["port"]) or named.get(get["port"].text), get["path"].text)]
        if "authorization" not in line.lower():
            asked += [(port, path) for host, port, path in _addresses(line) if host in _OWN_POD]
        for port, path in asked:
            is_front_page = ports.get(port) == _DASHBOARD and path in ("", "/")
            if port in ports and not is_front_page and not path.endswith("healthz"):
                message = f"calls Ray's {ports[port]} without the token it asks for, and will fail"
                remedy = "Probe /api/local_raylet_healthz on the dashboard agent, which is public."
                ctx.problems.add(codes.MAY_NOT_START, probe, message, remedy)


def _warn_of_scrape_annotation(pod: Pod, ports: _Ports, ctx: Context) -> None:
    written = pod.template["metadata"]["annotations"]
    port = port_number(written["prometheus.io/port"])
    is_for_metrics = ports.get(port) == _METRICS if port else _METRICS in ports.values()
    if (scrape := written["prometheus.io/scrape"]).text == "true" and is_for_metrics:
        message = "has Prometheus scrape Ray's metrics without the token they ask for"
        ctx.problems.add(
            codes.MISSING_CREDENTIAL, scrape, message, auth.METRICS_REMEDY, severity="warning"
        )
