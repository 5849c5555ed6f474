"""Giving up the fields that a command has written, so that no server-side apply conflicts."""

from webhook.cluster.client import JSON_PATCH, Client
from webhook.objects import names


async def disown(client: Client, path: str) -> None:
    metadata = (await client.get(path))["metadata"]
    for index, entry in enumerate(metadata.get("managedFields", ())):
        if entry["manager"] == names.APP:
            version = metadata["resourceVersion"]
            patch = [
                {"op": "replace", "path": "/metadata/resourceVersion", "value": version},
                {"op": "remove", "path": f"/metadata/managedFields/{index}"},
            ]
            await client.patch(path, patch, JSON_PATCH)
            return
