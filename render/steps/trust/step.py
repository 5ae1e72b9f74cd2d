"""The trust step of the pipeline: give each consumer the CA bundle and the proxy."""

from render import annotations, codes
from render.context import Context
from render.managed import Owner
from render.manifests.resource import Json, Resource
from render.steps.trust.bundle import Bundle, read_bundle
from render.steps.trust.consumers import inject_trust
from render.workloads.protocol import TrustConsumer
from render.workloads.registry import Workloads


def render_trust(unasked: list[TrustConsumer], workloads: Workloads, ctx: Context) -> None:
    """Give the bundle and the proxy to the workloads' own consumers, and to annotated ones."""
    if not ctx.settings.trust.sources and not ctx.settings.proxy:
        for _, request in ctx.requests(annotations.TRUST):
            if request.text != "false":
                message = "does nothing: the config has no spec.trust or spec.proxy"
                ctx.problems.add(codes.NO_EFFECT, request, message)
        return
    consumers, bundle = _consumers(unasked, workloads, ctx), None
    if ctx.settings.trust.sources:
        bundle = read_bundle(ctx)
        # A namespace's bundle takes the sync wave of its first consumer.
        latest_first = sorted((each.owner for each in consumers), key=lambda owner: -owner.wave)
        for owner in {owner.namespace: owner for owner in latest_first}.values():
            _publish(bundle, owner, ctx)
    for consumer in consumers:
        with ctx.problems.collect():
            mounted = _bundle_fragment(bundle, consumer.resource, ctx) if bundle else {}
            inject_trust(consumer, mounted, _proxy_fragment(consumer.resource, workloads, ctx), ctx)


def _consumers(
    unasked: list[TrustConsumer], workloads: Workloads, ctx: Context
) -> list[TrustConsumer]:
    consumers = {each.resource: each for each in unasked}
    for resource, request in ctx.requests(annotations.TRUST):
        if request.text == "false":
            consumers.pop(resource, None)
        elif workloads.of(resource).has_pods and not workloads.pods(resource):
            message = "does nothing: this has no pod template"
            remedy = workloads.of(resource).without_pods(resource)
            ctx.problems.add(codes.NO_EFFECT, request, message, remedy)
        elif workloads.pods(resource) or resource.kind == "Subscription":
            with ctx.problems.collect():
                consumers[resource] = TrustConsumer(resource, ctx.managed.take_ownership(resource))
    return list(consumers.values())


def _proxy_fragment(resource: Resource, workloads: Workloads, ctx: Context) -> Json:
    if not (proxy := ctx.settings.proxy):
        return {}
    hosts = [host for each in workloads for host in each.unproxied_hosts(resource, ctx.index)]
    return ctx.templates.fragment(
        "trust/pod-proxy",
        urls={"http": proxy.http, "https": proxy.https},
        cluster_domain=ctx.settings.cluster_domain,
        no_proxy=[*hosts, *(proxy.pod_networks if hosts else ()), *proxy.no_proxy],
        **{each.name: each is workloads.of(resource) for each in workloads},
    )


def _publish(bundle: Bundle, owner: Owner, ctx: Context) -> None:
    names = bundle.config_maps
    earlier = ctx.index.find("", "ConfigMap", owner.namespace, names["own"])
    if (
        earlier
        and annotations.is_ours(earlier)
        and bundle.pem.encode() not in earlier.files().values()
    ):
        remedy = "Render the original manifests, or give this config another metadata.name."
        ctx.problems.add(
            codes.STALE_OUTPUT, earlier, "was rendered before, from other sources", remedy
        )
    ctx.managed.emit(
        owner, "trust/bundle", shared=True, pem=bundle.pem, large=bundle.large, **names
    )


def _bundle_fragment(bundle: Bundle, resource: Resource, ctx: Context) -> Json:
    return ctx.templates.fragment(
        "trust/pod-bundle",
        revision=bundle.revision,
        optional=resource.kind == "Subscription",
        **bundle.config_maps,
    )
