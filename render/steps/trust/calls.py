"""The annotation `calls`: find each Service that it names, and label the caller's pods."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from functools import partial
from typing import NamedTuple

from render import annotations, codes
from render.connections.called import ServiceName, called_services
from render.context import Context
from render.issuers.base import CERT_MANAGER, SERVING_CERT_SECRET, Anchor
from render.manifests.index import Index
from render.manifests.resource import Json, Resource
from render.problems import failure, nearest
from render.steps.webhooks.serving import ServingCertificates
from render.used import UsedApp, find_used
from render.workloads.callers import CallableService, Caller, UsersSecret
from render.workloads.registry import Workloads

_MAX_SUGGESTIONS = 3  # each one compares a name with every Service


class Called(NamedTuple):
    """What `calls` gives one workload's pods."""

    anchors: list[Anchor]
    labels: Json


def resolve_calls(
    plans: Mapping[Resource, object], workloads: Workloads, ctx: Context
) -> dict[Resource, Called]:
    """Have the CAs of the called Services appear beside each caller. `plans` are this app's."""
    if not (requests := list(ctx.requests(annotations.CALLS))):
        return {}
    directory, found = _Directory(plans, workloads, ctx), {}
    for resource, request in requests:
        with ctx.problems.collect():
            caller = Caller(ctx.managed.take_ownership(resource), request, ctx)
            services, anchors = called_services(request, caller.owner.namespace), []
            for service in services:
                with ctx.problems.collect():
                    anchors += directory.anchors(service, caller)
            found[resource] = Called(anchors, {each.label: "true" for each in services})
    return found


class _Directory:
    """The Services with a certificate that we know of, in this app and in those that it uses."""

    def __init__(
        self, plans: Mapping[Resource, object], workloads: Workloads, ctx: Context
    ) -> None:
        self._ctx, self._suggestions = ctx, 0
        self._services: dict[ServiceName, tuple[CallableService, UsedApp | None]] = {}
        self._serving: dict[UsedApp | None, ServingCertificates] = {}
        for app in (*ctx.used, None):  # this app's own come last, and win
            index, own_plans = (app.index, app.plans) if app else (ctx.index, plans)
            offered = [e for each in workloads for e in each.callable_services(index, own_plans)]
            serving = self._serving[app] = ServingCertificates(replace(ctx, index=index))
            for each in (*offered, *_with_serving_cert(index, serving)):
                self._services[each.name] = each, app

    def anchors(self, name: ServiceName, caller: Caller) -> list[Anchor]:
        """Return the CAs that verify a Service, which are the issuer's if nothing shows it."""
        if name not in self._services:
            self._report_unknown(name, caller)
            return [caller.issuers_ca(name, self._app_with(name))]
        service, app = self._services[name]
        if app:  # raises if that app has errors about it, or if a second app has it too
            spec, at = service.resource, caller.request
            find_used(self._ctx.used, at, spec.group, [spec.kind], name.namespace, spec.name)
        if isinstance(service.ca, UsersSecret):
            return [self._users_ca(name, service.ca, caller, app)]
        return service.ca(caller, app)

    def _users_ca(
        self, name: ServiceName, secret: UsersSecret, caller: Caller, app: UsedApp | None
    ) -> Anchor:
        """Return the CA of a user's certificate, and never one that its next renewal outdates."""
        maker = self._serving[app].users_own(name.namespace, secret.name)
        if not (maker and maker.is_a(CERT_MANAGER, "Certificate")):
            return caller.users_ca(name, app, *secret)
        ours = (app or self._ctx).settings.issuer.issuer_ref
        if ours and _issuer_id(ours) == _issuer_id(maker["spec"]["issuerRef"].mapping):
            return caller.issuers_ca(name, app)
        return caller.users_ca(name, app, secret.name, "ca.crt")

    def _app_with(self, name: ServiceName) -> UsedApp | None:
        return next((app for app in self._ctx.used if app.index.find("", "Service", *name)), None)

    def _report_unknown(self, name: ServiceName, caller: Caller) -> None:
        ctx, at, app = self._ctx, caller.request, self._app_with(name)
        if service := (app or ctx).index.find("", "Service", *name):
            asks_service_ca = service.annotation(SERVING_CERT_SECRET)
            is_served = asks_service_ca and (app or ctx).issuer.uses_service_ca
            if not (is_served or annotations.is_ours(service) or (app or ctx).settings.adopt):
                message = f"{name} has no certificate from tls-render, whose CA this pod gets"
                remedy = f"Annotate that Service {annotations.SERVING_CERT}, or remove it here."
                if annotations.is_skipped(service):
                    remedy = f"Remove that Service's {annotations.SKIP}, or remove its name here."
                elif service["spec"]["externalName"]:
                    remedy = "Name the Service that it leads to, and call that by its own name."
                ctx.problems.add(codes.NO_EFFECT, at, message, remedy)
            return
        for app in ctx.used:
            # An operator's Services are named after their resource, which may be what is broken.
            errors = [e for e in app.errors if not e.at.resource or e.at.resource.name in name.name]
            if errors:
                message = f"needs the app in {app.at.text}, which does not render"
                ctx.problems.extend(errors)
                raise failure(codes.USED_APP_FAILS, at, message, "Fix that app first.")
        message = f"Service {name} is not in the input, so it must use this app's issuer"
        meant = self._meant(name, caller.owner.namespace)
        remedy = f"Did you mean {meant}?" if meant else "List the folder of its app in spec.uses."
        ctx.problems.add(codes.NOT_IN_INPUT, at, message, remedy)

    def _meant(self, name: ServiceName, namespace: str) -> str | None:
        """Suggest what a workload in `namespace` could write in place of an unknown name."""
        self._suggestions += 1
        if self._suggestions > _MAX_SUGGESTIONS:
            return None
        known = {
            each.name.written_in(namespace): (each.name.namespace, each.resource.name)
            for each, _ in self._services.values()
            if each.is_usable
        }
        # The client annotations take a resource's name, and this one takes its Service's.
        of_resource = " or ".join(sorted(text for text, owner in known.items() if owner == name))
        return of_resource or nearest(name.written_in(namespace), known)


def _with_serving_cert(index: Index, serving: ServingCertificates) -> Iterator[CallableService]:
    for service in index.of_kind("", "Service"):
        secret = service.annotation(annotations.SERVING_CERT).text
        if secret and not annotations.is_skipped(service):
            name = ServiceName(index.namespace_of(service), service.name)
            if serving.users_own(name.namespace, secret):
                yield CallableService(name, service, UsersSecret(secret, "tls.crt"))
            else:
                yield CallableService(name, service, partial(_issuers_ca, name))


def _issuers_ca(name: ServiceName, caller: Caller, app: UsedApp | None) -> list[Anchor]:
    return [caller.issuers_ca(name, app)]


def _issuer_id(reference: Json) -> Json:
    """Return an issuerRef with cert-manager's defaults filled in."""
    return {"group": CERT_MANAGER, "kind": "Issuer"} | reference
