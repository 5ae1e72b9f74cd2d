"""Add variables and mounts to containers that may take variables from elsewhere too."""

from collections.abc import Iterable

from render import codes
from render.manifests.index import Index
from render.manifests.pods import add_to_container
from render.manifests.resource import Json, Node
from render.problems import Problems


def inject_env_and_mounts(
    containers: Iterable[Node], fragment: Json, index: Index, problems: Problems
) -> None:
    """Add a fragment's `env` and `volumeMounts`. A different value of the user's is an error."""
    for container in containers:
        add_to_container(container, fragment, problems)
        # `env` beats `envFrom`, so ours would replace the user's value without a word.
        for source in container["envFrom"]:
            theirs = index.variables_from(source) or {}
            for entry in fragment.get("env", ()):
                name, value = entry["name"], str(entry.get("value")).encode()
                if theirs.get(name, value) != value:
                    message = f"sets {name}, which clashes with tls-render's own"
                    problems.add(codes.CLASH, source, message, "Remove it there.")
