"""The order of `verify`'s trials in a cluster, and which of their results count."""

import time
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass

from render.commands.kubectl import POLICIES, Kubectl
from render.commands.trial_run import POLL, Result, TrialRun
from render.connections.policies import Network
from render.manifests.index import Index
from render.manifests.resource import Resource
from render.outputs import terminal
from render.reports.verify import Outcome, Status
from render.steps.verify.causes import CAUSES
from render.steps.verify.jobs import Jobs, Options
from render.steps.verify.trials import Expectation, Target, Trial, probing_of
from render.words import counted, some
from render.workloads.registry import Workloads

_Pods = dict[Target, dict[str, str]]  # each Service's ready pods by name, with their addresses
_ADVICE = "--stranger-namespace names another namespace"


@dataclass(frozen=True)
class Verifier:
    """A verifier makes one app's trials, and judges them by what else the cluster shows."""

    _kubectl: Kubectl
    _jobs: Jobs
    _workloads: Workloads
    _run: TrialRun
    _index: Index
    _borrowed: str  # the namespace of strangers, if the user did not choose it

    def outcomes(self, trials: list[Trial], options: Options) -> list[Outcome]:
        """Wait for the servers, try the clients, and then the strangers of those that connected."""
        own = [each for each in trials if each.namespace == each.target.namespace]
        watched = {each.target for each in own}  # Elsewhere the user may not list the pods.
        clients = [each for each in trials if not each.is_stranger]
        results = self._tried(clients, self._ready_pods(watched, options.wait), options)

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
        pods = self._ready_pods(watched & {each.target for each in strangers}, wait=0)
        refusals = self._tried(strangers, pods, options)
        by_policy = (e.trial for e in refusals if e.trial.expects == Expectation.POLICY)
        networks = {name: self._network_in(name) for name in {e.namespace for e in by_policy}}
        for result in refusals:
            if reason := _doubt(result, networks):
                unfounded.append(_outcome(Status.UNTRIED, result.trial, reason))
            else:
                results.append(result)
        judged = map(self._judged, _with_policies_compared(results))
        return [*judged, *self._of_kept_pods(own), *unfounded]

    def _tried(self, trials: list[Trial], pods: _Pods, options: Options) -> list[Result]:
        """Make the trials, and once more those whose Service has other pods by then.

        A pod that is gone fails a client, and refuses a stranger, through no fault or merit.
        """
        results = self._made(trials, pods, options)
        now = self._ready_pods(set(pods), wait=0)
        if not (changed := {each for each in pods if now[each] != pods[each]}):
            return results
        services = some(sorted({each.service for each in changed}))
        terminal.tell(f"The pods of Service {services} have changed meanwhile.")
        again = [each for each in trials if each.target in changed]
        kept = [each for each in results if each.trial.target not in changed]
        return kept + self._made(again, self._ready_pods(changed, options.wait), options)

    def _made(self, trials: list[Trial], pods: _Pods, options: Options) -> list[Result]:
        down = {target for target, ready in pods.items() if not ready}
        unready = [
            Result(each, "not-ready", f"Service {each.target.service} has no ready pod")
            for each in trials
            if each.target in down
        ]
        if trials := [each for each in trials if each.target not in down]:
            role = "stranger" if trials[0].is_stranger else "client"
            where = some(sorted({each.namespace for each in trials}))
            terminal.tell(f"Trying {counted(len(trials), 'call')} as a {role}, from {where}.")
        return unready + self._run.results(trials, options._replace(pods=pods))

    def _network_in(self, namespace: str) -> Network:
        """Return the policies that a namespace has in the cluster, whoever made them."""
        policies = (each.resource for each in self._kubectl.items(namespace, POLICIES, {}))
        namespaces = self._index.of_kind("", "Namespace")
        return Network(Index(namespace, self._workloads.pods, [*policies, *namespaces]))

    def _ready_pods(self, targets: set[Target], wait: int) -> _Pods:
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
        if trial.namespace == self._borrowed and code in ("job-failed", "unknown-name"):
            # Many clusters let no pod run in that namespace, or let nothing out of it.
            return _outcome(Status.UNTRIED, trial, f"{happened.rstrip('.')}; {_ADVICE}")
        outcome = _outcome(Status.FAILED if code else Status.PASSED, trial, happened)
        return self._explained(outcome, code, trial) if code else outcome

    def _explained(self, outcome: Outcome, code: str, trial: Trial) -> Outcome:
        likely, remedy = CAUSES[code]
        remedy = remedy.format(**self._jobs.words(trial))
        return outcome._replace(code=code, cause=likely, remedy=remedy)


def _outcome(status: Status, trial: Trial, happened: str) -> Outcome:
    return Outcome(status, trial.caller, str(trial.target), trial.expected, happened)


def _doubt(result: Result, networks: dict[str, Network]) -> str:
    """Say why a stranger's refusal may not be the work of the server's policy, if it may not."""
    trial, server = result.trial, result.trial.server
    if result.code or trial.expects != Expectation.POLICY or not server.target_port:
        return ""
    egress = networks[trial.namespace].egress(trial.pod, server.pods[0], server.target_port)
    if egress.is_admitted:
        return ""
    names = some(sorted(each.name for each in egress.policies), 2)
    advice = f"; {_ADVICE}" * (trial.namespace != trial.target.namespace)
    return f"NetworkPolicy {names} may keep it from leaving {trial.namespace} at all{advice}"


def _with_policies_compared(results: list[Result]) -> list[Result]:
    """Clear the network plugin of blame if it has refused some other stranger."""
    if not any(each.trial.expects == Expectation.POLICY and not each.code for each in results):
        return results
    return [
        each._replace(code="policy-missing") if each.code == "policy-not-enforced" else each
        for each in results
    ]
