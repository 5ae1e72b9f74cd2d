"""Our own output passes through unchanged. Warn where rendering its specs would give another."""

from collections.abc import Iterator
from dataclasses import replace
from datetime import date

from render import annotations, codes
from render.config.per_resource import settings_for
from render.config.settings import Settings
from render.context import Context
from render.issuers import expiry, issuer_class
from render.issuers.base import Issuer, KeySource
from render.managed import Owner
from render.manifests.callers import client_configs
from render.manifests.resource import Node, Resource, unbase64
from render.manifests.routes import GATEWAY
from render.pki import chains, pem
from render.problems import Problems
from render.workloads.registry import Workloads

_REMEDY = "Output passes through as it is. Render the original specs again."


def warn_of_stale_output(keys: KeySource, workloads: Workloads, ctx: Context) -> None:
    """Call this before any step has added to the index. It needs no seed, but uses one."""
    if not (earlier := list(filter(annotations.is_rendered, ctx.index))):
        return
    # With problems of its own: passing output through must not fail for want of a seed.
    issuer = issuer_class(ctx.settings)(
        ctx.settings, ctx.today, keys, ctx.index, ctx.managed, Problems()
    )
    told = set()
    for resource in earlier:
        _warn_of_dates(resource, ctx.today, ctx.problems)
        owner = _owner_of(resource)
        for what in _contradictions(resource, owner, issuer, workloads, ctx):
            if (str(owner), what) not in told:
                told.add((str(owner), what))
                message = f"is earlier output, and does not fit this render's {what}"
                ctx.problems.add(codes.STALE_OUTPUT, resource, message, _REMEDY, severity="warning")


def _contradictions(
    resource: Resource, owner: Owner, issuer: Issuer, workloads: Workloads, ctx: Context
) -> Iterator[str]:
    what = issuer.contradiction(resource, owner)
    if what and not (_is_a_callers(resource, owner, workloads, ctx) or _is_a_copy(resource, ctx)):
        yield what
    if _names_another_domain(resource, owner, ctx.settings.cluster_domain):
        yield "clusterDomain"
    own = replace(ctx, settings=settings_for(ctx.settings, owner.kind, owner.namespace, owner.name))
    for workload in workloads:
        yield from workload.contradictions(resource, own)
    for pod in ctx.index.pods(resource):
        yield from _of_pod(pod.template, ctx.settings)


def _is_a_callers(resource: Resource, owner: Owner, workloads: Workloads, ctx: Context) -> bool:
    """Whether it holds the token of a server that its owner calls, or the CA of a used app."""
    if annotations.is_our_secret(resource) and not resource["data"]["ca.crt"]:
        return not workloads.owner_of(resource).client_annotation
    apps = (each for app in ctx.used for each in (app, *app.used))
    return not all(app.issuer.contradiction(resource, owner) for app in apps)


def _is_a_copy(resource: Resource, ctx: Context) -> bool:
    """Whether it gives a Gateway some server's CA, which is judged where it comes from."""
    policy = resource.name.removesuffix("-ca")
    return bool(ctx.index.find(GATEWAY, "BackendTLSPolicy", resource.namespace, policy))


def _names_another_domain(resource: Resource, owner: Owner, domain: str) -> bool:
    if not annotations.is_ours(resource) or owner.kind == "Certificate":  # which chose its names
        return False
    names = [each.text for each in resource["spec"]["dnsNames"]]
    if resource["data"]["tls.crt"]:
        leaves = pem.certificates_in(resource.file("tls.crt"))[:1]
        names += (name for leaf in leaves for name in chains.alt_names(leaf))
    domains = {name.partition(".svc.")[2] for name in names} - {""}
    return bool(domains) and domain not in domains


def _of_pod(template: Node, settings: Settings) -> Iterator[str]:
    """Only of what the pod was given: one without the bundle or the proxy may not have asked."""
    has_bundle = any(each.name == "tls-render-trust" for each in template["spec"]["volumes"])
    if has_bundle and not settings.trust.sources:
        yield "trust"
    entries = template["spec"]["containers"][0]["env"]
    given = {each.name: each["value"].text for each in entries}
    if "$(KUBERNETES_SERVICE_HOST)" in given.get("no_proxy", ""):
        urls = {"http_proxy": settings.proxy.http, "https_proxy": settings.proxy.https}
        for name, url in urls.items():
            if type(url) is str and "$" not in url and given.get(name) != url:
                yield "proxy"


def _owner_of(resource: Resource) -> Owner:
    return Owner(*annotations.owner_of(resource) or resource.id, resource.root, {}, {}, 0)


def _warn_of_dates(resource: Resource, today: date, problems: Problems) -> None:
    held = [config["caBundle"] for config in client_configs(resource)]
    if annotations.is_our_secret(resource):
        held += [resource["data"]["tls.crt"] or resource["data"]["ca.crt"]]
    for field in filter(None, held):
        ends = list(map(chains.expiry_of, pem.certificates_in(unbase64(field.text))))
        # A bundle serves while any of its CAs does, and a chain while all of it does.
        end = (max if field.key == "caBundle" else min)(ends, default=date.max)
        if end <= today:
            problems.add(codes.EXPIRED, field, f"expired on {end}", _REMEDY, severity="warning")
        elif end - today <= expiry.NOTICE:
            problems.add(codes.EXPIRES_SOON, field, f"expires on {end}", _REMEDY)
