"""Having our own webhook begin and end a DaemonSet's pause.

The patch is empty and the webhook does the work, so that we come to own no field.
"""

from collections.abc import Callable

import msgspec

from webhook.agents.pause import Begin
from webhook.agents.tolerations import write_name
from webhook.cluster import paths
from webhook.cluster.client import MERGE, Client
from webhook.cluster.errors import ApiError
from webhook.cluster.revisions import patch_pod, read_unchanged
from webhook.objects import names
from webhook.objects.daemonset import ON_DELETE, DaemonSet
from webhook.objects.revisions import without_tolerations
from webhook.objects.taints import untolerated

_DRY_RUN = {"dryRun": "All"}


async def begin_pause(client: Client, daemon_set: DaemonSet, step: Begin) -> None:
    if step.rehearsal:
        await patch_pod(client, step.rehearsal, _DRY_RUN)
    writer = write_name(daemon_set, step.taints)
    await _ask(
        client, daemon_set, writer, lambda new: not untolerated(new.tolerations, step.taints)
    )


async def end_pause(client: Client, daemon_set: DaemonSet) -> None:
    await _ask(client, daemon_set, names.END_OF_PAUSE, lambda new: not new.paused)


async def _ask(
    client: Client, daemon_set: DaemonSet, writer: str, done: Callable[[DaemonSet], bool]
) -> None:
    """A dry run goes first, and counts as refused if the real write would replace running pods."""
    meta, before = daemon_set.metadata, await read_unchanged(client, daemon_set)
    own_strategy = daemon_set.paused or daemon_set.strategy
    rolls = own_strategy != ON_DELETE and daemon_set.status.current_number_scheduled
    for params in (_DRY_RUN, {}):
        answer = await client.request(
            "PATCH",
            paths.of(paths.DAEMON_SETS, daemon_set.key),
            {"metadata": {"resourceVersion": before["metadata"]["resourceVersion"]}},
            params={**params, "fieldManager": writer},
            headers={"Content-Type": MERGE},
        )
        after = msgspec.json.decode(answer)
        if params and rolls and without_tolerations(before) != without_tolerations(after):
            raise ApiError(
                422,
                "another webhook would change the template too, which would replace every pod. "
                "When that suits you, run: "
                f"kubectl -n {meta.namespace} rollout restart ds/{meta.name}",
            )
        if not done(DaemonSet.decode(answer)):
            raise ApiError(
                422,
                "our webhook did not act on our write. That is usual during an upgrade. "
                "Otherwise, check that the API server can reach it.",
            )
