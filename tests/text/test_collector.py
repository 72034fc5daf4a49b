"""Pausing the garbage collector neither leaks nor disturbs the application."""

import gc
import weakref

import pytest

from shardpass.text import collector


class Cycle:
    def __init__(self):
        self.me, self.objects = self, [[] for _ in range(50_000)]


@pytest.mark.skipif(gc.get_freeze_count() > 0, reason="Python 3.12 freezes objects of its own, so none is aged")
def test_garbage_that_grew_old_unscanned_is_still_collected():
    with collector.paused_garbage_collector():
        first = weakref.ref(Cycle())
    for _ in range(2 + collector._budget // 50_000):
        with collector.paused_garbage_collector():
            Cycle()
    gc.collect(0)
    assert first() is None


def test_the_applications_settings_stay():
    gc.freeze()
    try:
        with collector.paused_garbage_collector():
            Cycle()
        assert gc.isenabled() and gc.get_freeze_count() > 1000
        gc.disable()
        with collector.paused_garbage_collector():
            Cycle()
        assert not gc.isenabled()
    finally:
        gc.enable()
        gc.unfreeze()
