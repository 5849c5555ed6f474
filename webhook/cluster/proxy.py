"""Which proxy the environment asks for, by the rules of Go and so of kubectl.

Python's own rules know no address ranges, and a cluster's NO_PROXY usually holds some.
"""

from collections.abc import Mapping
from ipaddress import ip_address, ip_network
from urllib.parse import urlsplit


def proxy_for(server: str, environment: Mapping[str, str]) -> str | None:
    def setting(name: str) -> str:
        return environment.get(name.upper()) or environment.get(name, "")

    url = urlsplit(server)
    host, port = url.hostname or "", url.port or (443 if url.scheme == "https" else 80)
    proxy = setting(f"{url.scheme}_proxy")
    direct = ["127.0.0.0/8", "::1", *setting("no_proxy").lower().split(",")]
    if not proxy or host == "localhost" or any(_covers(e.strip(), host, port) for e in direct):
        return None
    return proxy if "://" in proxy else f"http://{proxy}"


def _covers(entry: str, host: str, port: int) -> bool:
    if entry == "*":
        return True
    # The last group of a bare IPv6 address is not a port.
    if entry.count(":") == 1 or "]:" in entry:
        entry, _, only_port = entry.rpartition(":")
        if only_port != str(port):
            return False
    try:
        address = ip_address(host)
    except ValueError:
        if entry.startswith((".", "*.")):
            return host.endswith(entry.removeprefix("*"))
        return bool(entry) and f".{host}".endswith(f".{entry}")
    try:
        return address in ip_network(entry.strip("[]"), strict=False)
    except ValueError:
        return False
