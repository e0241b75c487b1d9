"""The plain facts of a finished fit, all of which a saved model keeps."""

import math
from dataclasses import dataclass, field

from gradfit.descent.problem import Status


@dataclass(frozen=True)
class DegreeScore:
    """Mean squared error, or log loss, of one degree."""

    degree: int
    training: float
    validation: float
    standard_error: float


@dataclass(eq=False)
class Outcome:
    status: Status
    diagnosis: str
    n_iter: int
    # The estimated distance from the optimum, relative and in scaled units.
    error: float
    degree: int
    n_rows: int
    weight: float
    weighted: bool
    asked_to_stop: bool = False
    target_is_binary: bool = False
    rss: float = math.nan
    tss: float = math.nan
    # rss / tss, from scaled units: in the user's, the squares may leave float64's range.
    unexplained: float = math.nan
    log_loss: float = math.nan
    accuracy: float = math.nan
    # The learning rate and momentum that a named optimizer used.
    learning_rate: float = math.nan
    momentum: float = math.nan
    dependent: tuple[str, ...] = ()
    rows_dropped: int = 0
    missing_by_column: dict[str, int] = field(default_factory=dict)
    notes: tuple[str, ...] = ()
    degree_scores: tuple[DegreeScore, ...] = ()
