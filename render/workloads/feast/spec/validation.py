"""Check a FeatureStore against its CRD. Operator mode lets newer fields pass with a warning."""

from render import codes
from render.context import Context
from render.manifests.resource import Node, Resource
from render.manifests.shapes import Shape, faults, require
from render.problems import Problems, failure, nearest, suggest
from render.workloads.feast.spec import schema, versions

_TOP_LEVEL = ("apiVersion", "kind", "metadata", "spec", "status")
_TYPO = 0.85  # how like a known name an unknown one must be


def check_layout(resource: Resource, ctx: Context) -> bool:
    """Check a spec against the layout that it has, and say whether that is the flat one."""
    spec = resource["spec"]
    for key in resource.body:
        if key not in _TOP_LEVEL:
            is_misplaced = key in (schema.V1.fields or ())
            remedy = "Indent it under spec." if is_misplaced else suggest(key, _TOP_LEVEL)
            ctx.problems.add(codes.INVALID_FIELD, resource[key], "unknown field", remedy)
    if not spec:
        raise failure(codes.MISSING_FIELD, spec, "is missing", "Add one with feastProject.")
    shape = schema.V1 if resource.version == "v1" else _alpha_shape(resource, ctx)
    flat, feast = shape is schema.FLAT, ctx.settings.feast
    if feast.mode == "operator":
        _warn_of_newer(spec, shape, feast.version, ctx.problems)
        if not flat:  # the flat layout gets no new fields
            is_ahead = feast.version >= versions.FIRST_UNKNOWN
            shape = _admitting(shape, spec, ctx.problems, takes_typos=is_ahead)
    require(shape, spec)
    return flat


def _alpha_shape(resource: Resource, ctx: Context) -> Shape:
    spec, feast = resource["spec"], ctx.settings.feast
    nested = schema.NESTED
    if feast.mode == "operator" and feast.version >= versions.NESTED_LAYOUT:
        nested = _admitting(nested, spec, Problems())
    as_flat, as_nested = (len(list(faults(shape, spec))) for shape in (schema.FLAT, nested))
    if as_flat != as_nested:
        return schema.FLAT if as_flat < as_nested else schema.NESTED
    if ctx.settings.at["feast"]["version"]:
        return schema.FLAT if feast.version < versions.NESTED_LAYOUT else schema.NESTED
    flat = any(spec["services"][key].value == {} for key in ("offlineStore", "onlineStore"))
    if not as_flat:
        reading = "flat, a Deployment for each server" if flat else "nested, one Deployment"
        message = f"fits both v1alpha1 layouts, and is read as {reading}"
        remedy = "Set feast.version to choose: flat up to 0.45.0, nested from 0.46.0."
        ctx.problems.add(codes.AMBIGUOUS_LAYOUT, spec, message, remedy)
    return schema.FLAT if flat else schema.NESTED


def _warn_of_newer(spec: Node, shape: Shape, version: tuple[int, ...], problems: Problems) -> None:
    """Warn of each outermost field or value that the operator of this version lacks."""
    lacking = {
        f".{ending}": minor
        for minor, endings in versions.SINCE.items()
        if (0, minor) > version
        for ending in endings.split()
    }

    def is_lacking(node: Node) -> bool:
        path = "".join(f".{step}" for step in node.path)
        for ending, minor in lacking.items():
            field, _, value = ending.partition("=")
            if path.endswith(field) and value in ("", node.text):
                message = "is newer than feast.version, so the cluster will drop or refuse it"
                remedy = f"Use the operator 0.{minor} or later, and set feast.version."
                problems.add(codes.WRONG_VERSION, node, message, remedy)
                return True
        return False

    def visit(node: Node, known: Shape) -> None:
        for key, field in (known.fields or {}).items():
            if node[key] and not is_lacking(node[key]):
                visit(node[key], field)

    is_lacking(spec.resource["apiVersion"])
    visit(spec, shape)


def _admitting(shape: Shape, node: Node, problems: Problems, *, takes_typos: bool = False) -> Shape:
    """Widen a shape to take what `node` has that may be newer. Each such field gets a warning.

    What looks like a typo stays an error, unless `takes_typos`.
    """

    def admits(at: Node, name: str, is_typo: bool) -> bool:
        if is_typo and not takes_typos:
            return False
        message = f"{name} is unknown to tls-render, and passes to the operator unchecked"
        remedy = "Check its spelling. A server that it starts gets no certificate."
        problems.add(codes.UNKNOWN_FIELD, at, message, remedy)
        return True

    def widened(shape: Shape, node: Node) -> Shape:
        if shape.choices and node.text and node.text not in shape.choices:
            if admits(node, repr(node.text), bool(nearest(node.text, shape.choices, _TYPO))):
                return shape._replace(choices=(*shape.choices, node.text))
        elif shape.each:
            each = shape.each
            for item in node:
                each = widened(each, item)
            return shape._replace(each=each)
        elif shape.fields and not shape.is_open:
            fields, one_of = dict(shape.fields), shape.one_of
            for key, child in node.entries():
                if key in shape.fields:
                    fields[key] = widened(shape.fields[key], child)
                elif admits(child, "this field", _is_typo(key, shape)):
                    fields[key] = Shape(type(child.value))
                    if one_of and child and not any(node[each] for each in one_of):
                        one_of += (key,)
            return shape._replace(fields=fields, one_of=one_of)
        return shape

    return widened(shape, node)


def _is_typo(key: str, shape: Shape) -> bool:
    """Say whether a key is a misspelling, or a server's field where the flat layout had it."""
    fields = shape.fields or {}
    is_flat = "server" in fields and key in (fields["server"].fields or ())
    return is_flat or bool(nearest(key, fields, _TYPO))
