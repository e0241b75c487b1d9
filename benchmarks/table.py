"""The results as Markdown."""

import os
import platform
import re
from importlib.metadata import version
from pathlib import Path

_LIBRARIES = ("numpy", "numba", "polars", "pandas", "scikit-learn", "statsmodels", "polars-ds", "glum", "skglm", "dask")


def machine():
    details = Path("/proc/cpuinfo").read_text() if Path("/proc/cpuinfo").exists() else ""
    name = re.search(r"model name\s*: (.*)", details)
    processor = (name[1] if name else platform.processor()) + " with AVX-512" * ("avx512f" in details)
    libraries = ", ".join(f"{library} {version(library)}" for library in _LIBRARIES)
    return (
        f"{os.cpu_count()} cores of {processor}, {platform.system()}, Python {platform.python_version()}; {libraries}."
    )


def heading(title):
    columns = ["Job", "gradfit, ms", "Fastest peer", "ms", "Ratio", "Target", "Peak MB", "Peer's MB"]
    return f"\n### {title.rstrip('.')}\n\n{_line(columns)}\n|---|--:|---|--:|--:|--:|--:|--:|"


def row(name, result, all_peers):
    ours, best = result.ours, result.best_peer
    name += "" if ours.is_right else f" **(error {ours.error:.0e})**"
    if best is None:
        target = f"{result.target * 1000:,.0f} ms" + " **missed**" * (ours.seconds > result.target)
        return _line([name, _milliseconds(ours), "", "", "", target, _megabytes(ours), ""])
    lines = []
    for peer in [best, *(other for other in result.peers if all_peers and other is not best)]:
        ratio = peer.seconds / ours.seconds
        shown = f"{ratio:,.0f}" if ratio >= 20 else f"{ratio:.1f}" if ratio >= 2 else f"{ratio:.2f}"
        label = peer.name + ("" if peer.is_right else f" (error {peer.error:.0e})")
        target = f"{result.target:g}" + " **missed**" * (ratio < result.target)
        first = [name, _milliseconds(ours), label, _milliseconds(peer), shown, target, _megabytes(ours)]
        lines.append(_line([*(first if peer is best else ["", "", *first[2:5], "", ""]), _megabytes(peer)]))
    return "\n".join(lines)


def _line(cells):
    return f"| {' | '.join(cells)} |"


def _milliseconds(entry):
    value = entry.seconds * 1000
    return f"{value:,.0f}" if value >= 100 else f"{value:.3g}"


def _megabytes(entry):
    return f"{entry.megabytes:,.0f}"
