"""Finishing or undoing a carry-over that the server left half done."""

from webhook.cluster import paths
from webhook.cluster.client import Client
from webhook.cluster.errors import ApiError
from webhook.cluster.revisions import read_daemon_set, read_history
from webhook.gates.carry_over import History, next_patch, put_back
from webhook.objects import names
from webhook.objects.revisions import PodRevision


async def find_carried_pods(client: Client) -> list[PodRevision]:
    params = {"labelSelector": names.CARRIED_LABEL}
    return [PodRevision.decode(raw) async for raw in client.items(paths.PODS, params)]


async def settle_pod(client: Client, histories: dict[str, History], key: str) -> None:
    """`histories` is shared between calls, so that not every pod reads its DaemonSet's again."""
    path = paths.of(paths.PODS, key)
    pod = PodRevision.decode(await client.request("GET", path))
    if pod.carried:
        history = await _history(client, histories, pod.daemon_set) if pod.daemon_set else None
        # When in doubt, restore the pod's old labels. It may restart, but no rollout is missed.
        await client.patch(path, (history and next_patch(pod, history)) or put_back(pod))


async def _history(client: Client, histories: dict[str, History], key: str) -> History | None:
    try:
        if key not in histories:
            histories[key] = await read_history(client, await read_daemon_set(client, key))
    except ApiError as error:
        if not error.gone:
            raise
    return histories.get(key)
