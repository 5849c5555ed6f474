"""Writing kubeconfigs, and asking both our client and kubectl who they are."""

import asyncio
import json
import os
import sys

from webhook.cluster import kubectl, paths
from webhook.cluster.client import connect_through
from webhook.sandbox.controlplane import Result

REVIEWS = "/apis/authentication.k8s.io/v1/selfsubjectreviews"
REVIEW = {"apiVersion": "authentication.k8s.io/v1", "kind": "SelfSubjectReview"}
PIPE = asyncio.subprocess.PIPE


def token(plane):
    return (plane.folder / "admin.token").read_text()


def server(plane):
    return f"https://127.0.0.1:{plane.port}"


def config(plane, name, user=None, **cluster):
    """A user of None is the administrator, under the name `name`."""
    cluster = {"server": server(plane), "certificate-authority": f"{plane.folder}/ca.crt"} | cluster
    user = {"token": token(plane), "as": name} if user is None else user
    return {
        "current-context": name,
        "contexts": [{"name": name, "context": {"cluster": name, "user": name}}],
        "clusters": [{"name": name, "cluster": cluster}],
        "users": [{"name": name, "user": user}],
    }


def write(path, document):
    os.makedirs(os.path.dirname(path) or ".", exist_ok=True)
    with open(path, "w") as file:
        file.write(document if isinstance(document, str) else json.dumps(document, indent="\t"))


def use(monkeypatch, document):
    write("config", document)
    monkeypatch.setenv("KUBECONFIG", "config")


async def start(*command, stdin=PIPE):
    return await asyncio.create_subprocess_exec(*command, stdin=stdin, stdout=PIPE, stderr=PIPE)


async def run(*command, stdin=""):
    child = await start(*command)
    out, err = await child.communicate(stdin.encode())
    return Result(child.returncode, out.decode(), err.decode())


async def readiness(*arguments, stdin=""):
    return await run(sys.executable, "-m", "webhook", *arguments, stdin=stdin)


async def who(client):
    return json.loads(await client.request("POST", REVIEWS, REVIEW))["status"]["userInfo"]


async def agreed(kubeconfig=None, context=None):
    """Who both we and kubectl are. No token works in two clusters, so the cluster agrees too."""
    flags = [f"--kubeconfig={kubeconfig or ''}", f"--context={context or ''}"]
    theirs = await run("kubectl", "auth", "whoami", "-o", "json", *flags)
    assert theirs.code == 0, theirs.err
    with kubectl.proxy(kubeconfig, context) as proxy:
        async with connect_through(proxy) as client:
            ours = await who(client)
    assert ours == json.loads(theirs.out)["status"]["userInfo"]
    return ours


async def installed(plane):
    found = [(await plane.client.get(each))["items"] for each in paths.WEBHOOK_CONFIGURATIONS]
    return any(found)
