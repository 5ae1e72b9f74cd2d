"""`verify`: try an app's predicted calls in the cluster of the current kubectl context."""

import time
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path

import click

from render import codes
from render.analysis import analyse_alone
from render.apps import Renderer
from render.commands.kubectl import JOB_RIGHTS, SERVER_RIGHTS, Kubectl
from render.commands.rendering import load_app
from render.commands.trial_run import POLL, Result, TrialRun
from render.manifests.resource import Resource
from render.manifests.shapes import LABEL
from render.outputs import terminal
from render.problems import Place, Problems, mask
from render.reports import build
from render.reports.verify import FORMATS, Outcome, Status, Verification
from render.steps.verify.causes import CAUSES
from render.steps.verify.jobs import Jobs, Options, templates_for
from render.steps.verify.planner import plan_trials
from render.steps.verify.trials import Expectation, Plan, Target, Trial, probing_of
from render.words import counted, some
from render.workloads.registry import Workloads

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
    is_borrowed = is_open and _only_strangers_need(plan)
    if is_borrowed and kubectl.lacking(_ELSEWHERE, JOB_RIGHTS):
        terminal.tell(f"You may not run Jobs in {_ELSEWHERE}: --stranger-namespace names another.")
        plan = planned("")
    _require_rights(plan.trials, kubectl)

    with closing(templates_for(settings, group.catalog.index)) as templates:
        trial_run = TrialRun(kubectl, jobs, templates)
        verifier = _Verifier(kubectl, jobs, group.workloads, trial_run, is_borrowed)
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
    for namespace in sorted({each.namespace for each in trials}):
        rights = (*JOB_RIGHTS, *(SERVER_RIGHTS if namespace in with_servers else ()))
        if lacking := kubectl.lacking(namespace, rights):
            message = f"in namespace {namespace}, you may not: {', '.join(lacking)}"
            remedy = "Have the Role of docs/verify.md bound to you there."
            problems.add(codes.PROGRAM_FAILED, Place(f"context {kubectl.context}"), message, remedy)
    problems.stop_on_error()


@dataclass(frozen=True)
class _Verifier:
    _kubectl: Kubectl
    _jobs: Jobs
    _workloads: Workloads
    _run: TrialRun
    _is_borrowed: bool  # whether strangers call from a namespace that the user did not choose

    def outcomes(self, trials: list[Trial], options: Options) -> list[Outcome]:
        """Wait for the servers, try the clients, and then the strangers of those that connected."""
        own = [each for each in trials if each.namespace == each.target.namespace]
        pods = self._ready_pods({each.target for each in own}, options.wait)
        down = {target for target, ready in pods.items() if not ready}
        clients = [each for each in trials if not each.is_stranger]
        results = [
            Result(each, "not-ready", f"Service {each.target.service} has no ready pod")
            for each in clients
            if each.target in down
        ]
        clients = [each for each in clients if each.target not in down]
        results += self._tried(clients, "client", options._replace(pods=pods))

        # These two failures come after the connection, so the server is there to refuse others.
        connected: dict[Resource, list[Trial]] = defaultdict(list)
        for each in (r.trial for r in results if r.code in ("", "expires-soon", "old-certificate")):
            connected[each.server.workload].append(each)
        strangers, unfounded = list[Trial](), list[Outcome]()
        for trial in (each for each in trials if each.is_stranger):
            if any(each.vouches_for(trial.server) for each in connected[trial.server.workload]):
                strangers.append(trial)
            else:
                reason = "no client connected, so a refusal would prove nothing"
                unfounded.append(_outcome(Status.UNTRIED, trial, reason))
        refusals = self._tried(strangers, "stranger", options)
        still = self._ready_pods({each.target for each in strangers}, wait=0)
        doubtful = [each for each in refusals if not each.code and not still[each.trial.target]]
        reason = "the server went down meanwhile, so its refusal proves nothing"
        unfounded += (_outcome(Status.UNTRIED, each.trial, reason) for each in doubtful)
        refusals = [each for each in refusals if each.code or still[each.trial.target]]
        results += _with_policies_compared(refusals)
        return [*map(self._judged, results), *self._of_kept_pods(own), *unfounded]

    def _tried(self, trials: list[Trial], role: str, options: Options) -> list[Result]:
        if trials:
            where = some(sorted({each.namespace for each in trials}))
            terminal.tell(f"Trying {counted(len(trials), 'call')} as a {role}, from {where}.")
        return self._run.results(trials, options)

    def _ready_pods(self, targets: set[Target], wait: int) -> dict[Target, dict[str, str]]:
        """Return each Service's ready pods, once it has no others or the time is up."""
        deadline, told = time.monotonic() + wait, None
        while True:
            pods = self._pods_behind({each.namespace for each in targets})
            behind = {each: pods[each.namespace, each.service] for each in targets}
            late = sorted({t.service for t, its in behind.items() if not its or "" in its.values()})
            if not late or time.monotonic() >= deadline:
                return {
                    t: {name: ip for name, ip in its.items() if ip} for t, its in behind.items()
                }
            if late != told:
                terminal.tell(f"Waiting for the pods of Service {some(late)}.")
                told = late
            time.sleep(POLL)

    def _pods_behind(self, namespaces: set[str]) -> dict[tuple[str, str], dict[str, str]]:
        """Return each Service's pods by name, with an address for those that are ready."""
        found: dict[tuple[str, str], dict[str, str]] = defaultdict(dict)
        for namespace in sorted(namespaces):
            slices = self._kubectl.items(namespace, "endpointslices.discovery.k8s.io", {})
            for each in sorted(slices, key=lambda each: each["addressType"].text):  # IPv4 first
                service = each.at("metadata", "labels", "kubernetes.io/service-name").text
                for pod in each["endpoints"]:
                    address, state = pod["addresses"][0].text, pod["conditions"]
                    # Not `ready`, which is always true under publishNotReadyAddresses.
                    is_ready = (
                        state["serving"].value is not False and not state["terminating"].value
                    )
                    name = pod["targetRef"].name or address
                    found[namespace, service].setdefault(name, address if is_ready else "")
        return found

    def _of_kept_pods(self, trials: list[Trial]) -> Iterator[Outcome]:
        """Compare with their templates the pods that no sync restarts. No call reaches them all."""
        for resource, trial in {each.server.workload: each for each in trials}.items():
            probing, namespace = probing_of(trial.server, self._workloads), trial.target.namespace
            labels = probing.kept_pods(resource)
            listed = self._kubectl.items(namespace, "pods", labels) if labels else []
            if not (pods := [each for each in listed if not each["metadata"]["deletionTimestamp"]]):
                continue
            old = {name: lacks for name, lacks in probing.lacks(resource, pods) if lacks}
            subject = (
                "each pod",
                str(resource),
                "has the TLS and the token of its template, and all have one CA",
            )
            if old:
                what = " and ".join(dict.fromkeys(each for lacks in old.values() for each in lacks))
                happened = f"started without {what}: {some(sorted(old))}"
                yield self._explained(Outcome(Status.FAILED, *subject, happened), "old-pods", trial)
            else:
                yield Outcome(Status.PASSED, *subject, f"compared {counted(len(pods), 'pod')}")

    def _judged(self, result: Result) -> Outcome:
        trial, code, happened = result
        is_borrowed = self._is_borrowed and trial.namespace == _ELSEWHERE
        if is_borrowed and code in ("job-failed", "unknown-name"):
            # Many clusters let no pod run in that namespace, or let nothing out of it.
            advice = "--stranger-namespace names another namespace"
            return _outcome(Status.UNTRIED, trial, f"{happened.rstrip('.')}; {advice}")
        outcome = _outcome(Status.FAILED if code else Status.PASSED, trial, happened)
        return self._explained(outcome, code, trial) if code else outcome

    def _explained(self, outcome: Outcome, code: str, trial: Trial) -> Outcome:
        likely, remedy = CAUSES[code]
        remedy = remedy.format(**self._jobs.words(trial))
        return outcome._replace(code=code, cause=likely, remedy=remedy)


def _outcome(status: Status, trial: Trial, happened: str) -> Outcome:
    return Outcome(status, trial.caller, str(trial.target), trial.expected, happened)


def _with_policies_compared(results: list[Result]) -> list[Result]:
    """Clear the network plugin of blame if it has refused some other stranger."""
    if not any(each.trial.expects == Expectation.POLICY and not each.code for each in results):
        return results
    return [
        each._replace(code="policy-missing") if each.code == "policy-not-enforced" else each
        for each in results
    ]
