"""The trust step of the pipeline: give each consumer the CA bundle and the proxy."""

from typing import TYPE_CHECKING

from render import marks
from render.issuers.base import Issuer
from render.manifests import pods
from render.manifests.resource import Json, Resource
from render.trust.consumers import give
from render.trust.proxy import proxy_fragment
from render.workspace import Owner, Workspace

if TYPE_CHECKING:
    from render.trust.bundle import Bundle


def render_trust(work: Workspace, issuer: Issuer) -> None:
    if not work.settings.trust and not work.settings.proxy:
        for _, request in work.requests(marks.TRUST):
            if request.text != "false":
                message = "does nothing: the config has no spec.trust or spec.proxy"
                work.problems.warn(request, message)
        return
    consumers, bundle = _consumers(work), None
    if work.settings.trust:
        from render.trust.bundle import read_bundle  # loads cryptography

        bundle = read_bundle(work, issuer)
        # A namespace's bundle takes the sync wave of its first consumer.
        latest_first = sorted(consumers.values(), key=lambda owner: -owner.wave)
        for owner in {owner.namespace: owner for owner in latest_first}.values():
            _publish(bundle, owner, work)
    for resource in consumers:
        with work.problems.collect():
            mounted = _bundle_fragment(bundle, resource, work) if bundle else {}
            give(resource, mounted, proxy_fragment(resource, work), work)


def _consumers(work: Workspace) -> dict[Resource, Owner]:
    consumers = dict(work.trusting)
    for resource, request in work.requests(marks.TRUST):
        if request.text == "false":
            consumers.pop(resource, None)
        elif pods.is_ray(resource) and not pods.templates_in(resource):
            work.problems.warn(request, "does nothing: this has no pod template")
        elif resource.kind != "FeatureStore":  # its own step has named its pods
            with work.problems.collect():
                consumers[resource] = work.claim(resource)
    return consumers


def _names(bundle: "Bundle", work: Workspace) -> Json:
    name = f"tls-render-trust-{work.settings.name}"
    return {
        "own": name if bundle.pem else None,
        "injected": f"{name}-openshift" if bundle.injected else None,
    }


def _publish(bundle: "Bundle", owner: Owner, work: Workspace) -> None:
    names = _names(bundle, work)
    earlier = work.find("", "ConfigMap", owner.namespace, names["own"])
    if earlier and marks.is_ours(earlier) and bundle.pem.encode() not in earlier.files().values():
        remedy = "Render the original manifests, or give this config another metadata.name."
        work.problems.error(earlier, "was rendered before, from other sources", remedy)
    work.emit(owner, "trust/bundle", shared=True, pem=bundle.pem, large=bundle.large, **names)


def _bundle_fragment(bundle: "Bundle", resource: Resource, work: Workspace) -> Json:
    return work.fragment(
        "trust/pod-bundle",
        revision=bundle.revision,
        optional=resource.kind == "Subscription",
        **_names(bundle, work),
    )
