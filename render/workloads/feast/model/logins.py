"""What Feast's servers ask of their callers, and what that is worth."""

from render.config.settings import Settings
from render.connections.labels import Labels
from render.connections.model import Call, CommonRole, Endpoint, Login, Role
from render.manifests.resource import Json, Node
from render.workloads.feast.spec.names import SERVERS_WITHOUT_AUTH

BY_TYPE = {"no_auth": Login.NONE, "kubernetes": Login.UNVERIFIED, "oidc": Login.OIDC}
_NOTES = {
    Login.NONE: "asks for no login",
    Login.UNVERIFIED: "its Kubernetes auth does not keep strangers out",
}
_ROUTER = Labels({"ingresscontroller.operator.openshift.io/deployment-ingresscontroller": None})
_ROUTERS_NAMESPACE = Labels(
    {
        "kubernetes.io/metadata.name": "openshift-ingress",
        "network.openshift.io/policy-group": "ingress",
        "policy-group.network.openshift.io/ingress": "",
    }
)


class FeastRole(Role):
    """Feast's servers. Each value is the name that the operator gives to its Service."""

    REGISTRY = "registry"
    REGISTRY_REST = "registry-rest"
    ONLINE = "online"
    OFFLINE = "offline"
    UI = "ui"
    LINEAGE = "lineage"

    @property
    def is_grpc(self) -> bool:
        """Whether the server speaks gRPC. The offline server's Arrow Flight is gRPC too."""
        return self in (FeastRole.REGISTRY, FeastRole.OFFLINE)


_WITHOUT_AUTH = (*map(FeastRole, SERVERS_WITHOUT_AUTH), CommonRole.METRICS)


def of_config(config: Json) -> Login:
    """Return the login that a feature_store.yaml makes a server ask for, or a client show."""
    auth = config.get("auth")
    kind = auth.get("type", "no_auth") if type(auth) is dict else "no_auth"
    return BY_TYPE.get(str(kind), Login.UNKNOWN) if config else Login.UNKNOWN


def with_login(endpoint: Endpoint, login: Login) -> Endpoint:
    """Give an endpoint its store's login, unless that server checks none."""
    if endpoint.role in _WITHOUT_AUTH:
        note = _NOTES[Login.NONE] if endpoint.role is FeastRole.UI else ""
        return endpoint._replace(login=Login.NONE, note=note)
    return endpoint._replace(login=login, note=_NOTES.get(login, ""))


def with_client_login(call: Call, login: Login) -> Call:
    """Mark a call that lacks the token which its server asks for."""
    is_asked = call.server and call.server.login in (Login.UNVERIFIED, Login.OIDC)
    return call._replace(lacks=Login.TOKEN) if is_asked and login == Login.NONE else call


def router_reaches_ui(settings: Settings) -> bool:
    """Say whether a store's policy may let OpenShift's router through to the UI."""
    return settings.openshift and bool(edits_that_close_ui(settings))


def edits_that_close_ui(settings: Settings) -> list[str]:
    """Name the edits of the config that it takes to keep OpenShift's router from the UI."""
    peers, feast = settings.at["feast"]["peers"], settings.feast
    edits = {
        "remove feast.uiRoute": feast.ui_route,
        "remove feast.networkPolicy: false": not feast.network_policy,
        "narrow feast.peers to leave the router out": any(map(_may_be_router, peers)),
    }
    return [edit for edit, is_needed in edits.items() if is_needed]


def _may_be_router(peer: Node) -> bool:
    if peer["ipBlock"] or not peer["namespaceSelector"]:
        return bool(peer["ipBlock"])  # a router on its node's network has that node's address
    answers = (
        _ROUTERS_NAMESPACE.match(peer["namespaceSelector"]),
        _ROUTER.match(peer["podSelector"]),
    )
    return False not in answers
