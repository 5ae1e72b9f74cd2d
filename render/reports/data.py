"""How the JSON formats write a typed result."""

from datetime import date
from typing import Any

from render.identity import ResourceId
from render.manifests.resource import Json
from render.problems import Problem, mask


def as_data(value: Any) -> Any:
    """Turn named tuples into objects with camelCase keys, and make every text safe to show."""
    if isinstance(value, Problem):
        value = _problem(value)
    elif isinstance(value, ResourceId | date):
        value = str(value)
    elif hasattr(value, "_asdict"):
        value = value._asdict()
    if isinstance(value, dict):
        return {_camel_case(key): as_data(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [as_data(item) for item in value]
    return mask(value) if isinstance(value, str) else value


def _problem(problem: Problem) -> Json:
    return {
        "severity": problem.severity,
        "code": problem.code.name,
        "file": problem.at.file,
        "line": problem.at.line or None,
        "resource": problem.at.resource or "",
        "field": problem.at.field,
        "message": problem.message,
        "remedy": problem.remedy,
    }


def _camel_case(name: str) -> str:
    first, *others = name.split("_")
    return first + "".join(map(str.capitalize, others))
