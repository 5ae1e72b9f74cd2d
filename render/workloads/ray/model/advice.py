"""What a caller that a Ray cluster refuses has to change."""

from render import annotations
from render.connections.called import how_to_call
from render.connections.catalog import Catalog, Relation
from render.connections.model import Call, Endpoint, Login, Via
from render.connections.policies import Network
from render.manifests.containers import Ref
from render.manifests.index import Index
from render.manifests.resource import Resource
from render.manifests.target import Target
from render.words import sentence
from render.workloads.ray.https_callers import job_service
from render.workloads.ray.model.calls import COMPONENT
from render.workloads.ray.model.endpoints import RayRole
from render.workloads.ray.spec import kinds
from render.workloads.ray.spec.auth import (
    METRICS_REMEDY,
)
from render.workloads.ray.spec.kinds import (
    has_https,
    insists_on_https,
)
from render.workloads.ray.spec.names import (
    has_known_serve_service,
    ray_names,
)
from render.workloads.ray.spec.rbac import takes_accounts
from render.workloads.ray.spec.sidecars import SERVE_TLS_PORT


def advice(call: Call, catalog: Catalog) -> str:
    """Say how a caller gets past the policy and the login that we gave a cluster."""
    server = call.server
    if call.via == Via.ADDRESS and call.advice:
        return call.advice
    is_closed = server and server.role is RayRole.DASHBOARD and has_https(server.workload)
    needs_token = is_closed and call.via in (Via.ADDRESS, Via.CONFIG)  # and not just another port
    if server and not server.is_encrypted and insists_on_https(server.workload) and not needs_token:
        return _instead_of_plaintext(call, server, catalog)
    if server and is_closed and call.via != Via.OPERATOR:
        return _instead_of_plain_dashboard(call, server, catalog)
    if server and not server.runs_code and call.lacks == Login.TOKEN:
        return METRICS_REMEDY
    if not server or not server.runs_code:
        return "Declare the port on the Ray container, which opens it."
    if call.via == Via.OPERATOR and not kinds.is_ray(call.client):
        if call.source and call.source.labels.known.get(COMPONENT) == "kuberay-operator":
            return f"Set ray.operatorNamespace: {call.source.namespace}"
        return f"Label its pods {COMPONENT}: kuberay-operator, or list them in ray.peers."
    if call.via == Via.OPERATOR:
        is_apart = catalog.relation(call.client, server.workload) is not Relation.SAME_APP
        return (
            "Render the two together, or list it in that cluster's ray.peers." if is_apart else ""
        )
    if call.is_public and call.lacks:
        return "Pass TLS through to the head, and use `tls-render client` for a certificate."
    if call.via == Via.ROUTE:
        if server.is_unlocked and not call.has_own_login:
            return (
                "Give the cluster a token or the route a login. Then list the router in ray.peers."
            )
        return "List the router in ray.peers."
    if call.via in (Via.SERVICE, Via.SCRAPE):
        return "List those who may run code in ray.peers."
    return _how_to_become_a_client(call, server.workload, catalog)


def _is_client_of(client: Resource, cluster: Resource) -> bool:
    target = Target.parse(client.annotation(annotations.RAY_CLIENT).text)
    return (target.namespace or client.namespace, target.name) == (cluster.namespace, cluster.name)


def _how_to_become_a_client(call: Call, cluster: Resource, catalog: Catalog) -> str:
    """Name the steps that make a caller a client, less those that it has taken or can't take."""
    caller, namespace = call.client, catalog.index.namespace_of(cluster)
    is_far = catalog.index.namespace_of(caller) != namespace
    is_listed = _is_among_peers(call, cluster, catalog)
    if kinds.is_ray(caller):  # it takes no annotation of a client
        steps = [] if is_listed else ["list it in ray.peers"]
        return sentence(steps + ["give it what `tls-render client` exports"] * bool(call.lacks))
    if caller.annotation(annotations.RAY_CLIENT) and not _is_client_of(caller, cluster):
        return "It is a client of another cluster. Call this one from a workload of its own."
    steps = ["list it in that cluster's ray.peers"] if is_far and not is_listed else []
    if is_far and _has_ca_of_cert_manager(cluster, catalog):
        if call.lacks == Login.CERTIFICATE:
            return (
                "ray:// can't cross namespaces under cert-manager. Submit a job with "
                f"`ray job submit`, or move this workload to {namespace}."
            )
        if cluster.kind != "RayCluster":  # KubeRay takes ServiceAccounts' tokens for no other
            return f"Under cert-manager its token stays in {namespace}. Move this workload there."
        if not takes_accounts(cluster):
            steps.append("set the cluster's authOptions: {mode: token, enableK8sTokenAuth: true}")
    kind = "" if cluster.kind == "RayCluster" else f"{cluster.kind}/"
    request = f"{annotations.RAY_CLIENT}: {kind}{f'{namespace}/' * is_far}{cluster.name}"
    if annotations.is_skipped(caller):
        steps.append(f"replace its {annotations.SKIP} with {request}")
    elif not _is_client_of(caller, cluster):
        owner = annotations.owner_of(caller)  # what the user wrote, if we made the caller
        steps.append(f"annotate {f'{owner.kind} {owner.name}' if owner else 'it'} {request}")
    elif call.lacks and annotations.is_rendered(caller):
        steps.append(f"give it the cluster's {call.lacks} yourself, since its annotation could not")
    elif call.lacks:
        steps.append("render it together with that cluster")
    return sentence(steps).removesuffix(".")  # a full stop would pass for part of the annotation


def _is_among_peers(call: Call, cluster: Resource, catalog: Catalog) -> bool:
    """Say whether the head's policy names the caller. An audit has no config to ask."""
    namespace, name = catalog.index.namespace_of(cluster), ray_names(cluster).of("head")
    policy = catalog.find("networking.k8s.io", "NetworkPolicy", namespace, name)
    if not policy or not (source := call.source):
        return False
    own = catalog.index.find("", "Namespace", "", source.namespace or "")
    network = Network(Index(None, catalog.index.pods, [own] if own else []))
    rules = policy["spec"]["ingress"]
    return any(network.is_among(source, rule["from"], namespace) for rule in rules)


def _has_ca_of_cert_manager(cluster: Resource, catalog: Catalog) -> bool:
    ref = Ref(
        "Secret", catalog.index.namespace_of(cluster), ray_names(cluster).ca_secret, "tls.crt"
    )
    return catalog.read(ref).source == "cert-manager"


def _instead_of_plain_dashboard(call: Call, server: Endpoint, catalog: Catalog) -> str:
    """Advise a caller of the port that `ray.https: auto` closes. Its proxy admits no stranger."""
    resource, namespace = server.workload, catalog.index.namespace_of(server.workload)
    service = job_service(resource, catalog.index.namespace_of(call.client))
    address = f"https://{service}.{namespace}.svc"
    if call.via in (Via.ROUTE, Via.SERVICE, Via.SCRAPE, Via.CLUSTER_IP):
        caller = "router" if call.via == Via.ROUTE else "callers"
        return (
            f"ray.https closes it. Use port 443 of Service {service}, over TLS, with the {caller} "
            "in ray.peers. Or set ray.https: false."
        )
    if _is_client_of(call.client, resource):
        return (
            f"ray.https closes it. Call {address}, which Ray's commands do when given no address."
        )
    return f"Call {address} instead. {_how_to_become_a_client(call, resource, catalog)}"


def _instead_of_plaintext(call: Call, server: Endpoint, catalog: Catalog) -> str:
    resource = server.workload
    ours = job_service(resource, catalog.index.namespace_of(call.client))
    if server.role is RayRole.DASHBOARD and call.via != Via.OPERATOR:
        return f"ray.https closes it. Use port 443 of Service {ours}, over TLS."
    if server.role is RayRole.SERVE:
        service = server.service if has_known_serve_service(resource) else ours
        remedy = f"ray.https closes it. Use port {SERVE_TLS_PORT} of Service {service}, over TLS."
        annotate = how_to_call(call._replace(server=server._replace(service=service)))
        is_a_pod = call.via in (Via.ADDRESS, Via.CONFIG)
        return f"{remedy} {annotate}, which gives it the CA." if is_a_pod and annotate else remedy
    admit = f"ray.https closes it. Admit it to port {server.target_port} in a policy of your own."
    return f"{admit} {METRICS_REMEDY}" if call.lacks and not server.runs_code else admit
