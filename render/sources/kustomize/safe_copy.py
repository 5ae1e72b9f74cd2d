"""A copy of a kustomization for the real kustomize to build, with nothing in it that can run.

kustomize gets no plugin flag, so it would refuse our own entries: the copy leaves them out. It
holds only files that we may read, and no links, so kustomize's own limits keep it inside.
"""

import os
import re
from collections.abc import Callable, Iterator
from functools import cache
from pathlib import Path
from typing import Any

from render import annotations, codes, config, programs
from render.manifests import reader, writer
from render.manifests.parse import parse, resources_in
from render.manifests.resource import Json, Origin, Resource, SourceFile
from render.manifests.text import decode
from render.problems import Place, Problems, failure
from render.sources.files import KUSTOMIZATION_FILES, Disk, named_path, one_of
from render.sources.kustomize.charts import inflate
from render.sources.kustomize.renames import name_references
from render.sources.renderer import Config, SupportsRender, is_config
from render.workloads.registry import Workloads

LOCAL_CONFIG = "config.kubernetes.io/local-config"

# kustomize reads keys in any case, so these are in lower case.
_LAYERS = ("resources", "bases", "components")
_FILES = {"crds", "configurations", "patchesstrategicmerge", "targetfilepath"}
_FILES |= {"path", "paths", "files", "env", "envs"}
_NOT_FILES = {"commonannotations", "annotations", "labels", "fieldspecs", "helmcharts"}
_EDITS = {"namespace", "nameprefix", "namesuffix", "labels", "commonlabels", "commonannotations"}
_EDITS |= {"patches", "patchesstrategicmerge", "patchesjson6902", "replacements", "images"}
_EDITS |= {"replicas", "transformers"}
_RENAMES = ("nameprefix", "namesuffix", "configmapgenerator", "secretgenerator", "namespace")
_HIDES_WORDS = re.compile(rb"\0|\\[xuU]")  # UTF-16, or a character written by its number
_PIPE = "Run kustomize yourself, and pipe its output to: tls-render build -"
_LOCALIZE = "Nothing is fetched under Argo CD. `kustomize localize` copies it into the repository."

Generate = Callable[[Config, Json], list[Resource]]  # given the kustomization that lists it


def read_kustomization(file: Path, disk: Disk) -> Json:
    """Return the mapping in `file`, with lower-case keys."""
    match reader.documents(decode(disk.read(file), str(file)), str(file)):
        case [reader.Document(dict() as body)]:
            lowered = {key.casefold(): value for key, value in body.items()}
            if len(lowered) == len(body):
                return lowered
    raise failure(codes.INVALID_YAML, Place(str(file)), "must be one mapping, with each key once")


def texts(value: Any) -> list[str]:
    """Return the items of a list as text, without nulls. Anything but a list has none."""
    return [str(item) for item in value if item is not None] if type(value) is list else []


def is_inline(entry: str) -> bool:
    """Return whether an entry in a list of plugins is YAML, and not a path."""
    return "\n" in entry or entry.startswith("{")


class SafeCopy:
    """A copy of a kustomization's layers in the empty folder `top`, less our own entries."""

    def __init__(
        self, top: Path, renderer: SupportsRender, problems: Problems, generate: Generate
    ) -> None:
        self._top, self._problems, self._generate = top, problems, generate
        self._disk, self._apis = renderer.disk, renderer.overrides.apis
        self.transformers: list[Config] = []  # the outermost first
        self.validators: list[Resource] = []
        self.affixes: set[str] = set()
        self.afterwards: list[Json] = []  # the outermost layer's transformers that follow ours
        self._layers: dict[Path, Json] = {}
        self._written = 0
        self._texts: list[bytes] = []  # of every file in the copy
        self._has_charts = self._renames = self._fetches = False
        self._remedy = ""  # for when kustomize fails
        # A chart's objects depend on the nearest namespace. So a layer that is reached under a
        # second namespace gets a second copy, in a tree of its own.
        self._namespace, self._tree = "", top / "copy"
        self._copies: dict[tuple[Path, str], Path] = {}

    def build(self, file: Path) -> bytes:
        """Copy the kustomization in `file` with all that it names, and return its output."""
        return self._kustomize(self._copy_layer(file, None))

    def finish(self, file: Path, rendered: list[Resource]) -> bytes:
        """Run `afterwards`, in the folder that holds the files they name."""
        copied = self._copy_of(file.parent)
        body = {
            "resources": [self._write(copied, [each.body for each in rendered])],
            "transformers": [self._write(copied, self.afterwards)],
            "openapi": self._layers[copied].get("openapi"),
        }
        (copied / file.name).write_text(writer.dump(body), encoding="utf-8")
        return self._kustomize(copied)

    def _kustomize(self, folder: Path) -> bytes:
        offline = bool(self._disk.root)
        return programs.kustomize(folder, self._top / "copy", self._remedy, offline=offline)

    def _copy_layer(self, file: Path, outer: Json | None) -> Path:
        """Copy one layer. `outer` holds the edits of the layers around it, if there are any."""
        namespace, tree = self._namespace, self._tree
        key = self._disk.check(file.parent, Place(str(file))), namespace
        if key in self._copies:
            return self._copies[key]
        if self._has_charts and self._copy_of(file.parent) in self._layers:
            self._tree = self._top / "copy" / f".{len(self._copies)}"
        self._copies[key] = copied = self._copy_of(file.parent)
        if copied not in self._layers:
            self._layers[copied] = body = read_kustomization(file, self._disk)
            self._namespace = str(body.get("namespace") or namespace)
            self._write_layer(file, body, copied, outer)
        self._namespace, self._tree = namespace, tree
        return copied

    def _write_layer(self, file: Path, body: Json, copied: Path, outer: Json | None) -> None:
        copied.mkdir(parents=True, exist_ok=True)
        self.affixes.update(texts([body.get("nameprefix"), body.get("namesuffix")]))
        self._copy_named_files(body, file.parent, Place(str(file)))
        generated = self._take_charts(file, body) + self._take_our_plugins(file, body, outer)
        edits = {key: value for key, value in body.items() if value and key in _EDITS}
        for key in _LAYERS:
            if entries := texts(body.get(key)):
                body[key] = [self._input(each, file, edits | (outer or {})) for each in entries]
        if generated:
            body["resources"] = [*texts(body.get("resources")), self._write(copied, generated)]
        self._renames |= any(map(body.get, _RENAMES))
        if outer is None and self._renames and (fields := self._name_references(body)):
            taught = self._write(copied, [{"nameReference": fields}])
            body["configurations"] = [*texts(body.get("configurations")), taught]
        self._save(copied / file.name, writer.dump(body).encode())

    def _name_references(self, body: Json) -> list[Json]:
        """Return only the references that some file may set: kustomize is slow to learn all."""
        copied = b"".join([*self._texts, writer.dump(body).encode()])
        if self._fetches or _HIDES_WORDS.search(copied):
            return name_references(Workloads())
        return name_references(Workloads(), cache(lambda word: word.encode() in copied))

    def _take_charts(self, file: Path, body: Json) -> list[Json]:
        """Leave no chart in `body`. Returns their objects."""
        if body.get("helmchartinflationgenerator"):
            at = Place(str(file), field="helmChartInflationGenerator")
            raise failure(
                codes.WRONG_KUSTOMIZATION,
                at,
                "is deprecated, and not read",
                "Run `kustomize edit fix`.",
            )
        if not body.get("helmcharts"):
            return []
        self._has_charts = True
        objects = inflate(file, body, self._namespace, self._apis, self._disk, self._problems)
        del body["helmcharts"]
        return objects

    def _take_our_plugins(self, file: Path, body: Json, outer: Json | None) -> list[Json]:
        """Leave only builtins in `body`. Returns what our generators made."""
        generated: list[Json] = []
        for key in ("generators", "transformers", "validators"):
            if type(body.get(key)) is not list:
                continue
            kept: list[Json] = []
            before_us: int | None = None
            # kustomize runs the inline ones first, wherever they are listed.
            entries = sorted(texts(body[key]), key=is_inline, reverse=True)
            for plugin in [p for entry in entries for p in self._plugins(entry, file)]:
                given = Config(plugin, file.parent)
                if plugin.group != annotations.GROUP and plugin.kind != config.KIND:
                    kept += [] if is_guard(plugin) else [self._builtin(plugin, file.parent)]
                elif (key == "validators") != (plugin.kind == config.CHECK_KIND):
                    remedy = f"Only a {config.CHECK_KIND} goes under validators, and only there."
                    raise failure(
                        codes.WRONG_KUSTOMIZATION, plugin, f"can't be listed under {key}", remedy
                    )
                elif key == "validators":
                    self.validators.append(plugin)
                elif key == "generators" and is_config(plugin):
                    generated += [each.body for each in self._generate(given, body)]
                else:
                    self.transformers.append(given)
                    before_us = len(kept) if before_us is None else before_us
            if before_us is not None and outer is None:
                kept, self.afterwards = kept[:before_us], kept[before_us:]
            elif before_us is not None and outer is not None:
                later = {"transformers": kept[before_us:]} if kept[before_us:] else {}
                self._warn_of_later_edits(file, body, later | outer)
            body[key] = [self._write(self._copy_of(file.parent), kept)] if kept else []
        return generated

    def _warn_of_later_edits(self, file: Path, body: Json, later: Json) -> None:
        if later.get("namespace") == body.get("namespace"):
            later.pop("namespace", None)
        if later:
            self._problems.add(
                codes.STALE_REFERENCE,
                Place(str(file)),
                f"lists tls-render ahead of an overlay's {', '.join(sorted(later))}; here it "
                "renders last, so `kustomize build` may give other objects",
                "List it in the outermost overlay only.",
            )

    def _plugins(self, entry: str, file: Path) -> list[Resource]:
        folder, at = file.parent, Place(str(file))
        if is_inline(entry):
            return self._objects(entry.encode(), str(file), lines=False)
        path = self._local(entry, folder, at)
        if path and not path.is_dir():
            self._require_below(path, folder, at)
            return self._objects(self._disk.read(path, at), str(path), lines=True)
        # A kustomization may patch the plugins that it lists, so only its result can be judged.
        wrapper = self._top / f"plugins-{len(self._layers)}-{self._written}"
        wrapper.mkdir()
        self._written += 1
        source = os.path.relpath(self._layer(path, at, {}), wrapper) if path else entry
        body = {
            "resources": [source],
            "commonAnnotations": {LOCAL_CONFIG: "false"},
            "sortOptions": {"order": "fifo"},
        }
        (wrapper / "kustomization.yaml").write_text(writer.dump(body), encoding="utf-8")
        return parse(self._kustomize(wrapper), str(path or entry), self._problems, lines=False)

    def _objects(self, data: bytes, name: str, *, lines: bool) -> list[Resource]:
        text = decode(data, name)
        source = SourceFile(name, text if lines else "")
        return [
            each
            for value, start, end, _ in reader.documents(text, name, reader.KUSTOMIZE)
            for each in resources_in(value, Origin(source, start, end), self._problems)
        ]

    def _builtin(self, plugin: Resource, folder: Path) -> Json:
        if plugin.body["apiVersion"] != "builtin":
            raise failure(codes.CONFINED, plugin, "is a plugin, and tls-render runs none", _PIPE)
        if plugin.kind.startswith("Helm"):
            remedy = "List the chart under helmCharts."
            raise failure(codes.CONFINED, plugin, "would run Helm unconfined", remedy)
        self._copy_named_files(plugin.body, folder, plugin.place())
        return plugin.body

    def _input(self, entry: str, file: Path, outer: Json) -> str:
        folder, at = file.parent, Place(str(file))
        if not (path := self._local(entry, folder, at)):
            return entry
        copy = self._layer(path, at, outer) if path.is_dir() else self._copy_file(path, folder, at)
        # With ./ in front, no name can pass for a URL.
        return f"./{os.path.relpath(copy, self._copy_of(folder))}"

    def _layer(self, folder: Path, at: Place, outer: Json) -> Path:
        if not (file := one_of(KUSTOMIZATION_FILES, folder)):
            message = f"{folder} is a folder with no kustomization.yaml"
            remedy = "Add one, or list the folder's files."
            raise failure(codes.WRONG_PATH, at, message, remedy)
        return self._copy_layer(self._disk.shortened(folder, at) / file.name, outer)

    def _copy_named_files(self, body: Json, folder: Path, at: Place) -> None:
        for entry in _file_names(body):
            if re.match("(?i)https?:", entry):
                if self._disk.root:
                    raise failure(codes.CONFINED, at, f"{entry} is remote", _LOCALIZE)
                self._fetches = True
            if os.path.isfile(path := self._path(entry, folder, at)):  # noqa: PTH113
                self._copy_file(path, folder, at)

    def _copy_file(self, path: Path, folder: Path, at: Place) -> Path:
        copied = self._copy_of(folder) / self._require_below(path, folder, at)
        copied.parent.mkdir(parents=True, exist_ok=True)
        if not copied.exists():
            self._save(copied, self._disk.read(path, at))
        return copied

    def _require_below(self, path: Path, folder: Path, at: Place) -> Path:
        """Fail unless the file, and what it links to, is below `folder`, as kustomize does."""
        real = self._disk.check(folder, at)
        named = Path(os.path.normpath(real / os.path.relpath(path, folder)))
        if not named.is_relative_to(real) or not self._disk.check(path, at).is_relative_to(real):
            message = f"{path} is not in or below this folder, so kustomize won't read it"
            raise failure(
                codes.WRONG_PATH,
                at,
                message,
                "Name a folder with a kustomization, or move the file.",
            )
        return named.relative_to(real)

    def _local(self, entry: str, folder: Path, at: Place) -> Path | None:
        """Return the path of an entry, or None if it may be remote."""
        if os.path.exists(path := self._path(entry, folder, at)):  # noqa: PTH110
            return path
        if not re.search(r":|^github\.com/", entry):
            fault = "is not in the repository" if self._disk.root else "does not exist"
            raise failure(codes.WRONG_PATH, at, f"{entry} {fault}", "Check the path.")
        if self._disk.root:
            raise failure(codes.NOT_VENDORED, at, f"{entry} is not in the repository", _LOCALIZE)
        self._fetches = True
        self._remedy = "If a remote base can't be fetched here, vendor it: `kustomize localize`."
        return None

    def _path(self, entry: str, folder: Path, at: Place) -> Path:
        """Return an entry's path. kustomize drops each `x/..` before it follows links."""
        if "\0" in entry:
            raise failure(codes.INVALID_FIELD, at, "a path holds a NUL character")
        self._disk.check(path := named_path(folder, os.path.normpath(entry)), at)
        return path

    def _write(self, copied: Path, bodies: list[Json]) -> str:
        self._written += 1
        name = f".tls-render-{self._written}.yaml"
        self._save(copied / name, "".join(writer.dump_all(bodies)).encode())
        return name

    def _save(self, file: Path, data: bytes) -> None:
        self._texts.append(data)
        file.write_bytes(data)

    def _copy_of(self, folder: Path) -> Path:
        return self._tree.joinpath(*self._disk.check(folder).parts[1:])


def _file_names(value: Any, key: str = "") -> Iterator[str]:
    if type(value) is dict:
        for name, item in value.items():
            if name.casefold() not in _NOT_FILES:
                yield from _file_names(item, name.casefold())
    elif type(value) is list:
        for item in value:
            yield from _file_names(item, key)
    elif type(value) is str and key in _FILES and "\n" not in value:
        yield value.rpartition("=")[2] if key == "files" else value


def is_guard(plugin: Resource) -> bool:
    """Return whether a plugin is the one that fails a build in which we did not run."""
    sources = (each["source"]["kind"].text for each in plugin["replacements"])
    return plugin.kind == "ReplacementTransformer" and config.MARKER_KIND in sources
