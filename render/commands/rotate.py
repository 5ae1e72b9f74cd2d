"""`rotate`: one step, in one app or in all of a trust domain."""

from collections import defaultdict
from collections.abc import Callable
from pathlib import Path

import click

from render import codes
from render.commands.repository import refuse_config
from render.commands.rotation import NoStep, Rotation
from render.outputs import files, terminal
from render.problems import Failure, Place, Problems, failure, mask, suggest
from render.sources.apps import find_apps
from render.sources.renderer import Renderer
from render.words import some


def run(
    path: Path | None,
    renew: bool,
    rekey: str | None,
    rollover: bool,
    new_seed: bool,
    recursive: bool,
    trust_domain: str | None,
    config_file: Path | None,
    renderer: Renderer,
) -> None:
    """Take the one step that is asked for, and say what to do next."""
    if renew + bool(rekey) + rollover + new_seed != 1:
        raise click.UsageError("Choose one of --renew, --rekey, --rollover and --new-seed.")
    if trust_domain and not recursive:
        raise click.UsageError("--trust-domain needs --recursive.")
    if recursive and rekey:
        raise click.UsageError("--rekey is for one resource, and does not go with --recursive.")
    step = Rotation.replace_root if rollover else Rotation.replace_seed
    step = Rotation.renew if renew else step
    if recursive:
        refuse_config(config_file)
        rotations = _of_one_domain(path or Path(), trust_domain, renderer)
        _take_together(step, rotations)
        return
    rotation = Rotation(path, config_file, renderer)
    said = rotation.rekey(rekey) if rekey else step(rotation)
    if rotation.edited:
        files.rewrite(rotation.file, rotation.edited)
    terminal.show(said)


def _of_one_domain(folder: Path, wanted: str | None, renderer: Renderer) -> list[Rotation]:
    problems, domains = Problems(), defaultdict(list)
    for app in find_apps([folder]):
        with problems.collect():
            rotation = Rotation(app, None, renderer)
            domains[rotation.trust_domain].append(rotation)
    problems.stop_on_error()
    if wanted and wanted not in domains:
        message = f"has no app of the trust domain {wanted}"
        raise failure(codes.EMPTY_INPUT, Place(str(folder)), message, suggest(wanted, domains))
    if not wanted and len(domains) > 1:
        message = f"has apps of several trust domains: {some(sorted(domains))}"
        raise failure(
            codes.WRONG_STEP, Place(str(folder)), message, "Choose one with --trust-domain."
        )
    return domains[wanted or min(domains)]


def _take_together(step: Callable[[Rotation], str], rotations: list[Rotation]) -> None:
    """Apps that the step means nothing to, such as those under cert-manager, are left alone."""
    problems, said, idle = Problems(), dict[Rotation, str](), list[NoStep]()
    if step is not Rotation.renew:
        _require_one_step(rotations)
    for rotation in _due(rotations) if step is Rotation.replace_seed else rotations:
        with problems.collect():
            try:
                said[rotation] = step(rotation)
            except NoStep as reason:
                idle.append(reason)
    problems.stop_on_error()
    if not said:
        raise Failure(problem for reason in idle for problem in reason.problems)
    edited = {each.file: each.edited for each in said if each.edited}
    files.rewrite_all(edited)
    lines = [mask(f"Edited {file}") for file in edited]
    lines += [
        mask(f"Left {each.file}: this step is not for it") for each in rotations if each not in said
    ]
    # Each app's advice is the same, and comes once, last.
    advice = (line for text in reversed(said.values()) for line in reversed(text.split("\n")))
    terminal.show("\n".join([*lines, *reversed(dict.fromkeys(advice))]))


def _due(rotations: list[Rotation]) -> list[Rotation]:
    """An app with no derived root has one step to a new seed: it takes it when the others sign."""
    staged = [each for each in rotations if each.stage()]
    return staged if staged and not staged[0].changes_seed_next else rotations


def _require_one_step(rotations: list[Rotation]) -> None:
    steps: dict[str, list[str]] = defaultdict(list)
    for rotation in rotations:
        if stage := rotation.stage():
            steps[stage].append(str(rotation.file.parent))
    if len(steps) > 1:
        lines = [f"{stage}: {some(apps)}" for stage, apps in sorted(steps.items())]
        remedy = "\n  ".join([*lines, "Rotate those that are behind, without --recursive."])
        raise failure(codes.ROLLOVER_GAP, Place(), "these apps are not at the same step", remedy)
