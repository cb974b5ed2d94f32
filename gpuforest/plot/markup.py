"""The pieces of the report's page. All text is escaped on its way in."""

import io
import warnings
from collections.abc import Callable, Iterable, Sequence
from html import escape

from matplotlib import style
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from gpuforest.inspection.outline import Shown
from gpuforest.plot.colours import node_colour

_POLICY = "default-src 'none'; style-src 'unsafe-inline'; img-src data:"
_STYLE = """
body { font: 15px/1.5 system-ui, sans-serif; color: #1c2128; background: #fff;
  max-width: 1080px; margin: 0 auto; padding: 16px; overflow-wrap: anywhere; }
h1 { font-size: 1.6em; margin: .4em 0; }
h2 { font-size: 1.15em; margin: 0 0 .3em; padding-top: .6em; border-top: 1px solid #d0d7de; }
main { display: grid; gap: 20px 40px;
  grid-template-columns: repeat(auto-fill, minmax(min(420px, 100%), 1fr)); }
section { min-width: 0; }
.wide { grid-column: 1 / -1; }
p, footer { color: #57606a; margin: .3em 0 .7em; }
footer { margin-top: 24px; }
svg { display: block; width: 100%; max-width: 560px; height: auto; }
.scroll { overflow-x: auto; }
table { border-collapse: collapse; width: 100%; font-size: .93em; margin-bottom: .6em; }
th, td { padding: 3px 6px; text-align: left; vertical-align: top; min-width: 4.5em;
  border-bottom: 1px solid #eaeef2; }
.number { text-align: right; font-variant-numeric: tabular-nums; min-width: 0;
  overflow-wrap: normal; }
td.number { white-space: nowrap; }
.bar { height: 4px; margin-left: auto; background: #0072b2; }
dl { display: grid; grid-template-columns: fit-content(45%) 1fr; gap: 3px 16px; margin: .5em 0; }
dt { color: #57606a; overflow-wrap: normal; }
dd { margin: 0; }
.tree, .tree ul { list-style: none; margin: 0; padding: 0; }
.tree ul { margin-left: 5px; padding-left: min(1.5vw, 18px); border-left: 1px solid #afb8c1; }
.node { width: fit-content; min-width: 11em; margin: 3px 0; padding: 1px 8px;
  border-radius: 4px; font-size: .93em; }
summary { cursor: pointer; }
"""


def page(title: str, sections: Iterable[str], footer: str) -> str:
    return (
        '<!DOCTYPE html>\n<html lang="en">\n<head>\n<meta charset="utf-8">\n'
        '<meta name="viewport" content="width=device-width, initial-scale=1">\n'
        f'<meta http-equiv="Content-Security-Policy" content="{_POLICY}">\n'
        f"<title>{escape(title)}</title>\n<style>{_STYLE}</style>\n</head>\n<body>\n"
        f"<h1>{escape(title)}</h1>\n<main>\n{''.join(sections)}</main>\n"
        f"<footer>{escape(footer)}</footer>\n</body>\n</html>\n"
    )


def section(title: str, body: str, is_wide: bool = False) -> str:
    """`body` is HTML already."""
    opening = '<section class="wide">' if is_wide else "<section>"
    return f"{opening}\n<h2>{escape(title)}</h2>\n{body}\n</section>\n"


def paragraph(text: str) -> str:
    return f"<p>{escape(text)}</p>"


def facts(pairs: Iterable[tuple[str, str]]) -> str:
    items = (f"<dt>{escape(label)}</dt><dd>{escape(text)}</dd>" for label, text in pairs)
    return f"<dl>{''.join(items)}</dl>"


def table(rows: Sequence[Sequence[str]], n_left: int, bars: Sequence[float] = ()) -> str:
    """The first row is the heading. `bars` go under the last cells of the others."""
    lines, longest = [], max(bars, default=0.0)
    for place, row in enumerate(rows):
        tag, cells = "td" if place else "th", list(map(escape, row))
        if place and longest > 0:
            share = max(0.0, bars[place - 1] / longest)
            cells[-1] += f'<div class="bar" style="width: {share:.0%}"></div>'
        openings = [tag] * n_left + [f'{tag} class="number"'] * (len(cells) - n_left)
        line = "".join(f"<{o}>{cell}</{tag}>" for o, cell in zip(openings, cells, strict=True))
        lines.append(f"<tr>{line}</tr>\n")
    return f'<div class="scroll"><table>\n{"".join(lines)}</table></div>'


def nested_lists(nodes: Sequence[Shown]) -> str:
    """A tree whose branches fold."""
    parts = []
    for node, next_depth in zip(nodes, [*(n.depth for n in nodes[1:]), 0], strict=True):
        details = ", ".join(filter(None, (node.answer, node.size, node.omitted)))
        box = f'class="node" style="background: {node_colour(node)}"'
        text = f"<b>{escape(node.condition)}</b>: {escape(details)}"
        if node.is_end:
            closings = "</ul></details></li>" * (node.depth - next_depth)
            parts.append(f"<li><div {box}>{text}</div></li>{closings}\n")
        else:
            parts.append(f"<li><details open><summary {box}>{text}</summary><ul>\n")
    return f'<div class="scroll"><ul class="tree">\n{"".join(parts)}</ul></div>'


def picture(draw: Callable[[Axes], object], height: float = 3.4) -> str:
    """As SVG that is narrow enough for a phone. The browser sets the text, in its own fonts."""
    settings: dict = {"svg.fonttype": "none", "svg.hashsalt": "gpuforest", "font.size": 10}
    out = io.StringIO()
    with style.context(["default", settings]), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing|Matplotlib currently does not support")
        figure = Figure((5.0, height), layout="constrained")
        ax = figure.add_subplot()
        draw(ax)
        for dots in ax.collections:
            dots.set_rasterized(True)  # or the page would hold each row's exact place
        unsigned = dict.fromkeys(["Creator", "Date", "Format", "Type"])
        figure.savefig(out, format="svg", dpi=160, metadata=unsigned)
    return "<svg" + out.getvalue().partition("<svg")[2]
