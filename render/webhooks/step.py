"""The webhooks step of the pipeline."""

import json

from render import marks
from render.issuers.base import Issuer
from render.manifests.resource import Resource
from render.webhooks.injection import Caller, inject
from render.webhooks.serving import Serving
from render.webhooks.watching import limit_to_namespaces
from render.workspace import Workspace


def render_webhooks(work: Workspace, issuer: Issuer) -> None:
    serving = Serving(work, issuer)
    crds = {r: dict(r.annotations) for r in work.inputs if r.kind == "CustomResourceDefinition"}
    for service, request in work.requests(marks.SERVING_CERT):
        with work.problems.collect():
            serving.ask(service, request)
    requests = (request for _, request in work.requests(marks.INJECT_CA))
    callers = [Caller(request, request.text) for request in requests if request.text != "false"]
    if work.settings.adopt:
        from render.webhooks.adoption import adopt

        callers = adopt(work, issuer, serving) + callers
    serving.issue()
    for caller in callers:
        with work.problems.collect():
            inject(caller, serving, work, issuer)
    for workload, request in work.requests(marks.WATCH_NAMESPACES):
        with work.problems.collect():
            limit_to_namespaces(workload, request, work)
    for crd, annotations in crds.items():
        if crd in work.claimed or crd.annotations != annotations:  # the others pass through
            _apply_server_side_if_large(crd)


def _apply_server_side_if_large(resource: Resource) -> None:
    """An operator's CRD is often too large for Argo CD's default way to apply."""
    chosen = resource.annotation(marks.SYNC_OPTIONS).text
    if "ServerSideApply=" in chosen or "Replace=true" in chosen:
        return
    if len(json.dumps(resource.body, separators=(",", ":"))) > marks.CLIENT_SIDE_LIMIT:
        resource.annotate({marks.SYNC_OPTIONS: f"{chosen},ServerSideApply=true".lstrip(",")})
