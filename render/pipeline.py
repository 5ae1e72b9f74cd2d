"""The pure function: (resources, settings, key source, date) -> resources."""

from collections.abc import Callable, Iterable
from datetime import date
from typing import NamedTuple

from render import marks
from render.feast.step import render_feast
from render.intake import take_in
from render.issuers import choose_issuer
from render.issuers.base import Issuer, KeySource
from render.manifests.kinds import apply_order
from render.manifests.resource import Resource
from render.problems import Problem, Problems
from render.ray.step import render_ray
from render.ray.wiring import record_wiring
from render.settings import Settings
from render.trust.step import render_trust
from render.webhooks.step import render_webhooks
from render.workspace import Progress, Workspace

STEPS: tuple[Callable[[Workspace, Issuer], None], ...] = (
    render_ray,
    render_feast,  # after Ray, whose pods may be its clients
    render_trust,  # after both, to reach the containers that they add
    render_webhooks,
    record_wiring,
)


class Rendered(NamedTuple):
    resources: list[Resource]
    settings: Settings
    problems: tuple[Problem, ...]  # warnings and notes


def render(
    resources: Iterable[Resource],
    settings: Settings,
    keys: KeySource,
    today: date,
    earlier: Iterable[Problem] = (),
    progress: Progress = iter,
) -> Rendered:
    """Takes over `resources` and edits them. Raises `Failure` with every problem found."""
    problems = Problems()
    problems.extend(earlier)
    work = Workspace(settings, today, problems, progress)
    issuer = choose_issuer(work, keys)
    take_in(resources, work)
    for step in STEPS:
        with problems.collect():
            step(work, issuer)
    _stamp(work)
    problems.stop_on_error()
    return Rendered(sorted(work, key=apply_order), settings, tuple(problems))


def _stamp(work: Workspace) -> None:
    for resource in work.claimed:
        resource.annotate({marks.RENDERED_FOR: marks.identity(resource)})
        if fulfilled := marks.requests_digest(resource):
            resource.annotate({marks.FULFILLED: fulfilled})
