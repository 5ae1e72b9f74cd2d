"""Serving certificates for Services, from the chosen issuer unless the user brings one."""

import json
from collections import defaultdict
from collections.abc import Iterable
from functools import cached_property
from typing import NamedTuple, TypeVar

from render import annotations, codes
from render.context import Context
from render.issuers import expiry
from render.issuers.base import CERT_MANAGER, SERVING_CERT_SECRET, Request, service_names
from render.managed import Owner, wave_of
from render.manifests import pods
from render.manifests.resource import Node, Resource
from render.manifests.shapes import NAME, require
from render.problems import failure
from render.steps.webhooks.readers import (
    SecretKey,
    keeps_running,
    rolls,
    secret_readers,
    stamp_revision,
)

_Item = TypeVar("_Item")

# Objects from which a controller makes a Secret, and where they name it if not by their own name.
_SECRET_MAKERS = {
    (CERT_MANAGER, "Certificate"): ("spec", "secretName"),
    ("bitnami.com", "SealedSecret"): ("metadata", "name"),
    ("external-secrets.io", "ExternalSecret"): ("spec", "target", "name"),
}


class PendingCertificate(NamedTuple):
    owner: Owner
    request: Request
    service: Resource | None


def service_dns_names(service: Resource, ctx: Context) -> tuple[str, ...]:
    """Return the names that a certificate for this Service needs."""
    names = service_names(
        service.name, ctx.index.namespace_of(service), ctx.settings.cluster_domain
    )
    is_headless = service["spec"]["clusterIP"].text == "None"  # its pods have names of their own
    return names + tuple(f"*.{name}" for name in names[2:] if is_headless)


class ServingCertificates:
    """The requests for serving certificates. They are collected first, as some share a Secret."""

    def __init__(self, ctx: Context) -> None:
        self._ctx = ctx
        self._asks: dict[SecretKey, list[PendingCertificate]] = defaultdict(list)
        self._secret_by_name: dict[tuple[str, str], str] = {}

    def ask(self, service: Resource, secret: Node) -> None:
        """Note a Service's request for a certificate in `secret`."""
        require(NAME, secret)
        owner = self._ctx.managed.take_ownership(service)
        names = service_dns_names(service, self._ctx)
        if self._ctx.issuer.signs_any_name:
            names += tuple(self._ctx.passthrough_hosts(owner.namespace, [service.name]))
        self.add(PendingCertificate(owner, Request(secret.text, names), service))

    def add(self, ask: PendingCertificate) -> None:
        """Note any request. Nothing is issued before `issue`."""
        namespace, secret = ask.owner.namespace, ask.request.secret
        self._asks[namespace, secret].append(ask)
        for name in ask.request.dns_names:
            self._secret_by_name.setdefault((namespace, name), secret)

    def users_own(self, namespace: str, secret: str) -> Resource | None:
        """Return the user's Secret of that name, or the object from which the cluster makes it."""
        found = self._ctx.index.find_generated("Secret", namespace, secret)
        found = self._makers.get((namespace, secret), found)
        return found if found and not annotations.is_ours(found) else None

    def is_made(self, namespace: str, secret: str) -> bool:
        """Return whether anything in the input makes this Secret."""
        key = namespace, secret
        found = self._ctx.index.find("", "Secret", *key) or self.users_own(*key)
        return bool(found) or key in self._asks or key in self._makers

    def has_name(self, namespace: str, host: str) -> bool:
        """Return whether a certificate that was asked for names this host."""
        names = (host, f"*.{host.partition('.')[2]}")
        return any((namespace, name) in self._secret_by_name for name in names)

    def is_asked_for(self, namespace: str, secret: str) -> bool:
        """Return whether a request names this Secret."""
        return (namespace, secret) in self._asks

    def issues_for(self, namespace: str, name: str) -> bool:
        """Return whether this render gives the Service a certificate from the chosen issuer."""
        key = namespace, self.secret_of(namespace, name)
        return self.is_asked_for(*key) and not self.users_own(*key)

    def secret_of(self, namespace: str, name: str) -> str:
        """Return the Secret that a Service serves, if the input says."""
        service = self._ctx.index.find("", "Service", namespace, name)
        keys = [annotations.SERVING_CERT]
        if self._ctx.issuer.uses_service_ca:
            keys.append(SERVING_CERT_SECRET)
        annotated = [service.annotation(key).text for key in keys if service]
        by_name = self._secret_by_name.get((namespace, f"{name}.{namespace}.svc"), "")
        return next(filter(None, annotated), by_name)

    def issue(self) -> None:
        """Issue one certificate for each Secret, with all the names asked of it."""
        if not self._asks:
            return
        readers, revisions = secret_readers(self._ctx.index), {}
        for key, asks in sorted(self._asks.items()):
            with self._ctx.problems.collect():
                if own := self.users_own(*key):
                    secret = own.name if own.kind == "Secret" else key[1]
                    revisions[key[0], secret] = _revision_of(own, asks[0].owner)
                    self._check_own(own, secret, readers[key[0], secret])
                else:
                    asks.sort(key=lambda ask: str(ask.owner))
                    revisions[key] = self._issue(asks, readers[key])
        for key, revision in sorted(revisions.items()):
            for template in readers[key]:
                with self._ctx.problems.collect():
                    stamp_revision(template, revision, self._ctx.managed)

    @cached_property
    def _makers(self) -> dict[SecretKey, Resource]:
        """The objects that make Secrets. Read this only after adoption has removed its own."""
        return {
            (self._ctx.index.namespace_of(each), each.at(path).text or each.name): each
            for kind, path in _SECRET_MAKERS.items()
            for each in self._ctx.index.of_kind(*kind)
        }

    def _check_own(self, own: Resource, secret: str, readers: list[Node]) -> None:
        today, problems = self._ctx.today, self._ctx.problems
        if own.kind == "Secret":
            expiry.check_own(own.file("tls.crt"), "its tls.crt", today, own, problems)
            readers = [each for each in readers if not rolls(each.resource)]
        self._note_no_restart(secret, readers)

    def _note_no_restart(self, secret: str, readers: list[Node]) -> None:
        """Note each reader that a renewal won't restart. Many watch their files, so don't warn."""
        for reader in filter(keeps_running, (each.resource for each in readers)):
            message = f"does not restart when the certificate in Secret {secret} is renewed"
            remedy = "Its server must reload it, or it will serve an expired one."
            self._ctx.problems.add(
                codes.OUTLIVES_CERTIFICATE, reader, message, remedy, severity="note"
            )

    def _issue(self, asks: list[PendingCertificate], readers: list[Node]) -> str:
        owner, request, _ = asks[0]
        services = _each_once([ask.service] for ask in asks if ask.service)
        if not self._ctx.issuer.signs_any_name:
            self._check_for_service_ca(request.secret, services, readers)
        _refuse_other_identity(asks)
        self._note_no_restart(request.secret, [e for e in readers if not rolls(e.resource)])
        # Argo CD waits for a wave's pods, so their Secret must not come in a later one.
        waves = [ask.owner.wave for ask in asks] + [wave_of(each.resource) for each in readers]
        served = self._ctx.issuer.serve(
            owner._replace(wave=min(waves)),
            request._replace(
                dns_names=_each_once(ask.request.dns_names for ask in asks),
                addresses=_each_once(ask.request.addresses for ask in asks),
                usages=_each_once(ask.request.usages for ask in asks),
                needs_restart=any(rolls(each.resource) for each in readers),
            ),
        )
        for service in services:
            if served.service_annotations:
                self._ctx.managed.take_ownership(service)
                metadata, problems = service["metadata"], self._ctx.problems
                pods.add_entries(metadata, "annotations", served.service_annotations, problems)
            elif (other := service.annotation(SERVING_CERT_SECRET)).text == request.secret:
                raise failure(
                    codes.CONFLICTING_SETTINGS,
                    other,
                    "asks service-ca for the same Secret",
                    "Remove one request.",
                )
        return served.revision

    def _check_for_service_ca(
        self, secret: str, services: tuple[Resource, ...], readers: list[Node]
    ) -> None:
        if len(services) > 1:
            message = f"shares the Secret {secret} with {services[0]}"
            raise failure(
                codes.CONFLICTING_SETTINGS,
                services[1],
                message,
                "service-ca signs for one Service: use two Secrets.",
            )
        for volume in (volume for template in readers for volume in template["spec"]["volumes"]):
            for kind, name, source in pods.volume_sources(volume):
                wants_ca = any(item["key"].text == "ca.crt" for item in source["items"])
                if (kind, name) == ("Secret", secret) and wants_ca and not source["optional"].value:
                    message = (
                        "names ca.crt, which service-ca leaves out, so the pod would not start"
                    )
                    raise failure(
                        codes.MISSING_KEY,
                        source["items"],
                        message,
                        "Remove it, or use the local issuer.",
                    )


def _refuse_other_identity(asks: list[PendingCertificate]) -> None:
    """Refuse Certificates that share a Secret but not a subject, since their usages add up."""
    (first_owner, first, _), *others = asks
    for owner, request, _ in others:
        same = request.key_type == first.key_type and request.subject == first.subject
        if owner.kind == "Certificate" and not same:
            message = f"shares its Secret with {first_owner}, which asks for another key or subject"
            raise failure(codes.CLASH, owner.at, message, "Use two Secrets.")


def _each_once(groups: Iterable[Iterable[_Item]]) -> tuple[_Item, ...]:
    return tuple(dict.fromkeys(item for group in groups for item in group))


def _revision_of(own: Resource, owner: Owner) -> str:
    if own.kind != "Secret":
        return annotations.digest(json.dumps(own["spec"].value, sort_keys=True))
    files = own.files()
    for key in ("tls.crt", "tls.key"):
        if not files.get(key, b"").strip():
            remedy = "Add it, or remove the Secret to have one issued."
            raise failure(
                codes.MISSING_KEY, owner.at, f"{own} is in the input, but has no {key}", remedy
            )
    return annotations.digest(files["tls.crt"].hex())
