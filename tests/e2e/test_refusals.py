"""A refused patch reads as the API server worded it."""

import pytest

from tests.builders import as_yaml, rule_doc
from tests.e2e.harness import eventually
from webhook.cluster import paths
from webhook.cluster.client import MERGE, STRATEGIC, connect
from webhook.cluster.errors import ApiError

NODE = paths.of(paths.NODES, "n")
FROZEN = {"metadata": {"labels": {"frozen": "true"}}}
WORDS = "Nodes are frozen — ask Zoë." + " This message is a long one." * 30


async def refusal(client, patch, kind=STRATEGIC):
    try:
        await client.patch(NODE, patch, kind, params={"dryRun": "All"})
    except ApiError as error:
        return error.status, str(error)
    return None


async def test_a_refused_patch_reads_as_the_api_server_worded_it(plane):
    await plane.client.save(paths.NODES, {"metadata": {"name": "n"}})
    assert await refusal(plane.client, FROZEN) is None
    assert "labels" not in (await plane.client.get(NODE))["metadata"]

    await plane.kubectl("create", "serviceaccount", "nobody")
    token = (await plane.kubectl("create", "token", "nobody")).out
    async with connect(str(plane.write_kubeconfig("nobody", token))) as nobody:
        assert await refusal(nobody, FROZEN, MERGE) == (
            403,
            'nodes "n" is forbidden: User "system:serviceaccount:default:nobody" cannot patch '
            'resource "nodes" in API group "" at the cluster scope',
        )

    common = {"apiVersion": "admissionregistration.k8s.io/v1", "metadata": {"name": "freeze"}}
    nodes = {"apiGroups": [""], "apiVersions": ["v1"], "resources": ["nodes"]}
    policy = {
        "matchConstraints": {"resourceRules": [nodes | {"operations": ["UPDATE"]}]},
        "validations": [{"expression": "false", "message": WORDS, "reason": "Forbidden"}],
    }
    binding = {"policyName": "freeze", "validationActions": ["Deny"]}
    documents = as_yaml(
        common | {"kind": "ValidatingAdmissionPolicy", "spec": policy},
        common | {"kind": "ValidatingAdmissionPolicyBinding", "spec": binding},
    )
    await plane.kubectl("apply", "-f", "-", stdin=documents)
    worded = (
        "nodes \"n\" is forbidden: ValidatingAdmissionPolicy 'freeze' with binding 'freeze' "
        f"denied request: {WORDS}"
    )
    await eventually(lambda: refusal(plane.client, FROZEN), (403, worded))


async def test_a_webhooks_denial_is_told_from_the_api_servers_own_refusals(cluster):
    async def outcome(document, **options):
        with pytest.raises(ApiError) as raised:
            await cluster.client.save(paths.RULES, document, **options)
        return raised.value.status, raised.value.denied

    assert await outcome(rule_doc("loop", "loop")) == (403, True)
    assert await outcome(rule_doc("a"), headers={"Impersonate-User": "nobody"}) == (403, False)
    assert await outcome(rule_doc("a", effect="Never")) == (422, False)
    await cluster.stop()
    assert await outcome(rule_doc("a")) == (500, False)


@pytest.mark.parametrize(
    ("body", "message"), [(b"no healthy\nupstream\n", "no healthy upstream"), (b"", "HTTP 503")]
)
def test_an_answer_from_something_in_between_is_one_line(body, message):
    assert str(ApiError.parse(503, body, "")) == message
