"""Where a caller finds the proxy of `ray.https`, and the CAs that verify it there.

A `cluster` is a Ray resource as it was rendered, in this app or in one that it uses.
"""

from render import codes
from render.context import Context
from render.issuers.base import Anchor
from render.managed import Owner
from render.manifests.resource import Node, Resource
from render.problems import failure
from render.workloads.ray.spec.kinds import has_https, head_group
from render.workloads.ray.spec.names import has_known_serve_service, ray_names, serve_service
from render.workloads.ray.spec.sidecars import issued_names


def asks_issuer(ctx: Context) -> bool:
    """Say whether proxies get a second certificate, since their clusters' CAs can't be shared.

    `auto` never asks the default CA: it is cluster-scoped, and only one app may declare it. Only
    settings count, so that adding a caller or a store to an app restarts no Ray cluster.
    """
    chosen, is_named = ctx.settings.ray.https_certificate, bool(ctx.settings.issuer.issuer_ref)
    return not ctx.issuer.holds_keys and (is_named if chosen == "auto" else chosen == "issuer")


def https_services(cluster: Resource) -> list[str]:
    """Name the Services that lead to a cluster's proxy. A cluster without one has none."""
    if not has_https(cluster):
        return []
    names = ray_names(cluster)
    serve = [serve_service(cluster)] if has_known_serve_service(cluster) else []
    api = [names.api_service] if _has_issued(cluster, names.api_service) else []
    return [*serve, names.https_service, *api]


def job_service(cluster: Resource, namespace: str) -> str:
    """Name the Service of ours at which a caller in this namespace can verify the head's proxy."""
    names = ray_names(cluster)
    needs_issued = namespace != cluster.namespace and _has_issued(cluster, names.api_service)
    return names.api_service if needs_issued else names.https_service


def https_anchors(
    cluster: Resource, service: str, caller: Owner, name: str, at: Node, ctx: Context
) -> list[Anchor]:
    """Have the CAs that verify one of `https_services` appear in the caller's namespace.

    Their objects are named after `name`. `ctx` has the cluster's issuer. If no CA can reach the
    caller, this raises an error at `at`.
    """
    names, issuer = ray_names(cluster), ctx.issuer
    is_near, anchors = caller.namespace == cluster.namespace, []
    if _has_issued(cluster, service) and (is_near or issuer.spans_namespaces()):
        anchors.append(issuer.anchor(caller, name))
    if is_near or issuer.holds_keys:
        owner = caller._replace(kind=names.kind, namespace=cluster.namespace, name=names.name)
        own_name = f"{name}-pod" if anchors else name
        anchors.append(issuer.cluster_anchor(caller, owner, names.ca_secret, own_name))
    if not anchors:
        message = (
            f"the CA that verifies Service {service} can't leave namespace {cluster.namespace}"
        )
        raise failure(codes.UNTRUSTED_CA, at, message, _remedy(cluster, service, ctx))
    return anchors


def _has_issued(cluster: Resource, service: str) -> bool:
    return f"{service}.{cluster.namespace}.svc" in issued_names(head_group(cluster)["template"])


def _remedy(cluster: Resource, service: str, ctx: Context) -> str:
    """Name every step that lets a caller in another namespace verify the proxy."""
    steps, api = [], ray_names(cluster).api_service
    if not ctx.issuer.spans_namespaces():
        steps.append(f"Give the app of {cluster} a ClusterIssuer in issuer.issuerRef.")
    if not asks_issuer(ctx):
        steps.append(f"Set ray.httpsCertificate: issuer for {cluster}, which changes its pods.")
        if not ctx.settings.issuer.issuer_ref:
            steps.append(
                "Its app then declares the default CA. If another app already does, name that "
                "ClusterIssuer in issuer.issuerRef."
            )
    elif not _has_issued(cluster, api):
        steps.append(f"Render {cluster} from its spec, with this release's templates.")
    if service not in (api, serve_service(cluster)):
        steps.append(f"Call Service {api}, which has the same ports with the issuer's certificate.")
    return " ".join(steps)
