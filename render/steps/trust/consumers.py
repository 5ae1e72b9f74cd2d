"""Put the bundle's and the proxy's fragments where each kind of consumer takes them."""

from collections.abc import Sequence
from typing import NamedTuple

from render import annotations, codes
from render.context import Context
from render.manifests import pods
from render.manifests.containers import Environment
from render.manifests.fitting import fitted
from render.manifests.injection import inject_env_and_mounts
from render.manifests.resource import Json, Node
from render.manifests.shapes import partial, require
from render.problems import Problems, failure
from render.steps.trust import java
from render.steps.trust.fragments import Fragments
from render.workloads.protocol import OperatorFields, TrustConsumer

_NOBODY = 65534
_SUBSCRIPTION = partial({"config": partial(pods.CONTAINER_FIELDS | {"volumes": pods.NAMED})})
_OPT_OUT = f'annotate it {annotations.TRUST}: "false"'


def inject_trust(
    consumer: TrustConsumer,
    fragments: Fragments,
    proxy: Json,
    labels: Json,
    ctx: Context,
    *,
    is_asked: bool,
) -> None:
    """Any fragment may be empty. Unless the user asked for the bundle, their variables win."""
    resource, fields, bundle = consumer.resource, consumer.fields, fragments.bundle
    if resource.kind == "Subscription":
        require(_SUBSCRIPTION, resource["spec"])
        config = resource["spec"].ensure("config", {})
        fields = OperatorFields(config, [config])
    into = _Injector(fragments, proxy, ctx, ctx.problems, is_asked, is_caller=bool(labels))
    if fields:
        _into_fields(fields, into)
    # Where we made the pods, a clash is reported at what the user wrote instead.
    elif into.containers(consumer.written, resource["spec"]["template"]["spec"]):
        into = into._replace(warnings=Problems()) if consumer.written else into
        unhashed = {key: value for key, value in bundle.items() if key != "annotations"}
        # Bundles that an init container joins change only in a new pod.
        reloads = consumer.reloads and "initContainers" not in bundle
        for pod in ctx.index.editable_pods(resource):
            if any("initContainers" in each for each in fragments):
                _require_linux(pod, is_caller=into.is_caller)
            into.containers(pod.users_containers, pod.spec)
            mounted = unhashed if pod.is_immutable or reloads else bundle
            # Each init container goes in front, and Java's reads what the other has joined.
            for fragment in (fragments.java, mounted):
                pod.add(fitted(_with_user(fragment, pod, ctx), pod), [], ctx.problems)
            pod.add(proxy | ({"labels": labels} if labels else {}), [], ctx.problems)


def _require_linux(pod: pods.Pod, *, is_caller: bool) -> None:
    for system in (pod.spec["os"]["name"], pod.spec["nodeSelector"]["kubernetes.io/os"]):
        if system.text == "windows":
            message = "can't run the Linux init container that prepares this pod's CAs"
            first = (
                f"Remove {annotations.CALLS}"
                if is_caller
                else f'Set {annotations.TRUST} to "false"'
            )
            remedy = f"{first}, and mount the CAs yourself."
            raise failure(codes.UNSUPPORTED_REQUEST, system, message, remedy)


def _with_user(fragment: Json, pod: pods.Pod, ctx: Context) -> Json:
    """Give init containers a user, since their images would run as root.

    OpenShift assigns one, except to a pod that may choose its own.
    """
    if not (added := fragment.get("initContainers")):
        return fragment
    holders = (pod.main_container, pod.spec, *pod.all_containers)
    chosen = next(filter(None, (each["securityContext"]["runAsUser"] for each in holders)), None)
    if not chosen and ctx.settings.openshift:
        return fragment
    user = {"runAsUser": (chosen and chosen.value) or _NOBODY}
    added = [each | {"securityContext": user | each.get("securityContext", {})} for each in added]
    return fragment | {"initContainers": added}


class _Injector(NamedTuple):
    """The variables and mounts for each container of one consumer."""

    fragments: Fragments
    proxy: Json
    ctx: Context
    warnings: Problems
    is_asked: bool
    is_caller: bool

    def containers(self, containers: Sequence[Node], pod: Node, *more: Json) -> bool:
        """Give containers the variables and mounts, and say whether there was no clash."""
        clashes, index = Problems(), self.ctx.index
        for container in containers:
            for fragment in (self._bundle_for(container), self.fragments.java, *more, self.proxy):
                inject_env_and_mounts([container], fragment, index, clashes)
            if self.fragments.java:
                java.point_to_store(container, pod, index, self.warnings)
        remedy = f"Move yours into the config's spec.trust or spec.proxy, or {_OPT_OUT}."
        if self.is_caller:
            remedy = (
                f"Remove yours, since {annotations.CALLS} sets it. For more CAs or a proxy, use "
                f'spec.trust or spec.proxy, with {annotations.TRUST}: "true".'
            )
        self.ctx.problems.extend(clash._replace(remedy=remedy) for clash in clashes)
        return not clashes.failed

    def _bundle_for(self, container: Node) -> Json:
        bundle = self.fragments.bundle
        if self.is_asked or "env" not in bundle:
            return bundle
        theirs = Environment(container, self.ctx.index).variables
        for entry in bundle["env"]:
            if (own := theirs.get(entry["name"])) and own.value != entry["value"]:
                message = f"sets {entry['name']}, which hides the CA that tls-render gives it"
                remedy = f'Move your CAs into trust.sources, with {annotations.TRUST}: "true".'
                self.warnings.add(codes.BUNDLE_IGNORED, own.at, message, remedy)
        return bundle | {"env": [each for each in bundle["env"] if each["name"] not in theirs]}


def _into_fields(fields: OperatorFields, into: _Injector) -> None:
    """Edit the fields that an operator makes pods from. A changed variable restarts those."""
    bundle, problems = into.fragments.bundle, into.ctx.problems
    # A clone needs the CAs of spec.trust, and not those of the Services that its store calls.
    is_for_all = bool(into.ctx.settings.trust.sources)
    found = fields.bundle_problems if bundle else ()
    problems.extend(each for each in found if is_for_all or each.severity == "error")
    if "initContainers" in bundle:
        message = "an operator makes its pods, so OpenShift's bundle can't be joined to others"
        raise failure(
            codes.UNSUPPORTED_REQUEST,
            fields.pod.resource,
            message,
            f"Use the openshift source alone, or {_OPT_OUT}.",
        )
    for fragment in into.fragments:
        pods.add_items(fields.pod, "volumes", fragment, problems)
    into.containers(fields.containers, fields.pod, pods.hashes_as_variables(bundle))
    into._replace(fragments=Fragments({}, {})).containers(fields.env_only, fields.pod)
