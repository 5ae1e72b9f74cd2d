"""What an image's name tells: whether it is one of Ray's own, and which version it holds."""

import re
from functools import lru_cache

from render.manifests.resource import Node

RAY_UID = 1000  # the user of Ray's own images
_VERSION = re.compile(r"v?(([0-9]{1,4})\.([0-9]{1,4})(?:\.[0-9]{1,4})?)")


def tag_of_ray_image(container: Node) -> str | None:
    """Return the image's tag, or None if the image is not Ray's own or a mirror of it."""
    repository, _, tag = container["image"].text.partition("@")[0].rpartition("/")[2].partition(":")
    return tag if repository in ("ray", "ray-ml", "ray-llm") else None


def tagged_release(container: Node) -> str:
    """Return the release of Ray that the image's tag shows, such as 2.52.0, or an empty string."""
    match = _VERSION.match(tag_of_ray_image(container) or "")
    # KubeRay needs Ray 2 and there is no Ray 3, so any other number is the user's own.
    return match[1] if match and match[2] == "2" else ""


def tagged_version(container: Node) -> tuple[int, int] | None:
    """Return the major and minor version of Ray that the image's tag shows, if any."""
    return parse_version(tagged_release(container))


@lru_cache(maxsize=64)  # a fleet runs few versions
def parse_version(text: str) -> tuple[int, int] | None:
    """Return the major and minor numbers that the text starts with."""
    match = _VERSION.match(text)
    return (int(match[2]), int(match[3])) if match else None
