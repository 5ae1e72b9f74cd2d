"""Sets up and starts Kubernetes. Whatever a program listens on, it is in the node's network."""

import json
from typing import NamedTuple

from tests.system.harness.apiserver import API_SERVER_FLAGS, ETCD_FLAGS

from .images import PAUSE
from .machine import DEBIAN, HOME, INSIDE_TOOLS, TOOLS

API_PORT = 6443
BRIDGE = "pods"
AGENT_PORT = "52365"  # Ray's. Unless it is reserved, the kernel may give it to any other socket.


class Ranges(NamedTuple):
    """The addresses of one IP version. Kubernetes' own Service has the first of `services`."""

    pods: str
    node: str
    services: str
    api_service: str


# These ranges are reserved for tests and documentation.
IPV4 = Ranges("198.18.0.0/17", "198.18.0.1", "198.19.0.0/16", "198.19.0.1")
IPV6 = Ranges("2001:db8::/64", "2001:db8::1", "2001:db8:1::/112", "2001:db8:1::1")
FAMILIES = {"ipv4": (IPV4,), "ipv6": (IPV6,), "dual": (IPV4, IPV6)}  # The first is the primary.

# The bridge is the only link, and there is no default route.
_BRIDGE = f"""
hostname node
ip link set lo up
ip link add {BRIDGE} address 02:00:00:00:00:01 type bridge mcast_snooping 0
ip link set {BRIDGE} up
cd /proc/sys/net
echo {AGENT_PORT} >ipv4/ip_local_reserved_ports
"""
_NETWORKS = {
    IPV4: f"""
ip address add {IPV4.node}/17 dev {BRIDGE}
ip route add {IPV4.services} dev {BRIDGE}
echo 1 | tee ipv4/ip_forward bridge/bridge-nf-call-iptables
echo 0 >ipv4/icmp_ratemask
""",
    IPV6: f"""
ip address add {IPV6.node}/64 dev {BRIDGE} nodad
ip route add {IPV6.services} dev {BRIDGE}
echo 1 | tee ipv6/conf/all/forwarding bridge/bridge-nf-call-ip6tables
echo 0 >ipv6/icmp/ratelimit
""",
}
# The kubelet counts these folders. With the true number, it would refuse pods of a real size.
_CORES = """
mount -t tmpfs tmpfs /sys/devices/system
mkdir -p /sys/devices/system/cpu/cpu{0..63}
echo 0-63 >/sys/devices/system/cpu/online
"""
_CNI_BRIDGE = {"type": "bridge", "bridge": BRIDGE, "isDefaultGateway": True, "hairpinMode": True}
_CNI_TUNING = {"type": "tuning", "sysctl": {"net.ipv4.ip_local_reserved_ports": AGENT_PORT}}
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
    "healthzPort": 0,
    "authentication": {"x509": {"clientCAFile": "tls.crt"}},
    "authorization": {"mode": "AlwaysAllow"},
    "tlsCertFile": "tls.crt",
    "tlsPrivateKeyFile": "tls.key",
    "clusterDomain": "cluster.local",
    "resolvConf": "",
    "volumePluginDir": "/var/lib/kubelet/volume-plugins",
    "syncFrequency": "3s",  # A changed Secret reaches its pods this soon.
    # The node manages none of this machine's resources.
    # A resize makes the kubelet panic where pods have no cgroups, and it may start one unasked.
    "featureGates": {"KubeletInUserNamespace": True, "InPlacePodVerticalScaling": False},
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
    "nftables": {"minSyncPeriod": "100ms"},
    "healthzBindAddress": "127.0.0.1:10256",
    "oomScoreAdj": 0,
    # Zero leaves each of these kernel settings as it is.
    "conntrack": {"maxPerCore": 0, "tcpCloseWaitTimeout": "0s", "tcpEstablishedTimeout": "0s"},
}
# No name is forwarded: `hosts` has the only ones from outside the cluster.
_COREFILE = """
. {{
  bind {address}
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


def api_names(ranges):
    names = "kubernetes.default", "kubernetes.default.svc"
    return *names, *(name for each in ranges for name in (each.node, each.api_service))


def prepare(machine, ranges):
    machine.run("bash", "-ec", "".join([_BRIDGE, *(_NETWORKS[each] for each in ranges), _CORES]))
    # Pods on the node's network get a copy of this file.
    machine.write("etc-hosts", f"127.0.0.1 localhost\n::1 localhost\n{ranges[0].node} node\n")
    machine.run("mount", "--bind", "etc-hosts", "/etc/hosts")


def start_api_server(machine, ranges):
    """The machine must already have tls.crt, tls.key and tokens.csv."""
    machine.start("etcd", "--data-dir=/var/lib/etcd", *ETCD_FLAGS)  # It listens on loopback.
    machine.start(
        "kube-apiserver",
        "--etcd-servers=http://127.0.0.1:2379",
        f"--advertise-address={ranges[0].node}",
        f"--secure-port={API_PORT}",
        *API_SERVER_FLAGS,
        f"--service-cluster-ip-range={','.join(each.services for each in ranges)}",
        "--kubelet-client-certificate=tls.crt",
        "--kubelet-client-key=tls.key",
        "--kubelet-preferred-address-types=InternalIP",
        "--enable-admission-plugins=PodNodeSelector",  # With it, a namespace can keep pods off.
        # The controllers that would take these taints and finalizers off again do not run.
        "--disable-admission-plugins=StorageObjectInUseProtection,TaintNodesByCondition",
    )


def start_containerd(machine, ranges):
    spec = json.loads(machine.run("ctr", "oci", "spec"))
    del spec["process"]["rlimits"], spec["linux"]["cgroupsPath"]
    # Every container gets the tools, which would take a minute to copy into images. They keep
    # this machine's path, since scripts name their interpreter by it.
    tools = {"source": INSIDE_TOOLS, "destination": str(TOOLS), "options": ["bind", "ro"]}
    spec["mounts"].append({"type": "bind", **tools})
    machine.write("container.json", json.dumps(spec))
    subnets = [[{"subnet": each.pods, "gateway": each.node}] for each in ranges]
    ipam = {"type": "host-local", "ranges": subnets}
    plugins = [_CNI_BRIDGE | {"ipam": ipam}, _CNI_TUNING]
    network = {"cniVersion": "1.0.0", "name": "pods", "plugins": plugins}
    machine.write("cni/pods.conflist", json.dumps(network))
    machine.write("containerd.toml", _CONTAINERD)
    machine.start("containerd", "--config=containerd.toml")


def start_the_rest(machine, ranges):
    """The API server and containerd must be ready, and the machine must have a kubeconfig."""
    controller = "--kubeconfig=kubeconfig", "--leader-elect=false", "--secure-port=0"
    address, pods = ranges[0].node, ",".join(each.pods for each in ranges)
    kubelet = _KUBELET | {"address": address, "clusterDNS": [address]}
    kube_proxy = _KUBE_PROXY | {"bindAddress": address, "clusterCIDR": pods}
    machine.write("kubelet.json", json.dumps(kubelet))
    machine.write("kube-proxy.json", json.dumps(kube_proxy))
    machine.write("Corefile", _COREFILE.format(address=address))
    machine.write("hosts", "")
    own = f"--node-ip={','.join(each.node for each in ranges)}"
    machine.start("kubelet", "--config=kubelet.json", "--kubeconfig=kubeconfig", own)
    machine.start(
        "kube-controller-manager",
        *controller,
        f"--controllers={_CONTROLLERS}",
        "--root-ca-file=tls.crt",
    )
    machine.start("kube-scheduler", *controller)
    machine.start("kube-proxy", "--config=kube-proxy.json")
    machine.start("coredns")
