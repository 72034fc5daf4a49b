"""Keeps Python's garbage collector from scanning the IR over and over, which can take a third of a pass."""

import contextlib
import gc
from collections.abc import Iterator

_FEW_OBJECTS = 10_000
_LEAST_BUDGET = 500_000

_budget = _LEAST_BUDGET
"""How many more objects may grow old unscanned before a full collection is due."""


@contextlib.contextmanager
def paused_garbage_collector() -> Iterator[None]:
    """For code that builds IR: it allocates many linked objects, and most of them live on."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            _age_new_objects()
            gc.enable()


def _age_new_objects() -> None:
    """Moves them to the oldest generation, without the two scans that lead there.

    Python does not count them towards its next full collection, so one is run here when the heap has doubled.
    """
    global _budget
    new_objects = gc.get_count()[0]
    if new_objects < _FEW_OBJECTS or gc.get_freeze_count():  # what the application has frozen must stay so
        return
    _budget -= new_objects
    if _budget > 0:
        gc.freeze()
        gc.unfreeze()
    else:
        gc.collect()
        _budget = max(len(gc.get_objects()), _LEAST_BUDGET)
