"""Find a user's mounts that can't stand above or below one of ours.

Most nesting works, such as a Secret at /tls around our /tls/online, and is left alone.
"""

from collections.abc import Iterator
from pathlib import PurePosixPath

from render import codes
from render.manifests.inheriting import item_id
from render.manifests.resource import Json, Node
from render.problems import Problems

_OUR_FOLDER = PurePosixPath("/etc/tls-render")
# These are always read-only, but the kubelet makes a folder in them for each mount below.
_WRITTEN_BY_KUBELET = {"configMap", "secret", "projected", "downwardAPI"}


def report_nested_mounts(container: Node, fragment: Json, problems: Problems) -> None:
    """Report each mount of a container that hides one of the fragment's, or that it would hide."""
    added = Node(container.resource, (), fragment)
    for ours in added["volumeMounts"]:
        for theirs in container["volumeMounts"]:
            own, path = _path(ours), _path(theirs)
            if own not in path.parents and path not in own.parents:
                continue
            volumes = {e.name: e for e in (*_volumes_around(container), *added["volumes"])}
            outer, inner = (ours, theirs) if own in path.parents else (theirs, ours)
            if path.is_relative_to(_OUR_FOLDER):
                why = f"tls-render keeps {_OUR_FOLDER} for its own mounts"
            elif not _holds(outer, inner, volumes):
                why = f"it can't stand {'below' if outer is ours else 'above'} tls-render's {own}"
            else:
                continue
            problems.add(
                codes.CLASH, theirs, f"needs another mountPath: {why}", "Move or remove it."
            )


def _holds(outer: Node, inner: Node, volumes: dict[str, Node]) -> bool:
    """Say whether the container starts with these two mounts, and sees the files of both."""
    volume = volumes.get(outer.name)
    if not volume:  # a controller adds it, so nothing is known against it
        return True
    if not volume.mapping.keys() & _WRITTEN_BY_KUBELET:
        return not outer["readOnly"].value
    if outer["subPath"].text or inner["subPath"].text:  # no folder is made, or a file is needed
        return False
    sources = volume, *volume["projected"]["sources"]
    fields = (each for source in sources for _, each in source.entries())
    files = (_path(outer) / item["path"].text for each in fields for item in each["items"])
    return not any(each.is_relative_to(_path(inner)) for each in files)


def _volumes_around(container: Node) -> Iterator[Node]:
    """Yield the volumes of the fields that enclose a container, the nearest last."""
    for depth in range(len(container.path)):
        yield from container.resource.at(container.path[:depth])["volumes"]


def _path(mount: Node) -> PurePosixPath:
    return PurePosixPath(item_id("volumeMounts", mount))
