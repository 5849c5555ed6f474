"""A bridge for the control plane, and a network namespace on it for each node."""

from tests.nodes.downloads import run

GATEWAY = "10.77.0.1"
SERVICES = "10.96.0"
"""With no kube-proxy only the first address answers: the API server listens on it."""
_BRIDGE = "cluster"


def _ip(command):
    run("ip", *command.split())


def make_bridge():
    # Left to itself, a bridge changes its hardware address as nodes come and go.
    _ip(f"link add {_BRIDGE} address 02:00:00:00:00:01 up type bridge")
    _ip(f"address add {GATEWAY}/24 dev {_BRIDGE}")
    _ip(f"address add {SERVICES}.1/32 dev {_BRIDGE}")
    # This setting belongs to our network namespace. Pods of different nodes need it to meet.
    run("sh", "-c", "echo 1 > /proc/sys/net/ipv4/ip_forward")


class Link:
    """Node N has the address 10.77.0.N. The CNI agent gives its pods 10.244.N.0/24."""

    def __init__(self, number):
        self._name, self._number = f"link{number}", number
        self.address = f"10.77.0.{number}"
        self.namespace = f"/run/netns/{self._name}"

    def plug(self):
        name, hardware = self._name, f"02:00:00:00:00:{self._number:02x}"
        _ip(f"netns add {name}")
        _ip(f"link add {name} type veth peer eth0 address {hardware} netns {name}")
        _ip(f"link set {name} master {_BRIDGE} up")
        _ip(f"route replace 10.244.{self._number}.0/24 via {self.address}")
        for command in (
            "link set lo up",
            "link set eth0 up",
            f"address add {self.address}/24 dev eth0",
            f"route add default via {GATEWAY}",
        ):
            _ip(f"-netns {name} {command}")

    def unplug(self):
        _ip(f"link delete {self._name}")
        _ip(f"netns delete {self._name}")
