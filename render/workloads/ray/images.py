"""What an image's name tells: whether it is one of Ray's own, and which version it holds."""

import re
from functools import lru_cache

from render.manifests.resource import Node

RAY_UID = 1000  # the user of Ray's own images


def tag_of_ray_image(container: Node) -> str | None:
    """None for any other image: only Ray's own are tagged with Ray's version."""
    repository, _, tag = container["image"].text.partition("@")[0].rpartition("/")[2].partition(":")
    return tag if repository in ("ray", "ray-ml", "ray-llm") else None


def tagged_version(container: Node) -> tuple[int, int] | None:
    """The version of Ray that its tag shows, if any."""
    return version_in(tag_of_ray_image(container) or "")


def version_in(tag: str) -> tuple[int, int] | None:
    """The version of Ray that the tag of one of its images shows, if any."""
    version = parse_version(tag)
    # KubeRay needs Ray 2, so a lower number is the user's own numbering.
    return version if version and version >= (2, 0) else None


@lru_cache(maxsize=64)  # a fleet runs few versions
def parse_version(text: str) -> tuple[int, int] | None:
    """The major and minor numbers that the text starts with."""
    match = re.match(r"v?([0-9]{1,4})\.([0-9]{1,4})", text)
    return (int(match[1]), int(match[2])) if match else None
