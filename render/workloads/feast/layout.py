"""Tell the flat layout from the nested one, and rewrite a flat spec as nested."""

from render import codes
from render.context import Context
from render.manifests.resource import Json, Resource, without_nulls
from render.manifests.shapes import Shape, faults, require
from render.problems import Problems, failure, suggest
from render.workloads.feast import newer, schema, versions

_TOP_LEVEL = ("apiVersion", "kind", "metadata", "spec", "status")


def is_flat(resource: Resource, ctx: Context) -> bool:
    """Also checks the spec against the layout that it has."""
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
        newer.warn_of_newer(spec, shape, feast.version, ctx.problems)
        if not flat:  # the flat layout gets no new fields
            is_ahead = feast.version >= versions.FIRST_UNKNOWN
            shape = newer.admitting(shape, spec, ctx.problems, slips_too=is_ahead)
    require(shape, spec)
    return flat


def _alpha_shape(resource: Resource, ctx: Context) -> Shape:
    spec, feast = resource["spec"], ctx.settings.feast
    nested = schema.NESTED
    if feast.mode == "operator" and feast.version >= versions.NESTED_LAYOUT:
        nested = newer.admitting(nested, spec, Problems())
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


def as_nested(flat: Json) -> Json:
    """The v1 spec with the same servers and authorization."""
    spec: Json = without_nulls(flat)
    services = spec.setdefault("services", {})
    registry = services.setdefault("registry", {"local": {}})
    for holder, key in ((services, "offlineStore"), (services, "onlineStore"), (registry, "local")):
        if key in holder:
            server = holder[key]
            kept = {"persistence": server.pop("persistence")} if "persistence" in server else {}
            holder[key] = kept | {"server": server}
    services.setdefault("onlineStore", {"disabled": True})
    spec.setdefault("authz", {"noAuth": True})
    return spec


def drop_verify_client(server: Json) -> None:
    """Today's CRD refuses the field, and a `tls` that is left with nothing to say."""
    tls = server.get("tls") or {}
    if tls.pop("verifyClient", None) is not None and not (
        tls.get("disable") or tls.get("secretRef")
    ):
        del server["tls"]
