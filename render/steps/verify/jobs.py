"""Share the trials out among Jobs, each with an image that the input runs."""

import json
import re
from collections import defaultdict
from collections.abc import Iterator, Mapping
from functools import cached_property
from typing import NamedTuple

from render import annotations, config
from render.config.settings import Settings
from render.connections.catalog import Catalog
from render.connections.model import Login
from render.manifests.containers import Ref
from render.manifests.index import Index
from render.manifests.resource import Json, Node, Resource
from render.steps.verify.causes import OF_THE_PROBE
from render.steps.verify.trials import Plan, Target, Trial, Untried, probing_of
from render.templating import Templates
from render.workloads.probing import ACCOUNT, PythonImage
from render.workloads.registry import Workloads

TEMPLATE = "verify/job"
START_LIMIT = 600  # seconds for a pod to start, since its node may have to pull a large image
_SETTLE = 5  # seconds for which an outcome must hold, while policies catch up with a new pod
_MAX_TRIALS = 40  # in one Job, whose plan must fit in a variable
_SAMPLES = 16  # connections for each replica: a given pod is then missed once in ten million times
_PYTHON = re.compile(r"(?:^|/)python(?:[:@](?!2|3\.[0-7]\b)|$)")
_GROUPS = ("runAsGroup", "fsGroup", "supplementalGroups")
_NOBODY = 65534
_POSTGRES = 5432  # The probe knows how to ask this server for TLS.
_NO_IMAGE = "no image of the input surely has Python, and none was named"


class Job(NamedTuple):
    """Some trials that one pod can make, since they need the same labels and ServiceAccount."""

    namespace: str
    is_stranger: bool
    labels: tuple[tuple[str, str], ...]
    account: str
    image: PythonImage
    trials: list[Trial]


class Options(NamedTuple):
    """How a Job makes its trials."""

    wait: int  # seconds for which a failing trial is made again
    within: int = config.EXPIRES_WITHIN
    pods: Mapping[Target, dict[str, str]] = {}  # each Service's pods by name, with their addresses
    notes: tuple[str, ...] = ()  # for the end of its log


class Jobs:
    """The Jobs of one app. `image` beats those of the input."""

    def __init__(self, catalog: Catalog, workloads: Workloads, image: str = "") -> None:
        self._catalog, self._workloads = catalog, workloads
        found = [each for workload in workloads for each in workload.probing.images(catalog)]
        found += (
            PythonImage(each.node["image"].text, each.node, each.pod_spec, _NOBODY)
            for each in catalog.containers
            if _PYTHON.search(each.node["image"].text) or each.node["image"].text == image
        )
        if image:
            nowhere = Resource({"apiVersion": "", "kind": "", "metadata": {}})["spec"]
            found = [e for e in found if e.name == image] or [
                PythonImage(image, nowhere, nowhere, _NOBODY)
            ]
        # By name, so that the order of the input changes nothing.
        found.sort(key=lambda each: (each.user == _NOBODY, each.name, str(each.pod.resource)))
        self._images: dict[Resource | str | None, PythonImage] = {}
        for each in (each for each in reversed(found) if each.name):
            self._images |= dict.fromkeys((each.pod.resource, self._home(each), None), each)

    def feasible(self, plan: Plan) -> Plan:
        """Return the plan, with all its trials as untried if there is no image for them."""
        if self._images:
            return plan
        unmade = [Untried(each.caller, str(each.target), _NO_IMAGE) for each in plan.trials]
        return Plan([], [*dict.fromkeys(unmade), *plan.untried])

    def of(self, trials: list[Trial]) -> Iterator[Job]:
        """Yield as few Jobs as can make these trials."""
        groups: dict[tuple[bool, str, tuple[tuple[str, str], ...], str], list[Trial]]
        groups = defaultdict(list)
        for each in sorted(trials, key=lambda each: (each.target, each.caller, each.host)):
            token = each.credentials.token
            account = token.name if token and token.kind == ACCOUNT else ""
            groups[each.is_stranger, each.namespace, each.labels, account].append(each)
        for (is_stranger, namespace, labels, account), group in sorted(groups.items()):
            # Pull secrets do not cross namespaces, so an image that runs in this one comes first.
            server, near = (self._images.get(key) for key in (group[0].server.workload, namespace))
            is_near = server and self._home(server) == namespace
            image = (None if is_near else near) or server or self._images[None]
            for start in range(0, len(group), _MAX_TRIALS):
                some = group[start : start + _MAX_TRIALS]
                yield Job(namespace, is_stranger, labels, account, image, some)

    def context(self, job: Job, options: Options) -> Json:
        """Return the context of TEMPLATE, but for the Job's own metadata and lifetime."""
        refs = {ref for trial in job.trials for ref in _files(trial)}
        plan = {
            "wait": options.wait,
            "settle": _SETTLE,
            "within": options.within,
            "trials": [self._for_the_probe(each, options) for each in job.trials],
            "advice": OF_THE_PROBE,
            "notes": options.notes,
        }
        return {
            "namespace": job.namespace,
            "pod_labels": dict(job.labels) | {annotations.VERIFY: _role(job)},
            "account": job.account or None,
            "runtime": self._runtime(job),
            "files": [ref._asdict() | {"path": _path(ref)} for ref in sorted(refs)],
            "plan": json.dumps(plan),
            "deadline": options.wait + START_LIMIT,
        }

    def words(self, trial: Trial) -> dict[str, str]:
        """Return what a remedy may say of a trial."""
        server, target = trial.server, trial.target
        probing = probing_of(server, self._workloads)
        restart = probing.restart_advice(server.workload, target.namespace)
        if harm := self._workloads.restart_cost(server.workload, self._catalog.index).words:
            restart = f"A restart {harm}. {restart}"
        names = {"namespace": target.namespace, "service": target.service}
        if warning := trial.warning:
            accept = f"list {warning.code} for {trial.caller} in spec.accept"
            advice = f"{warning.remedy} If it works all the same, or is meant to fail, {accept}."
            names["mend"] = advice.lstrip()
        return names | {"policies": trial.policies, "restart": restart}

    def _for_the_probe(self, trial: Trial, options: Options) -> Json:
        server, target = trial.server, trial.target
        # With no number, an autoscaler or an operator decides it.
        replicas = probing_of(server, self._workloads).replicas(server) or 4
        fields = {
            "title": f"{trial.caller} -> {target} (expected: {trial.expected})",
            "expects": trial.expects.value,
            "address": target.host,
            "host": trial.host,
            "port": target.port,
            "name": trial.name,
            "grpc": server.role.is_grpc,
            "postgres": not server.model and server.target_port == _POSTGRES,
            "cas": list(map(_path, trial.cas)),
            "request": trial.request,
            "noToken": server.login == Login.NONE,
            "eachPod": trial.is_of_each_pod,
            "samples": _SAMPLES * min(replicas, 16),
            "warning": trial.warning and trial.warning.message,
            "words": self.words(trial),
        }
        files = {"current": trial.current, "certificate": trial.certificate}
        fields |= {k: _path(ref) for k, ref in (files | trial.credentials._asdict()).items() if ref}
        if trial.is_of_each_pod and server.target_port:
            fields |= {"pods": options.pods.get(target), "podPort": server.target_port}
        return {key: value for key, value in fields.items() if value}

    def _home(self, image: PythonImage) -> str:
        return self._catalog.index.namespace_of(image.pod.resource)

    def _runtime(self, job: Job) -> Json:
        """Return how the Job's image is pulled and run, as the pod that it comes from has it."""
        image, pod = job.image, job.image.pod
        if self._home(image) == job.namespace:
            secrets = self._pull_secrets(pod, job.namespace)
        else:  # Its own can't cross namespaces. A kubelet tries only those for its registry.
            secrets = sorted(self._pull_secrets_in[job.namespace])
        # Python may lie in a home folder that only the image's user and group can enter.
        given = pod["securityContext"].mapping | image.container["securityContext"].mapping
        identity = {key: given[key] for key in _GROUPS if given.get(key) is not None}
        return {
            "image": image.name,
            "pull_policy": image.container["imagePullPolicy"].text or None,
            "pull_secrets": [{"name": name} for name in secrets] or None,
            "identity": identity | {"runAsUser": given.get("runAsUser") or image.user},
            "node_selector": pod["nodeSelector"].value,
            "node_affinity": pod["affinity"]["nodeAffinity"].value,
            "tolerations": pod["tolerations"].value,
        }

    def _pull_secrets(self, pod: Node, namespace: str) -> list[str]:
        name = pod["serviceAccountName"].text
        account = self._catalog.find("", "ServiceAccount", namespace, name)
        secrets = (*pod["imagePullSecrets"], *(account["imagePullSecrets"] if account else ()))
        return [each.name for each in secrets]

    @cached_property
    def _pull_secrets_in(self) -> dict[str, set[str]]:
        """The pull secrets of the input's pods, by namespace."""
        found = defaultdict[str, set[str]](set)
        for pod in self._catalog.pods:
            namespace = self._catalog.index.namespace_of(pod.template.resource)
            found[namespace].update(self._pull_secrets(pod.spec, namespace))
        return found


def templates_for(settings: Settings, index: Index) -> Templates:
    """Return an app's templates. Rendered output has no config, but records its platform."""
    platforms = {annotations.recorded_settings(each).get("platform") for each in index}
    common = {"openshift": settings.openshift or "openshift" in platforms}
    return Templates(settings.templates, common | {"images": settings.images._asdict()})


def name_of(job: Job, *distinctions: str) -> str:
    """Return a Job's name. It changes with any of `distinctions`."""
    return f"tls-verify-{_role(job)}-{annotations.digest(job.namespace, *distinctions)[:10]}"


def _role(job: Job) -> str:
    return "stranger" if job.is_stranger else "client"


def _files(trial: Trial) -> Iterator[Ref]:
    return filter(None, (*trial.cas, trial.current, trial.certificate, *trial.credentials))


def _path(ref: Ref) -> str:
    """Return where a Job mounts a key. Its messages show this path."""
    file = f"token-{annotations.digest(ref.key)[:6]}" if ref.kind == ACCOUNT else ref.key
    return f"{ref.kind}/{ref.name}/{file}"
