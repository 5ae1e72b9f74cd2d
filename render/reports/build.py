"""What `build` and the plugins say of a render, and whether it may be written."""

from typing import NamedTuple

from render import codes, config
from render.analysis import AppAnalysis
from render.manifests.resource import Resource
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
    """Gather an app's problems. A fault fails, and so does a warning under `strict`.

    With None for `strict`, the app's config decides.
    """
    app = analysed.app
    if not app.is_rendered:
        return Build(tuple(app.problems))
    found = findings(analysed)
    kept = accept.with_accept_lines(accept.not_accepted(found, analysed), app)
    kept += unused_entries(found, analysed)
    return Build(tuple(accept.made_strict(kept) if accept.is_strict(app, strict) else kept))


def findings(analysed: AppAnalysis) -> list[Problem]:
    """Return what a render and its validators find, before `accept` and `strict` apply."""
    app = analysed.app
    if not app.is_rendered:
        return list(app.problems)
    validated = (each for validator in app.validators for each in _audit(validator, analysed))
    return merged([*app.problems, *analysed.render_findings], validated)


def validate(validator: Resource, analysed: AppAnalysis) -> Build:
    """Audit an app as a TLSCheck asks. The result holds its faults, or else its warnings."""
    found = accept.not_accepted(_audit(validator, analysed), analysed)
    faults = [each for each in found if each.severity == "error"]
    return Build(tuple(accept.with_accept_lines(faults, analysed.app) or found))


def _audit(validator: Resource, analysed: AppAnalysis) -> list[Problem]:
    within = validator["spec"]["expiresWithin"]
    audited = analysed.audit(within.value if within else config.EXPIRES_WITHIN)
    return [each for each in audited if each.severity != "note"]


def unused_entries(found: list[Problem], analysed: AppAnalysis) -> list[Problem]:
    """Return a note for each entry of a rendered app's `accept` that hides nothing."""
    app = analysed.app
    if entries := accept.unused(app.spec["accept"], found, app):  # they may be meant for `check`
        entries = accept.unused(entries, analysed.audit(config.EXPIRES_WITHIN), app)
    return [problem(codes.UNUSED_ACCEPT, each, "matches nothing", "Remove it.") for each in entries]
