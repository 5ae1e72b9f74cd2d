"""The checks that need no other app: each object, and the files that its containers read."""

from collections.abc import Iterable
from datetime import date
from typing import NamedTuple

from render import annotations, codes
from render.analysis.files import FileAudit
from render.connections.catalog import Catalog, Container
from render.connections.certificates import CertificateFile
from render.manifests.containers import Ref
from render.manifests.resource import Resource
from render.problems import Located, Problem, Problems
from render.steps.intake import changes_since_render
from render.workloads.registry import Workloads

# What an image brings along, or the kubelet mounts unasked.
_IN_THE_IMAGE = (
    *("/etc/ssl/certs/ca-", "/etc/ssl/cert.pem", "/etc/pki/tls/certs/ca-bundle"),
    *("/etc/pki/ca-trust/", "/usr/", "/var/run/secrets/", "/run/secrets/"),
)
_MOUNT = (
    f'Mount it. If the image or an injector brings it, annotate this {annotations.SKIP}: "true".'
)
_ASK = f'Annotate this {annotations.CALLS}, or {annotations.TRUST}: "true", which mount that file.'
Subject = Ref | str  # a Secret or ConfigMap, or else a host


class ObjectAudit(NamedTuple):
    """The result of `audit_objects`."""

    problems: list[Problem]
    unread: frozenset[Subject]  # each has a note among the problems


class Unread:
    """What an app refers to, and the input does not show. Each gets one note in `problems`."""

    def __init__(self, catalog: Catalog, problems: Problems, noted: Iterable[Subject] = ()) -> None:
        self._catalog, self._problems, self.subjects = catalog, problems, set(noted)

    def is_readable(self, file: CertificateFile, at: Located) -> bool:
        """Tell whether the input shows this file's certificates, and if not, report why."""
        ref = file.ref
        if not file.is_known:
            state = "is not in the input" if file.source == "outside" else "can't be read here"
            is_empty = file.source == "outside" and self._catalog.holder(ref)
            self.note(ref._replace(key=""), at, "is empty" if is_empty else state)
        elif not file.is_readable:
            message = f"{ref.key} of {ref} holds no certificate"
            self._problems.add(codes.BAD_CERTIFICATE, at, message, "Put a PEM certificate there.")
        return file.is_readable

    def note(self, subject: Subject, at: Located, state: str) -> None:
        """Say that `subject` was not checked, unless that has been said."""
        if subject not in self.subjects:
            self.subjects.add(subject)
            self._problems.add(codes.NOT_CHECKED, at, f"{subject} {state}, so it was not checked")


def audit_objects(
    resources: list[Resource], catalog: Catalog, workloads: Workloads, today: date, within_days: int
) -> ObjectAudit:
    """Check each resource, the files that it holds, and the files that its containers read."""
    problems = Problems()
    files, unread = FileAudit(catalog, today, within_days, problems), Unread(catalog, problems)
    for resource in resources:
        if annotations.is_rendered(resource) and not annotations.is_copy(resource):
            problems.extend(changes_since_render(resource))
        workloads.of(resource).audit(resource, catalog, problems)
        files.audit(resource)
        for pod in catalog.pods_of[resource]:
            for container in catalog.containers_of(pod.template):
                _check_paths(container, workloads, unread, problems)
    return ObjectAudit(list(problems), frozenset(unread.subjects))


def _how_to_mount(path: str, resource: Resource) -> str:
    if not path.startswith("/etc/tls-render/"):
        return _MOUNT
    is_trusting = resource.annotation(annotations.TRUST).text == "true"
    if not (is_trusting or resource.annotation(annotations.CALLS)):
        return _ASK
    if annotations.is_rendered(resource):
        return "Its annotation mounts no such file. Correct the path."
    return "Its annotation mounts that file in a render, if the config has the CAs to put there."


def _check_paths(
    container: Container, workloads: Workloads, unread: Unread, problems: Problems
) -> None:
    """Report the certificate files that a container reads, and that no volume provides."""
    for key, ref in container.missing_files():
        message = f"{ref} has no {key.text}, so the pod can't start"
        problems.add(codes.MISSING_FILE, key, message, "Add that key, or correct its name here.")
    paths = list(container.certificate_paths())
    for workload in workloads:
        paths += workload.configured_paths(container)
    for at, path in paths:
        location, reads = container.locate(path), f"container {container.name} reads {path}"
        if not location.is_mounted and not path.startswith(_IN_THE_IMAGE):
            message = f"{reads}, and nothing is mounted there"
            if annotations.is_skipped(at.resource):
                problems.add(codes.MISSING_FILE, at, message, severity="note")
            else:
                problems.add(codes.MISSING_FILE, at, message, _how_to_mount(path, at.resource))
        elif location.lacking:
            message = f"{reads}, which {location.lacking} does not provide"
            problems.add(codes.MISSING_FILE, at, message, "Correct the path, or add that file.")
        elif location.ref and container.catalog.keys(location.ref) is None:
            unread.is_readable(CertificateFile(location.ref, "outside"), at)
