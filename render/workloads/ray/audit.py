"""Checks that no edit undid what we put into Ray's pods."""

from render import annotations, codes
from render.annotations import OUTERMOST
from render.connections.catalog import Catalog, Container
from render.manifests.containers import Ref
from render.manifests.resource import Node, Resource
from render.problems import Problems
from render.workloads.ray import kinds, wiring
from render.workloads.ray.connections import ray_container, uses_tls
from render.workloads.ray.names import ray_names


def audit(resource: Resource, catalog: Catalog, problems: Problems) -> None:
    """Report groups without TLS, or whose TLS is not as it was rendered."""
    if annotations.is_rendered(resource) and not annotations.is_copy(resource):
        from render.workloads.ray.edits import report_edits  # slow to import

        report_edits(resource, catalog.own_index, problems)
    if not (groups := kinds.ray_groups(resource)):
        return
    ca = Ref("Secret", catalog.index.namespace_of(resource), ray_names(resource).ca_secret)
    has_our_ca = annotations.is_rendered(resource) and catalog.keys(ca) is not None
    containers = [ray_container(resource, number, catalog) for number in range(len(groups))]
    secured = list(map(uses_tls, containers))
    if has_our_ca or any(map(wiring.recorded, groups)):
        for group in (group for group in groups if not wiring.recorded(group)):
            message = "was added or replaced after rendering"
            problems.add(codes.STALE_OUTPUT, group, message, OUTERMOST)
    elif any(secured):
        for group in (group for group, has in zip(groups, secured, strict=True) if not has):
            problems.add(
                codes.WRONG_SCHEME,
                group,
                "does not set RAY_USE_TLS, so it can't join the groups that do",
            )
        for group, container in zip(groups, containers, strict=True):
            _warn_of_fixed_certificate(group, container, problems)
    elif not kinds.cluster_spec(resource)["tlsOptions"]["enabled"].value:
        problems.add(codes.PLAINTEXT, resource, "shows no TLS")


def _warn_of_fixed_certificate(group: Node, container: Container, problems: Problems) -> None:
    at = container.variable("RAY_TLS_SERVER_CERT")
    is_named = group["rayStartParams"]["node-ip-address"] or any(
        "node-ip-address" in word.text for word in container.words
    )
    if at and not is_named and (ref := container.locate(at.text).ref):
        message = f"Ray dials pods by IP, which a certificate issued beforehand in {ref} can't name"
        remedy = "Remove the RAY_ TLS variables, and tls-render signs one as each pod starts."
        problems.add(codes.NAME_NOT_IN_CERTIFICATE, at, message, remedy)
