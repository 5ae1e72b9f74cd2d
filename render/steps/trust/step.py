"""The trust step of the pipeline: give each consumer its CAs and the proxy."""

from collections import defaultdict
from collections.abc import Sequence

from render import annotations, codes
from render.context import Context
from render.issuers.base import Anchor
from render.managed import Owner
from render.manifests.resource import Json, Resource
from render.steps.trust.bundle import Bundle, is_large, read_bundle
from render.steps.trust.calls import resolve_calls
from render.steps.trust.consumers import inject_trust
from render.steps.trust.fragments import Wanted, fragments_for
from render.workloads.protocol import ExtraCA, Planned, Result, TrustConsumer
from render.workloads.registry import Workloads


def render_trust(results: Sequence[Result], workloads: Workloads, ctx: Context) -> None:
    """Give pods the bundle, the CAs of what they call, and the proxy.

    `results` are what the workloads returned.
    """
    plans = {each.resource: each.plan for each in results if isinstance(each, Planned)}
    own = {each.resource: each for each in results if isinstance(each, TrustConsumer)}
    configured = _configured(own, workloads, ctx)
    bundle = _published_bundle(configured, ctx) if ctx.settings.trust.sources else None
    calls = resolve_calls(plans, workloads, ctx)
    extras: dict[Resource, list[Anchor]] = defaultdict(list)
    for extra in results:
        if isinstance(extra, ExtraCA) and _choice(extra.resource) != "false":
            extras[extra.resource].append(extra.anchor)
    callers = {e: _consumer(e, ctx) for e in (*calls, *extras) if workloads.pods(e)}
    for consumer in (callers | configured | own).values():
        resource, spec, owner = consumer.resource, consumer.owner.at.resource, consumer.owner
        is_configured, called = resource in configured, calls.get(spec)
        base = bundle if is_configured else None
        anchors = [*(called.anchors if called else ()), *extras.get(spec, ())]
        if not (is_configured or anchors or called):
            continue
        with ctx.problems.collect():
            if base and base.lacks_root:
                anchors.append(ctx.issuer.anchor(owner, f"{owner.stem}-own-root"))
            wanted = Wanted(
                owner,
                base,
                list(dict.fromkeys(anchors)),
                is_asked=bool(base or called),
                # Feast and Ray get the bundle unasked, and seldom run Java.
                java=ctx.settings.trust.java and bool(called or (base and _choice(spec))),
                is_operated=bool(consumer.fields) or resource.kind == "Subscription",
                avoids_init=any(pod.init_feature for pod in workloads.pods(resource)),
            )
            proxy = _proxy_fragment(spec, workloads, ctx) if is_configured else {}
            fragments = fragments_for(wanted, ctx)
            labels = called.labels if called else {}
            inject_trust(consumer, fragments, proxy, labels, ctx, is_asked=wanted.is_asked)


def _choice(resource: Resource) -> str:
    return resource.annotation(annotations.TRUST).text


def _consumer(resource: Resource, ctx: Context) -> TrustConsumer:
    return TrustConsumer(resource, ctx.managed.take_ownership(resource))


def _configured(
    own: dict[Resource, TrustConsumer], workloads: Workloads, ctx: Context
) -> dict[Resource, TrustConsumer]:
    """Return the consumers of spec.trust and spec.proxy: workloads' `own`, and annotated ones."""
    asking = [(e, at) for e, at in ctx.requests(annotations.TRUST) if at.text != "false"]
    if not ctx.settings.trust.sources and not ctx.settings.proxy:
        for _, request in asking:
            message = "does nothing: the config has no spec.trust or spec.proxy"
            ctx.problems.add(codes.NO_EFFECT, request, message)
        return {}
    found = {key: each for key, each in own.items() if _choice(each.owner.at.resource) != "false"}
    for resource, request in asking:
        if workloads.of(resource).has_pods and not workloads.pods(resource):
            message = "does nothing: this has no pod template"
            remedy = workloads.of(resource).without_pods(resource)
            ctx.problems.add(codes.NO_EFFECT, request, message, remedy)
        elif workloads.pods(resource) or resource.kind == "Subscription":
            with ctx.problems.collect():
                found[resource] = _consumer(resource, ctx)
    return found


def _published_bundle(consumers: dict[Resource, TrustConsumer], ctx: Context) -> Bundle:
    bundle = read_bundle(ctx)
    # A namespace's bundle takes the sync wave of its first consumer.
    latest_first = sorted((each.owner for each in consumers.values()), key=lambda e: -e.wave)
    for owner in {owner.namespace: owner for owner in latest_first}.values():
        _publish(bundle, owner, ctx)
    return bundle


def _proxy_fragment(resource: Resource, workloads: Workloads, ctx: Context) -> Json:
    if not (proxy := ctx.settings.proxy):
        return {}
    hosts = [host for each in workloads for host in each.unproxied_hosts(resource, ctx)]
    return ctx.templates.fragment(
        "trust/pod-proxy",
        urls={"http": proxy.http, "https": proxy.https},
        cluster_domain=ctx.settings.cluster_domain,
        no_proxy=[*hosts, *proxy.no_proxy],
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
        owner, "trust/bundle", shared=True, pem=bundle.pem, large=is_large(bundle.pem), **names
    )
