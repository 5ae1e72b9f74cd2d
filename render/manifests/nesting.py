"""Find a user's mounts that can't stand above or below one of ours.

Most nesting works, such as a Secret at /tls around our /tls/online, and is left alone.
"""

from collections.abc import Iterator

from render import codes
from render.manifests.inheriting import item_id
from render.manifests.resource import Json, Node
from render.problems import Problems

_OUR_FOLDER = "/etc/tls-render/"
# These are always read-only, but the kubelet makes a folder in them for each mount below.
_WRITTEN_BY_KUBELET = {"configMap", "secret", "projected", "downwardAPI"}


def report_nested_mounts(container: Node, fragment: Json, problems: Problems) -> None:
    """Report each mount of a container that does not work together with one of the fragment's."""
    added = Node(container.resource, (), fragment)
    for ours in added["volumeMounts"]:
        own = _folder(ours)
        for theirs in container["volumeMounts"]:
            path = _folder(theirs)
            if path == own or not (path.startswith(own) or own.startswith(path)):
                continue
            volumes = {e.name: e for e in (*_volumes_around(container), *added["volumes"])}
            outer, inner = (ours, theirs) if path.startswith(own) else (theirs, ours)
            if path.startswith(_OUR_FOLDER):
                why = f"tls-render keeps {_OUR_FOLDER} for its own mounts"
            elif not _holds(outer, inner, volumes):
                why = f"it can't stand {'below' if outer is ours else 'above'} tls-render's {own}"
            else:
                continue
            message = f"needs another mountPath: {why}"
            problems.add(codes.CLASH, theirs, message, "Move or remove it.")


def _holds(outer: Node, inner: Node, volumes: dict[str, Node]) -> bool:
    """Say whether the container starts with these two mounts, and sees the files of both."""
    volume = volumes.get(outer.name)
    if not volume:  # a controller adds it, so nothing is known against it
        return True
    if not _is_written_by_kubelet(volume):
        return not outer["readOnly"].value
    # One file holds no folder, and can't be mounted over the folder that the kubelet makes.
    if any(
        e["subPath"].text and _is_written_by_kubelet(volumes.get(e.name)) for e in (outer, inner)
    ):
        return False
    sources = volume, *volume["projected"]["sources"]
    items = (item for each in sources for _, field in each.entries() for item in field["items"])
    return not any(f"{_folder(outer)}{e['path'].text}/".startswith(_folder(inner)) for e in items)


def _is_written_by_kubelet(volume: Node | None) -> bool:
    return bool(volume and volume.mapping.keys() & _WRITTEN_BY_KUBELET)


def _volumes_around(container: Node) -> Iterator[Node]:
    """Yield the volumes of the fields that enclose a container, the nearest last."""
    for depth in range(len(container.path)):
        yield from container.resource.at(container.path[:depth])["volumes"]


def _folder(mount: Node) -> str:
    return f"{item_id('volumeMounts', mount).rstrip('/')}/"
