"""Audit a Ray resource as it stands: our output after later edits, or anyone's TLS."""

from render import annotations, codes
from render.connections.catalog import Catalog, Container
from render.manifests.resource import Node, Resource
from render.problems import Problems
from render.workloads.ray.model.endpoints import ray_container, uses_tls
from render.workloads.ray.spec import kinds
from render.workloads.ray.spec.refusals import report_refusals
from render.workloads.ray.spec.start import start_of


def audit(resource: Resource, catalog: Catalog, problems: Problems) -> None:
    """Report what KubeRay refuses, and groups whose TLS is missing or not as it was rendered."""
    plan = None
    if annotations.is_rendered(resource) and not annotations.is_copy(resource):
        from render.workloads.ray.render.edits import report_edits  # slow to import

        plan = report_edits(resource, catalog.own_index, problems)
    report_refusals(resource, problems)
    groups = kinds.ray_groups(resource)
    if not groups or (plan and kinds.has_mtls(resource)):
        return
    containers = [ray_container(resource, number, catalog) for number in range(len(groups))]
    secured = list(map(uses_tls, containers))
    if any(secured):
        for group, container, has_tls in zip(groups, containers, secured, strict=True):
            if not has_tls:
                message = "does not set RAY_USE_TLS, so it can't join the groups that do"
                problems.add(codes.WRONG_SCHEME, group, message)
            _warn_of_fixed_certificate(group, container, problems)
    elif kinds.is_left_to_openshift_ai(resource):
        message = "leaves TLS to OpenShift AI, so only the cluster knows whether it has any"
        problems.add(codes.NOT_CHECKED, resource.annotation(kinds.OPENSHIFT_AI), message)
    elif not kinds.cluster_spec(resource)["tlsOptions"]["enabled"].value:
        problems.add(codes.PLAINTEXT, resource, "shows no TLS")


def _warn_of_fixed_certificate(group: Node, container: Container, problems: Problems) -> None:
    at = container.variable("RAY_TLS_SERVER_CERT")
    parameters = start_of(group, container.index).parameters
    is_named = any(each.name == "node-ip-address" for each in parameters)
    if at and not is_named and (ref := container.locate(at.text).ref):
        message = f"Ray dials pods by IP, which a certificate issued beforehand in {ref} can't name"
        remedy = "Remove the RAY_ TLS variables, and tls-render signs one as each pod starts."
        problems.add(codes.NAME_NOT_IN_CERTIFICATE, at, message, remedy)
