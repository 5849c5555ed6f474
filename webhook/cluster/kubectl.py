"""Reaching a cluster through `kubectl proxy`, which reads the kubeconfig and logs in for us."""

import os
import re
import subprocess
import tempfile
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple

import msgspec

from webhook.cluster.errors import ApiError
from webhook.objects.wire import Json

# Its input ends when we do, even if we are killed.
_REAPER = 'read _; kill "$1"; rm -r "$2"'
_PROXY_LOG = re.compile(rb"^[EW]\d{4} .*proxy.*\n", re.MULTILINE | re.IGNORECASE)


class Proxy(NamedTuple):
    """One cluster and one user. Later edits to the kubeconfig do not change them."""

    context: str
    server: str
    socket: str
    has_plugin: bool


@contextmanager
def proxy(kubeconfig: str | None, context: str | None) -> Iterator[Proxy]:
    kubectl = ["kubectl", f"--kubeconfig={kubeconfig or ''}"]
    chosen = _chosen([*kubectl, f"--context={context or ''}"])
    name, server = chosen["current-context"], chosen["clusters"][0]["cluster"]["server"]
    # Only we may enter this folder. Whoever reaches the socket acts with our credentials.
    folder = tempfile.mkdtemp(prefix="readiness-")
    socket = os.path.join(folder, "proxy")
    command = [*kubectl, "proxy", f"--context={name}", "--append-server-path", "-u", socket]
    errors, sink = os.pipe()
    threading.Thread(target=_pass_on, args=[errors], daemon=True).start()
    with (
        subprocess.Popen(command, stdout=subprocess.PIPE, stderr=sink) as child,
        subprocess.Popen(
            ["/bin/sh", "-c", _REAPER, "sh", str(child.pid), folder],
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            start_new_session=True,
        ),
    ):
        os.close(sink)
        if not (child.stdout and child.stdout.readline()):
            raise ApiError(0, "kubectl proxy did not start.")
        yield Proxy(name, server, socket, any("exec" in u["user"] for u in chosen["users"] or ()))


def _pass_on(errors: int) -> None:
    """Show a credential plugin's questions. We tell of failed requests ourselves."""
    while chunk := os.read(errors, 2**16):
        os.write(2, _PROXY_LOG.sub(b"", chunk))
    os.close(errors)


def _chosen(kubectl: list[str]) -> Json:
    """The kubeconfig, cut down to one context. With none, kubectl would try localhost instead."""
    try:
        view = subprocess.run(
            [*kubectl, "config", "view", "--minify", "-ojson"], capture_output=True
        )
    except OSError as error:
        raise ApiError(0, f"cannot run kubectl: {error.strerror}. Put it on your PATH.") from error
    if view.returncode:
        raise ApiError.no_cluster(os.fsdecode(view.stderr).removeprefix("error: "))
    return msgspec.json.decode(view.stdout, type=Json)
