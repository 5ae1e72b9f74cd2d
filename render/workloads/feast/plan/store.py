"""A FeatureStore that is checked and owned, with its auth and what it applies."""

from typing import NamedTuple

from render import annotations, codes
from render.context import Context
from render.managed import Owner
from render.manifests.index import Index
from render.manifests.resource import Json, Node, Resource
from render.manifests.shapes import LABEL
from render.problems import Problems, failure
from render.workloads.feast.spec import versions
from render.workloads.feast.spec.durability import may_keep_data
from render.workloads.feast.spec.names import NAME_LABEL, STORES, object_name
from render.workloads.feast.spec.store import APPLY, Spec, read_spec
from render.workloads.feast.spec.validation import check_layout

_MATERIALIZE = "feast materialize-incremental $(date -u +'%Y-%m-%dT%H:%M:%S')"
_NOT_INHERITED = (
    *(annotations.PREFIX, "kubectl.kubernetes.io/", "meta.helm.sh/", "feast.dev/"),
    *("config.kubernetes.io/", "internal.config.kubernetes.io/", "config.k8s.io/"),
    *("kustomize.config.k8s.io/", "argocd.argoproj.io/tracking-id", annotations.SYNC_WAVE),
)


class ApplyPlan(NamedTuple):
    """When a store runs `feast apply`.

    That command deletes each definition that its repository lacks, and drops its online table. With
    no `feastProjectDir` the repository is Feast's sample, so the operator's default destroys data.
    """

    is_safe: bool  # the spec names what would be applied, or keeps nothing that this could harm
    at_start: bool
    job_commands: list[str]


class Store(NamedTuple):
    """A FeatureStore that this render owns."""

    owner: Owner
    spec: Spec
    auth: str  # no_auth, kubernetes or oidc
    apply: ApplyPlan

    @property
    def resource(self) -> Resource:
        return self.spec.resource

    @property
    def prefix(self) -> str:
        return object_name(self.owner.name)

    @property
    def labels(self) -> Json:
        return {NAME_LABEL: self.owner.name}

    @property
    def batch_driver(self) -> str:
        return f"{self.prefix}-batch-driver"

    def needs_account(self, name: str, index: Index) -> bool:
        """Say whether to make an account. The user's own, with a cloud identity, replaces ours."""
        found = index.find("", "ServiceAccount", self.owner.namespace, name)
        return not found or annotations.is_ours(found)

    def find(self, kind: str, reference: Node, ctx: Context) -> Resource | None:
        """Return the Secret or ConfigMap that a reference names, if the input has it."""
        namespace, name = self.owner.namespace, reference.name
        found = ctx.index.find_generated(kind, namespace, name) if name else None
        if found and found.name != name:
            message = f"names {name}, which kustomize has renamed to {found.name}"
            remedy = "Add a nameReference for this field, or set disableNameSuffixHash."
            ctx.problems.add(codes.STALE_REFERENCE, reference, message, remedy, severity="error")
        return found


def take_store(resource: Resource, ctx: Context) -> Store:
    """Take ownership of a FeatureStore, or raise every fault of its spec together."""
    problems, flat = Problems(), False
    with problems.collect():
        ctx.managed.take_ownership(resource)
        if not resource.name or not LABEL.accepts(resource.name):
            raise failure(
                codes.INVALID_FIELD, resource["metadata"]["name"], f"must be {LABEL.expects}"
            )
    with problems.collect():
        flat = check_layout(resource, ctx)
    problems.stop_on_error()

    spec = read_spec(resource, is_flat=flat)
    if not spec.servers.keys() & STORES:
        message = "runs no registry, online or offline server"
        raise failure(codes.NO_SERVER, resource["spec"]["services"], message, "Turn one on.")
    owner = ctx.managed.take_ownership(resource)._replace(
        labels=_inherited(resource.labels) | {NAME_LABEL: resource.name},
        annotations=_inherited(resource.annotations),
    )
    return Store(owner, spec, spec.auth(ctx.settings.feast.version), _plan_apply(spec, ctx))


def _plan_apply(spec: Spec, ctx: Context) -> ApplyPlan:
    # A minimal repository has no definitions, so applying it can only delete.
    is_named = spec.project_dir and not spec.project_dir["init"]["minimal"].value
    is_safe = bool(is_named) or not may_keep_data(spec, ctx.index)
    at_start = is_safe and ctx.settings.feast.version >= versions.APPLY_ON_INIT
    if written := spec.services["runFeastApplyOnInit"]:
        at_start = bool(written.value)
    default = [APPLY, _MATERIALIZE] if is_safe else [_MATERIALIZE]
    return ApplyPlan(is_safe, at_start, [each.text for each in spec.job_commands] or default)


def _inherited(entries: Json) -> Json:
    """Return the labels or annotations that standalone output takes from the FeatureStore."""
    kept = (key for key in entries if not key.startswith(_NOT_INHERITED))
    return {key: entries[key] for key in kept if entries[key] is not None}
