"""The chart of an app: the one that `spec.helm` names, or a path that is a chart."""

import os
from pathlib import Path

from render import codes
from render.config.sections import read_section, shape_of
from render.config.settings import RELEASE_NAME, HelmSettings
from render.manifests.resource import Resource
from render.manifests.shapes import LABEL, require
from render.problems import Located, Place, Problems, failure
from render.sources.files import Disk, named_path
from render.sources.helm import Release, read_values, template
from render.sources.helm.chart import Chart, read_chart
from render.sources.renderer import Config, SupportsRender


def chart_objects(
    path: Path | None,
    given: Config | None,
    namespace: str,
    renderer: SupportsRender,
    problems: Problems,
) -> list[Resource]:
    """Return the objects of the chart at `path`, or else of the one in `given`'s `spec.helm`.

    `given` has the release's name and values. `namespace` is that of the app's config, if any.
    """
    disk, overrides = renderer.disk, renderer.overrides
    config, base = given or Config(Resource({}), Path())
    at = config["spec"]["helm"]
    if at:
        require(shape_of(HelmSettings), at)
    settings = read_section(HelmSettings, at)
    chart, values, found = None, [], Problems()
    with found.collect():
        if path:
            chart = read_chart(path, disk, Place(str(path)))
        else:
            chart = _vendored(base, settings.chart, disk, at["chart"])
    for entry in at["valuesFiles"]:
        with found.collect():
            values.append(read_values(base, entry.text, disk, entry))
    namespace = overrides.namespace or namespace or overrides.destination or ""
    if not namespace:
        found.add(
            codes.NO_NAMESPACE,
            at or Place(str(path)),
            "a chart needs a namespace, and a guess would be signed into a certificate",
            "Set spec.namespace in tls-render.yaml, or give --namespace.",
        )
    elif not LABEL.accepts(namespace):
        found.add(codes.INVALID_OPTION, Place(field="namespace"), f"must be {LABEL.expects}")
    if not chart or found.failed:
        raise found.as_failure()
    release = Release(settings.release_name or chart.name, namespace, values, overrides.apis)
    objects = template(chart, release, problems, confined=bool(disk.root))
    theirs = release._replace(name=renderer.application or release.name)
    if not settings.release_name and _renames(chart, theirs, release, objects):
        raise failure(
            codes.MISSING_FIELD,
            at["releaseName"] if given else Place(str(path), field="spec.helm.releaseName"),
            f"is not set, and a guess could replace this app's objects: Argo CD's own Helm calls "
            f"the release {theirs.name}, and tls-render calls it {release.name}",
            f"If Argo CD's own Helm synced this app before, set it to {theirs.name}. "
            f"Otherwise set it to {release.name}." + ' Also set spec.helm.chart to ".".' * (not at),
        )
    return objects


def _renames(chart: Chart, theirs: Release, ours: Release, objects: list[Resource]) -> bool:
    """Return whether the release's name decides the names of the chart's objects."""
    if theirs.name == ours.name or not RELEASE_NAME.accepts(theirs.name):
        return False
    others = template(chart, theirs, Problems(), confined=True)
    return {each.id for each in others} != {each.id for each in objects}


def _vendored(base: Path, entry: str, disk: Disk, at: Located) -> Chart:
    path = named_path(base, entry)
    if not os.path.exists(disk.check(path, at)):  # noqa: PTH110
        source = entry if "://" in entry else "CHART --repo URL --version VERSION"
        raise failure(
            codes.NOT_VENDORED,
            at,
            f"{entry} is not in the repository, and tls-render downloads no chart",
            f"Vendor it: run `helm pull {source}`, commit the archive, and give its path here.",
        )
    return read_chart(path, disk, at)
