"""What it costs to replace a store's pod, read from the manifests that a cluster would get."""

import posixpath

from render import codes
from render.manifests.index import Index
from render.manifests.resource import Node, Resource
from render.problems import Located, Problems
from render.workloads.feast.connections import read_config
from render.workloads.feast.names import CONFIG_FILE, DATA_PATH, KIND, is_within
from render.workloads.feast.spec import stores_in
from render.workloads.restarts import RestartCost

_RELOAD = "With feast.renewal: reload, a renewal keeps the pod."


def restart_cost(resource: Resource, index: Index) -> RestartCost | None:
    """Of a standalone store's Deployment, or of a FeatureStore that the operator runs."""
    if resource.kind == KIND:
        return _with_remedy(_operated(resource), "")
    if resource.kind != "Deployment":
        return None
    cost = _standalone(resource, index)
    return _with_remedy(cost, "" if cost.reloads else _RELOAD)


def warn_of_renewal(at: Located, resource: Resource, index: Index, problems: Problems) -> None:
    """For a Deployment or FeatureStore whose pod template changes with its certificates."""
    cost = restart_cost(resource, index)
    if cost and cost.words and not cost.reloads:
        pod = "its pod" if resource.kind == KIND else f"the pod of {resource.name}"
        message = f"each certificate renewal replaces {pod}, which {cost.words}"
        problems.add(
            codes.RENEWAL_ERASES if cost.erases else codes.RENEWAL_OUTAGE, at, message, cost.remedy
        )


def _with_remedy(cost: RestartCost, more: str) -> RestartCost:
    remedy = "Run several replicas on databases, with a RollingUpdate." if cost.has_outage else ""
    if cost.erases:
        remedy = "Keep that data in a PVC or a database, with `persistence`."
    return cost._replace(remedy=f"{remedy} {more}".strip())


def _standalone(deployment: Resource, index: Index) -> RestartCost:
    spec, pod = deployment["spec"], deployment["spec"]["template"]["spec"]
    servers = {each.name: each for each in pod["containers"]}
    variables = {entry.name for each in servers.values() for entry in each["env"]}
    holder = index.find("", "ConfigMap", deployment.namespace, f"{deployment.name}-config")
    # A packaged repository that nothing prepares has a config of its own.
    is_read = pod["initContainers"] or "FEAST_FS_YAML_FILE_PATH" in variables
    data = holder.file(CONFIG_FILE) if holder and is_read else b""
    config = Node(deployment, (), read_config(data))
    registry, online = servers.get("registry"), servers.get("online")
    stores = {
        "registry": (config["registry"]["path"].text, registry or online or servers.get("offline")),
        "online store": (config["online_store"]["path"].text, online),
    }
    erases = tuple(
        title
        for title, (path, server) in stores.items()
        if server and _is_lost(path, _mounts(server, pod))
    )
    has_outage = _has_outage(spec["strategy"], spec["replicas"])
    return RestartCost(erases, has_outage, reloads="RELOAD_COPIES" in variables)


def _operated(store: Resource) -> RestartCost:
    spec = store["spec"]
    services, stores = spec["services"], stores_in(spec)
    registry, online = stores["registry"], stores["online"]
    files = [each["persistence"]["file"] for each in stores.values()]
    claims = {file["pvc"]["mountPath"].text: True for file in files if file["pvc"]}
    erases = []
    for title, holder, is_elsewhere in (
        ("registry", registry, bool(services["registry"]["remote"])),
        ("online store", online, online["disabled"].value),
    ):
        persistence, server = holder["persistence"], holder["server"] or online["server"]
        path = persistence["file"]["path"].text or f"{DATA_PATH}/file"
        is_kept = is_elsewhere or persistence["store"] or persistence["file"]["pvc"]
        if not is_kept and _is_lost(path, claims | _mounts(server, services)):
            erases.append(title)
    has_outage = _has_outage(services["deploymentStrategy"], spec["replicas"])
    if not services["deploymentStrategy"]:  # the operator's default is Recreate, unless it scales
        has_outage = spec["replicas"].value in (None, 1) and not services["scaling"]["autoscaling"]
    return RestartCost(tuple(erases), has_outage)


def _mounts(container: Node, pod: Node) -> dict[str, bool]:
    """Whether the volume at each path outlives the pod."""
    lasting = {
        volume.name
        for volume in pod["volumes"]
        if volume.mapping.keys() - {"name", "emptyDir", "ephemeral"}
    }
    mounts = container["volumeMounts"]
    return {mount["mountPath"].text: mount.name in lasting for mount in mounts}


def _is_lost(path: str, mounts: dict[str, bool]) -> bool:
    """A path that is not absolute is a server's address, or in a bucket."""
    above = [each for each in mounts if is_within(posixpath.normpath(path), each)]
    return path.startswith("/") and not (above and mounts[max(above, key=len)])


def _has_outage(strategy: Node, replicas: Node) -> bool:
    allowed = strategy["rollingUpdate"]["maxUnavailable"].value
    count = replicas.value if type(replicas.value) is int else 1
    stops_all = allowed == "100%" or (type(allowed) is int and allowed >= count)
    return strategy["type"].text == "Recreate" or stops_all
