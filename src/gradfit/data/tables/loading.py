"""From the pieces of tables to measured blocks: each is parsed ahead on a thread, converted and measured."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial, reduce
from itertools import islice
from typing import Any, NamedTuple

from gradfit.data.block import Block, join
from gradfit.data.progress import announce
from gradfit.data.tables.convert import convert
from gradfit.data.tables.findings import Findings
from gradfit.data.tables.plan import Plan
from gradfit.data.tables.table import Piece, Table

_JOINED_CELLS = 1 << 17


class Loaded(NamedTuple):
    block: Block
    findings: Findings


class Part(NamedTuple):
    """The measure of some rows, or None if none was complete, and what reading them showed."""

    measured: Any
    findings: Findings


def planned_pieces(tables: Sequence[Table], plan: Plan, verbatim: bool = False) -> Iterator[tuple[Table, Plan, Piece]]:
    for number, table in enumerate(tables):
        own_plan = plan.within(table)
        for piece in table.pieces(None if verbatim or table.origin == "memory" else own_plan.hints()):
            yield table, own_plan, piece
            if table.origin != "memory":
                done = None if piece.progress is None else number + piece.progress
                announce("Reading", done or 0, None if done is None else len(tables))


def load_all(tables: Sequence[Table], plan: Plan, scan: bool, skip: int = 0) -> Iterator[Loaded]:
    def load(table: Table, plan: Plan, piece: Piece) -> Loaded:
        chunk = piece.load()
        converted = convert(chunk, plan, scan)
        converted.block.parsed = table.origin != "memory"
        return Loaded(converted.block, Findings.of(table, chunk, plan, converted))

    jobs = (partial(load, *job) for job in islice(planned_pieces(tables, plan), skip, None))
    return (job() for job in jobs) if tables[0].origin == "memory" else _ahead(jobs)


def _ahead[T](jobs: Iterator[Callable[[], T]]) -> Iterator[T]:
    """The results in order, with the next ones being worked out while the caller is busy."""
    if len(first := list(islice(jobs, 2))) < 2:
        yield from (job() for job in first)
        return
    from concurrent.futures import ThreadPoolExecutor

    with ThreadPoolExecutor(2, "gradfit-reader") as pool:
        pending = deque(pool.submit(first.pop(0)) for _ in range(2))
        while pending:
            pending.extend(map(pool.submit, islice(jobs, 1)))
            yield pending.popleft().result()


def short_ones_joined(blocks: Iterable[Loaded], plan: Plan) -> Iterator[Loaded]:
    """Measuring and merging a block has a fixed cost, which is most of a short file's."""
    waiting: list[Loaded] = []
    n_cells = 0
    for loaded in blocks:
        n_cells += loaded.block.n_cells
        # A column's type says how finely its values were rounded, so unlike ones stay apart.
        if waiting and (n_cells > _JOINED_CELLS or _types(loaded.block) != _types(waiting[0].block)):
            yield _joined(waiting, plan)
            waiting, n_cells = [], loaded.block.n_cells
        waiting.append(loaded)
    if waiting:
        yield _joined(waiting, plan)


def _types(block: Block) -> list[Any]:
    return [column.dtype for column in block.columns]


def _joined(parts: list[Loaded], plan: Plan) -> Loaded:
    blocks, findings = zip(*parts, strict=True)
    block = join([block for block in blocks if block.n_rows] or blocks[:1])
    block.parsed = True
    return Loaded(block, reduce(partial(Findings.then, plan=plan), findings))


def measure_all(blocks: Iterable[Loaded], measure: Callable[[Block], Any], start: int = 0) -> Iterator[Part]:
    for block, findings in blocks:
        block.start, start = start, start + block.n_rows
        yield Part(measure(block) if block.n_rows else None, findings)


def merge_parts(merge: Callable[[Any, Any], Any], plan: Plan, first: Part, second: Part) -> Part:
    findings = first.findings.then(second.findings, plan)
    if first.findings.n_rows and second.findings.n_rows:
        return Part(merge(first.measured, second.measured), findings)
    return Part(first.measured if first.findings.n_rows else second.measured, findings)
