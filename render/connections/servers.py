"""Every endpoint, and the Services that lead to each."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from functools import cached_property
from typing import Any

from render import annotations
from render.connections import nested, unlisted
from render.connections.addresses import Address
from render.connections.catalog import Catalog, Container
from render.connections.certificates import CertificateFile
from render.connections.databases import Database, against_servers
from render.connections.discovery import has_no_key, security_of, target_of, unmounted_request
from render.connections.labels import LabelIndex, as_label_selector
from render.connections.model import (
    Call,
    CommonRole,
    Endpoint,
    Port,
    Security,
    Service,
    services_named_by,
)
from render.connections.policies import Peer, peer_of, unseen_pod
from render.manifests.pods import Pod
from render.manifests.resource import Node, Path, Resource


class WorkloadModel:
    """What one workload knows of its servers and their callers. By default it knows nothing."""

    name = ""  # as templates know it
    title = ""  # as messages call one of its resources
    # The versions of each group and kind. With none, any will do and no spelling is checked.
    kinds: Mapping[tuple[str, str], tuple[str, ...]] = {}
    charts: tuple[str, ...] = ()  # the names of Helm charts that start its servers
    # How each `key=value` starts that marks its own pods, and so is on no router or scraper.
    own_labels: tuple[str, ...] = ()
    client_annotation = ""  # makes another workload's pods its clients
    lists_all_ports = False  # whether its pods listen on no port that the model lacks
    # Whether its kinds also hold other manifests, and callers that only `containers` can yield.
    holds_more_than_pods = False

    def endpoints(self, catalog: Catalog) -> Iterable[Endpoint]:
        """Yield the ports that its resources serve, where no Service and container show them."""
        return ()

    def services(self, endpoints: list[Endpoint]) -> Iterable[Service]:
        """Yield the Services that an operator makes for the resource that has these endpoints."""
        return services_named_by(endpoints)

    def containers(self, catalog: Catalog) -> Iterable[Container]:
        """Yield the containers that an operator makes from fields that are no pod template."""
        return ()

    def is_inert(self, container: Container) -> bool:
        """Say whether a container of this workload's only copies the settings that it mounts."""
        return False

    def settings_of(self, container: Container) -> Iterable[Node]:
        """Yield the text fields that an operator hands to a container's programs."""
        return ()

    def is_spec(self, value: dict[str, Any] | str) -> bool:
        """Say whether a mapping or text inside another kind is one of this workload's specs."""
        if isinstance(value, str) or not value.get("spec"):
            return False
        group = str(value.get("apiVersion")).partition("/")[0]
        return bool(self.kinds.get((group, str(value.get("kind")))))

    def servers_in(self, container: Container) -> Iterable[Endpoint]:
        """Yield the ports of this workload's servers, if a user's own container starts any."""
        return ()

    def configured_paths(self, container: Container) -> Iterable[tuple[Node, str]]:
        """Yield the certificate files that this workload's config files make a container read."""
        return ()

    def runs_in(self, resource: Resource) -> bool:
        """Say whether a plain resource, such as a Deployment, runs this workload's servers."""
        return False

    def describe(self, endpoint: Endpoint, container: Container) -> Endpoint:
        """Complete an endpoint that was found in a resource which this workload `runs_in`."""
        return endpoint

    def calls(self, catalog: Catalog, servers: "Servers") -> Iterable[Call]:
        """Yield the calls that this workload's own settings make, such as a client's config."""
        return ()

    def databases(self, catalog: Catalog) -> Iterable[Database]:
        """Yield the database connections that this workload's resources and configs make."""
        return ()

    def overrides(self, address: Address, container: Container) -> bool:
        """Say whether this workload's clients dial another of the container's addresses instead."""
        return False

    def with_client_settings(self, call: Call, address: Address, container: Container) -> Call:
        """Complete a call with the TLS and the login that this workload's clients would use."""
        return call

    def published_ca(
        self, served: CertificateFile, owner: str, catalog: Catalog
    ) -> CertificateFile | None:
        """Return the CA that clients are offered for a certificate that was made for `owner`."""
        return None

    def advice(self, call: Call, catalog: Catalog) -> str:
        """Say how a caller gets past the policy and the login that we gave a server."""
        return ""


class Servers:
    """The endpoints that workloads declare, and those that are found behind Services."""

    def __init__(self, catalog: Catalog, models: Iterable[WorkloadModel]) -> None:
        self.catalog, index = catalog, catalog.index
        self.models = {each.name: each for each in models}
        own_labels = (label for each in self.models.values() for label in each.own_labels)
        self.stranger = unseen_pod(tuple(own_labels))  # a router or a scraper
        self.services: dict[tuple[str, str], Service] = {}  # by namespace and name
        self._declared: dict[Resource, list[Endpoint]] = defaultdict(list)
        for name, model in self.models.items():
            for each in model.endpoints(catalog):
                self._declared[each.workload].append(each._replace(model=name))
        for resource, declared in self._declared.items():
            for service in self.models[declared[0].model].services(declared):
                self.services[index.namespace_of(resource), service.name] = service
        self.endpoints: list[Endpoint] = []
        inside = list(nested.endpoints(index, self.models.values()))
        self._plain = self._plain_servers({each.workload for each in inside})
        for resource in index.of_kind("", "Service"):
            self.services[index.namespace_of(resource), resource.name] = self._read(resource)
        self._complete_dead_ends()
        reached = {each.key for each in self.endpoints}
        self.endpoints += (e for pod in self._plain.values() for e in pod if e.key not in reached)
        self.endpoints += (each for declared in self._declared.values() for each in declared)
        self.endpoints += inside

    def _plain_servers(self, nesting: set[Resource]) -> dict[tuple[Resource, Path], list[Endpoint]]:
        """Find our workloads' servers in pods that users wrote, by the template of each pod."""
        found: dict[tuple[Resource, Path], list[Endpoint]] = defaultdict(list)
        for container in (*self.catalog.containers, *self.unlisted_containers):
            resource = container.node.resource
            if resource in nesting or annotations.is_ours(resource):
                continue
            for each in (e for model in self.models.values() for e in model.servers_in(container)):
                placed = each._replace(pods=(container.peer,), target_port=each.port)
                found[resource, container.template.path].append(
                    placed._replace(started_at=container.node)
                )
        return dict(found)

    @cached_property
    def _by_labels(self) -> LabelIndex[list[Endpoint]]:
        """The declared endpoints of each pod, by the pod's labels."""
        by_pod: dict[Peer, list[Endpoint]] = defaultdict(list)
        for each in (each for declared in self._declared.values() for each in declared):
            for pod in each.pods:
                by_pod[pod].append(each._replace(pods=(pod,)))
        return LabelIndex((p.namespace or "", p.labels.known, by_pod[p]) for p in by_pod)

    @cached_property
    def unlisted_containers(self) -> list[Container]:
        """The containers of resources in which no workload finds a pod template or a server."""
        ours = {
            kind
            for model in self.models.values()
            for kind, versions in model.kinds.items()
            if versions or model.holds_more_than_pods
        }
        podless = (each for each, pods in self.catalog.pods_of.items() if not pods)
        others = (each for each in podless if (each.group, each.kind) not in ours)
        never = self.stranger.labels.never
        return [c for each in others for c in unlisted.containers_in(each, self.catalog, never)]

    @cached_property
    def containers(self) -> list[Container]:
        """Every container that may call a server, whatever makes its pod."""
        models = self.models.values()
        written = (c for c in self.catalog.containers if not any(m.is_inert(c) for m in models))
        return [*written, *self._operated(), *self.unlisted_containers]

    def _operated(self) -> Iterator[Container]:
        """Yield operators' containers. Their pods lack the labels of other workloads' pods."""
        for model in self.models.values():
            others = (each.own_labels for each in self.models.values() if each is not model)
            never = tuple(label for labels in others for label in labels)
            for each in model.containers(self.catalog):
                labels = each.peer.labels._replace(never=each.peer.labels.never + never)
                each.peer = replace(each.peer, labels=labels)
                yield each

    def of(self, resource: Resource) -> list[Endpoint]:
        """Return the endpoints that a resource's workload declared for it."""
        return self._declared.get(resource, [])

    def service(self, host: str, namespace: str) -> Service | None:
        """Return the Service that a pod in `namespace` finds under any spelling of its name."""
        found = self._named(host, namespace)
        alias = found.at.resource["spec"]["externalName"].text if found else ""
        return self._named(alias, namespace) if alias else found

    def service_of(self, call: Call) -> Service | None:
        """Return the Service that a call names."""
        return self.service(call.host, self.catalog.index.namespace_of(call.client))

    def at(self, host: str, port: int | None, namespace: str) -> Endpoint | None:
        """Return the endpoint that a pod in `namespace` reaches at an address."""
        service = self.service(host, namespace)
        return service.dialled(port) if service else None

    @cached_property
    def databases(self) -> dict[Resource, list[Database]]:
        """Each workload's database connections, once however many containers make them."""
        found: dict[Resource, dict[object, Database]] = defaultdict(dict)
        for each in (e for model in self.models.values() for e in model.databases(self.catalog)):
            namespace = self.catalog.index.namespace_of(each.at.resource)
            services = [self.service(host, namespace) for host in each.verdict.hosts]
            checked = against_servers(each, [e.behind if e else [] for e in services])
            found[each.at.resource].setdefault((each.holds, each.product, checked.verdict), checked)
        return {resource: list(each.values()) for resource, each in found.items()}

    def _named(self, host: str, namespace: str) -> Service | None:
        name, *rest = host.lower().removesuffix(".").split(".")
        if not name or rest[1:2] not in ([], ["svc"]):
            return None
        found = self.services.get((rest[0] if rest else namespace, name))
        # A Service with no namespace may land in any, but example.com is not its name.
        return found or (self.services.get(("", name)) if len(rest) != 1 else None)

    def _read(self, service: Resource) -> Service:
        """Read a Service, and add the endpoints that only this Service shows."""
        namespace, spec = self.catalog.index.namespace_of(service), service["spec"]
        selector = as_label_selector(spec["selector"])
        selected = self._by_labels.selected(namespace, selector) if spec["selector"].value else ()
        declared = [each for endpoints in selected for each in endpoints]
        pods, ports, found = self.catalog.selected(namespace, spec["selector"].mapping), [], []
        unmounted = unmounted_request(service, pods)
        for port in spec["ports"]:
            servers, dead_end = [each for each in declared if _leads_to(port, each)], None
            if not servers and port["protocol"].text in ("", "TCP"):
                if self._is_dead_end(port, declared, pods):
                    dead_end = port
                else:
                    servers = [e for pod in pods for e in self._behind(port, pod, unmounted)]
                    found += servers
            name, protocol = port.name, port["appProtocol"].text
            number, server = _number(port["port"].value), next(iter(servers), None)
            ports.append(Port(name, number, target_of(port), server, protocol, dead_end))
        self.endpoints += found
        is_headless = spec["clusterIP"].text == "None"
        behind = declared + found + [each for pod in pods for each in self._plain_in(pod)]
        return Service(spec["type"], service.name, service.labels, ports, behind, is_headless)

    def _is_dead_end(self, port: Node, declared: list[Endpoint], pods: list[Pod]) -> bool:
        """Say whether no pod listens where a port leads, as when TLS has moved a server."""
        if declared:
            return (
                type(target_of(port)) is int
                and not pods
                and all(
                    self.models[each.model].lists_all_ports and not each.is_guess
                    for each in declared
                )
            )
        containers = [container for pod in pods for container in pod.containers]
        models = [self._running(pod.template.resource) for pod in pods]
        return (
            bool(pods)
            and all(model and model.lists_all_ports for model in models)
            and all(
                each["ports"].value and not _declares(each, target_of(port)) for each in containers
            )
        )

    def _complete_dead_ends(self) -> None:
        """Tell each Service with a dead port what its pods serve, now that all are read."""
        by_workload: dict[Resource, list[Endpoint]] = defaultdict(list)
        for each in self.endpoints:
            by_workload[each.workload].append(each)
        for (namespace, _), service in self.services.items():
            if any(port.dead_end for port in service.ports):
                selector = service.at.resource["spec"]["selector"].mapping
                for pod in self.catalog.selected(namespace, selector):
                    service.behind.extend(by_workload[pod.template.resource])

    def _running(self, resource: Resource) -> WorkloadModel | None:
        return next((each for each in self.models.values() if each.runs_in(resource)), None)

    def _plain_in(self, pod: Pod) -> list[Endpoint]:
        return self._plain.get((pod.template.resource, pod.template.path), [])

    def _behind(self, port: Node, pod: Pod, unmounted: Node | None) -> Iterator[Endpoint]:
        """Yield the endpoint that a Service's port leads to in one of its pods."""
        resource, target = pod.template.resource, target_of(port)
        if plain := next((each for each in self._plain_in(pod) if _leads_to(port, each)), None):
            number, name = _number(port["port"].value), port.resource.name
            yield plain._replace(port=number, service=name, unmounted=unmounted)
            return
        containers = self.catalog.containers_of(pod.template, init=False)
        declaring = [each for each in containers if _declares(each.node, target)]
        # A workload that declares endpoints has spoken for its main container.
        if not containers or (self.of(resource) and declaring[:1] in ([], containers[:1])):
            return
        container, peer = (declaring or containers)[0], peer_of(pod, self.catalog.index)
        how = security_of(port, declaring or containers)
        found = Endpoint(
            resource,
            "metrics" if port.name == "metrics" else container.name,
            _number(port["port"].value),
            how.security,
            how.certificate,
            port.resource.name,
            pods=(peer,),
            target_port=_number(target) or _number(peer.port_named(str(target))),
            is_guess=how.is_guess,
            role=CommonRole.METRICS if port.name == "metrics" else CommonRole.OTHER,
        )
        if how.security == Security.PLAINTEXT:
            is_keyless = has_no_key(port, containers, was_offered=bool(unmounted))
            found = found._replace(has_no_key=is_keyless)
        found = found._replace(unmounted=unmounted)
        model = self._running(resource)
        yield model.describe(found._replace(model=model.name), container) if model else found


def _leads_to(port: Node, endpoint: Endpoint) -> bool:
    target = target_of(port)
    return endpoint.target_port == (_number(target) or endpoint.pods[0].port_named(str(target)))


def _declares(container: Node, target: object) -> bool:
    ports = container["ports"]
    return any(target in (port["containerPort"].value, port["name"].value) for port in ports)


def _number(value: object) -> int | None:
    return value if type(value) is int else None
