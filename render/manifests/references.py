"""Fields that name another object, spelt as in kustomize's `nameReference`."""

# The kinds that the value at each path may name. A path runs through lists, `\/` is a slash in a
# key, and a last step that ends in Ref is a mapping with a name and a namespace.
Fields = dict[str, tuple[str, ...]]

CONFIG_MAP, SECRET, CLAIM = ("ConfigMap",), ("Secret",), ("PersistentVolumeClaim",)


def under(parents: str, fields: Fields) -> Fields:
    """`fields` below each of the space-separated paths in `parents`."""
    return {f"{top}/{path}": kinds for top in parents.split() for path, kinds in fields.items()}


VARIABLE: Fields = {"configMapKeyRef/name": CONFIG_MAP, "secretKeyRef/name": SECRET}
CONTAINER = under("env/valueFrom", VARIABLE)
CONTAINER |= {"envFrom/configMapRef/name": CONFIG_MAP, "envFrom/secretRef/name": SECRET}
VOLUME = under("projected/sources", {"configMap/name": CONFIG_MAP, "secret/name": SECRET})
VOLUME |= {"configMap/name": CONFIG_MAP, "secret/secretName": SECRET}
VOLUME |= {"persistentVolumeClaim/claimName": CLAIM}
POD_SPEC = under("containers initContainers", CONTAINER) | under("volumes", VOLUME)
POD_SPEC |= {"imagePullSecrets/name": SECRET, "serviceAccountName": ("ServiceAccount",)}
POD = under("spec", POD_SPEC)
