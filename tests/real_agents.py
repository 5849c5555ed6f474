"""Small DaemonSets with the names, images, host paths, probes and tolerations of real agents."""

from tests.builders import WILDCARD

LINUX = {"kubernetes.io/os": "linux"}
GPU_TOLERATION = {"key": "nvidia.com/gpu", "operator": "Exists", "effect": "NoSchedule"}
NAME = "app.kubernetes.io/name"
PCI_LABEL = "feature.node.kubernetes.io/pci-10de.present"
CNI_FOLDER, MIRRORS = "/etc/cni/net.d", "/etc/containerd/certs.d"
DEVICE_SOCKETS, PLUGIN_SOCKETS = (
    f"/var/lib/kubelet/{e}" for e in ("device-plugins", "plugins_registry")
)


def agent(key, image, *tolerations, labels=None, probe="", args=(), owner="", writes=(), **pod):
    namespace, _, name = key.partition("/")
    labels = labels or {"app": name}
    container = {"name": "main", "image": image, "args": list(args)}
    container |= {probe: {"tcpSocket": {"port": 80}}} if probe else {}
    if writes:
        paths = {f"path-{number}": path for number, path in enumerate(writes)}
        container["volumeMounts"] = [{"name": e, "mountPath": f"/{e}"} for e in paths]
        pod["volumes"] = [{"name": e, "hostPath": {"path": path}} for e, path in paths.items()]
    metadata = {"namespace": namespace, "name": name, "labels": labels}
    if owner:
        reference = {"apiVersion": "example.com/v1", "kind": owner, "name": "default", "uid": "1"}
        metadata["ownerReferences"] = [{**reference, "controller": True}]
    spec = {"containers": [container], "tolerations": list(tolerations), **pod}
    return {
        "apiVersion": "apps/v1",
        "kind": "DaemonSet",
        "metadata": metadata,
        "spec": {
            "selector": {"matchLabels": labels},
            "template": {"metadata": {"labels": labels}, "spec": spec},
        },
    }


def csi_driver(key, folder, *tolerations, **fields):
    writes = [PLUGIN_SOCKETS, f"/var/lib/kubelet/plugins/{folder}/"]
    document = agent(key, "example.org/driver", *tolerations, writes=writes, **fields)
    registrar = {
        "name": "registrar",
        "image": "example.org/sidecar",
        "args": ["--kubelet-registration-path=$(SOCKET)"],
    }
    document["spec"]["template"]["spec"]["containers"].append(registrar)
    return document


def any_of(*terms):
    """A node affinity, with one (key, operator, values...) in each term."""
    terms = [
        {"matchExpressions": [{"key": key, "operator": operator, "values": values}]}
        for key, operator, *values in terms
    ]
    required = {"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": terms}}
    return {"nodeAffinity": required}


def gpu_operator(*tolerations):
    def operand(name, image, deploy, labels=None, probe="", writes=(), **selector):
        return agent(
            f"gpu-operator/{name}",
            f"example.org/nvidia/{image}",
            GPU_TOLERATION,
            *tolerations,
            labels={"app": name, **(labels or {})},
            probe=probe,
            owner="ClusterPolicy",
            writes=writes,
            priorityClassName="system-node-critical",
            nodeSelector={f"nvidia.com/gpu.deploy.{deploy}": "true", **selector},
        )

    drivers = [
        operand(
            f"nvidia-driver-daemonset-{kernel}-ubuntu22.04",
            f"driver:550-{kernel}-ubuntu22.04",
            "driver",
            {"app.kubernetes.io/component": "nvidia-driver"},
            "startupProbe",
            **{"feature.node.kubernetes.io/kernel-version.full": kernel},
        )
        for kernel in ("5.15.0-69-generic", "6.8.0-40-generic")
    ]
    return [
        *drivers,
        operand("nvidia-container-toolkit-daemonset", "k8s/container-toolkit", "container-toolkit"),
        operand(
            "nvidia-device-plugin-daemonset",
            "k8s-device-plugin:v0.17.0",
            "device-plugin",
            writes=[DEVICE_SOCKETS],
        ),
        operand("nvidia-mig-manager", "cloud-native/k8s-mig-manager", "mig-manager"),
        operand(
            "nvidia-device-plugin-mps-control-daemon",
            "k8s-device-plugin:v0.17.0",
            "device-plugin",
            **{"nvidia.com/mps.capable": "true"},
        ),
        operand("gpu-feature-discovery", "k8s-device-plugin:v0.17.0", "gpu-feature-discovery"),
        operand("nvidia-dcgm-exporter", "k8s/dcgm-exporter:3.3.9", "dcgm-exporter"),
        operand(
            "nvidia-operator-validator", "cloud-native/gpu-operator-validator", "operator-validator"
        ),
    ]


READY = "readinessProbe"
CILIUM = agent(
    "kube-system/cilium",
    f"example.org/cilium/cilium:v1.17.0@sha256:{'0' * 64}",
    WILDCARD,
    labels={"k8s-app": "cilium", "app": "cilium"},
    probe=READY,
    hostNetwork=True,
    nodeSelector=LINUX,
)
KUBE_PROXY = agent(
    "kube-system/kube-proxy",
    "example.org/kube-proxy:v1.34.3",
    WILDCARD,
    labels={"k8s-app": "kube-proxy"},
    hostNetwork=True,
)
EBS = csi_driver(
    "kube-system/ebs-csi-node",
    "ebs.csi.aws.com",
    WILDCARD,
    nodeSelector=LINUX,
    affinity=any_of(("node.kubernetes.io/instance-type", "NotIn", "a1.medium", "a1.large")),
)
NFD = agent(
    "nfd/nfd-node-feature-discovery-worker",
    "example.org/nfd/node-feature-discovery:v0.17.0",
    labels={NAME: "node-feature-discovery", "role": "worker"},
)
DEVICE_PLUGIN = agent(
    "nvidia/nvdp-nvidia-device-plugin",
    "example.org/nvidia/k8s-device-plugin:v0.17.0",
    GPU_TOLERATION,
    labels={NAME: "nvidia-device-plugin"},
    writes=[DEVICE_SOCKETS],
    affinity=any_of((PCI_LABEL, "In", "true"), ("nvidia.com/gpu.present", "In", "true")),
)
FLUENT_BIT = agent("logging/logs-fluent-bit", "cr.fluentbit.io/fluent/fluent-bit:3.2", probe=READY)
IN_HOUSE = agent("tools/cache-warmer", "example.com/cache-warmer")
TYPICAL = [CILIUM, KUBE_PROXY, EBS, NFD, DEVICE_PLUGIN, FLUENT_BIT, IN_HOUSE]

CALICO = agent(
    "calico-system/calico-node",
    "example.org/calico/node:v3.29.4",
    {"operator": "Exists", "effect": "NoSchedule"},
    probe=READY,
    owner="Installation",
)
AWS_NODE = agent(
    "kube-system/aws-node",
    "example.org/vpc",
    WILDCARD,
    probe=READY,
    hostNetwork=True,
    writes=[CNI_FOLDER],
)
MULTUS = agent("kube-system/kube-multus-ds", "x", WILDCARD, hostNetwork=True, writes=[CNI_FOLDER])
LINKERD = agent("linkerd-cni/linkerd-cni", "example.org/plugin", WILDCARD, writes=[CNI_FOLDER])
AZURE_DISK = csi_driver("kube-system/csi-azuredisk-node", "disk.csi.azure.com", WILDCARD)
SPEGEL = agent("spegel/spegel", "example.org/spegel", WILDCARD, probe=READY, writes=[MIRRORS])
NODE_EXPORTER = agent("metrics/node-exporter", "example.org/exporter", WILDCARD, hostNetwork=True)
OTHERS = [
    CALICO,
    AWS_NODE,
    MULTUS,
    LINKERD,
    AZURE_DISK,
    SPEGEL,
    NODE_EXPORTER,
    agent("istio-system/istio-cni-node", "example.org/istio/install-cni", WILDCARD, probe=READY),
    agent("spire/spire-agent", "example.org/spiffe/spire-agent:1.11.0", probe=READY),
    csi_driver("spire/spire-spiffe-csi-driver", "csi.spiffe.io"),
    agent("falco/falco", "example.org/falcosecurity/falco:0.41.0", probe=READY),
]
