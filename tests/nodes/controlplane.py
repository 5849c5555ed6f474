"""The sandbox's control plane, with every controller, and where nodes and pods can reach it."""

import json
from datetime import UTC, datetime
from ipaddress import IPv4Address

from certs.issue import new_ca, new_serving
from tests.nodes import network
from webhook.sandbox.controlplane import ControlPlane

_FLAGS = {
    "kube-apiserver": {
        "--bind-address": "0.0.0.0",
        "--advertise-address": network.GATEWAY,
        "--disable-admission-plugins": "",
        "--kubelet-preferred-address-types": "InternalIP",
        # Webhooks are then called at their pods' addresses, which takes no kube-proxy.
        "--enable-aggregator-routing": "true",
    },
    "kube-controller-manager": {
        "--root-ca-file": "ca.crt",
        "--flex-volume-plugin-dir": "volume-plugins",
        "--node-monitor-period": "1s",
        "--node-monitor-grace-period": "25s",
    },
}


class RoutedControlPlane(ControlPlane):
    def __init__(self, binaries, folder, stack):
        super().__init__(binaries, folder, stack)
        self.port, self.network = 443, network.SERVICES
        self.kubeconfig = self.write_kubeconfig("admin", self._admin_token)

    def spawn(self, name, command, **env):
        flags = _FLAGS.get(name, {})
        kept = [each for each in command if str(each).partition("=")[0] not in flags]
        return super().spawn(name, [*kept, *map("=".join, flags.items())], **env)

    def kubelet_kubeconfig(self, node):
        """Requests made with it are the node's own, to the Node authorizer and NodeRestriction."""
        path = self.write_kubeconfig(node, self._admin_token, f"https://{network.GATEWAY}")
        config = json.loads(path.read_text())
        config["users"][0]["user"] |= {"as": f"system:node:{node}", "as-groups": ["system:nodes"]}
        path.write_text(json.dumps(config))
        return path

    def _write_credentials(self):
        super()._write_credentials()
        addresses = ("127.0.0.1", network.GATEWAY, f"{network.SERVICES}.1")
        ca = new_ca(now := datetime.now(UTC))
        serving = new_serving(ca, [IPv4Address(each) for each in addresses], now)
        (self.folder / "ca.crt").write_bytes(ca.certificate)
        (self.folder / "api.crt").write_bytes(serving.certificate)
        (self.folder / "api.key").write_bytes(serving.key)
