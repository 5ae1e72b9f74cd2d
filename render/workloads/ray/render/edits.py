"""Refuse the edits of rendered output that would have changed its render."""

from collections.abc import Iterator

from render import annotations, codes
from render.issuers.base import CERT_MANAGER
from render.managed import wave_of
from render.manifests.fitting import QoS, qos_class, qos_of
from render.manifests.index import Index
from render.manifests.resource import Node, Resource
from render.problems import Problems, failure
from render.workloads.ray.plan import record
from render.workloads.ray.plan.cluster import Plan
from render.workloads.ray.plan.options import Options
from render.workloads.ray.plan.record import image_of
from render.workloads.ray.render import https, mtls
from render.workloads.ray.render.containers import check_overrides, check_ports
from render.workloads.ray.render.exposure import check_token_is_mounted
from render.workloads.ray.spec import kinds
from render.workloads.ray.spec.cluster import (
    Cluster,
    check_ports_are_known,
    check_spec,
    read_cluster,
)
from render.workloads.ray.spec.refusals import report_refusals
from render.workloads.ray.spec.sidecars import CREATE_CERT, sidecars_in


def report_edits(resource: Resource, index: Index, problems: Problems) -> Plan | None:
    """Report each edit of rendered output that would have changed the render.

    Return the resource's plan, unless it has no record, or the input lacks what it was read from.
    """
    if annotations.renamed_from(resource) or not (recorded := record.read_record(resource)):
        return None
    with problems.collect():
        if kinds.selects_existing_cluster(resource):
            at = kinds.job_spec(resource)["clusterSelector"]
            raise failure(codes.STALE_OUTPUT, at, "was set after rendering", record.EDIT_FIRST)
        check_spec(resource, index, problems)
        plan = record.report_changes(resource, recorded, index, problems)
        cluster = read_cluster(resource, index)
        if lost := record.lost_source(cluster, recorded):
            message = f"{lost[1]} is not in the input, so later edits of the spec were not checked"
            problems.add(codes.NOT_CHECKED, lost[0], message)
            mtls.check_ca_key(cluster, problems)
            return None
        _check_as_a_render_does(cluster, plan, problems)
        for at, value, what in _out_of_step(cluster, plan, record.options_in(recorded)):
            if not record.was_copied(value, recorded):
                message = f"{what} changed after rendering"
                problems.add(codes.STALE_OUTPUT, at, message, record.EDIT_FIRST)
        return plan
    return None


def _check_as_a_render_does(cluster: Cluster, plan: Plan, problems: Problems) -> None:
    check_ports_are_known(cluster, problems)
    report_refusals(cluster.resource, problems)
    check_overrides(cluster, plan, problems)
    for number, pod in enumerate(cluster.pods):
        for sidecar in sidecars_in(pod.template):
            check_ports(sidecar, cluster, number, problems)
    if plan.has_mtls:
        mtls.check_ca_key(cluster, problems)
    if plan.oauth:
        check_token_is_mounted(cluster.head, problems)
    if plan.https:
        https.check(cluster, problems)


def _out_of_step(
    cluster: Cluster, plan: Plan, options: Options
) -> Iterator[tuple[Node, object, str]]:
    """Yield each value that differs from our copies of it. An overlay must change them together."""
    for pod in (each for each in cluster.pods if each.sidecars):
        ray = pod.main_container
        signers = (each for each in pod.our_containers if each.name == CREATE_CERT.name)
        if options.shares_image and any(image_of(each) != image_of(ray) for each in signers):
            yield ray["image"], image_of(ray), "the image, which create-cert shares,"
        if qos_of(pod) not in (qos_class(pod.our_containers), QoS.BURSTABLE):
            yield ray["resources"], qos_of(pod), "the QoS class, which our containers must share,"
    head = cluster.head.main_container
    is_copied = plan.submitter and plan.submitter.template
    if is_copied and head["image"].text != kinds.submitter_container(cluster.job)["image"].text:
        yield head["image"], image_of(head), "the image, which the submitter shares,"
    find, namespace, names = cluster.index.find, cluster.owner.namespace, cluster.names
    made = (
        find("", "Secret", namespace, names.ca_secret),
        find("", "Secret", namespace, names.token_secret),
        find(CERT_MANAGER, "Certificate", namespace, names.ca_secret),
        find("networking.k8s.io", "NetworkPolicy", namespace, names.of("head")),
    )
    if any(wave_of(each) != cluster.owner.wave for each in made if each):
        yield (
            cluster.resource["metadata"],
            cluster.owner.wave,
            "the sync wave that our objects need",
        )
