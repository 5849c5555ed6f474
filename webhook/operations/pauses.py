"""Finishing, with no server, what it left half done to a DaemonSet and its pods."""

import asyncio
import time
from functools import partial

from webhook.agents import pause
from webhook.cluster import paths, snapshot
from webhook.cluster.client import Client
from webhook.cluster.errors import ApiError
from webhook.cluster.revisions import delete_superseded, patch_pod, read_history, read_unchanged
from webhook.objects import names
from webhook.objects.daemonset import DaemonSet
from webhook.objects.pod import Pod
from webhook.operations.ownership import disown
from webhook.operations.writes import run_all

_CONTROLLER_SECONDS = 60


async def find_carried_pods(client: Client) -> list[Pod]:
    params = {"labelSelector": names.CARRIED_LABEL}
    return [Pod.decode(raw) async for raw in client.items(paths.PODS, params)]


async def put_back(client: Client, pod: Pod) -> None:
    await client.patch(paths.of(paths.PODS, pod.key), {"metadata": {"labels": pause.put_back(pod)}})


async def finish(client: Client, key: str) -> None:
    path, nodes = paths.of(paths.DAEMON_SETS, key), await snapshot.read_nodes(client)
    deadline, cause = 0.0, "the DaemonSet controller has not caught up"
    while True:
        daemon_set = DaemonSet.decode(await client.request("GET", path))
        history = await read_history(client, daemon_set)
        pods = (await snapshot.read_pods_of(client, [key]))[key]
        match pause.next_step(history, daemon_set, pods, nodes):
            case pause.WritePods(writes):
                jobs = [(f"pod {w.pod.key}", partial(patch_pod, client, w)) for w in writes]
                if failures := await run_all(jobs):
                    cause = failures[0]
                    break
            case pause.End():
                await delete_superseded(client, history)
                latest, patch = await read_unchanged(client, daemon_set), pause.ending(daemon_set)
                patch["metadata"]["resourceVersion"] = latest["metadata"]["resourceVersion"]
                await client.patch(path, patch)
            case _ if history.current and not daemon_set.paused:
                await disown(client, path)
                return
            case _:
                deadline = deadline or time.monotonic() + _CONTROLLER_SECONDS
                if time.monotonic() > deadline:
                    break
                await asyncio.sleep(0.5)
    raise ApiError(422, f"{cause}. {pause.way_out(daemon_set)}" if daemon_set.paused else cause)
