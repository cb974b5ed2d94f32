"""Pictures of a fitted model, its trees as text, and a report.

All but `export_text` and `export_graphviz` need the extra `gpuforest[plot]`. A picture goes into
the matplotlib axes `ax`, or into a new figure, and its function returns the axes.
"""

from importlib import import_module
from importlib.util import find_spec
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from gpuforest.plot.charts import importances, oob_curve, shap_summary
    from gpuforest.plot.diagram import tree
    from gpuforest.plot.exports import export_graphviz, export_text
    from gpuforest.plot.page import report
    from gpuforest.plot.proximities import proximity_map
    from gpuforest.plot.surface import decision_surface

_MODULE_OF = {
    "decision_surface": "surface",
    "export_graphviz": "exports",
    "export_text": "exports",
    "importances": "charts",
    "oob_curve": "charts",
    "proximity_map": "proximities",
    "report": "page",
    "shap_summary": "charts",
    "tree": "diagram",
}
__all__ = [
    "decision_surface",
    "export_graphviz",
    "export_text",
    "importances",
    "oob_curve",
    "proximity_map",
    "report",
    "shap_summary",
    "tree",
]


def __getattr__(name: str) -> Any:
    if name not in _MODULE_OF:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    if _MODULE_OF[name] != "exports" and find_spec("matplotlib") is None:
        raise ImportError(f"{name} needs matplotlib: pip install 'gpuforest[plot]'.")
    return getattr(import_module(f"{__name__}.{_MODULE_OF[name]}"), name)


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
