import threading

from pg_spoor.base import progress


def test_a_silent_step_is_reported_until_the_work_ends(monkeypatch):
    said, spoke, threads = [], threading.Event(), threading.active_count()
    monkeypatch.setattr(progress, "say", lambda message: (said.append(message), spoke.set()))
    with progress.never_silent(3600):
        pass
    assert not said
    with progress.never_silent(0.001):
        assert spoke.wait(60)
    assert said[0].startswith("Still working, after")
    assert threading.active_count() == threads
