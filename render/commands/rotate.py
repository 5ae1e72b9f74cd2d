"""`rotate`: one step, in one app or in all of a trust domain."""

from collections import defaultdict
from collections.abc import Callable
from pathlib import Path

import click

from render import codes
from render.apps import Renderer, find_apps
from render.commands import pending_step
from render.commands.recursive import refuse_config
from render.commands.rotation import NoStep, Rotation
from render.outputs import files
from render.problems import Failure, Place, Problems, failure, mask, suggest
from render.sources.files import config_file_in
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
    options = ["--renew"] * renew + ["--rollover"] * rollover + ["--new-seed"] * new_seed
    options += ["--rekey", rekey] if rekey else []
    options += ["--trust-domain", trust_domain] if trust_domain else []
    if recursive:
        refuse_config(config_file)
        folder = path or Path()
        configs = [config_file_in(app) for app in find_apps([folder])]
        arguments = [".", "--recursive", *options]
    else:
        if path and path.is_file() and not config_file:
            path, config_file = None, path
        file = _existing(config_file or config_file_in(path or Path()))
        folder, configs, arguments = file.parent, [file], [file.name, *options]

    # A run that waited for the lock would take the next step, with no sync in between.
    with files.reserved(configs):
        if unfinished := pending_step.interrupted(folder, configs):
            others = set(map(Path.resolve, unfinished.edits)) - set(map(Path.resolve, configs))
            with files.reserved(others):
                unfinished.finish(arguments)
            return
        if recursive:
            rotations = _of_one_domain(folder, configs, trust_domain, renderer)
            said = _take_together(step, rotations)
        else:
            rotations = [Rotation(file, renderer)]
            paths = [path] if path else []
            said = rotations[0].rekey(rekey, paths, config_file) if rekey else step(rotations[0])
        edits = {
            each.file: pending_step.Edit(each.file.read_bytes(), each.edited)
            for each in rotations
            if each.edited
        }
        pending_step.Step(folder, arguments, edits, said).take()


def _existing(config_file: Path) -> Path:
    if not config_file.is_file():
        remedy = "Name the config with --config, or write one with `tls-render init`."
        raise failure(codes.WRONG_PATH, Place(str(config_file)), "does not exist", remedy)
    return config_file


def _of_one_domain(
    folder: Path, configs: list[Path], wanted: str | None, renderer: Renderer
) -> list[Rotation]:
    problems, domains = Problems(), defaultdict(list)
    for file in configs:
        with problems.collect():
            rotation = Rotation(file, renderer)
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


def _take_together(step: Callable[[Rotation], str], rotations: list[Rotation]) -> str:
    """Prepare the step in each app that it is for, and return what to tell the user."""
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
    lines = [mask(f"Edited {each.file}") for each in said if each.edited]
    lines += [
        mask(f"Left {each.file}: this step is not for it") for each in rotations if each not in said
    ]
    # Each app's advice is the same, and comes once, last.
    advice = (line for text in reversed(said.values()) for line in reversed(text.split("\n")))
    return "\n".join([*lines, *reversed(dict.fromkeys(advice))])


def _due(rotations: list[Rotation]) -> list[Rotation]:
    """Return the apps that take the next step to a new seed.

    An app with no derived root has only one step, and takes it when the others' new seed signs.
    """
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
