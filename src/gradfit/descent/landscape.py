"""The cost as a named optimizer sees it: in scaled or raw coordinates, around a known optimum."""

import math
from functools import cached_property

import numpy as np

from gradfit.descent import plain
from gradfit.descent.curvature import MatrixCurvature
from gradfit.descent.objectives import Quadratic, RowCost, curvature_at_origin, squared_cost
from gradfit.descent.problem import Optimum, Problem
from gradfit.descent.tuning import Terrain
from gradfit.descent.unfactored import factored
from gradfit.maths.coordinates import Coordinates, unscaled
from gradfit.maths.doubled import Doubled
from gradfit.maths.factors import by_blocks, turned
from gradfit.maths.stability import Valley
from gradfit.maths.transfer import convert, convert_exactly, to_user_units
from gradfit.maths.types import EPSILON, Array, dot, norm


class Landscape:
    def __init__(self, problem: Problem, optimum: Optimum, scale: bool) -> None:
        self.problem, self.optimum, self.scale = problem, factored(problem, optimum), scale
        scaled = problem.scaled
        self.coordinates: Coordinates = scaled if scale else unscaled(scaled.basis, problem.kept)
        self.penalty = problem.penalty(scaled)
        self.best: Array = optimum.theta
        # Squared costs grow with the square of the target's unit.
        self.cost_unit = 1.0 if scale else scaled.target_unit**2
        if not scale:
            self.penalty = problem.penalty(self.coordinates)
            rows = [to_user_units(optimum.coefficients[k], scaled.basis) for k in range(problem.n_free)]
            self.best = np.array(rows)[:, problem.kept].ravel()
        self.least_cost = optimum.loss * self.cost_unit + (self.penalty.value(self.best) if problem.penalised else 0.0)
        self.size, self._loose = norm(optimum.theta), problem.loose_intercepts
        self.from_sums = not problem.classes and problem.sums.has_gram and not (problem.walks_by_rows and problem.rows)

    @cached_property
    def objective(self) -> Quadratic | RowCost:
        problem, penalty = self.problem, self.penalty
        if not self.from_sums:
            return RowCost(problem, self.coordinates, penalty if problem.penalised else None)
        curvature, slope = self._squared_cost
        if not problem.options.l1:
            return Quadratic(curvature, self.best, self.least_cost)
        smooth_cost = self.least_cost - penalty.kinks(self.best)
        return Quadratic(curvature, self.best, smooth_cost, curvature.times(self.best) + slope, penalty.l1)

    @cached_property
    def _squared_cost(self) -> tuple[MatrixCurvature, Array]:
        """For logistic loss, its curvature is `_bend` times a bound on the true one."""
        return squared_cost(self.problem, self.coordinates, self.penalty.l2[: len(self.problem.kept)] * self._bend)

    def to_scaled(self, changes: Array) -> Array:
        """Differences of walked coefficients (the last axis, for one class) in scaled units."""
        if self.scale:
            return changes
        scaled, raw = self.problem.scaled, self.coordinates
        moved = scaled.from_basis(convert(raw.push(changes), raw.basis, scaled.basis, shift=False))
        moved[..., 0] += scaled.target_mean / scaled.target_spread
        return moved

    @cached_property
    def _measure(self) -> Array | None:
        """`to_scaled` as a matrix, blind to directions that the rows leave open."""
        determined = self.optimum.determined
        if self.problem.is_wide or (determined is None and (self.scale or self.problem.walks_by_rows)):
            return None
        matrix = self.to_scaled(np.eye(len(self.problem.kept)))
        return matrix if determined is None else matrix @ determined.T

    def distance(self, theta: Array) -> float:
        """From the optimum, in scaled units."""
        gap = theta - self.best
        if self._loose is not None:
            gap[self._loose] -= gap[self._loose].mean()
        if self._measure is not None:
            return norm(by_blocks(gap, self._measure))
        return norm(gap if self.scale else self.to_scaled(gap.reshape(self.problem.n_free, -1)).ravel())

    def loss_at(self, theta: Array, cost: float) -> float:
        """Of the sums' objective, in scaled units. Where large terms cancel in it, only the rows can tell."""
        problem, scaled, coordinates = self.problem, self.problem.scaled, self.coordinates
        loss, reach = cost - self.penalty.value(theta), dot(abs(theta - self.best), coordinates.extents(problem.sums))
        if problem.rows is None or not 1e-8 * loss < EPSILON * reach * reach < math.inf:
            return max(loss, 0.0) / self.cost_unit
        if not self.scale:
            theta = scaled.from_basis(
                convert_exactly(Doubled.of(coordinates.push(theta)), coordinates.basis, scaled.basis)
            )
        return RowCost(problem, scaled, None)(theta)[0]

    @cached_property
    def valley(self) -> Valley:
        problem, size = self.problem, len(self.problem.kept)
        if problem.walks_by_rows and not self.from_sums:
            # The logistic curvature is greatest at the origin.
            curvature = curvature_at_origin(problem, self.coordinates, self.penalty if problem.penalised else None)
            steepest = curvature.steepest * max(len(problem.classes) / 2, 1)
            return _valley(curvature.flattest / (10 if problem.classes else 1), steepest)
        values: Array = self._squared_cost[0].spectrum() / self._bend
        steepest, determined = float(values[-1]), self.optimum.determined
        if problem.classes and self.optimum.hessian is not None:
            hessian = self.optimum.hessian
            values = np.linalg.eigvalsh(hessian if self.scale else turned(hessian, self.to_scaled(np.eye(size)).T))
        if problem.shared_terms is not None and problem.options.l2:  # moving every class alike meets l2 alone
            values[0] = self.penalty.l2[self.penalty.l2 > 0].min(initial=values[0])
        if determined is not None:
            values = values[-max(len(determined), 1) * max(len(values) // size, 1) :]
        elif problem.penalised:  # exactly flat directions are the l1 penalty's to settle
            values = values[values > 1e-14 * values[-1]] if self.scale and values[-1] > 0 else values
        return _valley(float(values[0]), steepest)

    @property
    def _bend(self) -> float:
        """How many times flatter than squared loss this loss is, at the least."""
        return {0: 1.0, 2: 4.0}.get(len(self.problem.classes), 2.0)

    def terrain(self, start: Array) -> Terrain:
        problem, sums = self.problem, self.problem.sums
        distance = float(np.abs(self.best - start).max()) or 1.0
        if self.optimum.status == "separated":
            distance = min(distance, 1.0)
        work = len(start) ** 2 if self.from_sums else 10 * sums.n_rows * min(len(start), 1000) + 100_000
        row = self._steepest_row() if problem.options.batch_size else math.nan
        return Terrain(self.valley, not problem.classes, distance, row, sums.n_rows, work)

    def _steepest_row(self) -> float:
        """A bound, from the columns' ranges, one level of each category, and the longest sparse row."""
        coordinates, sums = self.coordinates, self.problem.sums
        basis = coordinates.basis
        assert self.problem.rows is not None
        block = self.problem.rows.gather()
        sizes = coordinates.extents(sums)
        if basis.size > basis.n_polynomial:
            dense = coordinates.kept < basis.n_polynomial
            absent = (coordinates.mean * coordinates.factor)[~dense]
            if block.sparse is None:
                present = np.sort(sizes[~dense])[::-1][: len(basis.levels)]
            else:
                present = np.sqrt([(block.sparse.power(2) @ coordinates.factor[~dense] ** 2).max()])
            sizes = np.concatenate([sizes[dense], present, absent])
        total = dot(sizes, sizes)
        # No row is at the end of many ranges at once. That matters where there are too few rows to make up for it.
        if basis.n_polynomial > 8 and not basis.n_sparse and sums.n_rows < 40 * basis.size:
            designs = (plain.design(piece, basis)[:-1] for piece in plain.pieces(block, basis))
            longest = max(np.einsum("ij,ij->j", rows, rows).max() for rows in map(coordinates.pull_rows, designs))
            total = min(total, 1.5 * longest)
        heaviest = 1.0 if block.weights is None else block.weights.max() * sums.n_rows / sums.weight
        return float(total * heaviest / self._bend)


def _valley(flattest: float, steepest: float) -> Valley:
    """Even where the cost is level, both can be divided by."""
    steepest = max(steepest, 1e-300)
    return Valley(min(max(flattest, steepest * EPSILON), steepest), steepest)
