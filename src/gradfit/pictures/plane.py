"""The cost along a line or over a plane through the coefficients."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from gradfit.descent.landscape import Landscape
from gradfit.descent.objectives import Quadratic
from gradfit.errors import OptionError, printable, suggestion
from gradfit.maths import losses
from gradfit.maths.types import Array, norm
from gradfit.model.replay import Stage
from gradfit.pictures.rows import target_of

type Term = str | int

_PIECE_CELLS = 1 << 16
_HIGHEST_COST = 1e300
# For a cost that reads rows: how many scores a whole grid may take.
_MOST_GRID_SCORES = 2e7


class Ground:
    """A fit's cost on scaled or raw axes."""

    def __init__(self, stage: Stage, scale: bool) -> None:
        self.stage, self.scale = stage, scale
        self.landscape: Landscape = stage.landscape(scale)
        self.best = self.landscape.best

    @cached_property
    def names(self) -> list[str]:
        fit, n_free = self.stage.fit, self.stage.problem.n_free
        if len(fit.schema.target.labels) <= 2:
            return fit.terms
        return [f"{label}: {term}" for label in fit.schema.target.labels[-n_free:] for term in fit.terms]

    @property
    def best_name(self) -> str:
        if self.stage.optimum.status == "separated":
            return "where the classes separate"
        return "minimum on the sample" if self.stage.is_sampled else "minimum"

    def index(self, term: Term) -> int:
        if isinstance(term, int | np.integer) and -len(self.best) <= term < len(self.best):
            return int(term) % len(self.best)
        if term not in self.names:
            raise OptionError(f"This fit has no term {term!r}. {suggestion(term, self.names)}")
        return self.names.index(str(term))

    def along(self, terms: Sequence[Term], anchor: Array | None = None) -> Plane:
        """These coefficients vary, and the others are held at `anchor`, by default the optimum."""
        chosen, anchor = [self.index(term) for term in terms], self.best if anchor is None else anchor
        directions = np.zeros((len(chosen), len(anchor)))
        directions[range(len(chosen)), chosen] = 1.0
        names = [printable(self.names[at]) for at in chosen]
        labels = [self._label(name) for name in names]
        held = "at the optimum" if anchor is self.best else "at the given values"
        note = f"The other coefficients are held {held}." if len(anchor) > len(chosen) else ""
        return Plane(self, anchor, directions, anchor[chosen], names, labels, note)

    def _label(self, name: str) -> str:
        label = name if name.rpartition(": ")[2] == "intercept" else f"coefficient of {name}"
        return label + " (scaled)" * self.scale

    def holding(self, paths: Sequence[Array]) -> Plane:
        """One or two coefficients as they are; for more, the plane through the optimum nearest the paths."""
        size = len(self.best)
        if size <= 2:
            return self.along(range(size))
        gaps = [path - self.best for path in paths]
        # Each path counts alike, however far it strays. The two axes settle a path that is a straight line.
        gaps = [gap / (abs(gap).max() or 1.0) / np.sqrt(len(gap)) for gap in gaps]
        stacked = np.concatenate([*gaps, 1e-9 * np.eye(2, size)])
        directions = np.linalg.svd(stacked, full_matrices=False)[2][:2]
        directions *= np.where(directions @ gaps[0][0] > 0, -1.0, 1.0)[:, None]  # the start is on the left
        units = "scaled" if self.scale else "raw"
        names = ["main direction", "second direction"]
        labels = [f"{name} of the path ({units})" for name in names]
        note = f"The path through {size:,} coefficients, seen on the plane that holds it best."
        return Plane(self, self.best, directions, np.zeros(2), names, labels, note, least_width=0.4)


@dataclass(eq=False)
class Plane:
    """The points anchor + (position - centre) @ directions, for one or two orthonormal directions."""

    ground: Ground
    anchor: Array
    directions: Array
    centre: Array
    names: list[str]  # short, for where a label has no room
    labels: list[str]
    note: str
    # In scaled units, each side of a window is at least this share of the longer one.
    least_width: float = 1.0

    def project(self, theta: Array) -> Array:
        """One row of positions for each direction."""
        positions: Array = ((theta - self.anchor) @ self.directions.T + self.centre).T
        return positions

    def reach(self, paths: Sequence[Array]) -> Array:
        """How far from the centre a window must extend along each direction, to hold these paths."""
        landscape = self.ground.landscape
        offsets = np.concatenate([self.project(path).T - self.centre for path in paths])
        by_class = self.directions.reshape(len(self.directions), landscape.problem.n_free, -1)
        lengths = np.array([norm(landscape.to_scaled(one).ravel()) or 1.0 for one in by_class])
        needed = abs(offsets).max(axis=0) * lengths
        longest = needed.max() if needed.max() > 1e-12 else 1.0
        reach: Array = 1.2 * np.maximum(needed, self.least_width * longest) / lengths
        return reach

    def costs(self, positions: Array) -> Array:
        """At positions with one row for each direction."""
        offsets, landscape = positions - self.centre[:, None], self.ground.landscape
        with np.errstate(all="ignore"):
            if landscape.from_sums:
                objective = landscape.objective
                assert isinstance(objective, Quadratic)
                cost, slope = objective(self.anchor)
                cost -= landscape.penalty.kinks(self.anchor)
                bent = self.directions @ objective.curvature().matrix
                return cost + self._rise(offsets, slope, bent) + self._kinks(offsets)
            l2 = landscape.penalty.l2
            ridge = self.anchor @ (l2 * self.anchor) / 2
            ridge += self._rise(offsets, l2 * self.anchor, self.directions * l2)
            costs: Array = self._losses(offsets) + ridge + self._kinks(offsets)
        return costs

    def _rise(self, offsets: Array, slope: Array, bent: Array) -> Array:
        """A quadratic's change from the anchor. `bent` is the directions times its Hessian."""
        half_way = (self.directions @ slope)[:, None] + (bent @ self.directions.T / 2) @ offsets
        rise: Array = (offsets * half_way).sum(axis=0)
        return rise

    def _kinks(self, offsets: Array) -> Array:
        l1 = self.ground.landscape.penalty.l1
        moves = (l1 > 0) & self.directions.any(axis=0)
        # A coefficient that keeps its sign everywhere adds a plain slope.
        bends = moves & (abs(self.anchor) < abs(offsets).max(axis=1) @ abs(self.directions))
        slope = self.directions @ (l1 * np.sign(self.anchor) * ~bends)
        total: Array = (l1 * ~bends) @ abs(self.anchor) + slope @ offsets
        anchor, directions, l1 = self.anchor[bends, None], self.directions[:, bends].T, l1[bends]
        for part in _pieces(offsets.shape[1], len(l1)) if len(l1) else ():
            total[part] += l1 @ abs(anchor + directions @ offsets[:, part])
        return total

    @cached_property
    def _scores(self) -> Array:
        """The rows' scores at the anchor, then their change along each direction: (vector, class, row)."""
        stage, landscape = self.ground.stage, self.ground.landscape
        scaled, n_free = stage.problem.scaled, stage.problem.n_free
        changes = np.concatenate([[self.anchor - landscape.best], self.directions])
        changes = scaled.push(landscape.to_scaled(changes.reshape(len(changes), n_free, -1)))
        changes *= scaled.target_spread
        changes[0] += stage.optimum.coefficients.rounded()
        return stage.scores(changes)

    def _losses(self, offsets: Array) -> Array:
        stage = self.ground.stage
        assert stage.rows is not None
        rows, scores = stage.rows.block, self._scores
        target = target_of(stage.fit, rows)
        weights = np.ones(rows.n_rows) if rows.weights is None else rows.weights
        steps, means = np.concatenate([np.ones((1, offsets.shape[1])), offsets]).T, np.empty(offsets.shape[1])
        if stage.problem.classes:
            scores = np.array([stage.fit.model.class_scores(one) for one in scores])
            own = scores[:, target, np.arange(rows.n_rows)]
        else:
            basis, scaled = stage.fit.model.basis, stage.problem.scaled
            own = scores[:, 0] / basis.scale[-1]
            own[0] -= target - basis.center[-1]
            own /= scaled.target_unit if self.ground.scale else 1.0
        for part in _pieces(len(steps), scores[0].size):
            if stage.problem.classes:
                each = steps[part] @ scores.swapaxes(0, 1)
                top = each.max(axis=0)
                loss = losses.log_loss(steps[part] @ own, top, losses.odds(each, top).sum(axis=0))
            else:
                loss = losses.squared_loss(steps[part] @ own)
            means[part] = loss @ weights / weights.sum()
        return means

    def affordable_side(self, wanted: int) -> int:
        """Fewer points along a grid's side, where each one reads the rows or many kinks."""
        landscape = self.ground.landscape
        work = np.count_nonzero(landscape.penalty.l1) / 3 + (0 if landscape.from_sums else self._scores[0].size)
        return int(np.clip(np.sqrt(_MOST_GRID_SCORES / 2 / max(work, 1)), min(21, wanted), wanted))


def _pieces(count: int, width: int) -> list[slice]:
    step = max(_PIECE_CELLS // width, 1)
    return [slice(at, at + step) for at in range(0, count, step)]


@dataclass(eq=False)
class Surface:
    """`cost` has one row for each y."""

    x: Array
    y: Array
    cost: Array

    @property
    def relief(self) -> Array:
        """From 0 to 1. The root makes a bowl's level lines evenly spaced, and widens a narrow valley's floor."""
        rise = self.cost - self.cost.min()
        relief: Array = np.sqrt(rise / (rise.max() or 1.0))
        return relief


def cost_surface(plane: Plane, reach: Array, side: int = 100) -> Surface:
    """The cost on a side x side grid, one of whose points is the plane's centre."""
    x, y = plane.centre[:, None] + reach[:, None] * (np.arange(side) - side // 2) / ((side - 1) // 2)
    positions = np.array([np.tile(x, side), np.repeat(y, side)])
    costs = np.fmin(plane.costs(positions), _HIGHEST_COST)  # far from a diverged run's optimum, they overflow
    return Surface(x, y, costs.reshape(side, side))
