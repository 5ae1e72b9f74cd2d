"""What a laptop needs in order to call a FeatureStore."""

from render import annotations, codes
from render.connections.model import Call
from render.manifests import writer
from render.manifests.resource import Json, Resource, clone
from render.problems import failure
from render.workloads.client_bundle import FOLDER, ClientBundle, RenderClient
from render.workloads.feast.model.calls import configs_of
from render.workloads.feast.spec.config import remote_stores
from render.workloads.feast.spec.names import CONFIG_FILE

_LOCAL_PORTS = {"registry": 6570, "online_store": 6566, "offline_store": 8815}
FILE_NAMES = (CONFIG_FILE, "registry-ca.crt", "online-ca.crt", "offline-ca.crt")


def export(store: Resource, namespace: str, render: RenderClient) -> ClientBundle:
    """Return a client pod's config, pointed at forwarded ports where the certificates allow it."""
    request = {annotations.FEAST_CLIENT: f"{namespace}/{store.name}"}
    container, connections = render(namespace, request)
    found = list(configs_of(container))
    if not found or not (stores := list(remote_stores(config := clone(found[0][1])))):
        raise failure(codes.NO_SERVER, store, "has no server that a client could reach")
    bundle, endpoints = ClientBundle(container.catalog, namespace), connections.endpoints
    for section, host, port, path in stores:
        entry, call = config[section], Call(found[0][0], host, port, bool(path), None, None)
        if ref := path and container.locate(path).ref:
            entry["cert"] = bundle.take_ca(f"{section.removesuffix('_store')}-ca.crt", ref)
        is_near = host.split(".")[1:3] == [namespace, "svc"]
        served = [e.certificate for e in endpoints if e.service == host.partition(".")[0]]
        if is_near and (not path or any(each and "localhost" in each.names for each in served)):
            call = call._replace(port=port or (443 if path else 80))
            bundle.forward(call, _LOCAL_PORTS[section])
            _point_at(entry, "localhost", _LOCAL_PORTS[section])
        else:
            bundle.notes.append(f"You need a route to {host}: it can't be called as localhost.")
    bundle.files[CONFIG_FILE] = writer.dump(config).encode()
    bundle.export("FEAST_FS_YAML_FILE_PATH", f'"${FOLDER}/{CONFIG_FILE}"')
    if (auth := config.get("auth", {}).get("type")) == "kubernetes":
        bundle.notes.append("Feast asks for a Kubernetes token: put yours in LOCAL_K8S_TOKEN.")
    elif auth == "oidc":
        bundle.notes.append(
            "Feast asks for an OIDC token: add your login under auth: in the config."
        )
    return bundle.finish()


def _point_at(store: Json, host: str, port: int) -> None:
    if "path" in store:
        scheme, separator, _ = store["path"].rpartition("://")
        store["path"] = f"{scheme}{separator}{host}:{port}"
    else:
        store.update(host=host, port=port)
