"""The last step of the pipeline: with `spec.verify`, the trials as Argo CD hooks and Helm tests."""

import json

from render import annotations, codes, config
from render.connections.catalog import Catalog
from render.connections.survey import survey
from render.context import Context
from render.managed import Owner
from render.manifests.index import Index
from render.steps.verify.jobs import TEMPLATE, Jobs, Options, name_of
from render.steps.verify.planner import plan_trials
from render.steps.verify.trials import Untried
from render.used import surroundings
from render.words import some
from render.workloads.registry import Workloads

# Seconds. A kubelet takes a minute or two to bring a renewed Secret, and `helm test` waits five.
_WAIT = 240
_LIFETIME = 86400  # seconds for which a finished Job keeps its log
_MAX_NOTES = 20
_STRANGERS_NOTE = "These refusals count only if the tls-verify-client Jobs had passed before."


def render_hooks(workloads: Workloads, ctx: Context) -> None:
    """Add a Job for each set of clients, and a wave later one for each set of strangers."""
    earlier = [e for e in ctx.index if annotations.is_trial(e) and annotations.is_ours(e)]
    if earlier and not ctx.managed.owners:  # our own output, which passes through
        return
    for each in earlier:
        ctx.index.remove(each)
    settings = ctx.settings
    catalog = Catalog(
        Index(settings.namespace, workloads.pods, ctx.index), settings, dict(surroundings(ctx.used))
    )
    jobs = Jobs(catalog, workloads, settings.verify.image)
    plan = plan_trials(survey(catalog, workloads), workloads, settings.verify.stranger_namespace)
    trials, untried = jobs.feasible(plan)
    if not trials:
        reason = untried[0].reason if untried else "the input shows no call"
        message = f"renders no hook, since nothing can be tried: {reason}"
        ctx.problems.add(codes.NO_EFFECT, settings.at["verify"], message, "Fix that, or remove it.")
    elif open_ends := sorted({each.target for each in untried if each.needs_namespace}):
        message = f"its hooks do not try whether a policy keeps strangers from {some(open_ends, 3)}"
        remedy = "Set verify.strangerNamespace to a namespace that those policies do not admit."
        ctx.problems.add(codes.NOT_CHECKED, settings.at["verify"], message, remedy)
    for number, job in enumerate(jobs.of(trials)):
        notes = (_STRANGERS_NOTE,) if job.is_stranger else () if number else _notes(untried)
        wave = int(job.is_stranger)
        context = jobs.context(job, Options(_WAIT, notes=notes)) | {
            "labels": {annotations.VERIFY: "hook"},
            "annotations": _hook_annotations(wave),
            "lifetime": _LIFETIME,
        }
        # A Job can't be changed, so where it is applied as a plain object it needs a new name.
        unnamed = ctx.templates.documents(TEMPLATE, context | {"name": "unnamed"})
        owner = Owner(config.KIND, job.namespace, settings.name, settings.at, {}, {}, wave)
        name = name_of(job, json.dumps(unnamed, sort_keys=True))
        ctx.managed.emit(owner, TEMPLATE, shared=True, name=name, **context)


def _hook_annotations(wave: int) -> dict[str, str]:
    return {
        "argocd.argoproj.io/hook": "PostSync",
        "argocd.argoproj.io/hook-delete-policy": "BeforeHookCreation",
        annotations.HELM_HOOK: "test",
        "helm.sh/hook-weight": str(wave),
        "helm.sh/hook-delete-policy": "before-hook-creation",
    }


def _notes(untried: list[Untried]) -> tuple[str, ...]:
    ordered = sorted(untried, key=lambda each: (not each.needs_namespace, each))
    lines = [f"not tried: {e.caller} -> {e.target}: {e.reason}" for e in ordered]
    more = f"not tried: {len(lines) - _MAX_NOTES} more, which `tls-render verify` lists"
    return (*lines[:_MAX_NOTES], more) if lines[_MAX_NOTES:] else tuple(lines)
