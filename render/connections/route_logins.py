"""Whether a route asks its own callers to log in: yes, no, or None if something may stop them."""

import re
from collections import defaultdict
from collections.abc import Iterable

from render.connections.labels import Answer, any_of
from render.manifests.index import Index
from render.manifests.resource import Node, Resource
from render.manifests.routes import annotation_lines

TRAEFIK_GROUPS = ("traefik.io", "traefik.containo.us")
_ASKS = re.compile(
    r"/auth-(?:url|type|tls-secret)=(?!none)|/jwt-validation=|/mutual-authentication=[^/]*verify"
)
_MAY_ASK = re.compile(r"list-source-range=|/inbound-cidrs=|-snippet=[^/]*auth|/backend-config=")
_LOGIN_WORD = re.compile(r"auth|jwt|oidc|openid|sso", re.IGNORECASE)
_LIMITING_WORD = re.compile(r"chain|plugin|ip-?(?:allow|white|restrict)", re.IGNORECASE)
_POLICY_LOGINS = ("apiKeyAuth", "basicAuth", "extAuth", "jwt", "oidc")  # Envoy Gateway's
_MIDDLEWARES = "traefik.ingress.kubernetes.io/router.middlewares"


class RouteLogins:
    """The middlewares, plugins and policies of an index that may put a login on a route."""

    def __init__(self, index: Index) -> None:
        self._namespace_of = namespace_of = index.namespace_of
        # What each does, by the name that a route gives it.
        self._middlewares = {
            f"{namespace_of(each)}-{each.name}@kubernetescrd": " ".join(each["spec"].mapping)
            for group in TRAEFIK_GROUPS
            for each in index.of_kind(group, "Middleware")
        }
        self._plugins = {
            (namespace_of(each), each.name): each["plugin"].text
            for each in index.of_kind("configuration.konghq.com", "KongPlugin")
        }
        self._attached: dict[tuple[str, str, str], list[Answer]] = defaultdict(list)
        for policy in (e for e in index if re.fullmatch(r"(?:Auth\w*|Security)Policy", e.kind)):
            spec = policy["spec"]
            asks = any(spec[key] for key in _POLICY_LOGINS) or None
            for target in (*spec["targetRefs"], spec["targetRef"]):
                self._attached[namespace_of(policy), target["kind"].text, target.name].append(asks)
        # Istio's policies choose gateways and servers by label too.
        self.of_mesh: Answer = (
            None if index.of_kind("security.istio.io", "AuthorizationPolicy") else False
        )

    def of_annotations(self, route: Resource, service: Resource) -> Answer:
        """Read the annotations of a route and of its Service, where some controllers also look."""
        answers: list[Answer] = []
        for holder in (route, service):
            lines, namespace = annotation_lines(holder), self._namespace_of(holder)
            answers += (bool(_ASKS.search(lines)), None if _MAY_ASK.search(lines) else False)
            for name in _listed(holder.annotation("konghq.com/plugins")):
                answers.append(_is_login(name, self._plugins.get((namespace, name))))
        names = _listed(route.annotation(_MIDDLEWARES))
        return any_of([*answers, *(_is_login(e, self._middlewares.get(e)) for e in names)])

    def of_middlewares(self, references: Iterable[Node]) -> Answer:
        """Read the `middlewares` of a rule of Traefik's IngressRoute."""
        answers = []
        for each in references:
            namespace = each["namespace"].text or self._namespace_of(each.resource)
            found = self._middlewares.get(f"{namespace}-{each.name}@kubernetescrd")
            answers.append(_is_login(each.name, found))
        return any_of(answers)

    def of_gateway_route(self, backend: Node, service: Resource) -> Answer:
        """Read the filters of a backend's rule, and the policies on its route and Gateways."""
        route = backend.resource
        namespace, rule = self._namespace_of(route), route.at(backend.path[:3])
        filters = {each["type"].text for each in (*rule["filters"], *backend["filters"])}
        answers = [self.of_annotations(route, service), self.of_mesh, "ExternalAuth" in filters]
        answers.append(None if "ExtensionRef" in filters else False)
        answers += self._attached.get((namespace, route.kind, route.name), ())
        for parent in route["spec"]["parentRefs"]:
            key = parent["namespace"].text or namespace, "Gateway", parent.name
            answers += self._attached.get(key, ())
        return any_of(answers)


def _listed(annotation: Node) -> list[str]:
    return annotation.text.replace(",", " ").split()


def _is_login(name: str, kind: str | None) -> Answer:
    """Judge a middleware or a plugin by its kind, or by its name if the input lacks it."""
    if _LOGIN_WORD.search(name if kind is None else kind):
        return True
    return None if kind is None or _LIMITING_WORD.search(kind) else False
