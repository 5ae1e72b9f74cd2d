"""Helm loads any URL or file that a chart's values.schema.json refers to. Ours refer to none."""

import json
import re
from collections.abc import Iterator
from typing import Any

from render import codes
from render.problems import Place, Problems, failure
from render.sources.helm.chart import Chart, Files

_SCHEMA = "values.schema.json"
_REFERENCES = {"$ref", "$dynamicRef", "$recursiveRef", "$id", "$schema"}
# A place in the same file, or one of the drafts that are built into Helm.
_AT_HAND = re.compile(
    r"#.*|https?://json-schema\.org/(draft-0[467]/|draft/2019-09/|draft/2020-12/)?schema#?"
)


def with_offline_schemas(chart: Chart, problems: Problems) -> Files:
    """Return a chart's files with its dependencies, less any schema that needs another file."""
    files = dict(chart.files)
    if (data := files.pop(_SCHEMA, None)) is not None:
        files |= _self_contained(data, Place(f"{chart.origin}/{_SCHEMA}"), problems)
    for number, dependency in enumerate(chart.dependencies):
        inner = with_offline_schemas(dependency, problems)
        files |= {f"charts/{number}/{name}": data for name, data in inner.items()}
    return files


def _self_contained(data: bytes, at: Place, problems: Problems) -> Files:
    try:
        schema = json.loads(data)
        if type(schema) is dict:  # with no address of its own, #… can only mean this file
            schema = {key: value for key, value in schema.items() if key not in ("$id", "id")}
        # Helm gets what we read, and not the bytes, which its parser might read otherwise.
        text = json.dumps(schema)
        keys = _REFERENCES | {"id"} if "draft-04" in text else _REFERENCES
        outside = next(_outside(schema, keys), None)
    except (ValueError, RecursionError):
        raise failure(
            codes.INVALID_CHART, at, "is not valid JSON", "Correct it, or remove it."
        ) from None
    if outside is None:
        return {_SCHEMA: text.encode()}
    message = f"refers to {outside}, which is not fetched, so the values are not validated"
    remedy = "Copy what it refers to into the schema, under $defs."
    problems.add(codes.VALUES_NOT_VALIDATED, at, message, remedy)
    return {}


def _outside(value: Any, keys: set[str]) -> Iterator[str]:
    if type(value) is list:
        for item in value:
            yield from _outside(item, keys)
    elif type(value) is dict:
        for key, item in value.items():
            if type(item) is not str:
                yield from _outside(item, keys)
            elif key in keys and not _AT_HAND.fullmatch(item):
                yield item
