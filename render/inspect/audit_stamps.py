"""Checks that nothing undid a render: a rename, or an edit to what we put into Ray's pods."""

from render import marks
from render.inspect import ray
from render.inspect.catalog import Catalog, Ref
from render.intake import OUTERMOST, changes_since_render
from render.manifests import pods
from render.manifests.resource import Resource
from render.problems import Problems
from render.ray import wiring
from render.ray.names import names_of

_UNDO = "Remove the patch that edits them. spec.templates can change what tls-render adds."


def audit_stamps(resource: Resource, catalog: Catalog, problems: Problems) -> None:
    # A controller copies our annotations to what it makes, as from a Deployment to a ReplicaSet.
    is_a_copy = any(each["controller"].value for each in resource["metadata"]["ownerReferences"])
    if marks.is_rendered(resource) and not is_a_copy:
        problems.extend(changes_since_render(resource))
    if pods.is_ray(resource) and pods.ray_groups(resource):
        _audit_ray(resource, catalog, problems)


def _audit_ray(resource: Resource, catalog: Catalog, problems: Problems) -> None:
    groups = pods.ray_groups(resource)
    ca = Ref("Secret", catalog.namespace_of(resource), names_of(resource).ca_secret)
    has_our_ca = marks.is_rendered(resource) and catalog.keys(ca) is not None
    secured = [ray.uses_tls(ray.ray_container(group, catalog)) for group in groups]
    if has_our_ca or any(map(wiring.recorded, groups)):
        for group in groups:
            recorded, actual = wiring.recorded(group), wiring.wiring(group)
            if not recorded:
                problems.error(group, "was added or replaced after rendering", OUTERMOST)
            elif edited := [part for part in actual if actual[part] != recorded.get(part)]:
                message = f"the injected {' and '.join(edited)} were edited after rendering"
                problems.error(group["template"], message, _UNDO)
    elif any(secured):
        for group in (group for group, has in zip(groups, secured, strict=True) if not has):
            problems.error(group, "does not set RAY_USE_TLS, so it can't join the groups that do")
    elif not pods.ray_cluster_spec(resource)["tlsOptions"]["enabled"].value:
        problems.warn(resource, "shows no TLS")
