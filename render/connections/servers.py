"""Every endpoint, and the Services that lead to each."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from functools import cached_property

from render.connections import nested
from render.connections.catalog import Catalog
from render.connections.discovery import serving, target_of
from render.connections.labels import LabelIndex, as_label_selector
from render.connections.model import Call, Endpoint
from render.connections.mounts import containers_of
from render.connections.participant import Participant
from render.connections.policies import Peer, peer_of, unseen_pod
from render.connections.services import Port, Service
from render.manifests.pods import Pod
from render.manifests.resource import Node, Resource


class Servers:
    """The endpoints that workloads declare, and those that are found behind Services."""

    def __init__(self, catalog: Catalog, participants: Iterable[Participant]) -> None:
        self.catalog, index = catalog, catalog.index
        self.participants = {each.name: each for each in participants}
        own_labels = (label for each in self.participants.values() for label in each.own_labels)
        self.stranger = unseen_pod(tuple(own_labels))  # a router or a scraper
        self.services: dict[tuple[str, str], Service] = {}  # by namespace and name
        self._declared: dict[Resource, list[Endpoint]] = defaultdict(list)
        for name, part in self.participants.items():
            for each in part.endpoints(catalog):
                self._declared[each.workload].append(each._replace(participant=name))
        for resource, declared in self._declared.items():
            for service in self.participants[declared[0].participant].services(declared):
                self.services[index.namespace_of(resource), service.name] = service
        self.endpoints: list[Endpoint] = []
        for resource in index.of_kind("", "Service"):
            self.services[index.namespace_of(resource), resource.name] = self._read(resource)
        self._complete_dead_ends()
        self.endpoints += (each for declared in self._declared.values() for each in declared)
        self.endpoints += nested.endpoints(index, self.participants.values())

    @cached_property
    def _by_labels(self) -> LabelIndex[list[Endpoint]]:
        """The declared endpoints of each pod."""
        by_pod: dict[Peer, list[Endpoint]] = defaultdict(list)
        for each in (each for declared in self._declared.values() for each in declared):
            for pod in each.pods:
                by_pod[pod].append(each._replace(pods=(pod,)))
        return LabelIndex((p.namespace or "", p.labels.known, by_pod[p]) for p in by_pod)

    def of(self, resource: Resource) -> list[Endpoint]:
        """Those that its workload declared for a resource."""
        return self._declared.get(resource, [])

    def service(self, host: str, namespace: str) -> Service | None:
        """The Service that a pod in `namespace` finds under any spelling of its name."""
        found = self._named(host, namespace)
        alias = found.at.resource["spec"]["externalName"].text if found else ""
        return self._named(alias, namespace) if alias else found

    def service_of(self, call: Call) -> Service | None:
        """The one that a call names."""
        return self.service(call.host, self.catalog.index.namespace_of(call.client))

    def at(self, host: str, port: int | None, namespace: str) -> Endpoint | None:
        """What a pod in `namespace` reaches at an address."""
        service = self.service(host, namespace)
        return service.dialled(port) if service else None

    def _named(self, host: str, namespace: str) -> Service | None:
        name, *rest = host.lower().removesuffix(".").split(".")
        if not name or rest[1:2] not in ([], ["svc"]):
            return None
        found = self.services.get((rest[0] if rest else namespace, name))
        # A Service with no namespace may land in any, but example.com is not its name.
        return found or (self.services.get(("", name)) if len(rest) != 1 else None)

    def _read(self, service: Resource) -> Service:
        """Also adds the endpoints that only this Service shows."""
        namespace, spec = self.catalog.index.namespace_of(service), service["spec"]
        selector = as_label_selector(spec["selector"])
        selected = self._by_labels.selected(namespace, selector) if spec["selector"].value else ()
        declared = [each for endpoints in selected for each in endpoints]
        pods, ports, found = self.catalog.selected(namespace, spec["selector"].mapping), [], []
        for port in spec["ports"]:
            servers, dead_end = [each for each in declared if _leads_to(port, each)], None
            if not servers and port["protocol"].text in ("", "TCP"):
                if self._is_dead_end(port, declared, pods):
                    dead_end = port
                else:
                    found += (servers := [e for pod in pods for e in self._behind(port, pod)])
            name, protocol = port.name, port["appProtocol"].text
            number, server = _number(port["port"].value), next(iter(servers), None)
            ports.append(Port(name, number, target_of(port), server, protocol, dead_end))
        self.endpoints += found
        is_headless = spec["clusterIP"].text == "None"
        behind = declared + found
        return Service(spec["type"], service.name, service.labels, ports, behind, is_headless)

    def _is_dead_end(self, port: Node, declared: list[Endpoint], pods: list[Pod]) -> bool:
        """As when TLS has moved a server to another port."""
        if declared:
            return (
                type(target_of(port)) is int
                and not pods
                and all(
                    self.participants[each.participant].lists_all_ports and not each.is_guess
                    for each in declared
                )
            )
        containers = [container for pod in pods for container in pod.containers]
        parts = [self._running(pod.template.resource) for pod in pods]
        return (
            bool(pods)
            and all(part and part.lists_all_ports for part in parts)
            and all(
                each["ports"].value and not _declares(each, target_of(port)) for each in containers
            )
        )

    def _complete_dead_ends(self) -> None:
        """What their pods do serve is known only once every Service is read."""
        by_workload: dict[Resource, list[Endpoint]] = defaultdict(list)
        for each in self.endpoints:
            by_workload[each.workload].append(each)
        for (namespace, _), service in self.services.items():
            if any(port.dead_end for port in service.ports):
                selector = service.at.resource["spec"]["selector"].mapping
                for pod in self.catalog.selected(namespace, selector):
                    service.behind.extend(by_workload[pod.template.resource])

    def _running(self, resource: Resource) -> Participant | None:
        return next((each for each in self.participants.values() if each.runs_in(resource)), None)

    def _behind(self, port: Node, pod: Pod) -> Iterator[Endpoint]:
        resource, target = pod.template.resource, target_of(port)
        containers = containers_of(pod.template, self.catalog, init=False)
        declaring = [each for each in containers if _declares(each.node, target)]
        # A workload that declares endpoints has spoken for its main container.
        if not containers or (self.of(resource) and declaring[:1] in ([], containers[:1])):
            return
        container, peer = (declaring or containers)[0], peer_of(pod, self.catalog.index)
        how = serving(port, declaring or containers)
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
        )
        part = self._running(resource)
        yield part.describe(found._replace(participant=part.name), container) if part else found


def _leads_to(port: Node, endpoint: Endpoint) -> bool:
    target = target_of(port)
    return endpoint.target_port == (_number(target) or endpoint.pods[0].port_named(str(target)))


def _declares(container: Node, target: object) -> bool:
    ports = container["ports"]
    return any(target in (port["containerPort"].value, port["name"].value) for port in ports)


def _number(value: object) -> int | None:
    return value if type(value) is int else None
