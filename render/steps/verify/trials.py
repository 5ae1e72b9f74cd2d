"""A trial: one call that a Job makes in place of a client or a stranger."""

from enum import StrEnum
from typing import NamedTuple

from render.connections.labels import Labels
from render.connections.model import Endpoint, Finding
from render.connections.policies import Peer
from render.manifests.containers import Ref
from render.workloads.probing import Credentials, Probing
from render.workloads.registry import Workloads


class Expectation(StrEnum):
    """What should come of a trial: a connection, or what refuses it."""

    CONNECT = "connect"
    POLICY = "policy"
    CERTIFICATE = "certificate"
    TOKEN = "token"


class Target(NamedTuple):
    """A port of a Service of the input. A trial dials nothing else."""

    namespace: str
    service: str
    port: int

    @property
    def host(self) -> str:
        return f"{self.service}.{self.namespace}.svc"

    def __str__(self) -> str:
        return f"{self.service}.{self.namespace}:{self.port}"


class Trial(NamedTuple):
    """A call that a Job makes in place of a client or a stranger."""

    caller: str  # in words
    namespace: str  # of the Job
    labels: tuple[tuple[str, str], ...]
    target: Target
    server: Endpoint
    expects: Expectation = Expectation.CONNECT
    host: str = ""  # as the client spells it
    name: str = ""  # that the certificate must have, unless the port is plaintext
    cas: tuple[Ref, ...] = ()
    current: Ref | None = None  # what each pod should serve by now, or the CA of that
    certificate: Ref | None = None
    credentials: Credentials = Credentials()
    request: tuple[str, str] | None = None
    policies: str = ""  # in words, those that should refuse it
    warning: Finding | None = None  # that no Job can clear, so the trial fails and dials nothing
    is_of_each_pod: bool = False  # a stranger's is, and one client's for each Service

    @property
    def is_stranger(self) -> bool:
        return self.expects != Expectation.CONNECT

    @property
    def pod(self) -> Peer:
        """The Job's pod, as policies see it."""
        return Peer(self.namespace, Labels(dict(self.labels)))

    @property
    def expected(self) -> str:
        """The expectation in words."""
        if self.expects == Expectation.POLICY:
            return f"refused by {self.policies}"
        if self.is_stranger:
            return f"refused for want of a {self.expects}"
        if self.warning:
            return "connects"
        if self.current:
            return "each pod verifies, and serves the current certificate"
        return "connects and verifies the name" if self.name else "connects in plaintext"

    def vouches_for(self, server: Endpoint) -> bool:
        """Say whether this trial's success shows that a server is there to refuse a stranger."""
        is_proxy = self.server.workload is server.workload and self.server.leads_to is server.role
        return not self.is_stranger and (is_proxy or self.server.key == server.key)


class Untried(NamedTuple):
    """A predicted call or refusal that no Job can try."""

    caller: str
    target: str
    reason: str
    needs_namespace: bool = False  # whether it lacks only another namespace for the stranger


class Plan(NamedTuple):
    """An app's trials, and what is left untried."""

    trials: list[Trial]
    untried: list[Untried]


def probing_of(server: Endpoint, workloads: Workloads) -> Probing:
    """Return what the workload of a server knows of trying it."""
    return next((each.probing for each in workloads if each.name == server.model), Probing())
