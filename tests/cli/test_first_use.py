"""Compilation is not silent."""

import threading

import numba
from numba.core import event

import kostal.mri.compute.compiled  # noqa: F401
from kostal.cli import first_use


def test_a_long_compilation_is_told_of_without_a_terminal(monkeypatch, caplog):
    def compile_one(module):
        def function():
            return 1

        function.__module__ = module
        numba.njit(function)()

    listening, register = threading.Event(), event.register
    monkeypatch.setattr(event, "register", lambda *given: (register(*given), listening.set()))
    monkeypatch.setattr(first_use, "FIRST_S", 0)
    monkeypatch.setattr(first_use, "EVERY_S", 0)
    with first_use.telling_of_compilation():
        assert listening.wait(60)
        compile_one(__name__)
        assert not caplog.messages
        compile_one(first_use.__name__)
        compile_one(first_use.__name__)
    compile_one(first_use.__name__)
    assert [text.partition(";")[0] for text in caplog.messages] == [f"compiling kernels ({n} so far)" for n in (1, 2)]
