"""Small CRDs that stand in for upstream's: the same names and versions, and any `spec`."""

import json

# Each kind, and the versions that are served. The first is the one stored.
KINDS = {
    "bitnami.com": {"SealedSecret": ["v1alpha1"]},
    "cert-manager.io": {"Certificate": ["v1"], "ClusterIssuer": ["v1"], "Issuer": ["v1"]},
    "feast.dev": {"FeatureStore": ["v1", "v1alpha1"]},
    "operators.coreos.com": {"Subscription": ["v1alpha1"]},
    "ray.io": {
        "RayCluster": ["v1", "v1alpha1"],
        "RayCronJob": ["v1"],
        "RayJob": ["v1", "v1alpha1"],
        "RayService": ["v1", "v1alpha1"],
    },
    "route.openshift.io": {"Route": ["v1"]},
}
ANYTHING = {"type": "object", "x-kubernetes-preserve-unknown-fields": True}
SPEC_AND_STATUS = {"type": "object", "properties": {"spec": ANYTHING, "status": ANYTHING}}


def crd(group, kind, versions, schema=SPEC_AND_STATUS, **of_each_version):
    plural = f"{kind.lower()}s"
    common = {"served": True, "schema": {"openAPIV3Schema": schema}} | of_each_version
    return {
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {"name": f"{plural}.{group}"},
        "spec": {
            "group": group,
            "scope": "Cluster" if kind.startswith("Cluster") else "Namespaced",
            "names": {"kind": kind, "plural": plural},
            "versions": [
                {"name": name, "storage": name == versions[0]} | common for name in versions
            ],
        },
    }


def write_stand_ins(folder):
    """Fills `folder` with a file for each kind, named as upstream's is. Returns the folder."""
    for group, kinds in KINDS.items():
        for kind, versions in kinds.items():
            made = crd(group, kind, versions, subresources={"status": {}})
            file = folder / f"{group}_{made['spec']['names']['plural']}.yaml"
            file.write_text(json.dumps(made))
    return folder
