"""Having our own webhook add tolerations to a DaemonSet's template.

The patch is empty and the webhook does the work, so that we come to own no field.
"""

import msgspec

from webhook.cluster import paths
from webhook.cluster.client import MERGE, Client, Params
from webhook.cluster.errors import ApiError
from webhook.cluster.revisions import read_unchanged
from webhook.gates.tolerations import write_name
from webhook.objects.daemonset import DaemonSet
from webhook.objects.revisions import without_tolerations
from webhook.objects.taints import Taint, tolerating
from webhook.objects.wire import Json


async def rehearse_template(client: Client, daemon_set: DaemonSet, coming: list[Taint]) -> None:
    """A dry run, which also counts as refused if the real write would replace running pods."""
    before, after = await _write(client, daemon_set, coming, {"dryRun": "All"})
    rolls = daemon_set.spec.update_strategy.type != "OnDelete"
    has_pods = daemon_set.status.current_number_scheduled
    if rolls and has_pods and without_tolerations(before) != without_tolerations(after):
        meta = daemon_set.metadata
        raise ApiError(
            422,
            "another webhook would change the template too, which would replace every pod. "
            f"When that suits you, run: kubectl -n {meta.namespace} rollout restart ds/{meta.name}",
        )


async def write_template(client: Client, daemon_set: DaemonSet, coming: list[Taint]) -> None:
    await _write(client, daemon_set, coming, {})


async def _write(
    client: Client, daemon_set: DaemonSet, coming: list[Taint], params: Params
) -> tuple[Json, Json]:
    """Returns the DaemonSet as it was and as it is."""
    before = await read_unchanged(client, daemon_set)
    answer = await client.request(
        "PATCH",
        paths.of(paths.DAEMON_SETS, daemon_set.key),
        {"metadata": {"resourceVersion": before["metadata"]["resourceVersion"]}},
        params={**params, "fieldManager": write_name(daemon_set, coming)},
        headers={"Content-Type": MERGE},
    )
    stored = DaemonSet.decode(answer).tolerations
    if tolerating(stored, coming) != stored:
        raise ApiError(422, "the webhook added no tolerations. Can the API server reach it?")
    return before, msgspec.json.decode(answer, type=Json)
