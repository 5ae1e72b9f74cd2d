"""The pure function: (resources, settings, key source, date) -> resources."""

from collections.abc import Iterable, Mapping, Sequence
from contextlib import closing
from datetime import date
from typing import NamedTuple

from render import codes
from render.config.settings import Settings
from render.context import Context, Progress
from render.issuers import issuer_class
from render.issuers.base import KeySource
from render.managed import ManagedObjects
from render.manifests.index import Index
from render.manifests.kinds import apply_order
from render.manifests.resource import Resource
from render.manifests.routes import passthrough_hosts
from render.problems import Problem, Problems
from render.steps.earlier_output import record_settings, warn_of_stale_output
from render.steps.gateway import render_gateway
from render.steps.intake import assign_namespaces, take_in, warn_of_idle_overrides
from render.steps.trust.step import render_trust
from render.steps.webhooks.step import render_webhooks
from render.templating import IgnoredSettings, Templates
from render.used import UsedApp, surroundings
from render.workloads.protocol import MadePods, Planned, Result
from render.workloads.registry import Workloads


class Rendered(NamedTuple):
    """The result of a render. `analysis` judges its connections."""

    resources: list[Resource]
    settings: Settings
    problems: tuple[Problem, ...]  # warnings and notes
    used: Mapping[Resource, Settings]  # the objects of the apps that it uses, never written


def render(
    resources: Iterable[Resource],
    settings: Settings,
    keys: KeySource,
    today: date,
    earlier: Iterable[Problem] = (),
    progress: Progress = iter,
    used: Sequence[UsedApp] = (),
) -> Rendered:
    """Takes over `resources` and edits them. Raises `Failure` with every problem found."""
    problems = Problems()
    problems.extend(earlier)
    ctx, _ = _run(resources, settings, keys, today, problems, progress, used)
    problems.stop_on_error()
    _finish(ctx)
    for app in (each for each in used if each.errors):
        message = "that app does not render, so calls into it were not checked"
        problems.add(codes.NOT_CHECKED, app.at, message, "`tls-render build` there says why.")
    output = sorted(ctx.index, key=apply_order)
    return Rendered(output, settings, tuple(problems), dict(surroundings(used)))


def render_used(
    resources: list[Resource],
    settings: Settings,
    keys: KeySource,
    today: date,
    earlier: Iterable[Problem],
    used: Sequence[UsedApp],
) -> UsedApp:
    """Render an app for one that uses it. Its errors are kept, and not raised."""
    problems = Problems()
    problems.extend(earlier)
    settings = settings._replace(verify=settings.verify._replace(is_on=False))  # never written
    ctx, plans = _run(resources, settings, keys, today, problems, iter, used)
    if not problems.failed:
        _finish(ctx)
    specs = Index(settings.namespace, ctx.index.pods, resources)
    errors = tuple(each for each in problems if each.severity == "error")
    return UsedApp(settings.at, settings, ctx.issuer, specs, ctx.index, plans, errors, used)


def _run(
    resources: Iterable[Resource],
    settings: Settings,
    keys: KeySource,
    today: date,
    problems: Problems,
    progress: Progress,
    used: Sequence[UsedApp],
) -> tuple[Context, dict[Resource, object]]:
    """Run every step in order, and return the context with the plans that workloads gave."""
    workloads = Workloads(settings.pod_templates)
    index = Index(settings.namespace, workloads.pods)
    inputs = take_in(resources, index, workloads, problems)
    warn_of_idle_overrides(settings, index, workloads, problems)
    common = {"openshift": settings.openshift, "images": settings.images._asdict()}
    ignored = IgnoredSettings(settings.at, problems)
    with closing(Templates(settings.templates, common, ignored)) as templates:
        managed = ManagedObjects(index, templates, problems)
        issuer = issuer_class(settings)(settings, today, keys, index, managed, problems)
        # Not unasked: the same seed and input must keep giving the same certificates.
        hosts = passthrough_hosts(inputs if settings.gateway.is_on else (), index)
        ctx = Context(
            settings,
            today,
            problems,
            index,
            inputs,
            templates,
            managed,
            issuer,
            progress,
            hosts,
            used,
        )

        warn_of_stale_output(keys, workloads, ctx)
        results: list[Result] = []
        for workload in workloads.asked_for(index):
            with problems.collect():
                results += workload.render(ctx)
        _add_made_clients(results, workloads, ctx)
        plans = {each.resource: each.plan for each in results if isinstance(each, Planned)}
        with problems.collect():  # after the workloads, to reach the containers that they add
            render_trust(results, workloads, ctx)
        with problems.collect():
            render_webhooks(ctx)
        assign_namespaces(index, used, settings, problems)
        if problems.failed:
            return ctx, plans
        managed.stamp()
        record_settings(workloads, ctx)
        if settings.gateway.is_on:
            with problems.collect():
                render_gateway(workloads, ctx)
        if settings.verify.is_on:
            from render.steps.verify.step import render_hooks  # slow to import, and few apps ask

            with problems.collect():
                render_hooks(workloads, ctx)
    return ctx, plans


def _add_made_clients(results: list[Result], workloads: Workloads, ctx: Context) -> None:
    for client in (each for each in results if isinstance(each, MadePods)):
        for workload in workloads:
            if request := client.resource.annotation(workload.client_annotation):
                with ctx.problems.collect():
                    workload.add_made_client(client, request, ctx)


def _finish(ctx: Context) -> None:
    for workload in Workloads(ctx.settings.pod_templates).asked_for(ctx.index):
        workload.finish(ctx)
