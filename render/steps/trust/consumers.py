"""Put the bundle's and the proxy's fragments where each kind of consumer takes them."""

from collections.abc import Sequence

from render import annotations, codes
from render.context import Context
from render.manifests import pods
from render.manifests.fitting import fitted
from render.manifests.injection import inject_env_and_mounts
from render.manifests.resource import Json, Node
from render.manifests.shapes import partial, require
from render.problems import Problems, failure
from render.workloads.protocol import OperatorFields, TrustConsumer

_NOBODY = 65534
_SUBSCRIPTION = partial({"config": partial(pods.CONTAINER_FIELDS | {"volumes": pods.NAMED})})
_OPT_OUT = f'annotate it {annotations.TRUST}: "false"'


def inject_trust(consumer: TrustConsumer, bundle: Json, proxy: Json, ctx: Context) -> None:
    """Either fragment may be empty."""
    resource, fields = consumer.resource, consumer.fields
    if resource.kind == "Subscription":
        require(_SUBSCRIPTION, resource["spec"])
        config = resource["spec"].ensure("config", {})
        fields = OperatorFields(config, [config])
    if fields:
        _into_fields(fields, bundle, proxy, ctx)
    # Where we made the pods, a clash is reported at what the user wrote instead.
    elif _into_containers(consumer.written, [bundle, proxy], ctx):
        unhashed = {key: value for key, value in bundle.items() if key != "annotations"}
        # Bundles that an init container joins change only in a new pod.
        reloads = consumer.reloads and "initContainers" not in bundle
        for pod in ctx.index.editable_pods(resource):
            _into_containers(pod.users_containers, [bundle, proxy], ctx)
            mounted = _with_user(unhashed if pod.is_immutable or reloads else bundle, pod)
            for fragment in (fitted(mounted, pod), proxy):
                pod.add(fragment, [], ctx.problems)


def _with_user(bundle: Json, pod: pods.Pod) -> Json:
    """OpenShift assigns no UID to a pod that may choose its own, and ours can't run as root."""
    if not (added := bundle.get("initContainers")):
        return bundle
    holders = (pod.main_container, pod.spec, *pod.all_containers)
    chosen = next(filter(None, (each["securityContext"]["runAsUser"] for each in holders)), None)
    if not chosen:
        return bundle
    user = {"runAsUser": chosen.value or _NOBODY}
    added = [each | {"securityContext": user | each.get("securityContext", {})} for each in added]
    return bundle | {"initContainers": added}


def _into_fields(fields: OperatorFields, bundle: Json, proxy: Json, ctx: Context) -> None:
    """Edit the fields that an operator makes pods from. A changed variable restarts those."""
    ctx.problems.extend(fields.bundle_problems if bundle else ())
    if "initContainers" in bundle:
        message = "an operator makes its pods, so OpenShift's bundle can't be joined to others"
        raise failure(
            codes.UNSUPPORTED_REQUEST,
            fields.pod.resource,
            message,
            f"Use the openshift source alone, or {_OPT_OUT}.",
        )
    restart = pods.hashes_as_variables(bundle)
    pods.add_items(fields.pod, "volumes", bundle, ctx.problems)
    _into_containers(fields.containers, [bundle, restart, proxy], ctx)
    _into_containers(fields.env_only, [proxy], ctx)


def _into_containers(containers: Sequence[Node], fragments: list[Json], ctx: Context) -> bool:
    """Give containers the variables and mounts, and say whether there was no clash."""
    clashes = Problems()
    for fragment in fragments:
        inject_env_and_mounts(containers, fragment, ctx.index, clashes)
    remedy = f"Move yours into the config's spec.trust or spec.proxy, or {_OPT_OUT}."
    ctx.problems.extend(clash._replace(remedy=remedy) for clash in clashes)
    return not clashes.failed
