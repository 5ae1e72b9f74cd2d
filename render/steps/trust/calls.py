"""The annotation `calls`: find each Service that it names, and label the caller's pods."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from functools import partial
from typing import NamedTuple

from render import annotations, codes
from render.connections.called import ServiceName, called_services
from render.context import Context
from render.issuers.base import CERT_MANAGER, SERVING_CERT_SECRET, Anchor
from render.manifests.resource import Json, Resource
from render.problems import failure, nearest
from render.steps.webhooks.serving import ServingCertificates
from render.used import UsedApp, find_used
from render.workloads.callers import CallableService, Caller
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
        for app in (*ctx.used, None):  # this app's own come last, and win
            index, own_plans = (app.index, app.plans) if app else (ctx.index, plans)
            offered = [e for each in workloads for e in each.callable_services(index, own_plans)]
            for each in (*offered, *_with_serving_cert(replace(ctx, index=index))):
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
        return service.anchors(caller, app)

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
                ctx.problems.add(codes.NO_EFFECT, at, message, remedy)
            return
        for app in ctx.used:
            # An operator's Services are named after their resource, which may be what is broken.
            errors = [e for e in app.errors if not e.at.resource or e.at.resource.name in name.name]
            if errors:
                message = f"needs the app in {app.at.text}, which does not render"
                ctx.problems.extend(errors)
                raise failure(codes.USED_APP_FAILS, at, message, "Fix that app first.")
        namespace, meant = caller.owner.namespace, None
        if (tried := self._suggestions) < _MAX_SUGGESTIONS:
            self._suggestions = tried + 1
            known = (each.written_in(namespace) for each in self._services)
            meant = nearest(name.written_in(namespace), known)
        message = f"Service {name} is not in the input, so it must use this app's issuer"
        remedy = f"Did you mean {meant}?" if meant else "List the folder of its app in spec.uses."
        ctx.problems.add(codes.NOT_IN_INPUT, at, message, remedy)


def _with_serving_cert(ctx: Context) -> Iterator[CallableService]:
    serving = ServingCertificates(ctx)
    for service in ctx.index.of_kind("", "Service"):
        secret = service.annotation(annotations.SERVING_CERT).text
        if secret and not annotations.is_skipped(service):
            name = ServiceName(ctx.index.namespace_of(service), service.name)
            own = serving.users_own(name.namespace, secret)
            yield CallableService(name, service, partial(_serving_ca, name, secret, own))


def _serving_ca(
    name: ServiceName, secret: str, own: Resource | None, caller: Caller, app: UsedApp | None
) -> list[Anchor]:
    """Return the CA of a Service's `serving-cert`. `own` makes that Secret, unless we do."""
    if own and own.is_a(CERT_MANAGER, "Certificate"):
        ours, theirs = (app or caller.ctx).settings.at["issuer"], own["spec"]
        if any(ours["issuerRef"][k].text != theirs["issuerRef"][k].text for k in ("kind", "name")):
            return [caller.users_ca(name, app, secret, "ca.crt")]
    elif own:
        return [caller.users_ca(name, app, secret, "tls.crt")]
    return [caller.issuers_ca(name, app)]
