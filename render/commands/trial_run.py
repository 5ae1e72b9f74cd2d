"""One run of `verify`'s Jobs in a cluster: start them, watch them, and remove them."""

import json
import secrets
import signal
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple

from render import annotations, programs
from render.commands.kubectl import CONTAINER, Kubectl
from render.manifests.resource import Json, Node
from render.outputs import terminal
from render.problems import Failure, mask
from render.steps.verify.causes import OF_THE_PROBE
from render.steps.verify.jobs import START_LIMIT, TEMPLATE, Job, Jobs, Options, name_of
from render.steps.verify.trials import Trial
from render.templating import Templates

POLL = 1  # seconds between two looks at the cluster
_AT_ONCE = 10  # Jobs, so that a large app does not flood its cluster
_LIFETIME = 300  # seconds after which Kubernetes removes a finished Job, if we were killed
_PATIENCE = 30  # seconds for a pod that was refused, or whose image or log can't be had
_STARTING = ("ContainerCreating", "PodInitializing")
_OUTCOMES, _WAITING = "outcomes: ", "waiting: "  # how lines of the probe's log start


class Result(NamedTuple):
    """What the probe says of one trial."""

    trial: Trial
    code: str  # empty if it passed
    happened: str


class TrialRun:
    """A run labels its Jobs with an id of its own, and so never touches another run's."""

    def __init__(self, kubectl: Kubectl, jobs: Jobs, templates: Templates) -> None:
        self._kubectl, self._jobs, self._templates = kubectl, jobs, templates
        self._id, self._count = secrets.token_hex(6), 0
        self._labels = {annotations.VERIFY: self._id}
        self._told: set[str] = set()
        self._unread_since: dict[str, float] = {}  # by Job, while its log can't be read

    def results(self, trials: list[Trial], options: Options) -> list[Result]:
        """Make the trials. No Job is left behind, however this ends."""
        jobs, found = list(self._jobs.of(trials)), list[Result]()
        for start in range(0, len(jobs), _AT_ONCE):
            named = {}
            for job in jobs[start : start + _AT_ONCE]:
                self._count += 1
                named[name_of(job, self._id, str(self._count))] = job
            with self._removing({job.namespace for job in named.values()}):
                for name, job in list(named.items()):
                    manifests = self._manifests(name, job, options)
                    if refusal := self._kubectl.create(job.namespace, manifests):
                        found += _unmade(named.pop(name), f"was refused: {refusal}")
                found += self._watch(named, options.wait)
        return found

    def _manifests(self, name: str, job: Job, options: Options) -> list[Json]:
        context = self._jobs.context(job, options)
        context["pod_labels"] |= self._labels
        own = {"name": name, "labels": self._labels, "annotations": None, "lifetime": _LIFETIME}
        return self._templates.documents(TEMPLATE, context | own)

    @contextmanager
    def _removing(self, namespaces: set[str]) -> Iterator[None]:
        with programs.unwinding_on_sigterm():
            try:
                yield
            finally:
                interrupt = signal.signal(signal.SIGINT, signal.SIG_IGN)  # a second Ctrl-C
                for namespace in sorted(namespaces):
                    self._remove(namespace)
                signal.signal(signal.SIGINT, interrupt)

    def _remove(self, namespace: str) -> None:
        try:
            self._kubectl.delete_jobs(namespace, self._labels)
        except Failure as failed:
            remedy = f"Run: kubectl delete jobs -n {namespace} -l {annotations.VERIFY}={self._id}"
            terminal.report(e._replace(severity="warning", remedy=remedy) for e in failed.problems)

    def _watch(self, named: dict[str, Job], wait: int) -> Iterator[Result]:
        waiting, began = dict(named), time.monotonic()
        while waiting:
            time.sleep(POLL)
            elapsed = time.monotonic() - began
            pods = {
                pod.at("metadata", "labels", "job-name").text: pod
                for namespace in sorted({job.namespace for job in waiting.values()})
                for pod in self._kubectl.items(namespace, "pods", self._labels)
            }
            for name, job in list(waiting.items()):
                if results := self._look_at(name, job, pods.get(name), elapsed, wait):
                    del waiting[name]
                    yield from results

    def _look_at(
        self, name: str, job: Job, pod: Node | None, elapsed: float, wait: int
    ) -> list[Result]:
        """Return a Job's results, or nothing while it may still give some."""
        state = _state(pod) if pod else None
        if pod and state and (state["running"] or state["terminated"]):
            try:
                lines = self._kubectl.log(job.namespace, pod["metadata"].name).splitlines()
            except Failure as failed:  # A new node serves no log yet, and an evicted pod has none.
                reason = f"has no log: {failed.problems[0].message}"
                self._tell(f"{_WAITING}Job {job.namespace}/{name} {reason}")
                since = self._unread_since.setdefault(name, elapsed)
                return _unmade(job, reason) if elapsed - since >= _PATIENCE else []
            self._unread_since.pop(name, None)
            for line in (each for each in lines if each.startswith(_WAITING)):
                self._tell(line)
            if results := _results_in(lines, job):
                return results
            ended = state["terminated"]
            said = "".join(lines[-1:]) or ended["message"].text or ended["reason"].text
            reason, limit = f"did not finish: {said}", 0 if ended else wait + START_LIMIT
        elif pod and state and state["waiting"]["reason"].text in _STARTING:
            reason, limit = "did not start in time", START_LIMIT
        else:
            obstacle = self._obstacle(name, job, pod)
            may_pass = not obstacle or (pod and not state)  # an autoscaler may add a node
            limit = max(wait, _PATIENCE) if may_pass else _PATIENCE
            reason = f"did not start: {obstacle or 'it has no running pod'}"
            if elapsed > 10:
                self._tell(f"{_WAITING}Job {job.namespace}/{name} {reason}")
        return _unmade(job, reason) if elapsed >= limit else []

    def _obstacle(self, name: str, job: Job, pod: Node | None) -> str:
        if not pod:
            return self._kubectl.last_warning(job.namespace, name)
        status = pod["status"]
        state = _state(pod)
        states = (*([state["waiting"]] if state else ()), status, *status["conditions"])
        return next(filter(None, (each["message"].text for each in states)), "")

    def _tell(self, line: str) -> None:
        if line not in self._told:
            self._told.add(line)
            terminal.tell(f"  {mask(line)}")


def _state(pod: Node) -> Node | None:
    """Return the state of the probe's container. A webhook may have put others before it."""
    statuses = pod["status"]["containerStatuses"]
    return next((each["state"] for each in statuses if each.name == CONTAINER), None)


def _results_in(lines: list[str], job: Job) -> list[Result]:
    """Return the outcomes in a probe's log, if it has a whole list of them."""
    last = next((each for each in reversed(lines) if each.startswith(_OUTCOMES)), "")
    try:
        outcomes = zip(job.trials, json.loads(last.removeprefix(_OUTCOMES)), strict=True)
        results = [Result(trial, code, str(happened)) for trial, (code, happened) in outcomes]
    except (ValueError, TypeError):
        return []
    return results if all(each.code in ("", *OF_THE_PROBE) for each in results) else []


def _unmade(job: Job, reason: str) -> list[Result]:
    return [Result(each, "job-failed", f"its Job {reason}") for each in job.trials]
