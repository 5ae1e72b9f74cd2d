"""Pod templates, and how to add to them without overwriting what the user wrote."""

from collections.abc import Iterator
from dataclasses import dataclass

from render import codes
from render.manifests.inheriting import item_id
from render.manifests.nesting import report_nested_mounts
from render.manifests.resource import Json, Node, clone
from render.manifests.shapes import INTEGER, MAPPING, MAPPINGS, TEXT, list_of, partial, require
from render.problems import Problems, failure

NAMED = list_of(partial({"name": TEXT}, "name"))
MOUNTS = list_of(partial({"name": TEXT, "mountPath": TEXT}, "name mountPath"))
SECURITY_CONTEXT = partial({"runAsUser": INTEGER})
CONTAINER_FIELDS = {"env": NAMED, "envFrom": MAPPINGS, "volumeMounts": MOUNTS}
CONTAINER = partial(
    CONTAINER_FIELDS
    | {"name": TEXT, "image": TEXT, "ports": MAPPINGS, "securityContext": SECURITY_CONTEXT}
)
_CONTAINERS = list_of(CONTAINER).checked(
    lambda node: None if node.value else "needs at least one container"
)
METADATA_FIELDS = {"labels": MAPPING, "annotations": MAPPING}
POD_FIELDS = {
    "initContainers": list_of(CONTAINER),
    "volumes": NAMED,
    "serviceAccountName": TEXT,
    "securityContext": SECURITY_CONTEXT,
}
TEMPLATE = partial(
    {
        "metadata": partial(METADATA_FIELDS),
        "spec": partial({"containers": _CONTAINERS} | POD_FIELDS, "containers"),
    },
    "spec",
)
_SOURCES = {"secret": "Secret", "configMap": "ConfigMap"}  # a volume's field, and the kind


def volume_sources(volume: Node) -> Iterator[tuple[str, str, Node]]:
    """Yield the kind, name and settings of each Secret and ConfigMap in a volume."""
    for source in (volume, *volume.at("projected", "sources")):
        for key, kind in _SOURCES.items():
            if source.mapping.get(key) is not None:
                node = source[key]
                yield kind, node["secretName"].text or node.name, node


def mounted_secrets(template: Node) -> set[str]:
    """Return the names of the Secrets in a pod template's volumes."""
    volumes = template["spec"]["volumes"]
    return {name for each in volumes for kind, name, _ in volume_sources(each) if kind == "Secret"}


def secret_references(container: Node) -> list[Node]:
    """Return the field where each entry of `envFrom` and `env` would name a Secret."""
    whole = [source["secretRef"] for source in container["envFrom"]]
    return whole + [entry.at("valueFrom", "secretKeyRef") for entry in container["env"]]


def selects(selector: Json, labels: Json) -> bool:
    """Say whether a Service's selector matches. An empty one matches nothing."""
    return bool(selector) and selector.items() <= labels.items()


def job_labels(name: str | None) -> Json:
    """Return the labels that Kubernetes gives a Job's pods. None stands for a random name."""
    return dict.fromkeys(("job-name", "batch.kubernetes.io/job-name"), name)


@dataclass(eq=False)
class Pod:
    """A pod template. Edits take a fragment: a template's output, with the keys used below.

    A kind that describes its pods in another shape has a subclass, so ask a Pod and not its
    `template` for containers, volumes and labels.
    """

    template: Node
    sidecars: tuple[str, ...] = ()  # containers of ours, which run no code of the user's
    added_labels: Json | None = None  # by its controller; a value of None is not known yet
    is_immutable: bool = False  # then a hash in it would make every new certificate fail to apply
    has_metadata: bool = True  # if not, its controller gives the pod the resource's labels
    takes_labels: bool = True  # if not, a policy has to admit it by those that it has
    init_feature: str = ""  # what must be enabled before it may have init containers
    # How the labels start that it surely lacks, if its controller may add any others.
    never_labels: tuple[str, ...] | None = None

    def __post_init__(self) -> None:
        self.spec = self.template["spec"]

    @property
    def metadata(self) -> list[Node]:
        """The fields that hold its `labels` and `annotations`. An earlier one beats a later."""
        return [self._labelled["metadata"]]

    @property
    def labels(self) -> Json:
        written = (each["labels"].mapping for each in reversed(self.metadata))
        return {k: v for each in (*written, self.added_labels or {}) for k, v in each.items()}

    def label(self, key: str) -> Node:
        """Return the field that gives the pod a label, which is empty if none does."""
        fields = [each.at("labels", key) for each in self.metadata]
        return next(filter(None, fields), fields[0])

    @property
    def service_account(self) -> str:
        name = self.spec["serviceAccountName"].text or self.spec["serviceAccount"].text
        return name or "default"

    @property
    def main_container(self) -> Node:
        return next(iter(self.containers), self.spec.at("containers", 0))

    @property
    def init_containers(self) -> list[Node]:
        return list(self.spec["initContainers"])

    @property
    def containers(self) -> list[Node]:
        return list(self.spec["containers"])

    @property
    def all_containers(self) -> list[Node]:
        return [*self.init_containers, *self.containers]

    @property
    def our_containers(self) -> list[Node]:
        return [each for each in self.all_containers if each.name in self.sidecars]

    @property
    def users_containers(self) -> list[Node]:
        return [each for each in self.all_containers if each.name not in self.sidecars]

    def has_defaults(self, container: Node) -> bool:
        """Say whether its controller gives a container variables that the resource doesn't show."""
        return False

    def make_editable(self) -> None:
        """Raise unless the pod has the shape that edits rely on."""
        if not self.template:
            raise failure(codes.MISSING_FIELD, self.template, "is missing", "Add a pod template.")
        require(TEMPLATE, self.template)

    def add(self, fragment: Json, containers: list[Node], problems: Problems) -> None:
        """Add the fragment's pod fields, and give its `env` and `volumeMounts` to `containers`."""
        for container in containers:
            add_to_container(container, fragment, problems)
        add_items(self.spec, "volumes", fragment, problems)
        for key in ("labels", "annotations") if self.has_metadata else ("labels",):
            if key in fragment:
                self._add_metadata(key, fragment[key], problems)
        if not self.has_metadata:
            add_to_container(self.main_container, hashes_as_variables(fragment), problems)
        for key in ("initContainers", "containers"):
            if added := fragment.get(key):
                self._add_containers(key, added, problems)

    @property
    def _labelled(self) -> Node:
        return self.template if self.has_metadata else self.template.resource.root

    def _own_metadata(self) -> Node:
        return self._labelled.ensure("metadata", {})

    def _add_metadata(self, key: str, added: Json, problems: Problems) -> None:
        add_entries(self._own_metadata(), key, added, problems)
        for name, value in added.items():
            for field in (each.at(key, name) for each in self.metadata[1:]):
                if field and field.value != value:
                    _clash(field, f"value for {name}", problems)

    def _add_containers(self, key: str, added: list[Json], problems: Problems) -> None:
        names = {container.get("name") for container in added}
        for container in self.all_containers:
            if container["name"].value in names:
                _clash(container["name"], f"container {container['name'].text}", problems)
        mine = self.spec[key].value or []
        if key == "initContainers" and self.init_feature and not mine:
            message = "gets an init container, which is refused by default"
            problems.add(codes.MAY_NOT_START, self.spec, message, f"Enable {self.init_feature}.")
        # Ours prepare what the user's init containers may need; Ray's container must stay first.
        first = key == "initContainers"
        self.spec.value[key] = clone(added) + mine if first else mine + clone(added)


def hashes_as_variables(fragment: Json) -> Json:
    """Turn a fragment's annotations into variables, to restart pods that take no annotation."""
    return {
        "env": [
            {
                "name": "TLS_RENDER_" + key.rpartition("/")[2].upper().replace("-", "_"),
                "value": text,
            }
            for key, text in fragment.get("annotations", {}).items()
        ]
    }


def add_to_container(container: Node, fragment: Json, problems: Problems) -> None:
    """Add a fragment's `env` and `volumeMounts`."""
    add_items(container, "env", fragment, problems)
    report_nested_mounts(container, fragment, problems)
    add_items(container, "volumeMounts", fragment, problems)


_NOUNS = {"env": "variable", "volumes": "volume", "volumeMounts": "mount at"}


def add_items(holder: Node, key: str, fragment: Json, problems: Problems) -> None:
    """Append the fragment's list `key` to the holder's. A different namesake is an error."""
    if not (added := fragment.get(key)):
        return
    present = {item_id(key, each): each for each in holder[key]}  # with those that it inherits
    for item in added:
        found = present.get(name := item_id(key, Node(holder.resource, (), item)))
        if found and found.value != item:
            _clash(found, f"{_NOUNS[key]} {name}", problems)
        # A second mount at one path is refused. The others must not depend on what is inherited.
        elif not found or (key != "volumeMounts" and item not in holder.ensure(key, []).value):
            holder.ensure(key, []).value.append(clone(item))


def add_entries(holder: Node, key: str, added: Json, problems: Problems) -> None:
    """Add to the holder's mapping `key`. A different value of the user's is an error."""
    entries = holder.ensure(key, {})
    for name, value in added.items():
        if entries.ensure(name, value).value != value:
            _clash(entries[name], f"value for {name}", problems)


def _clash(at: Node, what: str, problems: Problems) -> None:
    problems.add(
        codes.CLASH, at, f"clashes with tls-render's own {what}", "Rename or remove yours."
    )
