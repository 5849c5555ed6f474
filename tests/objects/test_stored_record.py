"""Every state survives being stored, and the release before this one reads it as we mean it."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.builders import NOW, gate
from webhook.objects.record import Record
from webhook.objects.states import (
    OPEN,
    Evidence,
    Failed,
    Failure,
    Grace,
    Held,
    Hold,
    HoldCause,
    Open,
    Owed,
)
from webhook.objects.stored_record import REQUESTED, WAIVED_AT_BIRTH, read_record, write_record

A, UPSTREAM = gate("a"), gate("up")
times = st.integers(NOW, NOW + 2)
stale = st.sampled_from([frozendict(), frozendict(x="1")])
holds = st.builds(
    Hold,
    st.sampled_from(HoldCause),
    times,
    st.none() | times,
    st.sampled_from(["", A, UPSTREAM]),
    st.booleans(),
    st.booleans(),
    st.builds(
        Evidence,
        stale,
        st.none() | times,
        st.sampled_from([(), ("x",)]),
        st.sampled_from([None, (), ("dedicated:NoSchedule",)]),
        st.none() | times,
        st.just(0) | times,
    ),
)
failures = st.builds(
    Failure, st.none() | st.just(1), st.sampled_from(["", '"boot":"x"']), boot=st.just("1")
)
states = st.one_of(
    st.builds(Open, stale),
    st.builds(Grace, times, st.booleans()),
    st.builds(Owed, holds, st.booleans(), st.none() | failures),
    st.builds(Failed, holds, failures),
    st.builds(Held, holds),
    st.sampled_from([REQUESTED, WAIVED_AT_BIRTH]),
)


@given(states, st.sampled_from([{}, {A: "1f"}, {UPSTREAM: "", A: "1f"}]), st.booleans())
def test_a_record_reads_back_as_it_was_written(state, passed, inherited):
    record = Record(
        {A: state, gate("seen"): OPEN}, passed, boot="1", repassed={A: NOW}, inherited=inherited
    )
    text = write_record(record)
    assert read_record(text) == record
    # The backstop looks for these two.
    assert (f'"{A}"' in text, text.count('"boot":"')) == (True, 1)
    assert (A in json.loads(text).get("held", ())) == isinstance(state, Held)


@pytest.mark.parametrize(
    ("stored", "state"),
    [
        ({"seen": [A]}, OPEN),
        ({"owed": [A]}, WAIVED_AT_BIRTH),
        ({"requested": [A], "passed": [A]}, REQUESTED),
        ({"unmet": {A: NOW}}, Grace(NOW)),
        ({"unmet": {A: NOW}, "owed": [A]}, Grace(NOW, never_checked=True)),
        ({"released": {A: {"x": "1"}}}, Open(frozendict(x="1"))),
        (
            {"held": {A: {"since": NOW, "cause": "Silence", "gaveUpPlace": True, "cordon": True}}},
            Held(Hold(HoldCause.SILENCE, NOW, NOW, A, cordon=True)),
        ),
        (
            {"held": {A: {"since": NOW, "cause": "Silence"}}, "owed": [A]},
            Held(Hold(HoldCause.FAILURE, NOW, NOW, A)),
        ),
        (
            {"held": {A: {"since": NOW, "cause": "Recheck", "after": UPSTREAM, "blocked": True}}},
            Held(Hold(HoldCause.RECHECK, NOW, None, UPSTREAM)),
        ),
    ],
)
def test_each_state_of_format_version_2_opens(stored, state):
    record = read_record(json.dumps(stored))
    assert (record.gates, record.inherited) == ({A: state}, True)
