import asyncio
import itertools
import shlex
import signal
import sys
from pathlib import Path

import click
from rich.console import Console
from rich.padding import Padding

from webhook.cli.options import REFUSED, Failure
from webhook.cli.terminal import columns, console, text
from webhook.cluster.errors import ApiError
from webhook.objects.taints import is_ours
from webhook.sandbox import binaries, kept
from webhook.sandbox.controlplane import CONTROLLERS, ControlPlane, control_plane
from webhook.sandbox.errors import SandboxError
from webhook.sandbox.kubelets import kubelets
from webhook.sandbox.machines import machines
from webhook.sandbox.product import balanced, installed
from webhook.sandbox.story import BAD, GOOD, NODES, Story
from webhook.sandbox.timeline import Moment, recording

_INTERRUPTED = 130
_SENTENCES = {
    "born": ("registered, born with taints {}", "red"),
    "tainted": ("tainted {}", "red"),
    "gated": ("pod {} held by the scheduling gate", "blue"),
    "bound": ("pod {} started", ""),
    "ready": ("pod {} is Ready", ""),
    "registered": ("CSI driver {} registered", ""),
    "advertised": ("resource {} advertised", ""),
    "succeeded": ("pod {} exited with code 0, and so passed", ""),
    "failed": ("Failed at {}", "bold red"),
    "lifted": ("taint {} lifted", "green"),
}


@click.command()
@click.option("--keep", is_flag=True, help="Leave the cluster up afterwards, until Ctrl-C.")
@click.option(
    "--binaries",
    "folder",
    type=click.Path(exists=True, file_okay=False, path_type=Path),
    help="A folder with etcd, kubectl, kube-* and, for --keep, helm. Default: from conda-forge.",
)
def demo(keep: bool, folder: Path | None) -> None:
    """Watch nodes join in order and take a test, on a local control plane."""
    try:
        sys.exit(asyncio.run(_run(keep, folder, console())))
    except (SandboxError, ApiError) as error:
        raise Failure(str(error)) from error


async def _run(keep: bool, folder: Path | None, out: Console) -> int:
    task, code = asyncio.current_task(), _INTERRUPTED
    assert task
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        asyncio.get_running_loop().add_signal_handler(number, task.cancel)
    try:
        programs = await binaries.locate(folder)
        _heading(out, "Starting a control plane on loopback, and installing the server")
        async with (
            control_plane(programs, kept.CONTROLLERS if keep else CONTROLLERS) as plane,
            (kept.installed_by_helm if keep else installed)(plane) as product,
            balanced(product),
            kubelets(plane.client) as simulated,
            machines(plane.client, simulated) as hardware,
            recording(plane.client) as timeline,
        ):
            await product.scale_up(2)
            story = Story(plane, simulated, timeline)
            faults = await _play(story, out)
            # The pods that pull images ahead would bury the order that the demo is about.
            _show(out, sorted(each for each in timeline.moments if "prefetch" not in each.subject))
            code = _conclude(out, [*faults, *story.faults()])
            if keep:
                await kept.add_other_pools(plane, simulated)
                # So that the user has the time to watch a node join.
                hardware.slowness = 5
                await _show_how_to_connect(out, plane)
                await asyncio.gather(simulated.adopt_new_nodes(), hardware.obey())
    except asyncio.CancelledError:
        out.print("Stopped, and removed the cluster.")
    return code


async def _play(story: Story, out: Console) -> list[str]:
    faults = []
    _heading(out, "Applying the rules: cni, then storage and gpu-driver, then the test validation")
    _quote(out, (await story.apply_example()).err)
    _heading(out, "Previewing a new node with kubectl apply --dry-run=server")
    taints = [f"{each['key']}:{each['effect']}" for each in await story.preview_node()]
    _quote(out, "\n".join(filter(is_ours, taints)))
    _heading(out, "Trying to make cni depend on gpu-driver")
    refusal = await story.try_a_cycle()
    _quote(out, refusal.err.rpartition("denied the request: ")[2])
    if "cycle" not in refusal.err:
        faults.append("the cycle was not refused")
    _heading(out, f"Joining {' and '.join(NODES)}, each with a workload waiting for it")
    try:
        await story.join_nodes()
    except SandboxError as error:
        faults.append(str(error))
    return faults


def _heading(out: Console, title: str) -> None:
    out.print(text((title, "bold")))


def _quote(out: Console, lines: str) -> None:
    for line in lines.splitlines():
        out.print(Padding(text(line), (0, 0, 0, 2), expand=False))


def _show(out: Console, moments: list[Moment]) -> None:
    table = columns("TIME", "NODE", "WHAT HAPPENED")
    start = min((each.seen for each in moments), default=0)
    shown = sorted(
        (each for each in moments if each.what in _SENTENCES), key=lambda each: each.node
    )
    for (_, node, what), group in itertools.groupby(shown, lambda e: (e.revision, e.node, e.what)):
        together, (template, style) = list(group), _SENTENCES[what]
        sentence = template.format(", ".join(each.subject for each in together))
        table.add_row(f"{together[0].seen - start:.1f}s", node, text((sentence, style)))
    out.print(Padding(table, (0, 0, 0, 2), expand=False))


def _conclude(out: Console, faults: list[str]) -> int:
    for fault in faults:
        out.print(text(("Wrong: ", "bold red"), fault))
    if not faults:
        out.print(text(("Every agent started in its turn, and the test last.", "bold green")))
        out.print(f"{GOOD} passed and took work. {BAD} failed and stays held, with no work on it.")
    return REFUSED if faults else 0


async def _show_how_to_connect(out: Console, plane: ControlPlane) -> None:
    simulate = kept.install_simulate(plane)
    usage = (await plane.run(simulate)).out
    path = shlex.quote(f"{plane.binaries}:{Path(sys.executable).parent}:{plane.folder}")
    _heading(out, "The cluster stays up until Ctrl-C. In another terminal:")
    for line in (
        f"export KUBECONFIG={shlex.quote(str(plane.kubeconfig))} PATH={path}:$PATH",
        "kubectl readiness status",
        f"kubectl readiness explain {BAD}",
    ):
        out.print(text("  ", line), soft_wrap=True)
    _heading(out, "No container really runs here, so say what happens to the machines:")
    _quote(out, usage)
    out.print("You can follow docs/tutorial.md and docs/gpu-pool.md on this cluster.")
