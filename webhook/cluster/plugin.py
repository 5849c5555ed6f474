"""Running a kubeconfig's credential plugin.

The `kubernetes` library hides a plugin's prompts, and goes on with no credentials if it fails.
"""

import asyncio
import json
import os
from base64 import b64encode
from datetime import UTC, datetime
from pathlib import Path

import msgspec

from webhook.cluster.errors import ApiError
from webhook.objects.wire import Json, Wire

_CLUSTER_FIELDS = (
    "server",
    "tls-server-name",
    "insecure-skip-tls-verify",
    "certificate-authority-data",
    "proxy-url",
)


class _Variable(Wire, frozen=True):
    name: str
    value: str


class _Plugin(Wire, frozen=True):
    command: str
    api_version: str
    args: list[str] | None = None
    env: list[_Variable] | None = None
    install_hint: str = ""
    interactive_mode: str = "IfAvailable"
    provide_cluster_info: bool = False


class Credential(Wire, frozen=True):
    token: str = ""
    client_certificate_data: str = ""
    client_key_data: str = ""
    expiration_timestamp: datetime | None = None

    @property
    def expired(self) -> bool:
        expiry = self.expiration_timestamp
        return expiry is not None and expiry.astimezone(UTC) <= datetime.now(UTC)

    def as_user(self) -> Json:
        """The same credential, as the fields of a kubeconfig's user."""
        return {
            "token": self.token,
            "client-certificate-data": b64encode(self.client_certificate_data.encode()),
            "client-key-data": b64encode(self.client_key_data.encode()),
        }


class _Output(Wire, frozen=True):
    status: Credential


async def run_plugin(settings: Json, cluster: Json) -> Credential:
    plugin = msgspec.convert(settings, _Plugin)

    def failure(cause: str, advice: str = "") -> ApiError:
        advice = advice.strip() or "Log in again, or mend the exec entry in your kubeconfig."
        return ApiError(0, f'the credential plugin "{plugin.command}" {cause}.\n{advice}')

    may_ask = plugin.interactive_mode != "Never"
    spec: Json = {"interactive": may_ask and os.isatty(0)}
    if plugin.provide_cluster_info:
        spec["cluster"] = _cluster_info(cluster)
    request = {"apiVersion": plugin.api_version, "kind": "ExecCredential", "spec": spec}
    variables = {each.name: each.value for each in plugin.env or ()}
    try:
        child = await asyncio.create_subprocess_exec(
            plugin.command,
            *plugin.args or (),
            stdin=None if may_ask else asyncio.subprocess.DEVNULL,
            stdout=asyncio.subprocess.PIPE,
            env=os.environ | variables | {"KUBERNETES_EXEC_INFO": json.dumps(request)},
        )
    except OSError as error:
        advice = plugin.install_hint or "Install it, or mend the exec entry in your kubeconfig."
        raise failure(f"cannot be run: {error.strerror}", advice) from error
    output, _ = await child.communicate()
    if child.returncode:
        raise failure(f"failed with exit code {child.returncode}")
    try:
        credential = msgspec.json.decode(output, type=_Output).status
    except ValueError as error:
        raise failure(f"printed no ExecCredential: {error}") from error
    if not (
        credential.token or (credential.client_certificate_data and credential.client_key_data)
    ):
        raise failure("gave neither a token nor a certificate with its key")
    return credential


def _cluster_info(cluster: Json) -> Json:
    info = {key: cluster[key] for key in _CLUSTER_FIELDS if key in cluster}
    if path := cluster.get("certificate-authority"):
        info["certificate-authority-data"] = b64encode(Path(path).read_bytes()).decode()
    for each in cluster.get("extensions", ()):
        if each.get("name") == "client.authentication.k8s.io/exec":
            info["config"] = each.get("extension")
    return info
