"""Feeds the webhooks damaged reviews. Each must get an answer or a 4xx, and never a 500."""

import asyncio
import json
import sys
import tempfile
from pathlib import Path

import atheris

with atheris.instrument_imports(include=["webhook"]):
    from tests.admission.offline import SAMPLES, call

PATHS = list(SAMPLES)
loop = asyncio.new_event_loop()


def one_input(data):
    if data:
        status, body = loop.run_until_complete(call(PATHS[data[0] % len(PATHS)], data[1:]))
        assert status in (200, 400), body


with tempfile.TemporaryDirectory() as corpus:
    for number, path in enumerate(PATHS):
        Path(corpus, path).write_bytes(bytes([number]) + json.dumps(SAMPLES[path]).encode())
    atheris.Setup([*sys.argv, corpus], one_input)
    atheris.Fuzz()
