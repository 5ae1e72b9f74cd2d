"""Which labels a trial's pod may have, and what the input's NetworkPolicies do with it."""

from render import annotations
from render.connections.labels import Answer, all_of
from render.connections.model import Endpoint
from render.connections.policies import Admission, Peer
from render.connections.survey import Connections
from render.manifests.resource import Json
from render.steps.verify.trials import Trial
from render.words import some


class JobPolicies:
    """The policies of one survey, as they apply to the pods of trials."""

    def __init__(self, found: Connections) -> None:
        self._network = found.network
        # A pod with one of these labels would pass for a server.
        services = found.catalog.index.of_kind("", "Service")
        selectors = [each["spec"]["selector"] for each in services]
        selectors += [
            each.at(("spec", "podSelector", "matchLabels"))
            for each in filter(annotations.is_ours, found.network.policies)
        ]
        self._selected = {(key, str(v)) for each in selectors for key, v in each.mapping.items()}

    def labels_from(self, labels: Json) -> tuple[tuple[str, str], ...]:
        """Keep the labels that we give to clients. Any other may make a pod part of an app."""
        ours = {(k, str(v)) for k, v in labels.items() if k.startswith(annotations.PREFIX)}
        return tuple(sorted(ours - self._selected))

    def admits(self, source: Peer, server: Endpoint) -> Answer:
        """Say whether a pod may look a server up and connect to it."""
        if self._network.may_resolve(source) is False:
            return False
        admissions = self._admissions(source, server)
        return all_of(each.is_admitted for each in admissions) if admissions else None

    def may_stop(self, trial: Trial) -> bool:
        """Say whether a policy applies to a trial's call, and may not let it by."""
        return self.admits(trial.pod, trial.server) is False or any(
            each.policies and not each.is_admitted
            for each in self._admissions(trial.pod, trial.server)
        )

    def refusing(self, stranger: Trial) -> str:
        """Name a server's policies if they, and no others, surely keep a stranger from each pod."""
        pod, server, port = stranger.pod, stranger.server, stranger.server.target_port
        if not server.pods or not port or self._network.may_resolve(pod) is False:
            return ""
        ingress = [self._network.ingress(pod, each, port) for each in server.pods]
        may_leave = self._network.egress(pod, server.pods[0], port).is_admitted
        if not may_leave or any(each.is_admitted is not False for each in ingress):
            return ""
        return f"NetworkPolicy {some([each.name for each in ingress[0].policies], 2)}"

    def _admissions(self, source: Peer, server: Endpoint) -> tuple[Admission, ...]:
        if not server.pods or not server.target_port:
            return ()
        ends = source, server.pods[0], server.target_port
        return self._network.ingress(*ends), self._network.egress(*ends)
