"""What a client pod is given, turned into files and scripts for a machine outside the cluster."""

from collections.abc import Callable
from shlex import join, quote

from render import marks
from render.inspect import feast
from render.inspect.catalog import Catalog, Ref
from render.inspect.model import Call
from render.inspect.mounts import Container, containers_of
from render.inspect.survey import survey
from render.issuers.base import CERT_MANAGER
from render.manifests import writer
from render.manifests.resource import Json, Resource
from render.problems import failure
from render.ray.names import names_of

HEADER = "# Written by tls-render client.\n"
_POD = "tls-render-client"
_FOLDER = "TLS_RENDER_CLIENT"
_LOCAL_PORTS = {"registry": 6570, "online_store": 6566, "offline_store": 8815}
_RAY_FILES = {"CA_CERT": "ca.crt", "SERVER_CERT": "tls.crt", "SERVER_KEY": "tls.key"}
FILE_NAMES = {  # all that an export may write, or its connect.sh fetch
    *("env.sh", "connect.sh", "certificate.yaml", "ray_auth_token", *_RAY_FILES.values()),
    *(feast.CONFIG_FILE, "registry-ca.crt", "online-ca.crt", "offline-ca.crt"),
}

Render = Callable[..., Catalog]  # renders the input together with the resources given


class Kit:
    def __init__(self, catalog: Catalog, namespace: str) -> None:
        self._catalog, self._kubectl = catalog, join(["kubectl", "-n", namespace])
        self.files = {".gitignore": b"*\n"}
        self.notes: list[str] = []
        self._variables: dict[str, str] = {}  # as shell words
        self._fetches: list[str] = []
        self._forwards: list[str] = []

    def take(self, name: str, ref: Ref) -> str:
        """A file from the render, or else from the cluster. Returns its path."""
        holder = self._catalog.holder(ref)
        if data := holder and holder.files().get(ref.key):
            self.files[name] = data
        else:
            value = f'index .data "{ref.key}"' + " | base64decode" * (ref.kind == "Secret")
            get = join(["get", ref.kind.lower(), ref.name, "-o", f"go-template={{{{{value}}}}}"])
            self._fetches.append(f"{self._kubectl} {get} >{quote(name)}")
        return f"${{{_FOLDER}}}/{name}"

    def request(self, certificate: Resource) -> None:
        self.files["certificate.yaml"] = writer.dump(certificate.body).encode()
        self._fetches += [
            f"{self._kubectl} apply -f certificate.yaml",
            f"{self._kubectl} wait --for=condition=Ready -f certificate.yaml",
        ]

    def forward(self, call: Call, port: int) -> None:
        target = join([f"service/{call.host.partition('.')[0]}", f"{port}:{call.port}"])
        self._forwards.append(f'{self._kubectl} port-forward {target} & pids="$pids $!"')

    def export(self, name: str, word: str) -> None:
        self._variables[name] = word

    def finish(self) -> "Kit":
        # With CDPATH set, cd may choose another folder, and prints it.
        folder = '$(CDPATH= cd "$(dirname "${BASH_SOURCE:-$0}")" && pwd)'
        lines = [f"{_FOLDER}={folder}", f"export {_FOLDER}"]
        lines += [f"export {name}={word}" for name, word in self._variables.items()]
        self.files["env.sh"] = _script("Source it from bash or zsh.", lines)
        if self._fetches or self._forwards:
            lines = ["set -eu", "umask 077", 'CDPATH= cd "$(dirname "$0")"', *self._fetches]
            if self._forwards:
                lines += ["pids=", "trap 'kill $pids' INT TERM", *self._forwards, "wait"]
            self.files["connect.sh"] = _script("It uses kubectl's current context.", lines)
        return self


def kit_for(target: Resource, namespace: str, render: Render) -> Kit:
    if target.kind == feast.KIND:
        return _feast(target, namespace, render).finish()
    return _ray(target, namespace, render).finish()


def _feast(store: Resource, namespace: str, render: Render) -> Kit:
    request = {marks.FEAST_CLIENT: f"{namespace}/{store.name}"}
    container = _client(namespace, request, render)
    # The operator makes the config in the store's own namespace. In another, we do.
    found = list(feast.configs_of(container, []))
    found = found or list(feast.configs_of(_client(_POD, request, render), []))
    if not found or not (stores := list(feast.remote_stores(config := found[0][1]))):
        raise failure(store, "has no server that a client could reach")
    catalog, kit = container.catalog, Kit(container.catalog, namespace)
    endpoints = survey(catalog).endpoints
    for section, host, port, path in stores:
        entry, call = config[section], Call(found[0][0], host, port, bool(path), None, None)
        if ref := path and container.locate(path).ref:
            entry["cert"] = kit.take(f"{section.removesuffix('_store')}-ca.crt", ref)
        is_near = host.split(".")[1:3] == [namespace, "svc"]
        served = [e.certificate for e in endpoints if e.service == host.partition(".")[0]]
        if is_near and (not path or any(each and "localhost" in each.names for each in served)):
            call = call._replace(port=port or (443 if path else 80))
            kit.forward(call, _LOCAL_PORTS[section])
            _point_at(entry, "localhost", _LOCAL_PORTS[section])
        else:
            kit.notes.append(f"You need a route to {host}: it can't be called as localhost.")
    kit.files[feast.CONFIG_FILE] = writer.dump(config).encode()
    kit.export("FEAST_FS_YAML_FILE_PATH", f'"${_FOLDER}/{feast.CONFIG_FILE}"')
    if (auth := config.get("auth", {}).get("type")) == "kubernetes":
        kit.notes.append("Feast asks for a Kubernetes token: put yours in LOCAL_K8S_TOKEN.")
    elif auth == "oidc":
        kit.notes.append("Feast asks for an OIDC token: add your login under auth: in the config.")
    return kit


def _point_at(store: Json, host: str, port: int) -> None:
    if "path" in store:
        scheme, separator, _ = store["path"].rpartition("://")
        store["path"] = f"{scheme}{separator}{host}:{port}"
    else:
        store.update(host=host, port=port)


def _ray(cluster: Resource, namespace: str, render: Render) -> Kit:
    container = _client(namespace, {marks.RAY_CLIENT: f"{cluster.kind}/{cluster.name}"}, render)
    catalog, kit = container.catalog, Kit(container.catalog, namespace)
    calls = [call for call in survey(catalog).calls if call.client is container.node.resource]
    if not calls or not calls[0].certificate:
        raise failure(cluster, "gets no TLS from tls-render, so there is nothing to export")
    secret = calls[0].certificate.ref
    if certificate := catalog.find(CERT_MANAGER, "Certificate", namespace, secret.name):
        kit.request(certificate)
    for entry in container.node["env"]:
        name, source = entry["name"].text, entry["valueFrom"]["secretKeyRef"]
        if file := _RAY_FILES.get(name.removeprefix("RAY_TLS_")):
            kit.export(name, f'"{kit.take(file, secret._replace(key=file))}"')
        elif source:
            ref = Ref("Secret", namespace, source["name"].text, source["key"].text)
            kit.export(name, f'"$(cat "{kit.take(name.lower(), ref)}")"')
        else:
            kit.export(name, quote(entry["value"].text))
    route = names_of(cluster).client_route
    exposed = catalog.find("route.openshift.io", "Route", namespace, route)
    exposed = exposed or catalog.find("networking.k8s.io", "Ingress", namespace, route)
    if host := exposed and (exposed["spec"]["host"] or exposed["spec"]["rules"][0]["host"]).text:
        kit.export("RAY_ADDRESS", quote(f"ray://{host}:443"))
    else:
        kit.forward(calls[0], 10001)
        kit.export("RAY_ADDRESS", "ray://localhost:10001")
    kit.notes.append("tls.key lets its holder run code on the cluster. Keep it private.")
    return kit


def _client(namespace: str, request: Json, render: Render) -> Container:
    metadata = {"name": _POD, "namespace": namespace, "annotations": dict(request)}
    spec = {"containers": [{"name": "laptop"}]}
    pod = Resource({"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": spec})
    return containers_of(pod.root, render(pod), init=False)[0]


def _script(purpose: str, lines: list[str]) -> bytes:
    return (HEADER + "\n".join([f"# {purpose}", *lines, ""])).encode()
