"""What a group passes to `ray start`, by rayStartParams or by a command of the user's own."""

import re
from collections.abc import Iterator

from render.manifests.resource import Node
from render.workloads.ray.kinds import main_container

# A shell word ends at a space, unless that is in quotes or in a command substitution.
_FLAG = re.compile(r"""--([a-z-]+)(?:=| +(?!-))((?:\$\([^()]*\)|`[^`]*`|"[^"]*"|[^\s;&|\\])+)""")
_COMMAND = re.compile(r"\bray +start\b((?:\\\n|\$\([^()]*\)|[^\n;&|])*)")
_LONGEST = 300  # more than a host and port; variables that repeat each other grow fast
_REFERENCE = re.compile(r"\$(?:(\w+)|\{(\w+)\}|\((\w+)\))")


def start_parameters(group: Node) -> Iterator[tuple[str, str, Node]]:
    """Each one's name, its value with the container's own variables filled in, and its field."""
    ray = main_container(group)
    given = [
        (name, str(node.value), node) for name, node in group["rayStartParams"].entries() if node
    ]
    line = " ".join([str(word.value) for word in (*ray["command"], *ray["args"])])
    for flags in _COMMAND.findall(line):
        field = ray["args"] or ray["command"]
        given += [(name, value, field) for name, value in _FLAG.findall(flags)]
    for name, value, field in given:
        yield name, _expanded(value.strip().strip("\"'"), ray), field


def _expanded(text: str, container: Node) -> str:
    """A variable from the downward API becomes `${its field}`. Unknown ones stay as they are."""
    if "$" not in text:
        return text
    known: dict[str, str] = {}

    def fill(text: str) -> str:
        return _REFERENCE.sub(lambda at: known.get(at[1] or at[2] or at[3], at[0]), text)

    for entry in container["env"]:
        if field := entry["valueFrom"]["fieldRef"]["fieldPath"].text:
            known[entry.name] = f"${{{field}}}"
        elif entry["value"]:
            known[entry.name] = fill(entry["value"].text[:_LONGEST])[:_LONGEST]
    return fill(text)
