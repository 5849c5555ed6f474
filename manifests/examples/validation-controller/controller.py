"""Runs a test pod on each node whose turn it is, and reports the result as a node condition.

It reads one rule, its own, and knows nothing of the gates before it. After an error it exits,
and picks up where it was when its pod restarts.
"""

import time
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any

from kubernetes import client, config, watch

RULE, NAMESPACE = "burn-in", "node-validation"
TEST = {"name": "test", "image": "busybox:1.37", "command": ["sh", "-c", "echo your test here"]}
RETRY_SECONDS = 60


def read_rule() -> Any:
    return client.CustomObjectsApi().get_cluster_custom_object(
        "readiness.node.x-k8s.io", "v1alpha1", "nodereadinessrules", RULE
    )


def validate(node: str, uid: str) -> None:
    core, rule, name = client.CoreV1Api(), read_rule(), f"{RULE}-{uid}"
    spec = {
        "nodeName": node,
        "restartPolicy": "Never",
        "tolerations": rule["status"]["tolerations"],
        "containers": [TEST],
    }
    try:
        core.create_namespaced_pod(NAMESPACE, {"metadata": {"name": name}, "spec": spec})
    except client.ApiException as error:
        if error.status != 409:  # Left by an earlier run, and as good as a new one.
            raise
    while (phase := core.read_namespaced_pod(name, NAMESPACE).status.phase) in (
        "Pending",
        "Running",
    ):
        time.sleep(1)
    passed = phase == "Succeeded"
    condition = {
        "type": rule["spec"]["conditions"][0]["type"],
        "status": str(passed),
        "reason": phase,
    }
    core.patch_node_status(node, {"status": {"conditions": [condition]}})
    if not passed:
        time.sleep(RETRY_SECONDS)  # The pod and its log stay for that long.
    core.delete_namespaced_pod(name, NAMESPACE)


def main() -> None:
    config.load_config()
    while not (selector := read_rule().get("status", {}).get("activeSelector")):
        time.sleep(1)
    running: dict[str, Future[None]] = {}
    with ThreadPoolExecutor(max_workers=32) as pool:
        while True:
            for name, test in list(running.items()):
                if test.done():
                    running.pop(name).result()
            # Each new watch begins with every node that has the go signal, so failures come round.
            nodes = client.CoreV1Api().list_node
            options = {"label_selector": selector, "resource_version": "0", "timeout_seconds": 30}
            for event in watch.Watch().stream(nodes, **options):
                meta = event["object"].metadata
                if event["type"] == "ADDED" and meta.name not in running:
                    running[meta.name] = pool.submit(validate, meta.name, meta.uid)


if __name__ == "__main__":
    main()
