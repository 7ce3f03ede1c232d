"""The output timing, on a clock that the test turns."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from pickglass.devices.signals import OutputSettings
from pickglass.finding import Finding
from pickglass.station.line.timing import STALL, OutputSchedule

PASS, FAIL = Finding(verdict="pass", grade=4.5), Finding(verdict="fail", grade=2)


def lines(timing, now):
    signals = timing.signals(now)
    return "pass" * signals.passed + "reject" * signals.rejected


@pytest.mark.parametrize("verdict", ["pass", "fail", "review", "invalid"])
def test_without_a_delay_the_pulse_starts_with_the_verdict(verdict):
    timing = OutputSchedule(OutputSettings(pulse_ms=100))
    part = timing.track(1, 10.0)
    assert lines(timing, 10.01) == ""
    assert timing.settle(part, Finding(verdict=verdict), 10.02) == 0
    line = "pass" if verdict == "pass" else "reject"
    assert [lines(timing, now) for now in (10.02, 10.119, 10.121)] == [line, line, ""]
    assert timing.signals(11)[4:9] == (1, 1, verdict, None, 0)


def test_several_parts_in_flight_each_get_their_own_signal():
    timing = OutputSchedule(OutputSettings(pulse_ms=50, delay_ms=1000))
    for number, finding in enumerate([PASS, FAIL, PASS, PASS], 1):
        timing.settle(timing.track(number, number / 10), finding, number / 10 + 0.03)
    seen = [lines(timing, now) for now in (1.09, 1.11, 1.16, 1.21, 1.26, 1.31, 1.36, 1.41, 1.46)]
    assert seen == ["", "pass", "", "reject", "", "pass", "", "pass", ""]
    assert timing.signals(2)[4:9] == (4, 4, "pass", 4.5, 0)


@pytest.mark.parametrize("late", [PASS, FAIL])
def test_a_late_verdict_is_a_counted_miss_and_leaves_the_next_part_alone(late):
    timing = OutputSchedule(OutputSettings(pulse_ms=50, delay_ms=200))
    first, second = timing.track(1, 0.0), timing.track(2, 0.1)
    assert lines(timing, 0.21) == "reject"
    assert timing.settle(first, late, 0.28) == pytest.approx(0.08)
    assert lines(timing, 0.28) == ""
    assert timing.settle(second, PASS, 0.29) == 0
    assert lines(timing, 0.31) == "pass"
    assert (first.missed, second.missed, timing.signals(1).missed) == (True, False, 1)


@pytest.mark.parametrize("late", [PASS, FAIL])
def test_without_a_delay_a_verdict_that_the_next_trigger_overtook_gives_no_pulse(late):
    timing = OutputSchedule(OutputSettings())
    first, second = timing.track(1, 0.0), timing.track(2, 0.1)
    timing.settle(first, late, 0.15)
    assert (lines(timing, 0.15), first.missed) == ("", True)
    timing.settle(second, PASS, 0.2)
    assert (lines(timing, 0.2), timing.signals(0.2).missed) == ("pass", 1)


def test_a_new_trigger_takes_back_the_last_pass():
    timing = OutputSchedule(OutputSettings(pulse_ms=5000))
    timing.settle(timing.track(1, 0.0), PASS, 0.1)
    timing.track(2, 0.2)
    assert (lines(timing, 0.2), timing.signals(0.2).verdict) == ("", None)


def test_a_verdict_that_never_comes_is_a_reject():
    timing = OutputSchedule(OutputSettings(timeout_ms=500))
    part = timing.track(1, 0.0)
    assert (lines(timing, 0.49), lines(timing, 0.5), timing.signals(0.5).verdict) == ("", "reject", "invalid")
    assert timing.settle(part, PASS, 0.55) > 0
    assert lines(timing, 0.55) == "reject"


def test_a_process_that_slept_through_a_part_s_moment_does_not_pass_it():
    timing = OutputSchedule(OutputSettings(pulse_ms=50, delay_ms=200))
    timing.settle(timing.track(1, 0.0), PASS, 0.05)
    signals = timing.signals(0.26)
    assert (signals.passed, signals.verdict, signals.missed) == (False, "invalid", 1)


def test_a_good_frame_does_not_cut_a_reject_short():
    timing = OutputSchedule(OutputSettings(pulse_ms=100))
    seen = []
    for step, finding in enumerate([PASS, FAIL, PASS, PASS, PASS]):
        timing.settle(timing.track(None, step * 0.04), finding, step * 0.04)
        seen.append(lines(timing, step * 0.04))
    assert seen == ["pass", "reject", "reject", "reject", "pass"]


def test_ready_and_the_heartbeat_follow_the_loop_and_not_the_clock():
    timing = OutputSchedule(OutputSettings())
    beats = []
    for quarter in range(5):
        timing.beat(True, quarter / 4)
        beats.append(timing.signals(quarter / 4).heartbeat)
    assert beats == [True, True, False, False, True]
    timing.settle(timing.track(1, 1.0), PASS, 1.0)
    assert timing.signals(0.9 + STALL).ready
    hung = timing.signals(1 + STALL)
    assert (hung.ready, hung.verdict, hung.heartbeat) == (False, None, timing.signals(100).heartbeat)


@given(st.lists(st.tuples(st.integers(1, 40), st.integers(0, 60), st.booleans()), max_size=12), st.integers(1, 30))
def test_pass_is_up_only_for_the_part_at_the_ejector_and_only_if_it_passed_in_time(plan, pulse):
    delay, at, parts = 40, 0, []
    for gap, took, good in plan:
        at += gap
        parts.append((at, at + took, good))
    timing = OutputSchedule(OutputSettings(pulse_ms=pulse * 1000, delay_ms=delay * 1000))
    booked = {}
    for now in range(at + delay + 62):
        for number, (at, judged, good) in enumerate(parts, 1):
            if now == at:
                booked[number] = timing.track(number, now)
            if now == judged:
                timing.settle(booked[number], PASS if good else FAIL, now)
        there = [good and judged < at + delay for at, judged, good in parts if 0 <= now - at - delay < pulse]
        assert lines(timing, now) == ("" if not there else "pass" if there[-1] else "reject")
    assert timing.signals(1e6).missed == sum(judged >= at + delay for at, judged, _ in parts)
