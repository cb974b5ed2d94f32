"""Axes, and users' text on them."""

from collections.abc import Iterable, Sequence
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

import matplotlib as mpl
from matplotlib import font_manager
from matplotlib.axes import Axes
from matplotlib.ft2font import FT2Font
from matplotlib.lines import Line2D
from matplotlib.text import Text

from gpuforest.inspection.wording import shortened

LABEL_WIDTH = 28
MOST_IN_LEGEND = 12


def axes_for(ax: Axes | None, width: float = 6.4, height: float = 4.2) -> Axes:
    """`ax`, or the axes of a new figure of this many inches."""
    if ax is not None:
        return ax
    from matplotlib import pyplot  # noqa: ICN001

    return pyplot.subplots(figsize=(width, height), layout="constrained")[1]


def keep_as_text(texts: Iterable[Text]) -> None:
    """No $ starts a formula, and each character comes from a font that has it."""
    texts = list(texts)
    families = font_families("".join(text.get_text() for text in texts))
    for text in texts:
        text.set(parse_math=False, usetex=False, fontfamily=families)


def label_axes(ax: Axes, x: str = "", y: str = "", title: str = "") -> None:
    ax.spines[["top", "right"]].set_visible(False)
    keep_as_text([ax.set_xlabel(x), ax.set_ylabel(y), ax.set_title(title, fontsize="medium")])


def name_ticks(axis: Any, places: Any, names: Iterable[str], **style: Any) -> None:
    axis.set_ticks(places, [shortened(name, LABEL_WIDTH) for name in names], **style)
    keep_as_text(axis.get_ticklabels())


def add_legend(ax: Axes, entries: Sequence[tuple[str, str]], **place: Any) -> None:
    """`entries` are names and their colours."""
    shown = [(shortened(name, LABEL_WIDTH), colour) for name, colour in entries[:MOST_IN_LEGEND]]
    if len(entries) > len(shown):
        shown.append((f"and {len(entries) - len(shown):,} more", "none"))
    marks = [Line2D([], [], marker="s", linestyle="", color=colour) for _, colour in shown]
    place = place or {"loc": "upper left", "bbox_to_anchor": (1, 1), "frameon": False}
    # Matplotlib drops a label that starts with an underscore, so the names go in afterwards.
    legend = ax.legend(marks, ["-"] * len(shown), fontsize="small", handletextpad=0.1, **place)
    for text, (name, _) in zip(legend.get_texts(), shown, strict=True):
        text.set_text(name)
    keep_as_text(legend.get_texts())


def font_families(text: str) -> list[str]:
    """The configured families, and then installed ones for the characters that those lack."""
    families = list(mpl.rcParams["font.family"])
    if lacking := {ord(c) for c in text if not c.isascii()}:
        lacking -= _characters(font_manager.findfont(font_manager.FontProperties()))
    for font in _installed_fonts() if lacking else ():
        if font.name not in families and lacking & _characters(font.fname):
            families.append(font.name)
            if not (lacking := lacking - _characters(font.fname)):
                break
    return families


@cache
def _installed_fonts() -> list[font_manager.FontEntry]:
    """The plainest first. Matplotlib lists fonts once, and misses those installed after it."""
    manager = font_manager.fontManager
    for path in set(font_manager.findSystemFonts()) - {font.fname for font in manager.ttflist}:
        with suppress(OSError, RuntimeError):  # it cannot draw every format
            manager.addfont(path)
    # The Last Resort font has only a placeholder for each character.
    fonts = [f for f in manager.ttflist if f.style == "normal" and "Last Resort" not in f.name]
    return sorted(
        fonts, key=lambda f: (f.weight != 400, "Sans" not in f.name, "Mono" in f.name, f.name)
    )


@cache
def _characters(path: str) -> frozenset[int]:
    # Matplotlib's list of fonts outlives their files.
    return frozenset(FT2Font(str(path)).get_charmap() if Path(path).is_file() else ())
