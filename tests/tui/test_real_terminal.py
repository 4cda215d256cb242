"""The dashboard as users start it. CI runs these on the newest Python too, where there is no torch."""

import pytest

from tests.terminal import ENTER, PAGE_DOWN, Terminal


def test_the_first_start_needs_no_store():
    with Terminal(size=(80, 24)) as terminal:
        terminal.sees("CIFAR-10 (Df)", "utility not reported")
        terminal.quit()


@pytest.mark.parametrize(("key", "shown"), [("1", "of 7 shown"), ("2", "Worst"), ("3", "Pareto"), ("4", "Log of job")])
def test_it_starts_again_on_any_screen_with_a_saved_filter(measured, key, shown):
    with Terminal() as terminal:
        terminal.sees("digits class:3")
        terminal.send(f"/e{ENTER}/ -nothing{ENTER}{key}")
        terminal.sees(shown)
        terminal.quit()
    with Terminal() as terminal:
        terminal.sees(shown)
        terminal.send("1")
        terminal.read(0.2)
        assert b"e -nothing" in terminal.output or terminal.shows("e -nothing")
        terminal.quit()


def test_a_hidden_table_survives_a_shorter_benchmark_and_a_resize(store):
    with Terminal() as terminal:
        terminal.sees("MUSE")
        terminal.send("[G")
        terminal.sees("row 41")
        terminal.send("4]")
        terminal.sees("No jobs yet")
        terminal.read(0.5)
        terminal.resize(100, 30)
        terminal.read(0.5)
        terminal.send("1")
        terminal.sees("utility not reported")
        terminal.quit()


def test_keys_that_arrive_with_the_colon_reach_the_commands(store):
    with Terminal() as terminal:
        terminal.sees("MUSE")
        terminal.send(f":{PAGE_DOWN}go to jobs{ENTER}")
        terminal.sees("No jobs yet")
        terminal.quit()
