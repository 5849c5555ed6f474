"""Asking the API server what the backstop would do, and waiting until it has loaded the policy."""

import secrets

from tests.builders import POOL
from tests.e2e.harness import eventually
from webhook.cluster import paths, snapshot
from webhook.cluster.client import MERGE
from webhook.cluster.errors import ApiError
from webhook.gates import backstop
from webhook.objects.names import APP, NAMESPACE

POLICY = paths.of(paths.ADMISSION_POLICIES, APP)
_DRY_RUN = {"dryRun": "All"}


async def _refused(request):
    try:
        await request
    except ApiError as error:
        assert "ValidatingAdmissionPolicy" in str(error)
        return True
    return False


async def may_open(client, name):
    """Whether the API server would let the node's not-ready taint go. It changes nothing."""
    path, patch = paths.of(paths.NODES, name), {"spec": {"taints": None}}
    return not await _refused(client.patch(path, patch, params=_DRY_RUN))


async def holds_unseen_nodes(client):
    """Whether the API server would keep a node of the usual pool closed, had we not seen it."""
    probe = paths.of(paths.NODES, "probe")
    # Without this condition, Kubernetes would take the taint off the probe.
    unready = {"conditions": [{"type": "Ready", "status": "False"}]}
    # Our webhook would add the record, but it is not called for our own account's writes.
    us = {"Impersonate-User": f"system:serviceaccount:{NAMESPACE}:{APP}", "Content-Type": MERGE}
    opened = {"metadata": {"labels": POOL}, "spec": {"taints": None}}
    await client.save(paths.NODES, {"metadata": {"name": "probe"}, "status": unready})
    try:
        return await _refused(client.request("PATCH", probe, opened, params=_DRY_RUN, headers=us))
    finally:
        await client.request("DELETE", probe)


async def until_armed(client):
    """Wait until the policy that the API server enforces is the one for today's rules."""

    async def stored():
        graph, _ = await snapshot.read_listed(client)
        return backstop.is_current((await client.get(POLICY))["spec"], graph)

    await eventually(stored, seconds=120)
    await _until_policies_are_loaded(client)
    await eventually(lambda: holds_unseen_nodes(client))


async def _until_policies_are_loaded(client):
    """The API server loads all policies in one step, so a newer one that bites proves the rest."""
    name = f"marker-{secrets.token_hex(4)}"
    rule = {"apiGroups": [""], "apiVersions": ["v1"], "operations": ["CREATE"]}
    rule |= {"resources": ["namespaces"], "resourceNames": [name]}
    specs = {
        paths.ADMISSION_POLICIES: {
            "matchConstraints": {"resourceRules": [rule]},
            "validations": [{"expression": "false"}],
        },
        paths.ADMISSION_BINDINGS: {"policyName": name, "validationActions": ["Deny"]},
    }
    named = {"metadata": {"name": name}}
    for collection, spec in specs.items():
        await client.save(collection, {**named, "spec": spec})
    await eventually(lambda: _refused(client.save("/api/v1/namespaces", named, params=_DRY_RUN)))
    for collection in specs:
        await client.request("DELETE", paths.of(collection, name))
