"""Short ways to write the pods and Services that stand around what is tested."""

IMAGE = "tests.invalid/python:3"


def pod(name, command=("sleep", "infinity"), *, namespace=None, spec=None, **container):
    """A pod labelled app=NAME with one container, `main`. Keywords are that container's fields."""
    main = {"name": "main", "image": IMAGE, "command": list(command), **container}
    return {
        "apiVersion": "v1",
        "kind": "Pod",
        "metadata": {**_identity(name, namespace), "labels": {"app": name}},
        "spec": {"containers": [main], **(spec or {})},
    }


def service(name, port, target=None, *, namespace=None, **spec):
    """A Service for the pod of the same name."""
    ports = [{"port": port, "targetPort": target or port}]
    return {
        "apiVersion": "v1",
        "kind": "Service",
        "metadata": _identity(name, namespace),
        "spec": {"selector": {"app": name}, "ports": ports, **spec},
    }


def administrator(name, namespace):
    """A ServiceAccount, and the binding that gives it every right."""
    account = {"apiVersion": "v1", "kind": "ServiceAccount", "metadata": _identity(name, namespace)}
    binding = {
        "apiVersion": "rbac.authorization.k8s.io/v1",
        "kind": "ClusterRoleBinding",
        "metadata": {"name": f"{namespace}-{name}"},
        "roleRef": {"kind": "ClusterRole", "name": "cluster-admin"},
        "subjects": [{"kind": "ServiceAccount", "name": name, "namespace": namespace}],
    }
    return [account, binding]


def _identity(name, namespace):
    return {"name": name, "namespace": namespace} if namespace else {"name": name}
