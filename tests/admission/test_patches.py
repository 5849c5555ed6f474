"""A patch applies to the object as it was sent, and changes only what was asked."""

import copy

import jsonpatch
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from webhook.admission.review import set_fields

# Few keys and values, so that the two sides overlap and lists hold repeats.
keys = st.sampled_from(["a", "b", "0", "-", "k8s.io/~1", ""])
scalars = st.sampled_from([None, "x", "y", 2])
values = st.recursive(
    scalars, lambda inner: st.lists(inner, max_size=5) | st.dictionaries(keys, inner), max_leaves=12
)
objects = st.dictionaries(keys, values)
tolerations = st.lists(st.dictionaries(st.sampled_from(["key", "effect"]), scalars), max_size=8)


def merged(target, changes):
    if not isinstance(changes, dict):
        return changes
    kept = target if isinstance(target, dict) else {}
    both = kept | {key: merged(kept.get(key), value) for key, value in changes.items()}
    return {key: value for key, value in both.items() if changes.get(key, "kept") is not None}


@settings(max_examples=300)
@given(objects, objects)
def test_a_patch_does_what_the_merge_patch_would(target, changes):
    sent = copy.deepcopy(target)
    patch = set_fields(target, changes)
    assert jsonpatch.apply_patch(sent, patch) == merged(sent, changes)
    assert target == sent


@settings(max_examples=300)
@given(tolerations, tolerations)
def test_a_list_is_written_whole(old, new):
    target, changes = {"spec": {"tolerations": old}}, {"spec": {"tolerations": new}}
    patch = set_fields(target, changes)
    assert jsonpatch.apply_patch(target, patch) == changes
    assert [each["path"] for each in patch] == ([] if old == new else ["/spec/tolerations"])


@pytest.mark.parametrize("target", [{}, {"metadata": None}, {"metadata": {"labels": None}}])
def test_a_missing_or_null_parent_is_made(target):
    changes = {"metadata": {"labels": {"k8s.io/gated": "true"}}}
    assert jsonpatch.apply_patch(target, set_fields(target, changes)) == changes
