"""Choosing the cluster and the identity that kubectl would.

The `kubernetes` library merges files in another order and ignores impersonation, so we choose,
and hand it one cluster and one user to load.
"""

import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from urllib.parse import quote

import msgspec
import yaml
from kubernetes.aio.client import Configuration
from kubernetes.aio.config import ConfigException, load_incluster_config, load_kube_config_from_dict

from webhook.cluster.errors import ApiError
from webhook.cluster.plugin import Credential, run_plugin
from webhook.objects.wire import Json

_PATH_FIELDS = ("certificate-authority", "client-certificate", "client-key", "tokenFile")
_OWN_CREDENTIALS = {"token", "username", "client-certificate", "client-certificate-data"}


class Target:
    """One cluster and one user. Later edits to the kubeconfig do not change it."""

    def __init__(self, source: str, context: str | None, cluster: Json, user: Json) -> None:
        self.source = source
        self.context = context
        """None for the pod's own cluster and service account."""
        self.server: str = cluster["server"]
        self.impersonation = _impersonation(user)
        self._cluster, self._user = cluster, user
        self._issued: Credential | None = None
        self._refused = False

    def __str__(self) -> str:
        name = f'context "{self.context}"' if self.context else "this pod's cluster"
        return f"{name} at {self.server}"

    @property
    def stale(self) -> bool:
        return self._refused or (self._issued is not None and self._issued.expired)

    def mark_refused(self) -> None:
        self._refused = True

    async def load(self, configuration: Configuration) -> None:
        with explained(self.source):
            if self.context is None:
                load_incluster_config(configuration)
            else:
                chosen = {
                    "contexts": [{"name": "it", "context": {"cluster": "it", "user": "it"}}],
                    "clusters": [{"name": "it", "cluster": self._cluster}],
                    "users": [{"name": "it", "user": await self._credentials()}],
                }
                await load_kube_config_from_dict(chosen, "it", configuration)
        self._refused = False

    async def _credentials(self) -> Json:
        user = dict(self._user)
        if token_file := user.pop("tokenFile", None):
            user["token"] = Path(token_file).read_text().strip()
        plugin = user.pop("exec", None)
        if not plugin or user.keys() & _OWN_CREDENTIALS:
            return user
        if self._issued is None or self.stale:
            self._issued = await run_plugin(plugin, self._cluster)
        return user | self._issued.as_user()


@contextmanager
def explained(source: str) -> Iterator[None]:
    try:
        yield
    except (ConfigException, OSError, ValueError, TypeError, yaml.YAMLError) as error:
        cause = " ".join(str(error).split()).rstrip(".")
        advice = "Set KUBECONFIG, or pass --kubeconfig and --context."
        raise ApiError(0, f"no usable cluster in {source}: {cause}. {advice}") from error


def choose(kubeconfig: str | None = None, context: str | None = None) -> Target:
    """Use the given file, or those in KUBECONFIG, or ~/.kube/config, or the pod's account."""
    named = kubeconfig or os.environ.get("KUBECONFIG")
    source = named or os.path.expanduser("~/.kube/config")
    with explained(source):
        if kubeconfig:
            files = [_read(kubeconfig)]
        elif named:
            files = list(_read_existing(named.split(os.pathsep)))
        else:
            files = [_read(source)] if os.path.exists(source) else []
        context = context or next((each.current for each in files if each.current), None)
        if context:
            return _target(source, context, files)
        # kubectl also turns to the pod's cluster if KUBECONFIG names nothing useful. We do not,
        # because a typing mistake would then send `cleanup` to another cluster.
        if named or not os.environ.get("KUBERNETES_SERVICE_HOST"):
            raise ValueError("no current-context is set" if files else "there is no such file")
    with explained(source := "this pod's service account"):
        load_incluster_config(configuration := Configuration())
        return Target(source, None, {"server": configuration.host}, {})


class _File(msgspec.Struct):
    current: str | None = msgspec.field(name="current-context", default=None)
    contexts: list[Json] | None = None
    clusters: list[Json] | None = None
    users: list[Json] | None = None
    folder: str = ""


def _read(path: str) -> _File:
    with open(path, "rb") as stream:
        file = msgspec.convert(yaml.load(stream, yaml.CSafeLoader) or {}, _File)
    file.folder = os.path.dirname(os.path.abspath(path))
    return file


def _read_existing(paths: Sequence[str]) -> Iterator[_File]:
    for path in filter(None, paths):
        with suppress(FileNotFoundError):
            yield _read(path)


def _target(source: str, name: str, files: Sequence[_File]) -> Target:
    if not (context := _entry(files, "context", name)):
        raise ValueError(f'there is no context "{name}"')
    cluster = _entry(files, "cluster", context.get("cluster"))
    if "server" not in cluster:
        raise ValueError(f'context "{name}" names no cluster that has a server')
    return Target(source, name, cluster, _entry(files, "user", context.get("user")))


def _entry(files: Sequence[_File], kind: str, name: str | None) -> Json:
    """The first file to define a name gives the whole entry. Its paths start at that file."""
    for file in files:
        found = [each for each in getattr(file, f"{kind}s") or () if each.get("name") == name]
        if len(found) > 1:
            raise ValueError(f'one file defines {kind} "{name}" twice')
        if found:
            fields = msgspec.convert(found[0].get(kind) or {}, Json)
            return _anchored({key: value for key, value in fields.items() if value}, file.folder)
    return {}


def _anchored(entry: Json, folder: str) -> Json:
    for key in entry.keys() & _PATH_FIELDS:
        entry[key] = os.path.join(folder, entry[key])
    plugin = msgspec.convert(entry.get("exec", {}), Json)
    # A command with no slash in it is looked for on PATH.
    if os.sep in plugin.get("command", ""):
        entry["exec"] = plugin | {"command": os.path.join(folder, plugin["command"])}
    return entry


class _Impersonation(msgspec.Struct, rename="kebab"):
    user: str = msgspec.field(name="as", default="")
    as_uid: str = ""
    as_groups: list[str] = []
    as_user_extra: dict[str, list[str]] = {}


def _impersonation(user: Json) -> list[tuple[str, str]]:
    wanted = msgspec.convert(user, _Impersonation)
    headers = [("User", wanted.user), ("Uid", wanted.as_uid)]
    headers += [("Group", group) for group in wanted.as_groups]
    for key, values in wanted.as_user_extra.items():
        headers += [(f"Extra-{quote(key, safe='')}", value) for value in values]
    return [(f"Impersonate-{name}", value) for name, value in headers if value]
