"""A workload that is annotated `calls`, and how it gets a server's CA into its own namespace."""

import re
from collections.abc import Callable
from typing import NamedTuple

from render import annotations, codes
from render.connections.called import ServiceName
from render.context import Context
from render.issuers.base import Anchor
from render.managed import Owner
from render.manifests.resource import Node, Resource
from render.pki import chains, pem
from render.problems import failure
from render.used import UsedApp

CA_NAME = re.compile("-calls-[0-9a-f]{8}$")  # how the names end that `name_for` gives


class Caller:
    """The objects that we make for a caller are named after it, so that no two apps claim one."""

    def __init__(self, owner: Owner, request: Node, ctx: Context) -> None:
        self.owner, self.request, self.ctx = owner, request, ctx
        self._by_app: dict[UsedApp | None, Anchor] = {}

    def name_for(self, service: ServiceName) -> str:
        """Return the name of the object that holds this Service's CA."""
        return f"{self.owner.stem}-calls-{annotations.digest(*service)[:8]}"

    def issuers_ca(self, service: ServiceName, app: UsedApp | None) -> Anchor:
        """Return the CA of the issuer of a Service's app. All Services of that app share it.

        With no `app`, that is this app's issuer. Unless this app has the Service, the caller only
        borrows the issuer, and leaves objects such as a ClusterIssuer for the server's app.
        """
        issuer = self.ctx.issuer
        if app or not self.ctx.index.find("", "Service", *service):
            issuer = (app or self.ctx).issuer.lent_to(issuer, self.owner)
        if service.namespace != self.owner.namespace and not issuer.spans_namespaces():
            message = f"{service} has its CA from a namespaced issuerRef, which stays there"
            raise failure(codes.UNSUPPORTED_REQUEST, self.request, message, "Use a ClusterIssuer.")
        if app not in self._by_app:
            self._by_app[app] = issuer.anchor(self.owner, self.name_for(service))
        return self._by_app[app]

    def users_ca(self, service: ServiceName, app: UsedApp | None, secret: str, key: str) -> Anchor:
        """Return what verifies a certificate that the user brings, in `key` of a Secret.

        If the input shows it, the caller gets a copy. If not, only its own namespace can mount it.
        """
        holder = (app or self.ctx).index.find_generated("Secret", service.namespace, secret)
        files = [holder.file(each) for each in ("ca.crt", key)] if holder else []
        if certificates := next(filter(None, map(pem.certificates_in, files)), None):
            self._warn_if_rootless(service, secret, certificates)
            name, text = self.name_for(service), pem.to_pem(certificates)
            self.ctx.managed.emit(self.owner, "tls/ca-configmap", name=name, ca=text)
            return Anchor("ConfigMap", name, "ca.crt", annotations.digest(text))
        if service.namespace == self.owner.namespace:
            return Anchor("Secret", secret, key)
        message = f"{service} has its CA in Secret {secret}, which the input does not show"
        remedy = (
            "Let tls-render issue that certificate. Or put its CA in trust.sources, "
            f'and annotate this {annotations.TRUST}: "true" instead.'
        )
        raise failure(codes.NOT_IN_INPUT, self.request, message, remedy)

    def _warn_if_rootless(
        self, service: ServiceName, secret: str, chain: list[pem.Certificate]
    ) -> None:
        has_bundle = self.request.resource.annotation(annotations.TRUST).text == "true"
        if not has_bundle and not any(chains.signed(each, each) for each in chain):
            message = f"Secret {secret} of {service} lacks its root CA, which Python and Node need"
            remedy = "Put the root's certificate in that Secret, as ca.crt."
            self.ctx.problems.add(codes.UNTRUSTED_CA, self.request, message, remedy)


class UsersSecret(NamedTuple):
    """A Secret with a server's certificate that tls-render does not issue."""

    name: str
    key: str  # of the certificate


class CallableService(NamedTuple):
    """A Service that `calls` may name."""

    name: ServiceName
    resource: Resource  # of the user's: the Service itself, or the spec that it is made for
    # A function makes the CAs appear in the caller's namespace. Its app is the Service's, if that
    # is a used one.
    ca: Callable[[Caller, UsedApp | None], list[Anchor]] | UsersSecret
    is_usable: bool = True  # if not, `ca` only says why
