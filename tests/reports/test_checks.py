"""The checks at the end of `status`."""

from datetime import UTC, datetime, timedelta
from types import SimpleNamespace

import pytest
from msgspec.structs import replace

from certs.issue import new_ca, new_serving
from certs.rotation import Identity
from tests.builders import NOW, gate, graph, node, rule, snapshot_of, taint
from webhook.cli import status
from webhook.cluster import paths
from webhook.cluster.certificates import secret_data
from webhook.objects.names import APP, NAMESPACE
from webhook.objects.record import Record, Trouble

OWN_SECRET = paths.own(paths.SECRETS, NAMESPACE)
CERT_MANAGERS_SECRET = f"{OWN_SECRET}-cert-manager"


class FakeClient:
    """It finds the objects in `stored`, by path, and every list is empty."""

    def __init__(self, stored, now=NOW):
        self._stored, self.clock = stored, SimpleNamespace(now=lambda: now)

    async def find(self, path):
        return self._stored.get(path)

    async def save(self, collection, document, **options):
        return document

    async def items(self, path, params=None):
        for each in ():
            yield each


async def checked(name, client, fleet):
    return next(
        each for each in await status._checks(client, NAMESPACE, fleet) if each.name == name
    )


def secret(days_old):
    issued = datetime.fromtimestamp(NOW, UTC) - timedelta(days=days_old)
    ca = new_ca(issued)
    return {"data": secret_data(Identity(ca, new_serving(ca, ["webhook"], issued)))}


@pytest.mark.parametrize(
    ("annotations", "served", "left_behind"),
    [
        ({}, OWN_SECRET, CERT_MANAGERS_SECRET),
        ({"cert-manager.io/inject-ca-from": "a/b"}, CERT_MANAGERS_SECRET, OWN_SECRET),
    ],
    ids=["cert-manager was turned off", "cert-manager was turned on"],
)
async def test_a_secret_that_is_no_longer_served_is_not_judged(annotations, served, left_behind):
    configuration = {"metadata": {"annotations": annotations}, "webhooks": []}
    stored = {paths.of(each, APP): configuration for each in paths.WEBHOOK_CONFIGURATIONS}
    client = FakeClient(stored | {served: secret(days_old=65), left_behind: secret(days_old=400)})
    check = await checked("certificate", client, snapshot_of(graph()))
    assert (check.healthy, check.detail) == (True, "expires in 300d")


@pytest.mark.parametrize(("seconds_later", "healthy"), [(1, False), (3600, True)])
async def test_a_fight_over_a_taint_ends_though_the_rules_are_unchanged(seconds_later, healthy):
    """`status --watch` keeps one graph, and the time in it, until a rule changes."""
    record = Record(troubles={gate("a"): Trouble(put_back=5, put_back_at=NOW)})
    fleet = snapshot_of(graph(rule("a")), [replace(node(taints=[taint("a")]), record=record)])
    check = await checked("taints", FakeClient({}, NOW + seconds_later), fleet)
    assert check.healthy is healthy
