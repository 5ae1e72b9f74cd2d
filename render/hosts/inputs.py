"""From paths to resources and their configuration."""

import os
from collections.abc import Sequence
from pathlib import Path

from render import config, marks
from render.hosts import terminal
from render.hosts.host import Config, Host
from render.manifests.parse import parse
from render.manifests.resource import Node, Resource
from render.pipeline import Rendered
from render.problems import Place, Problems, failure

KUSTOMIZATION_FILES = ("kustomization.yaml", "kustomization.yml", "Kustomization")
_SUFFIXES = (".yaml", ".yml", ".json")


def read_paths(paths: Sequence[Path], config_file: Path | None, host: Host) -> "Inputs":
    inputs = Inputs(host)
    if config_file:
        inputs.choose_config(config_file)
    inputs.add_all(paths or [config_file.parent if config_file else Path()])
    return inputs


def render_paths(paths: Sequence[Path], config_file: Path | None, host: Host) -> Rendered:
    inputs = read_paths(paths, config_file, host)
    rendered = host.render(inputs.resources, inputs.config(), inputs.problems)
    if inputs.validators:
        from render.hosts.kustomize import validate

        for validator in inputs.validators:
            warnings = validate(validator, rendered.resources, host)
            rendered = rendered._replace(problems=(*rendered.problems, *warnings))
    return rendered


def is_config(resource: Resource) -> bool:
    return resource.is_a(marks.GROUP, config.KIND)


def kustomization_in(folder: Path) -> Path | None:
    return _one_of(KUSTOMIZATION_FILES, folder)


def _one_of(names: tuple[str, ...], folder: Path) -> Path | None:
    # A broken link counts, so that it is an error and never a render with the defaults.
    found = [name for name in names if os.path.lexists(folder / name)]
    if len(found) > 1:
        raise failure(Place(str(folder)), f"holds both {found[0]} and {found[1]}", "Remove one.")
    return folder / found[0] if found else None


class Inputs:
    def __init__(self, host: Host, *, renders: bool = True) -> None:
        self.host, self.disk, self.renders = host, host.disk, renders
        self.problems = Problems()
        self.resources: list[Resource] = []
        self.validators: list[Resource] = []
        self.partial: list[Path] = []  # kustomizations that are incomplete without a render
        self._chosen: Config | None = None
        self._configs: list[Config] = []
        self._seen: set[Path] = set()
        self._files: list[Path] = []

    def choose_config(self, file: Path) -> None:
        self._chosen = self._config_in(file)

    def config(self) -> Config | None:
        if self._chosen:
            return self._chosen
        if not self._configs:
            self._warn_of_unused_config()
            return None
        first, *others = self._configs
        for other in others:
            if config.digest(other.resource) != config.digest(first.resource):
                message = f"differs from the configuration in {first.resource.place().file}"
                self.problems.error(other.resource, message, config.ONE_CONFIG)
        return first

    def add_all(self, paths: Sequence[Path]) -> None:
        for path in paths:
            self.add(path)
        # A config that is given alone stands for its inputs.
        given = self._chosen or next(iter(self._configs), None)
        if given and not self.resources and not self.problems.failed:
            self.add_listed(given)

    def add_listed(self, given: Config) -> None:
        for entry in given.resource["spec"]["resources"]:
            if entry.text and "\0" not in entry.text:
                self.add(given.base / entry.text, entry)

    def add(self, path: Path, at: Node | None = None) -> None:
        with self.problems.collect():
            if str(path) == "-" and not at:
                self._take(parse(terminal.read_stdin(), "stdin", self.problems), Path())
                return
            real = self.disk.check(path, at)
            if real in self._seen:
                return
            self._seen.add(real)
            if real.is_dir():
                self._add_folder(path, at)
            elif path.name in KUSTOMIZATION_FILES:
                self._add_kustomization(path)
            else:
                self._files.append(path)
                self._take(parse(self.disk.read(path, at), str(path), self.problems), path.parent)

    def _take(self, resources: list[Resource], base: Path) -> None:
        for resource in resources:
            if is_config(resource):
                self._configs.append(Config(resource, base))
            elif resource.is_a(marks.GROUP, config.CHECK_KIND):
                self.validators.append(resource)
            else:
                self.resources.append(resource)

    def _add_folder(self, folder: Path, at: Node | None) -> None:
        if file := kustomization_in(folder):
            self._add_kustomization(file)
            return
        own = self._chosen
        if not own or self.disk.check(own.base) != self.disk.check(folder):
            own = self._config_of(folder)
            self._configs += filter(None, [own])
        if own and own.resource["spec"]["resources"]:
            self.add_listed(own)
            if "." not in {str(Path(each.text)) for each in own.resource["spec"]["resources"]}:
                return
        for entry in self.disk.entries(folder, at):
            if entry.name.lower().endswith(_SUFFIXES) and entry.name not in config.FILE_NAMES:
                self.add(entry)
            elif entry.suffix.lower() == ".txt" and entry.stem.lower().endswith(_SUFFIXES):
                # Notepad's doing. Without its config or a spec, the output would be wrong.
                message = "is not read, because it ends in .txt"
                self.problems.error(Place(str(entry)), message, "Rename it, or move it away.")
            elif self._holds_manifests(entry):
                remedy = "List it, with the other inputs, in spec.resources or a kustomization."
                self.problems.warn(Place(str(entry)), "subfolders are not read", remedy)

    def _add_kustomization(self, file: Path) -> None:
        from render.hosts.kustomization import build

        beside = None if self._chosen else self._config_of(file.parent)
        built = build(
            file, self.host, self.problems, renders=self.renders, chosen=self._chosen, beside=beside
        )
        self.validators += built.validators
        self.partial += [file] * built.is_partial
        self._configs += built.configs
        self._take(built.resources, file.parent)

    def _config_of(self, folder: Path) -> Config | None:
        if not (file := _one_of(config.FILE_NAMES, folder)):
            return None
        self._seen.add(self.disk.check(file))
        return self._config_in(file)

    def _config_in(self, file: Path) -> Config:
        problems = Problems()
        found = parse(self.disk.read(file), str(file), problems)
        problems.stop_on_error()
        # The guard of a kustomization may share the file. A misspelt kind is explained later.
        found = [each for each in found if each.body["apiVersion"] != "builtin"]
        if len(found) != 1:
            message = f"must hold one {config.KIND} object and no other, but holds {len(found)}"
            raise failure(Place(str(file)), message, "`tls-render init` writes one.")
        return Config(found[0], file.parent)

    def _holds_manifests(self, entry: Path) -> bool:
        if entry.is_symlink() or not entry.is_dir() or self.disk.check(entry) in self._seen:
            return False
        return not kustomization_in(entry) and any(entry.glob("*.y*ml"))

    def _warn_of_unused_config(self) -> None:
        for folder in dict.fromkeys(file.parent for file in self._files):
            if file := _one_of(config.FILE_NAMES, folder):
                message = "is not used, because files were named and not their folder"
                self.problems.warn(Place(str(file)), message, f"Add: --config {file}")
