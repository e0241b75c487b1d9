"""The descents that a report offers: each optimizer over a ladder of rates, on scaled and raw columns."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple

from gradfit.descent.settings import OPTIMIZERS
from gradfit.descent.tuning import Tuning
from gradfit.model.replay import Stage, has_raw_axes
from gradfit.pictures.runs import Run, replayed, watchable_rate

BEST, SUGGESTED, LIMIT, YOURS = "best", "suggested", "largest stable", "yours"

_SECONDS = 1.0
_FEWEST_STEPS, _MOST_STEPS = 50, 300
# With room for fewer runs than this, raw columns are left out before optimizers are.
_RUNS_FOR_BOTH_UNITS = 30


class _Wish(NamedTuple):
    rank: int  # when time is short, the lowest ranks are kept
    scale: bool
    optimizer: str
    rate: float
    tag: str = ""


@dataclass(eq=False)
class Offer:
    """One position of the controls. `tag` names a rate that is marked on the slider."""

    run: Run
    tag: str = ""

    @property
    def optimizer(self) -> str:
        return self.run.fit.options.optimizer

    @property
    def races(self) -> bool:
        return self.tag in (BEST, SUGGESTED)


@dataclass(eq=False)
class Menu:
    """The first offer is the one that the page opens on."""

    offers: list[Offer]
    most_steps: int
    is_cut_short: bool


def menu_for(stage: Stage, seconds_to_draw: float) -> Menu:
    """As many runs, and then as many steps, as a second allows. `seconds_to_draw` is for each run."""
    fit, overhead = stage.fit, stage.seconds_per_start + seconds_to_draw
    room = max(int(_SECONDS / (overhead + _FEWEST_STEPS * stage.seconds_per_step)), 1)
    first = fit.options.scale
    both = room >= _RUNS_FOR_BOTH_UNITS and has_raw_axes(fit)
    wishes = sorted(
        (wish for scale in [first, not first][: 1 + both] for wish in _wishes(stage, scale)), key=lambda w: w.rank
    )
    kept = wishes[:room]
    steps = int(min(max((_SECONDS / len(kept) - overhead) / stage.seconds_per_step, _FEWEST_STEPS), _MOST_STEPS))
    offers = [] if fit.options.optimizer == "auto" else [Offer(Run.of(fit, first), YOURS)]
    for wish in kept:
        if not wish.tag and wish[1:4] == (first, fit.options.optimizer, fit.learning_rate):
            continue  # the first offer has this place on the slider
        rate = "auto" if wish.tag in (BEST, SUGGESTED) else wish.rate
        run = replayed(stage, wish.scale, optimizer=wish.optimizer, learning_rate=rate, max_iter=steps)
        offers.append(Offer(replace(run, is_replay=False), wish.tag))  # the page says once that all are replays
    return Menu(offers, steps, len(kept) < len(wishes))


def _wishes(stage: Stage, scale: bool) -> Iterator[_Wish]:
    for optimizer in ("gd", "nesterov") if stage.fit.options.l1 else OPTIMIZERS:
        tuning = stage.tuning(optimizer, scale)
        ladder = {tuning.best_rate: SUGGESTED} if optimizer == "lbfgs" else _ladder(stage, tuning, scale)
        if optimizer == "gd":
            watchable = watchable_rate(stage, scale)
            opening = next((rate for rate in ladder if 0.7 < rate / watchable < 1.4), watchable)
            yield _Wish(0, scale, optimizer, opening, ladder.pop(opening, ""))
        for rate, tag in ladder.items():
            is_landmark = tag or rate == max(ladder)
            rank = (1 if is_landmark else 3) if optimizer == "gd" else 2 if tag in (BEST, SUGGESTED) else 4
            # A tie is cut in order, so an optimizer tends to have its whole ladder or none of it.
            yield _Wish(rank, scale, optimizer, rate, tag)


def _ladder(stage: Stage, tuning: Tuning, scale: bool) -> dict[float, str]:
    """Rates from crawling to diverging, with the names of those that are marked."""
    best, limit = tuning.best_rate, tuning.stable_limit
    slow = [best * share for share in (0.001, 0.01, 0.1)]
    if limit is not None:
        marked, others = {best: BEST, limit: LIMIT}, [best / 2, best + 0.7 * (limit - best), 1.05 * limit, 1.5 * limit]
    elif tuning.optimizer == "gd" and (limit := stage.settling_limit(scale)):
        marked, others = {best: SUGGESTED, limit: LIMIT}, [(best + limit) / 2, 1.5 * limit, 5 * limit, 50 * limit]
    else:
        marked, others = {best: SUGGESTED}, [best * times for times in (3, 10, 30, 1000)]
    unmarked = [_short(rate, 2) for rate in slow] + [_short(rate, 3) for rate in others]
    return marked | {rate: "" for rate in unmarked if rate not in marked}


def _short(rate: float, digits: int) -> float:
    return float(f"{rate:.{digits}g}")
