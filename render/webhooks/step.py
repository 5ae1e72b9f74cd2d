"""The webhooks step of the pipeline."""

from render import marks
from render.issuers.base import Issuer
from render.webhooks.injection import Caller, inject
from render.webhooks.serving import Serving
from render.webhooks.watching import limit_to_namespaces
from render.workspace import Workspace


def render_webhooks(work: Workspace, issuer: Issuer) -> None:
    serving = Serving(work, issuer)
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
