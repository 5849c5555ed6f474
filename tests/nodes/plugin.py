"""Usage: plugin.py devices|volumes NAME

The least that a kubelet accepts as a device plug-in or a CSI plug-in. It runs in a pod, registers
once the node's disk has a file that lets it, and leaves a file in /run when the kubelet calls.
Another file on the disk makes the second device unhealthy.
"""

import sys
import time
import uuid
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import grpc

KIND, NAME = sys.argv[1:]
TYPE, VERSION = {"devices": ("DevicePlugin", "v1beta1"), "volumes": ("CSIPlugin", "1.0.0")}[KIND]


def message(*fields):
    """Protobuf, for strings and messages of under 128 bytes that are numbered from 1."""
    values = (each.encode() if isinstance(each, str) else each for each in fields)
    return b"".join(bytes([n << 3 | 2, len(value)]) + value for n, value in enumerate(values, 1))


def answer(*fields):
    return grpc.unary_unary_rpc_method_handler(lambda request, context: message(*fields))


def list_and_watch(request, context):
    Path("/run", KIND).touch()
    said = None
    while context.is_active():
        health = "Unhealthy" if Path("/var/lib/break-second").exists() else "Healthy"
        if health != said:
            yield message(message("first", "Healthy")) + message(message("second", said := health))
        time.sleep(0.2)


def node_get_info(request, context):
    Path("/run", KIND).touch()
    return message("machine")


SERVICES = {
    "pluginregistration.Registration": {
        "GetInfo": answer(TYPE, NAME, "", VERSION),
        "NotifyRegistrationStatus": answer(),
    },
    "v1beta1.DevicePlugin": {
        "GetDevicePluginOptions": answer(),
        "Allocate": answer(message()),
        "ListAndWatch": grpc.unary_stream_rpc_method_handler(list_and_watch),
    },
    "csi.v1.Node": {"NodeGetInfo": grpc.unary_unary_rpc_method_handler(node_get_info)},
}

while not Path("/var/lib", f"allow-{KIND}").exists():
    time.sleep(0.2)
handlers = [grpc.method_handlers_generic_handler(*each) for each in SERVICES.items()]
server = grpc.server(ThreadPoolExecutor(), handlers)
# The kubelet backs off from the socket that the last boot left, so this one has another name.
server.add_insecure_port(f"unix:/var/lib/kubelet/plugins_registry/{uuid.uuid4()}.sock")
server.start()
server.wait_for_termination()
