"""What `build` and the plugins say of a render, and whether it may be written."""

from typing import NamedTuple

from render import codes, config
from render.analysis import AppAnalysis
from render.manifests.resource import Resource
from render.manifests.shapes import require
from render.problems import Failure, Problem, merged, problem
from render.reports import accept


class Build(NamedTuple):
    """The problems of one app that its config does not accept. They are printed on stderr."""

    problems: tuple[Problem, ...]

    @property
    def failed(self) -> bool:
        return any(each.severity == "error" for each in self.problems)

    def stop_on_error(self) -> tuple[Problem, ...]:
        """Return the problems, or raise them all if any is an error."""
        if self.failed:
            raise Failure(self.problems)
        return self.problems


def report(analysed: AppAnalysis, *, strict: bool | None = False) -> Build:
    """Gather an app's problems. With `strict`, or with None and a strict config, warnings fail."""
    app = analysed.app
    if not app.is_rendered:
        return Build(tuple(app.problems))
    validated = [validate(each, analysed) for each in app.validators]
    if failed := next((each for each in validated if each.failed), None):
        return failed
    found = merged(
        [*app.problems, *analysed.warnings], (p for each in validated for p in each.problems)
    )
    kept = accept.not_accepted(found, app) + _unused_entries(found, analysed)
    return Build(tuple(accept.made_strict(kept) if accept.is_strict(app, strict) else kept))


def validate(validator: Resource, analysed: AppAnalysis) -> Build:
    """Audit an app as a TLSCheck asks. The result holds its faults, or else its warnings."""
    try:
        require(config.CHECK, validator.root)
    except Failure as failed:
        return Build(failed.problems)
    within = validator["spec"]["expiresWithin"]
    audited = analysed.audit(within.value if within else config.EXPIRES_WITHIN)
    found = accept.not_accepted(audited, analysed.app)
    faults = tuple(each for each in found if each.severity == "error")
    return Build(faults or tuple(each for each in found if each.severity == "warning"))


def _unused_entries(found: list[Problem], analysed: AppAnalysis) -> list[Problem]:
    app = analysed.app
    if entries := accept.unused(app.spec["accept"], found, app):  # they may be meant for `check`
        entries = accept.unused(entries, analysed.audit(config.EXPIRES_WITHIN), app)
    return [problem(codes.UNUSED_ACCEPT, each, "matches nothing", "Remove it.") for each in entries]
