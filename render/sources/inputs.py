"""Read the resources and the config of one app from its paths."""

import os
import re
from collections.abc import Sequence
from pathlib import Path

from render import annotations, codes, config
from render.manifests.parse import parse, refuse_repeated_keys
from render.manifests.resource import Node, Resource
from render.manifests.text import decode
from render.problems import Place, Problems, failure
from render.sources.files import (
    CHART_FILE,
    KUSTOMIZATION_FILES,
    SUFFIXES,
    Disk,
    named_path,
    one_of,
    read_stdin,
)
from render.sources.renderer import Config, SupportsRender, is_config

_MANIFEST = re.compile(r"""^["']?apiVersion\b|^\s*\{[^}]*apiVersion""", re.MULTILINE)


def read_paths(
    paths: Sequence[Path],
    config_file: Path | None,
    renderer: SupportsRender,
    *,
    renders: bool = True,
) -> "Inputs":
    """Read one app. With no `paths`, it is the folder of `config_file`, or else this one.

    A kustomization that edits our output is rendered on the way, unless `renders` is false.
    """
    inputs = Inputs(renderer, config_file, renders=renders)
    for path in paths or [config_file.parent if config_file else Path()]:
        inputs._add(path)
    # A config that is given alone stands for its inputs.
    given = inputs._chosen or next(iter(inputs._configs), None)
    if given and not inputs.resources and not inputs.problems.failed:
        inputs._add_listed(given)
    return inputs


def read_with(given: Config, renderer: SupportsRender) -> "Inputs":
    """Read the folder of `given` as if it held that config, and render nothing on the way."""
    inputs = Inputs(renderer, config_file=None, renders=False)
    inputs._chosen = given
    inputs._add(given.base)
    return inputs


def read_objects(
    objects: list[Resource], found: Problems, config_file: Path | None, renderer: SupportsRender
) -> "Inputs":
    """Return an app that a host has read for us, with the problems `found`. No file is added."""
    inputs = Inputs(renderer, config_file, renders=True)
    inputs.problems.extend(found)
    inputs._take(objects, Path())
    return inputs


def read_listed(generator: Config, renderer: SupportsRender) -> tuple[list[Resource], Problems]:
    """Return what a generator's config lists as its input, and the problems in reading that."""
    inputs = Inputs(renderer, config_file=None, renders=False)
    inputs._configs.append(generator)
    inputs._add_listed(generator)
    for file in inputs._partial:
        message = f"leads to {file}, which has a render of its own"
        remedy = "List that folder under resources in the kustomization."
        inputs.problems.add(
            codes.CONFLICTING_CONFIGS, generator.resource["spec"]["resources"], message, remedy
        )
    return inputs.resources, inputs.problems


def read_config(file: Path, disk: Disk) -> Config:
    """Return the one object in `file`, not yet validated."""
    problems = Problems()
    found = parse(disk.read(file), str(file), problems)
    problems.stop_on_error()
    refuse_repeated_keys(problems, found)
    # The guard of a kustomization may share the file. A misspelt kind is explained later.
    found = [each for each in found if each.body["apiVersion"] != "builtin"]
    if len(found) != 1:
        message = f"must hold one {config.KIND} object and no other, but holds {len(found)}"
        raise failure(
            codes.CONFLICTING_CONFIGS, Place(str(file)), message, "`tls-render init` writes one."
        )
    return Config(found[0], file.parent)


class Inputs:
    """An app as it was read. Faults go into `problems`, except those of `config_file`."""

    def __init__(
        self, renderer: SupportsRender, config_file: Path | None, *, renders: bool
    ) -> None:
        self._renderer, self.disk, self.renders = renderer, renderer.disk, renders
        self.problems = Problems()
        self.resources: list[Resource] = []
        self.validators: list[Resource] = []
        self.originals: list[Resource] = []  # as they were before a kustomization rendered them
        self._partial: list[Path] = []  # kustomizations that are incomplete without a render
        self._chosen = read_config(config_file, self.disk) if config_file else None
        self._configs: list[Config] = []
        self._seen: set[Path] = set()
        self._files: list[Path] = []
        self._releases: set[Resource] = set()  # configs whose spec.helm was read
        self._values: set[str] = set()  # the paths of their values files

    @property
    def has_own_config(self) -> bool:
        """Whether a config was found among the files, apart from one that was chosen."""
        return bool(self._configs)

    def config(self) -> Config | None:
        """Return the chosen config, or else the first found. One that differs is an error."""
        if self._chosen:
            return self._chosen
        if not self._configs:
            self._warn_of_unused_config()
            return None
        first, *others = self._configs
        for other in others:
            if config.digest(other.resource) != config.digest(first.resource):
                message = f"differs from the configuration in {first.resource.place().file}"
                self.problems.add(
                    codes.CONFLICTING_CONFIGS, other.resource, message, config.ONE_CONFIG
                )
        return first

    def _add_listed(self, given: Config) -> None:
        if given.resource["spec"]["helm"] and given.resource not in self._releases:
            self._add_chart(None, given)
        for entry in given.resource["spec"]["resources"]:
            if entry.text and "\0" not in entry.text:
                self._add(named_path(given.base, entry.text), entry)

    def _add(self, path: Path, at: Node | None = None) -> None:
        with self.problems.collect():
            if str(path) == "-" and not at:
                self._take(parse(read_stdin(), "stdin", self.problems), Path())
                return
            real = self.disk.check(path, at)
            if real in self._seen:
                return
            self._seen.add(real)
            if real.is_dir():
                self._add_folder(path, at)
            elif path.name in KUSTOMIZATION_FILES:
                self._add_kustomization(path)
            elif path.name == CHART_FILE:
                self._add(path.parent, at)
            elif path.suffix == ".tgz":
                self._add_chart(path, None if at else self._chosen)
            else:
                self._files.append(path)
                self._take(parse(self.disk.read(path, at), str(path), self.problems), path.parent)

    def _take(self, resources: list[Resource], base: Path) -> None:
        for resource in resources:
            if is_config(resource):
                self._configs.append(Config(resource, base))
            elif resource.is_a(annotations.GROUP, config.CHECK_KIND):
                self.validators.append(resource)
            else:
                self.resources.append(resource)

    def _add_folder(self, folder: Path, at: Node | None) -> None:
        self.disk.refuse_output(folder, at)
        if file := one_of(KUSTOMIZATION_FILES, folder):
            self._add_kustomization(file)
            return
        own = self._chosen
        if not own or self.disk.check(own.base) != self.disk.check(folder):
            own = self._config_of(folder)
            self._configs += filter(None, [own])
        spec = (own.resource if own else Resource({}))["spec"]
        if own:
            self._add_listed(own)
        if spec["resources"] and "." not in {str(Path(each.text)) for each in spec["resources"]}:
            return
        if not os.path.lexists(folder / CHART_FILE):
            self._add_files(folder, at, beside_values=bool(spec["helm"]))
        elif not spec["helm"]:
            self._add_chart(folder, None if at else self._chosen)

    def _add_files(self, folder: Path, at: Node | None, *, beside_values: bool) -> None:
        for entry in self.disk.entries(folder, at):
            if beside_values and self._is_for_helm(entry):
                continue
            if entry.name.lower().endswith(SUFFIXES) and entry.name not in config.FILE_NAMES:
                self._add(entry)
            elif entry.suffix.lower() == ".txt" and entry.stem.lower().endswith(SUFFIXES):
                # Notepad's doing. Without its config or a spec, the output would be wrong.
                message = "is not read, because it ends in .txt"
                self.problems.add(
                    codes.WRONG_PATH, Place(str(entry)), message, "Rename it, or move it away."
                )
            elif self._holds_manifests(entry):
                message = "subfolders are not read"
                remedy = "List it, with the other inputs, in spec.resources or a kustomization."
                self.problems.add(codes.FILE_NOT_READ, Place(str(entry)), message, remedy)

    def _add_chart(self, path: Path | None, given: Config | None) -> None:
        """Add the chart at `path`, or else `given`'s. `given` has the release's name and values."""
        from render.sources.helm.app import chart_objects  # slow to import, and many apps have none

        if given:
            self._releases.add(given.resource)
            for entry in given.resource["spec"]["helm"]["valuesFiles"]:
                self._values.add(os.path.normpath(named_path(given.base, entry.text)))
        app = self._chosen or next(iter(self._configs), given)
        namespace = app.resource["spec"]["namespace"].text if app else ""
        with self.problems.collect():
            objects = chart_objects(path, given, namespace, self._renderer, self.problems)
            self._take(objects, given.base if given else path or Path())

    def _is_for_helm(self, entry: Path) -> bool:
        """Return whether an entry is a chart, or by its use or its name holds Helm values."""
        name = os.path.normpath(entry)
        if any(Path(each).is_relative_to(name) for each in self._values):
            return True
        if self.disk.check(entry).is_dir():
            return os.path.lexists(entry / CHART_FILE)
        if "values" not in entry.name or not name.lower().endswith((".yaml", ".yml")):
            return False
        # By its text, so that a manifest with a syntax error is reported and not passed over.
        return not _MANIFEST.search(decode(self.disk.read(entry), name))

    def _add_kustomization(self, file: Path) -> None:
        from render.sources.kustomize import build  # slow to import, and many apps have none

        beside = None if self._chosen else self._config_of(file.parent)
        read = read_listed if self.renders else None
        built = build(file, self._renderer, self.problems, read, chosen=self._chosen, beside=beside)
        self.validators += built.validators
        self.originals += built.originals
        if built.is_partial:
            self._partial.append(file)
        self._configs += built.configs
        self._take(built.resources, file.parent)

    def _config_of(self, folder: Path) -> Config | None:
        if not (file := one_of(config.FILE_NAMES, folder)):
            return None
        self._seen.add(self.disk.check(file))
        return read_config(file, self.disk)

    def _holds_manifests(self, entry: Path) -> bool:
        if entry.is_symlink() or not entry.is_dir() or self.disk.check(entry) in self._seen:
            return False
        return not one_of(KUSTOMIZATION_FILES, entry) and any(entry.glob("*.y*ml"))

    def _warn_of_unused_config(self) -> None:
        for folder in dict.fromkeys(file.parent for file in self._files):
            if file := one_of(config.FILE_NAMES, folder):
                message = "is not used, because files were named and not their folder"
                remedy = f"Add: --config {file}"
                self.problems.add(codes.FILE_NOT_READ, Place(str(file)), message, remedy)
