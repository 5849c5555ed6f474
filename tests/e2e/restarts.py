"""Add rule after rule, each while the controller manager's API server restarts.

Two API servers share one etcd, and we use the other. So we go on writing while the DaemonSet
controller sees nothing, and its watches on pods and on DaemonSets come back at different times.
"""

import argparse
import asyncio
import sys

from tests.e2e.agents import agent_doc, listing_doc, rolled_out, running, uids
from tests.e2e.harness import cluster_on
from webhook.sandbox.binaries import locate
from webhook.sandbox.controlplane import control_plane
from webhook.sandbox.processes import free_ports

NODES = 5
SPREAD_SECONDS = 2.6
"""The restarts are spread from the rule's write until just after our own, which begin at 2 s."""


async def replaced_pods(runs):
    async with (
        control_plane(await locate(), controllers=("namespace",)) as plane,
        cluster_on(plane) as cluster,
    ):
        (port,) = free_ports(1)
        second = plane.spawn_api_server("second-apiserver", port)
        token = (plane.folder / "admin.token").read_text()
        kubeconfig = plane.write_kubeconfig("second", token, f"https://127.0.0.1:{port}")
        await plane.until_ready(kubeconfig)
        flags = ["--secure-port=0", "--leader-elect=false", "--controllers=daemonset"]
        program = plane.binaries / "kube-controller-manager"
        plane.spawn("daemonset-controller", [program, f"--kubeconfig={kubeconfig}", *flags])
        await cluster.product.scale_up(1)
        await cluster.given(agent_doc("y", "maxSurge"))
        await running(cluster, NODES)
        await rolled_out(cluster, NODES, "y")
        seen = uids(cluster, "x", "y")
        for run in range(runs):
            delay = SPREAD_SECONDS * run / runs
            assert (await cluster.apply(listing_doc(f"g{run}", "x", "y"))).code == 0
            await asyncio.sleep(delay)
            second.kill()
            second.start()
            await plane.until_ready(kubeconfig)
            for name in "xy":
                await cluster.tolerates(name, *(f"g{n}" for n in range(run + 1)))
                await rolled_out(cluster, NODES, name, gates=[f"g{run}"], seconds=180)
            await cluster.settle()
            seen |= uids(cluster, "x", "y")
            replaced = len(seen) - 2 * NODES
            print(f"run {run + 1}, restart after {delay:.1f} s: {replaced} so far", flush=True)
        return replaced


if __name__ == "__main__":
    parser = argparse.ArgumentParser(prog="make test-restarts ARGS=", description=__doc__)
    parser.add_argument("--runs", type=int, default=20)
    runs = parser.parse_args().runs
    total = asyncio.run(replaced_pods(runs))
    print(f"{total} pods replaced in {runs} runs")
    sys.exit(bool(total))
