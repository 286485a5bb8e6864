import threading

import pytest

from distalign.engine.ranked_pool import RankedPool


def test_earlier_subjects_go_first_and_errors_reach_their_callers():
    pool, begun, free, order = RankedPool(1), threading.Event(), threading.Event(), []
    first, second = pool.submitter(), pool.submitter()
    second(lambda: (begun.set(), free.wait()))
    begun.wait()
    for submit, name in ((second, "c"), (first, "a"), (second, "d"), (first, "b")):
        submit(order.append, name)
    failing = first(int, "x")
    free.set()
    pool.shutdown()
    assert order == list("abcd")
    assert isinstance(failing.exception(), ValueError)
    with pytest.raises(RuntimeError):
        first(print)
