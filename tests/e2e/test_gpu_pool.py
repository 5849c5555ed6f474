"""The GPU guide's commands, as they are written, on the cluster that the demo keeps."""

import shlex
from collections import Counter

import pytest

from tests.e2e.harness import eventually
from tests.e2e.user import blocks


async def passes(user):
    """How many tests each node has passed."""
    pods = (await user.get("pods -n node-tests"))["items"]
    return Counter(p["spec"]["nodeName"] for p in pods if p["status"]["phase"] == "Succeeded")


async def passed_again(user, before, *nodes):
    await eventually(lambda: passes(user), before + Counter(nodes), seconds=90)
    await user.finds_held({})
    return before + Counter(nodes)


async def run_the_cron_job(user, *more):
    """Play the kubelet: run the job's arguments under the job's account."""
    job = (await user.get("cronjob weekly-recheck -n readiness-system"))["spec"]["jobTemplate"]
    pod = job["spec"]["template"]["spec"]
    return await user.types(f"""
        token=$(kubectl create token {pod["serviceAccountName"]} -n readiness-system)
        cp "$KUBECONFIG" cron.kubeconfig
        export KUBECONFIG=cron.kubeconfig
        kubectl config set-credentials cron --token="$token"
        kubectl config set-context --current --user=cron
        readiness {shlex.join([*pod["containers"][0]["args"], *more])}
    """)


@pytest.mark.timeout(600)
async def test_run_a_gpu_pool(user):
    order, burn_in, pull, replace, fall_sick, mend, reboot, upgrade, weekly, now = blocks(
        "gpu-pool.md"
    )
    assert "Critical path: cni -> gpu-driver -> validation" in await user.types(order)
    assert "Failed" in (shown := await user.types(burn_in)) and "ECC errors" in shown
    await user.finds_held({"gpu-2": {"validation"}})

    assert 'pulled image "example.com/trainer:2.4"' in await user.types(pull)

    assert "Failed or overdue: gpu-2." in await user.types(replace)
    pool = "gpu-1", "gpu-2-new", "gpu-3", "gpu-4"
    passed = await passed_again(user, Counter(), *pool)

    await user.sees(fall_sick, "Held: 2 of", "gpu-driver: .* 7 ", "KernelDeadlock is True")
    await user.finds_held(
        {"gpu-1": {"gpu-driver", "validation"}, "gpu-3": {"node-health", "validation"}}
    )
    assert (await user.get("pod work-gpu-1"))["status"]["phase"] == "Running"
    await user.types(mend)
    passed = await passed_again(user, passed, "gpu-1", "gpu-3")

    await user.sees(reboot, r"storage: \w+, held for \w+ \(Recheck\)")
    await user.finds_held({})
    assert await passes(user) == passed

    assert "successfully rolled out" in await user.types(upgrade)
    passed = await passed_again(user, passed, *pool)

    assert "No node is due" in await user.types(weekly)
    assert "on 3 nodes" in await user.types(now)
    await passed_again(user, passed, *pool[1:])
    assert "No node is due" in await run_the_cron_job(user)
    assert "Asked for" in await run_the_cron_job(user, "--older-than=1s")
