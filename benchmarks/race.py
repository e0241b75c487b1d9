"""Times gradfit and its peers in turn, and checks every answer."""

import gc
import math
import re
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from itertools import count
from pathlib import Path
from typing import Any

_SLOW_SECONDS = 2.0
_BURST_SECONDS = 0.03
# A shared machine has slow spells. Quick contenders go on taking turns for this long, so that each meets a good one.
_LEAST_SECONDS = 3.0
_GLANCE_SECONDS, _MOST_GLANCES = 0.01, 30


@dataclass
class Race:
    ours: Callable[[], Any]
    peers: dict[str, Callable[[], Any]] = field(default_factory=dict)
    # The least ratio wanted against the fastest peer; with no peers, the most seconds.
    target: float = 2.0
    # How far an answer is from an independent one. A peer past the tolerance does not count as the fastest.
    error: Callable[[Any], float] = lambda answer: 0.0
    tolerance: float = 1e-6
    # Whether contenders are whole processes, which report their own time and memory.
    processes: bool = False


@dataclass
class Entry:
    name: str
    seconds: float = math.inf
    megabytes: float = math.nan
    error: float = math.nan
    is_right: bool = False


@dataclass
class Result:
    ours: Entry
    peers: list[Entry]
    target: float

    @property
    def best_peer(self):
        """The fastest that is right, or else the fastest."""
        return min(self.peers, key=lambda peer: (not peer.is_right, peer.seconds), default=None)


def run(race, rounds):
    """Each contender's best time over several rounds. A peer that is slow or far behind sits out the later ones."""
    contenders = {"gradfit": race.ours, **race.peers}
    entries = [Entry(name) for name in contenders]
    deadline = math.inf
    for number in count():
        if number > rounds and time.perf_counter() > deadline:
            break
        if number == 1:
            deadline = time.perf_counter() + _LEAST_SECONDS
        fastest_peer = min((peer.seconds for peer in entries[1:] if peer.is_right), default=math.inf)
        for entry, contender in zip(entries, contenders.values(), strict=True):
            is_beaten = entry is not entries[0] and entry.seconds > 3 * fastest_peer
            is_slow = entry is not entries[0] and _SLOW_SECONDS < entry.seconds < math.inf
            if (number > 1 and (is_beaten or is_slow)) or (is_slow and (is_beaten or entry.seconds > 10)):
                continue
            _wait_for_rest()
            seconds, megabytes, answer = contender() if race.processes else _timed(contender, repeat=number > 0)
            entry.seconds = min(entry.seconds, seconds)
            if number == 1 or math.isnan(entry.megabytes):
                entry.megabytes = max(megabytes, 0)
            if not number:
                entry.error = race.error(answer)
                entry.is_right = entry.error <= race.tolerance
            del answer
    return Result(entries[0], entries[1:], race.target)


def _wait_for_rest():
    """BLAS threads spin for a while after their work, which would be charged to the next contender."""
    for _ in range(_MOST_GLANCES):
        before = time.process_time()
        time.sleep(_GLANCE_SECONDS)
        if time.process_time() - before < _GLANCE_SECONDS / 10:
            return


def _timed(contender, repeat):
    """Back to back, so that a library's allocator is as warm as it gets."""
    gc.collect()
    before, times = _reset_peak(), []
    while True:
        start = time.perf_counter()
        answer = contender()
        times.append(time.perf_counter() - start)
        if not repeat or sum(times) > (_BURST_SECONDS if len(times) >= 3 else _SLOW_SECONDS / 3):
            return min(times), _peak() - before, answer
        del answer


def _reset_peak():
    if Path("/proc/self/clear_refs").exists():
        Path("/proc/self/clear_refs").write_text("5")
    return _peak()


def _peak():
    """The most resident megabytes since the last reset, which only Linux tells."""
    status = Path("/proc/self/status")
    return int(re.search(r"VmHWM:\s+(\d+)", status.read_text())[1]) * 1024 / 1e6 if status.exists() else math.nan
