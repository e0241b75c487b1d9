"""Users' text in a figure: never read as mathematics, and set in a font that has its characters."""

import textwrap
import warnings
from collections.abc import Iterator
from contextlib import suppress
from functools import cache

from matplotlib import font_manager
from matplotlib.text import Text

from gradfit.errors import GradfitWarning

_PREFERRED = ("Noto Sans CJK", "Source Han Sans", "PingFang", "Microsoft YaHei", "WenQuanYi", "Hiragino")
# Matplotlib's own font of placeholder boxes claims every character, and emoji fonts cannot be scaled.
_USELESS = ("Last Resort", "LastResort", "Emoji")


def letter(text: Text, words: str, width: int | None = None) -> None:
    """`width` is the most characters on a line."""
    if width:
        words = "\n".join(textwrap.fill(line, width) for line in words.splitlines())
    text.set_parse_math(False)
    text.set_usetex(False)
    missing = frozenset(words) - {"\n"} - _characters(font_manager.findfont(text.get_fontproperties()))
    if missing and (family := _family_with(missing)):
        text.set_fontfamily([*text.get_fontfamily(), family])
    elif missing:
        _ask_for_a_font()
        # Matplotlib would warn again for each character.
        words = "".join("?" if character in missing else character for character in words)
    text.set_text(words)


@cache
def _characters(path: str) -> frozenset[str]:
    try:
        return frozenset(map(chr, font_manager.get_font(path).get_charmap()))
    except OSError, RuntimeError:  # removed since Matplotlib listed it, or unreadable
        return frozenset()


@cache
def _family_with(characters: frozenset[str]) -> str | None:
    return next((font.name for font in _installed_fonts() if characters <= _characters(font.fname)), None)


def _installed_fonts() -> Iterator[font_manager.FontEntry]:
    """Those that Matplotlib knows, then any that were installed after it made its list."""
    manager = font_manager.fontManager
    known = list(manager.ttflist)
    yield from _best_first(known)
    for path in set(font_manager.findSystemFonts()) - {font.fname for font in known}:
        with suppress(OSError, RuntimeError, ValueError):
            manager.addfont(path)
    yield from _best_first(manager.ttflist[len(known) :])


def _best_first(fonts: list[font_manager.FontEntry]) -> list[font_manager.FontEntry]:
    usable = [font for font in fonts if not any(word in font.name for word in _USELESS)]
    return sorted(usable, key=lambda font: (not font.name.startswith(_PREFERRED), font.name))


@cache
def _ask_for_a_font() -> None:
    warnings.warn(
        "No installed font has all the characters of these names, so the figures show ? for them. For Chinese, "
        "Japanese or Korean, install Noto Sans CJK, or on Debian and Ubuntu: apt install fonts-wqy-microhei.",
        GradfitWarning,
        stacklevel=2,
    )
