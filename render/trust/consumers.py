"""Put the bundle's and the proxy's fragments where each kind of consumer takes them."""

from render import marks
from render.manifests import pods
from render.manifests.resource import Json, Node, Resource
from render.problems import Problems, failure
from render.shapes import partial, require
from render.workspace import Workspace

_HASH_VARIABLE = "TLS_RENDER_TRUST_HASH"
_NOBODY = 65534
_SUBSCRIPTION = partial({"config": partial(pods.CONTAINER_FIELDS | {"volumes": pods.NAMED})})
_OPT_OUT = f'annotate it {marks.TRUST}: "false"'


def give(resource: Resource, bundle: Json, proxy: Json, work: Workspace) -> None:
    if resource.kind == "Subscription":
        require(_SUBSCRIPTION, resource["spec"])
        config = resource["spec"].ensure("config", {})
        _give_fields(config, [config], bundle, proxy, work)
    elif resource.kind == "FeatureStore":
        _give_store(resource, bundle, proxy, work)
    # We made a standalone store's pods, so a clash is reported at what the user wrote instead.
    elif _give_containers(work.servers.get(resource, []), [bundle, proxy], work):
        _give_pods(resource, bundle, proxy, work)


def _give_pods(resource: Resource, bundle: Json, proxy: Json, work: Workspace) -> None:
    if resource.kind == "Job":
        # Its template can't change, so a hash would make every new bundle fail to apply.
        bundle = {key: value for key, value in bundle.items() if key != "annotations"}
    for pod in pods.pods_in(resource):
        containers = pod.users_containers if pods.is_ray(resource) else pod.all_containers
        _give_containers(containers, [bundle, proxy], work)
        for fragment in (_with_user(bundle, pod), proxy):
            pod.add(fragment, [], work.problems)


def _with_user(bundle: Json, pod: pods.Pod) -> Json:
    """OpenShift assigns no UID to a pod that may choose its own, and ours can't run as root."""
    if not (added := bundle.get("initContainers")):
        return bundle
    holders = (pod.spec, *pod.containers, *pod.spec["initContainers"])
    chosen = next(filter(None, (each["securityContext"]["runAsUser"] for each in holders)), None)
    if not chosen:
        return bundle
    user = {"runAsUser": chosen.value or _NOBODY}
    added = [each | {"securityContext": user | each.get("securityContext", {})} for each in added]
    return bundle | {"initContainers": added}


def _give_store(resource: Resource, bundle: Json, proxy: Json, work: Workspace) -> None:
    spec, servers = resource["spec"], work.servers[resource]
    if bundle and any(server.path[-1] not in ("server", "ui") for server in servers):
        remedy = f"Use standalone mode, or {_OPT_OUT}."
        raise failure(spec, "the operator before 0.46 can't mount the CA bundle", remedy)
    _give_fields(spec["services"], servers, bundle, proxy, work)
    if git := spec["feastProjectDir"]["git"]:
        _give_containers([git], [proxy], work)
        if bundle:
            message = "the operator mounts no volumes for the clone, so git gets no CA bundle"
            work.problems.warn(git, message, "Use standalone mode if the server has a private CA.")


def _give_fields(
    pod: Node, containers: list[Node], bundle: Json, proxy: Json, work: Workspace
) -> None:
    """Where an operator makes the pods, a changed variable is what restarts them."""
    if "initContainers" in bundle:
        message = "an operator makes its pods, so OpenShift's bundle can't be joined to others"
        raise failure(pod.resource, message, f"Use the openshift source alone, or {_OPT_OUT}.")
    revision = bundle.get("annotations", {}).get(marks.TRUST_HASH)
    restart = {"env": [{"name": _HASH_VARIABLE, "value": revision}]} if revision else {}
    pods.add_items(pod, "volumes", bundle, work.problems)
    _give_containers(containers, [bundle, restart, proxy], work)


def _give_containers(containers: list[Node], fragments: list[Json], work: Workspace) -> bool:
    """Whether they took the variables and mounts without a clash."""
    clashes = Problems()
    for fragment in fragments:
        work.give(containers, fragment, clashes)
    remedy = f"Move yours into the config's spec.trust or spec.proxy, or {_OPT_OUT}."
    work.problems.extend(clash._replace(remedy=remedy) for clash in clashes)
    return not clashes.failed
