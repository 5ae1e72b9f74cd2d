"""Sets up and starts Kubernetes. Whatever a program listens on, it is in the node's network."""

import json

from tests.system.harness.apiserver import API_SERVER_FLAGS, ETCD_FLAGS

from .images import PAUSE
from .machine import DEBIAN, HOME, INSIDE_TOOLS, TOOLS

# These ranges are reserved for tests.
PODS, ADDRESS = "198.18.0.0/17", "198.18.0.1"
SERVICES, API_SERVICE = "198.19.0.0/16", "198.19.0.1"
API_PORT = 6443
API_NAMES = "127.0.0.1", ADDRESS, API_SERVICE, "kubernetes.default", "kubernetes.default.svc"
BRIDGE = "pods"

# The bridge is the only link, and there is no default route.
_NETWORK = f"""
hostname node
ip link set lo up
ip link add {BRIDGE} address 02:00:00:00:00:01 type bridge
ip address add {ADDRESS}/17 dev {BRIDGE}
ip link set {BRIDGE} up
ip route add {SERVICES} dev {BRIDGE}
cd /proc/sys/net
echo 1 >ipv4/ip_forward
echo 1 >bridge/bridge-nf-call-iptables
echo 0 >ipv4/icmp_ratemask
"""
# The kubelet counts these folders. With the true number, it would refuse pods of a real size.
_CORES = """
mount -t tmpfs tmpfs /sys/devices/system
mkdir -p /sys/devices/system/cpu/cpu{0..63}
echo 0-63 >/sys/devices/system/cpu/online
"""
_CNI = {
    "cniVersion": "1.0.0",
    "name": "pods",
    "type": "bridge",
    "bridge": BRIDGE,
    "isDefaultGateway": True,
    "hairpinMode": True,
    "ipam": {"type": "host-local", "subnet": PODS, "gateway": ADDRESS},
}
_CONTAINERD = f"""
version = 2
disabled_plugins = ["io.containerd.internal.v1.opt", "io.containerd.snapshotter.v1.aufs"]
[plugins."io.containerd.grpc.v1.cri"]
disable_apparmor = true
disable_cgroup = true
restrict_oom_score_adj = true
sandbox_image = "{PAUSE}"
cni = {{ bin_dir = "{DEBIAN}/usr/lib/cni", conf_dir = "{HOME}/cni" }}
[plugins."io.containerd.grpc.v1.cri".containerd.runtimes.runc]
runtime_type = "io.containerd.runc.v2"
base_runtime_spec = "{HOME}/container.json"
options = {{ NoNewKeyring = true }}
"""
_KUBELET = {
    "apiVersion": "kubelet.config.k8s.io/v1beta1",
    "kind": "KubeletConfiguration",
    "address": ADDRESS,
    "healthzPort": 0,
    "authentication": {"x509": {"clientCAFile": "tls.crt"}},
    "authorization": {"mode": "AlwaysAllow"},
    "tlsCertFile": "tls.crt",
    "tlsPrivateKeyFile": "tls.key",
    "clusterDNS": [ADDRESS],
    "clusterDomain": "cluster.local",
    "resolvConf": "",
    "volumePluginDir": "/var/lib/kubelet/volume-plugins",
    "syncFrequency": "3s",  # A changed Secret reaches its pods this soon.
    # The node manages none of this machine's resources.
    "featureGates": {"KubeletInUserNamespace": True},
    "cgroupsPerQOS": False,
    "enforceNodeAllocatable": [],
    "oomScoreAdj": 0,
    "failSwapOn": False,
    "evictionHard": {"memory.available": "0%"},
    "imageGCHighThresholdPercent": 100,
    "localStorageCapacityIsolation": False,
    "makeIPTablesUtilChains": False,
}
_KUBE_PROXY = {
    "apiVersion": "kubeproxy.config.k8s.io/v1alpha1",
    "kind": "KubeProxyConfiguration",
    "clientConnection": {"kubeconfig": "kubeconfig"},
    "mode": "nftables",
    "bindAddress": ADDRESS,
    "healthzBindAddress": "127.0.0.1:10256",
    "clusterCIDR": PODS,
    "oomScoreAdj": 0,
    # Zero leaves each of these kernel settings as it is.
    "conntrack": {"maxPerCore": 0, "tcpCloseWaitTimeout": "0s", "tcpEstablishedTimeout": "0s"},
}
# No name is forwarded: `hosts` has the only ones from outside the cluster.
_COREFILE = f"""
. {{
  bind {ADDRESS}
  hosts hosts {{
    ttl 1
    reload 200ms
    fallthrough
  }}
  kubernetes cluster.local in-addr.arpa {{
    kubeconfig kubeconfig test
    ttl 1
  }}
}}
"""
_CONTROLLERS = (
    "clusterrole-aggregation,cronjob,deployment,endpointslice,garbagecollector,job,"
    "replicaset,root-ca-cert-publisher,serviceaccount,statefulset,ttl-after-finished"
)


def prepare(machine):
    machine.run("bash", "-ec", _NETWORK + _CORES)


def start_api_server(machine):
    """The machine must already have tls.crt, tls.key and tokens.csv."""
    machine.start("etcd", "--data-dir=/var/lib/etcd", *ETCD_FLAGS)  # It listens on loopback.
    machine.start(
        "kube-apiserver",
        "--etcd-servers=http://127.0.0.1:2379",
        f"--advertise-address={ADDRESS}",
        f"--secure-port={API_PORT}",
        *API_SERVER_FLAGS,
        f"--service-cluster-ip-range={SERVICES}",
        "--kubelet-client-certificate=tls.crt",
        "--kubelet-client-key=tls.key",
        "--kubelet-preferred-address-types=InternalIP",
        # The controllers that would take these taints and finalizers off again do not run.
        "--disable-admission-plugins=StorageObjectInUseProtection,TaintNodesByCondition",
    )


def start_containerd(machine):
    spec = json.loads(machine.run("ctr", "oci", "spec"))
    del spec["process"]["rlimits"], spec["linux"]["cgroupsPath"]
    # Every container gets the tools, which would take a minute to copy into images. They keep
    # this machine's path, since scripts name their interpreter by it.
    tools = {"source": INSIDE_TOOLS, "destination": str(TOOLS), "options": ["bind", "ro"]}
    spec["mounts"].append({"type": "bind", **tools})
    machine.write("container.json", json.dumps(spec))
    machine.write("cni/pods.conf", json.dumps(_CNI))
    machine.write("containerd.toml", _CONTAINERD)
    machine.start("containerd", "--config=containerd.toml")


def start_the_rest(machine):
    """The API server and containerd must be ready, and the machine must have a kubeconfig."""
    controller = "--kubeconfig=kubeconfig", "--leader-elect=false", "--secure-port=0"
    machine.write("kubelet.json", json.dumps(_KUBELET))
    machine.write("kube-proxy.json", json.dumps(_KUBE_PROXY))
    machine.write("Corefile", _COREFILE)
    machine.write("hosts", "")
    machine.start(
        "kubelet", "--config=kubelet.json", "--kubeconfig=kubeconfig", f"--node-ip={ADDRESS}"
    )
    machine.start(
        "kube-controller-manager",
        *controller,
        f"--controllers={_CONTROLLERS}",
        "--root-ca-file=tls.crt",
    )
    machine.start("kube-scheduler", *controller)
    machine.start("kube-proxy", "--config=kube-proxy.json")
    machine.start("coredns")
