"""The webhooks step of the pipeline."""

import json

from render import annotations
from render.context import Context
from render.manifests.resource import Resource
from render.steps.webhooks.injection import CABundleRequest, inject
from render.steps.webhooks.serving import ServingCertificates
from render.steps.webhooks.watching import limit_to_namespaces


def render_webhooks(ctx: Context) -> None:
    """Issue serving certificates, fill each caBundle, and limit watched namespaces."""
    serving = ServingCertificates(ctx)
    crds = {r: dict(r.annotations) for r in ctx.inputs if r.kind == "CustomResourceDefinition"}
    for service, request in ctx.requests(annotations.SERVING_CERT):
        with ctx.problems.collect():
            serving.ask(service, request)
    requests = (request for _, request in ctx.requests(annotations.INJECT_CA))
    callers = [
        CABundleRequest(request, request.text) for request in requests if request.text != "false"
    ]
    if ctx.settings.adopt:
        from render.steps.webhooks.adoption import adopt

        callers = adopt(ctx, serving) + callers
    serving.issue()
    for caller in callers:
        with ctx.problems.collect():
            inject(caller, serving, ctx)
    limit_to_namespaces(ctx)
    for crd, before in crds.items():
        if crd in ctx.managed.owners or crd.annotations != before:  # the others pass through
            _apply_server_side_if_large(crd)


def _apply_server_side_if_large(resource: Resource) -> None:
    """Have Argo CD apply an object server-side if it is too large for client-side apply."""
    chosen = resource.annotation(annotations.SYNC_OPTIONS).text
    if "ServerSideApply=" in chosen or "Replace=true" in chosen:
        return
    if len(json.dumps(resource.body, separators=(",", ":"))) > annotations.CLIENT_SIDE_LIMIT:
        resource.annotate({annotations.SYNC_OPTIONS: f"{chosen},ServerSideApply=true".lstrip(",")})
