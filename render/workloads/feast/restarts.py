"""What it costs to replace a store's pod, read from the manifests that a cluster would get."""

from render import codes
from render.manifests.index import Index
from render.manifests.resource import Node, Resource
from render.problems import Located, Problems
from render.workloads.feast.connections import read_config
from render.workloads.feast.durability import is_in_pod, is_lost, mounts_of
from render.workloads.feast.names import CONFIG_FILE, KIND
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
        if server and is_lost(path, mounts_of([server], pod))
    )
    has_outage = _has_outage(spec["strategy"], spec["replicas"])
    return RestartCost(erases, has_outage, reloads="RELOAD_COPIES" in variables)


def _operated(store: Resource) -> RestartCost:
    spec = store["spec"]
    services, stores = spec["services"], stores_in(spec)
    online = stores["online"]
    titles = {"registry": "registry"} | (
        {} if online["disabled"].value else {"online": "online store"}
    )
    erases = [
        title
        for role, title in titles.items()
        if is_in_pod(role, spec, [stores[role]["server"] or online["server"]])
    ]
    has_outage = _has_outage(services["deploymentStrategy"], spec["replicas"])
    if not services["deploymentStrategy"]:  # the operator's default is Recreate, unless it scales
        has_outage = spec["replicas"].value in (None, 1) and not services["scaling"]["autoscaling"]
    return RestartCost(tuple(erases), has_outage)


def _has_outage(strategy: Node, replicas: Node) -> bool:
    allowed = strategy["rollingUpdate"]["maxUnavailable"].value
    count = replicas.value if type(replicas.value) is int else 1
    stops_all = allowed == "100%" or (type(allowed) is int and allowed >= count)
    return strategy["type"].text == "Recreate" or stops_all
