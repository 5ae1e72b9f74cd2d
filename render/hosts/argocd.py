"""Argo CD calls us as a config-management plugin. The repository and Application are untrusted."""

import json
import os
from pathlib import Path

from render import annotations, codes
from render.apps import Renderer
from render.commands.rendering import render_paths
from render.config import settings
from render.config.reading import Overrides
from render.manifests import writer
from render.manifests.shapes import DOMAIN, LABEL
from render.outputs import secrets, terminal
from render.problems import Place, Problems, failure, suggest
from render.sources import keys
from render.sources.files import Disk
from render.sources.renderer import cluster_apis, today

PARAMETERS = {
    "namespace": LABEL,
    "platform": settings.PLATFORM,
    "issuer": settings.ISSUER_TYPE,
    "ingressDomain": DOMAIN,
    "trustDomain": LABEL,
}
_WORK_FOLDER = "_cmp_server"  # where the CMP server unpacks each copy, side by side


def generate() -> None:
    """Print the render of the working folder, for the Application in the environment."""
    given = _parameters()
    overrides = Overrides(
        given.get("namespace"),
        given.get("platform"),
        given.get("issuer"),
        destination=os.environ.get("ARGOCD_APP_NAMESPACE") or None,
        apis=cluster_apis(),
        ingress_domain=given.get("ingressDomain"),
        trust_domain=given.get("trustDomain"),
    )
    its_keys = keys.for_project(os.environ.get("ARGOCD_APP_PROJECT_NAME", ""))
    # An Application outside Argo CD's own namespace comes as NAMESPACE_NAME.
    name = os.environ.get("ARGOCD_APP_NAME", "").rpartition("_")[2]
    disk = Disk(_repository())
    renderer = Renderer(overrides, its_keys, today(), disk, terminal.progress, application=name)
    rendered = render_paths([Path()], None, renderer)
    resources = secrets.written(rendered)
    if not overrides.apis and (secret := next(filter(secrets.holds_key, resources), None)):
        raise failure(
            codes.KEY_EXPOSED,
            Place(resource=secret.id),
            "holds a plaintext key, and with KUBE_API_VERSIONS empty the caller may be the "
            "source hydrator, which commits to Git",
            "Use the cert-manager issuer, or set secrets: omit."
            if annotations.is_ours(secret)
            else "Take it out of the input, and create it in the cluster.",
        )
    terminal.report(rendered.problems)
    terminal.write(writer.dump_all(resource.body for resource in resources))


def _repository() -> Path:
    """Return the top of the repository's copy, or the app's folder if nothing shows it."""
    here = Path.cwd()
    # The source path misleads when it has a link in it, or when only a part of the repo was sent.
    if _WORK_FOLDER in here.parts[:-1]:
        return Path(*here.parts[: here.parts.index(_WORK_FOLDER) + 2])
    steps = Path(os.path.normpath(os.environ.get("ARGOCD_APP_SOURCE_PATH") or ".")).parts
    ends_in_source_path = steps and here.parts[1:][-len(steps) :] == steps
    return here.parents[len(steps) - 1] if ends_in_source_path else here


def _parameters() -> dict[str, str]:
    at, problems, found = Place(field="ARGOCD_APP_PARAMETERS"), Problems(), {}
    try:
        entries = json.loads(os.environ.get("ARGOCD_APP_PARAMETERS") or "null") or []
        named = {str(entry["name"]): entry for entry in entries}
    except (ValueError, TypeError, KeyError, RecursionError):
        raise failure(
            codes.INVALID_OPTION, at, "must be a JSON list of parameters, each with a name"
        ) from None
    for name, entry in named.items():
        at, value = Place(field=f"parameter {name}"), entry.get("string") or ""
        if name not in PARAMETERS:
            problems.add(codes.INVALID_OPTION, at, "is unknown", suggest(name, PARAMETERS))
        elif type(value) is not str or entry.get("array") or entry.get("map"):
            problems.add(codes.INVALID_OPTION, at, "must be a string")
        elif value and (choices := PARAMETERS[name].choices) and value not in choices:
            problems.add(
                codes.INVALID_OPTION, at, f"{value!r} is not a known value", suggest(value, choices)
            )
        elif value and PARAMETERS[name].pattern and not PARAMETERS[name].accepts(value):
            problems.add(codes.INVALID_OPTION, at, f"must be {PARAMETERS[name].expects}")
        elif value:
            found[name] = value
    problems.stop_on_error()
    return found
