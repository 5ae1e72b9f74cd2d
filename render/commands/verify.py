"""`verify`: try an app's predicted calls in the cluster of the current kubectl context."""

from collections.abc import Sequence
from contextlib import closing
from pathlib import Path

import click

from render import codes
from render.analysis import analyse_alone
from render.apps import Renderer
from render.commands.kubectl import JOB_RIGHTS, SERVER_RIGHTS, STRANGER_RIGHTS, Kubectl
from render.commands.rendering import load_app
from render.commands.trial_run import TrialRun
from render.commands.verifier import Verifier
from render.manifests.shapes import LABEL
from render.outputs import terminal
from render.problems import Place, Problems, mask
from render.reports import build
from render.reports.verify import FORMATS, Outcome, Status, Verification
from render.steps.verify.jobs import Jobs, Options, templates_for
from render.steps.verify.planner import plan_trials
from render.steps.verify.trials import Expectation, Plan, Trial

_ELSEWHERE = "default"  # the one other namespace that every cluster has


def run(
    paths: Sequence[Path],
    output: str,
    wait: int,
    expires_within: int,
    image: str | None,
    stranger_namespace: str | None,
    config_file: Path | None,
    renderer: Renderer,
) -> None:
    """Print what came of each trial in the format `output`. Exit with 1 unless all went well."""
    if stranger_namespace and not LABEL.accepts(stranger_namespace):
        raise click.BadParameter(f"must be {LABEL.expects}.", param_hint="--stranger-namespace")
    app = load_app(str(paths[0] if paths else Path()), paths, config_file, renderer.seedless())
    app.stop_if_broken()
    analysed, settings = analyse_alone(app), app.settings
    assert settings  # it was rendered
    built, group = build.report(analysed), analysed.group
    terminal.report(each for each in built.problems if each.severity == "error")
    kubectl = Kubectl.current()
    terminal.tell(f"Verifying in the cluster of context {mask(kubectl.context)}.")

    jobs = Jobs(group.catalog, group.workloads, image or settings.verify.image)

    def planned(elsewhere: str) -> Plan:
        return jobs.feasible(plan_trials(group.connections, group.workloads, elsewhere))

    chosen = (
        settings.verify.stranger_namespace if stranger_namespace is None else stranger_namespace
    )
    is_open = not chosen and stranger_namespace is None
    plan = planned(_ELSEWHERE if is_open else chosen)
    borrowed = _ELSEWHERE if is_open and _only_strangers_need(plan) else ""
    if borrowed and (lacking := kubectl.lacking(borrowed, (*JOB_RIGHTS, *STRANGER_RIGHTS))):
        terminal.tell(
            f"You may not {lacking[0]} in {borrowed}: --stranger-namespace names another."
        )
        plan = planned("")
    _require_rights(plan.trials, kubectl)

    with closing(templates_for(settings, group.catalog.index)) as templates:
        trial_run = TrialRun(kubectl, jobs, templates)
        verifier = Verifier(
            kubectl, jobs, group.workloads, trial_run, group.catalog.index, borrowed
        )
        outcomes = verifier.outcomes(plan.trials, Options(wait, expires_within))
    outcomes += (Outcome(Status.UNTRIED, *each[:2], None, each.reason) for each in plan.untried)
    result = Verification(kubectl.context, outcomes)
    terminal.show(FORMATS[output](result))
    if not plan.trials:
        terminal.tell("Nothing could be tried, so nothing is verified.")
    if built.failed or not result.is_success:
        raise click.exceptions.Exit(1)


def _only_strangers_need(plan: Plan) -> bool:
    """Say whether the namespace for strangers is used, and by no client."""
    return {each.is_stranger for each in plan.trials if each.namespace == _ELSEWHERE} == {True}


def _require_rights(trials: list[Trial], kubectl: Kubectl) -> None:
    problems = Problems()
    with_servers = {each.namespace for each in trials if each.namespace == each.target.namespace}
    with_strangers = {each.namespace for each in trials if each.expects == Expectation.POLICY}
    for namespace in sorted({each.namespace for each in trials}):
        rights = [*JOB_RIGHTS, *(SERVER_RIGHTS if namespace in with_servers else ())]
        rights += STRANGER_RIGHTS if namespace in with_strangers else ()
        if lacking := kubectl.lacking(namespace, rights):
            message = f"in namespace {namespace}, you may not: {', '.join(lacking)}"
            remedy = "Have the Role of docs/verify.md bound to you there."
            problems.add(codes.PROGRAM_FAILED, Place(f"context {kubectl.context}"), message, remedy)
    problems.stop_on_error()
