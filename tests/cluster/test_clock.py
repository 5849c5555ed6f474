import time
from email.utils import formatdate

import pytest

from webhook.cluster.clock import Clock


@pytest.mark.parametrize("ahead", [-120, 0, 120])
def test_it_comes_within_a_second_of_the_api_server(ahead):
    clock, now = Clock(), time.time()
    clock.correct(formatdate(now + ahead, usegmt=True), now - 0.01, now + 0.01)
    assert clock.now() - time.time() == pytest.approx(ahead, abs=1.1 if ahead else 0.01)


@pytest.mark.parametrize("date", ["", "junk", None])
def test_an_answer_that_is_read_late_or_has_no_date_moves_nothing(date):
    clock, now = Clock(), time.time()
    clock.correct(formatdate(now - 60, usegmt=True) if date is None else date, now - 61, now)
    assert clock.now() - time.time() == pytest.approx(0, abs=0.01)
