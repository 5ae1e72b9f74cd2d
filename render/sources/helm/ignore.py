""".helmignore, with Helm's meaning, which is not quite Git's."""

import re
from fnmatch import fnmatchcase

IGNORE_FILE = ".helmignore"


def read_rules(data: bytes) -> list[str]:
    """The rules in a .helmignore, as patterns that fnmatch reads as Go would."""
    lines = map(str.strip, data.decode("utf-8-sig", errors="replace").splitlines())
    rules = (line for line in lines if line and not line.startswith("#"))
    return [re.sub(r"\\(.)", r"[\1]", rule.replace("[^", "[!")) for rule in rules]


def is_ignored(name: str, is_folder: bool, rules: list[str]) -> bool:
    """Whether Helm leaves out this path. A rule with ! ignores all that it does not match."""
    return any(
        _matches(rule.removeprefix("!"), name, is_folder) != rule.startswith("!") for rule in rules
    )


def _matches(rule: str, name: str, is_folder: bool) -> bool:
    if rule.endswith("/") and not is_folder:
        return False
    rule = rule.removesuffix("/")
    steps = name.split("/") if "/" in rule else name.split("/")[-1:]
    patterns = rule.removeprefix("/").split("/")
    return len(steps) == len(patterns) and all(map(fnmatchcase, steps, patterns))
