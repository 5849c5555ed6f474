"""Whether the installation is healthy, judged from outside."""

import asyncio
from collections.abc import Awaitable

import msgspec

from certs.rotation import expiry
from webhook.cluster import paths
from webhook.cluster.backstop import read_policy_spec
from webhook.cluster.certificates import read_identity
from webhook.cluster.client import Client
from webhook.cluster.errors import ApiError
from webhook.cluster.lease import live_holder
from webhook.cluster.snapshot import read_gated_pods
from webhook.cluster.watch import named
from webhook.fleet.snapshot import Snapshot
from webhook.messages.wording import duration, listing
from webhook.objects import names
from webhook.objects.wire import Json, dig
from webhook.reports.checks import Check, backstop_check

_EXPIRY_MARGIN_SECONDS = 7 * 86400
_CERT_MANAGER_ANNOTATION = "cert-manager.io/inject-ca-from"
_NRC_LEASE = "ba65f13e.readiness.node.x-k8s.io"
_NRC_LABELS = "app.kubernetes.io/name in (nrrcontroller,node-readiness-controller)"
_PROBE = {
    "apiVersion": names.API_VERSION,
    "kind": names.RULE_KIND,
    "metadata": {"generateName": "probe-"},
    "spec": {
        "dryRun": True,
        "nodeSelector": {"matchLabels": {"readiness.k8s.io/probe": "true"}},
        "taint": {"key": "readiness.k8s.io/probe", "effect": "NoSchedule"},
        "enforcementMode": "continuous",
        "conditions": [{"type": "Ready", "requiredStatus": "True"}],
    },
}

type Finding = tuple[bool | None, str]


async def checks(client: Client, namespace: str, snapshot: Snapshot) -> list[Check]:
    async def check(name: str, finding: Awaitable[Finding]) -> Check:
        try:
            return Check(name, *await finding)
        except ApiError as error:
            if error.status != 403:
                raise
            return Check(name, None, f"not checked: {error}")

    wanted = [
        check("webhooks", _webhooks(client)),
        check("certificate", _certificate(client, namespace)),
        check("leader", _leader(client, namespace)),
        check("backstop", _backstop(client, snapshot)),
        check("NRC", _nrc(client)),
    ]
    if not snapshot.graph.manages_daemon_sets:
        wanted.append(check("DaemonSets", _left_behind(client, snapshot)))
    return await asyncio.gather(*wanted)


async def _webhooks(client: Client) -> Finding:
    for collection in paths.WEBHOOK_CONFIGURATIONS:
        kind = collection.rpartition("/")[2].removesuffix("s")
        configuration = await client.find(paths.of(collection, names.APP))
        if configuration is None:
            return False, f"the {kind} does not exist. Apply the manifests."
        if not all(dig(each, "clientConfig", "caBundle") for each in configuration["webhooks"]):
            return False, f"the {kind} has no caBundle. Check that the server's pods run."
    # Only the API server can tell whether it reaches us, so send it a dry run.
    try:
        await client.save(paths.RULES, _PROBE, params={"dryRun": "All"})
    except ApiError as error:
        if error.status == 500:
            return False, f"not reachable. Check the server's pods. The API server says: {error}"
        if not error.denied:
            raise
    return True, "reachable from the API server"


async def _certificate(client: Client, namespace: str) -> Finding:
    secret = await _served_secret(client, namespace)
    if secret is None:
        return None, f"not checked: there is no certificate Secret in {namespace}"
    try:
        left = expiry(read_identity(secret).serving.certificate).timestamp() - client.clock.now()
    except ValueError:
        return False, "the Secret holds no certificate. Read the server's log."
    if left < _EXPIRY_MARGIN_SECONDS:
        when = f"expires in {duration(left)}" if left > 0 else "has expired"
        return False, f"{when}. Read the server's log for why it was not renewed."
    return True, f"expires in {duration(left)}"


async def _served_secret(client: Client, namespace: str) -> Json | None:
    """Turning cert-manager on or off leaves the other Secret behind, and nothing renews it."""
    configuration = await client.find(paths.of(paths.WEBHOOK_CONFIGURATIONS[0], names.APP))
    own = paths.own(paths.SECRETS, namespace)
    issued = f"{own}-cert-manager"
    uses_cert_manager = dig(configuration, "metadata", "annotations", _CERT_MANAGER_ANNOTATION)
    first, second = (issued, own) if uses_cert_manager else (own, issued)
    return await client.find(first) or await client.find(second)


async def _leader(client: Client, namespace: str) -> Finding:
    if holder := live_holder(
        await client.find(paths.own(paths.LEASES, namespace)), client.clock.now()
    ):
        return True, holder
    return False, f"none, so no node is released. Run: kubectl -n {namespace} get pods"


async def _backstop(client: Client, snapshot: Snapshot) -> Finding:
    found = backstop_check(snapshot, await read_policy_spec(client))
    return found.healthy, found.detail


async def _left_behind(client: Client, snapshot: Snapshot) -> Finding:
    left = [f"{key} is paused" for key, each in snapshot.daemon_sets.items() if each.paused]
    left += [f"pod {pod.key} is gated" for pod in await read_gated_pods(client)]
    if left:
        advice = "Run: kubectl readiness cleanup --daemonsets-only"
        return False, f"manageDaemonSets is off, but {listing(left)}. {advice}"
    detail = "left alone, as manageDaemonSets is off"
    if given := [key for key, each in snapshot.daemon_sets.items() if each.added]:
        detail += (
            f". Keep the tolerations that we gave {listing(given)} in your manifests, "
            "or your next apply can replace the pods."
        )
    return True, detail


async def _nrc(client: Client) -> Finding:
    async def found(path: str, params: dict[str, str]) -> list[Json]:
        return [msgspec.json.decode(raw, type=Json) async for raw in client.items(path, params)]

    leases = await found(paths.LEASES, dict(named(_NRC_LEASE)))
    deployments = await found(paths.DEPLOYMENTS, {"labelSelector": _NRC_LABELS})
    running = [each for each in leases if live_holder(each, client.clock.now())]
    running += [each for each in deployments if each["spec"]["replicas"]]
    if where := sorted({each["metadata"]["namespace"] for each in running}):
        return False, f"still runs in {listing(where)}, and fights us over taints. Scale it to 0."
    return True, "node-readiness-controller is not running"
