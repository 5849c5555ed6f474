import copy
import json
from base64 import b64decode

import jsonpatch
import pytest

from tests.admission.offline import SAMPLES, call


def places(value, path=()):
    children = (
        value.items()
        if isinstance(value, dict)
        else enumerate(value)
        if isinstance(value, list)
        else ()
    )
    for key, child in children:
        yield (*path, key)
        yield from places(child, (*path, key))


def damaged(review):
    """The review with each of its values in turn left out, or replaced by one of another type."""
    for *parents, last in places(review):
        for replacement in (..., None, 7, "text", [], {}):
            parent = result = copy.deepcopy(review)
            for key in parents:
                parent = parent[key]
            if replacement is ...:
                del parent[last]
            else:
                parent[last] = replacement
            yield result


async def patched(path, review):
    status, body = await call(path, json.dumps(review).encode())
    assert status in (200, 400), (body, review)
    if status == 400 or "patch" not in (response := json.loads(body)["response"]):
        return None
    return jsonpatch.apply_patch(
        review["request"]["object"], json.loads(b64decode(response["patch"]))
    )


@pytest.mark.parametrize("path", SAMPLES)
async def test_a_damaged_review_gets_a_400_or_a_patch_that_applies(path):
    """The API server fails a request over a patch that does not apply, whatever the policy."""
    results = [await patched(path, each) for each in damaged(SAMPLES[path])]
    assert any(results) == (path in ("nodes", "pods", "daemonsets"))


@pytest.mark.parametrize("path", ["nodes", "pods", "daemonsets"])
async def test_mutating_twice_equals_mutating_once(path):
    review = copy.deepcopy(SAMPLES[path])
    review["request"]["object"] = await patched(path, review)
    assert review["request"]["object"]
    assert await patched(path, review) is None
