"""When a store runs `feast apply`.

That command deletes each definition that its repository lacks, and drops its online table. With no
`feastProjectDir` the repository is Feast's sample, so the operator's default destroys real data.
"""

from render import codes
from render.context import Context
from render.manifests.resource import Node
from render.workloads.feast import durability, versions
from render.workloads.feast.spec import APPLY, has_apply
from render.workloads.feast.store import Store

_MATERIALIZE = "feast materialize-incremental $(date -u +'%Y-%m-%dT%H:%M:%S')"


def is_own(spec: Node) -> bool:
    """Say whether the store's repository is the user's, and not one that `feast init` makes."""
    return bool(spec["feastProjectDir"]["git"] or spec["feastProjectDir"]["packaged"])


def is_safe_to_apply(spec: Node) -> bool:
    """Say whether the spec names what would be applied, or keeps nothing that this could harm."""
    source = spec["feastProjectDir"]
    # A minimal repository has no definitions, so applying it can only delete.
    is_named = source and not source["init"]["minimal"].value
    return bool(is_named) or not durability.may_keep_data(spec)


def applies_at_start(spec: Node, version: tuple[int, ...]) -> bool:
    """Say whether an init container should apply the repository."""
    if written := spec["services"]["runFeastApplyOnInit"]:
        return bool(written.value)
    return version >= versions.APPLY_ON_INIT and is_safe_to_apply(spec)


def job_commands(spec: Node) -> list[str]:
    """Return what the store's CronJob should run."""
    written = [each.text for each in spec["cronJob"]["containerConfigs"]["commands"]]
    return written or ([APPLY, _MATERIALIZE] if is_safe_to_apply(spec) else [_MATERIALIZE])


def warn_of_sample(store: Store, ctx: Context) -> None:
    """Warn of each apply that the user wrote, perhaps not knowing that it applies the sample."""
    if store.spec["feastProjectDir"] or is_safe_to_apply(store.spec):
        return
    at_start = store.services["runFeastApplyOnInit"]
    commands = store.spec["cronJob"]["containerConfigs"]["commands"]
    asking = [at_start] if at_start.value else []
    for at in asking + [each for each in commands if has_apply([each.text])]:
        message = "applies Feast's sample project, which deletes the project's other definitions"
        remedy = "Remove it, or name a repository in feastProjectDir: {init: {}} is the sample."
        ctx.problems.add(codes.SAMPLE_APPLIED, at, message, remedy)


def restrain_operator(store: Store, ctx: Context) -> None:
    """Write into the FeatureStore what keeps the operator from applying a project unasked."""
    if is_safe_to_apply(store.spec):
        return
    spec, version = store.resource["spec"], ctx.settings.feast.version
    if version >= versions.CRON_JOB:  # it makes a CronJob for every store
        config = spec.ensure("cronJob", {}).ensure("containerConfigs", {})
        config.value["commands"] = job_commands(store.spec)
    if spec["services"]["runFeastApplyOnInit"]:
        return
    if version >= versions.APPLY_ON_INIT:
        spec.ensure("services", {}).value["runFeastApplyOnInit"] = False
    else:
        message = (
            "an operator of 0.62 or later would apply Feast's sample project to this store, "
            "and feast.version is too old for the field that stops it"
        )
        remedy = "Upgrade the CRD, then sync with the new feast.version, then upgrade the operator."
        ctx.problems.add(codes.SAMPLE_APPLIED, spec, message, remedy, severity="note")
