"""A new rule leaves the agents that are running alone."""

from tests.builders import daemon_set_doc, rule_doc, toleration
from tests.nodes.cluster import eventually
from tests.nodes.images import BUSYBOX
from webhook.cluster import paths
from webhook.objects.names import PAUSED


async def test_a_plain_agent_keeps_its_container_through_a_new_rule(installed):
    async def state():
        """Whether the one pod is of a template with the toleration, and its running container."""
        stored = await installed.client.get(paths.of(paths.DAEMON_SETS, "agents/plain"))
        return [
            (
                toleration("new") in stored["spec"]["template"]["spec"].get("tolerations", ())
                and toleration("new") in pod["spec"]["tolerations"]
                and PAUSED not in stored["metadata"]["annotations"],
                container["containerID"],
            )
            for pod in await installed.pods("agents", "app=plain")
            for container in pod["status"].get("containerStatuses", ())
            if container["ready"]
        ]

    async def running():
        return len(await state())

    agent = daemon_set_doc("plain", image=BUSYBOX)
    agent["spec"]["template"]["spec"]["containers"][0]["command"] = ["sleep", "infinity"]
    await installed.apply(agent)
    await eventually(running, 1)
    ((_, container),) = await state()

    await installed.apply(rule_doc("new", agents=["plain"]))

    await eventually(state, [(True, container)])
    await installed.kubectl("rollout", "status", "-n", "agents", "ds/plain", "--timeout=60s")
    assert await state() == [(True, container)]
