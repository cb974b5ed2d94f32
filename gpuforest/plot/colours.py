"""One colour for a class in every picture."""

import colorsys

from gpuforest.inspection.outline import Shown

# Okabe and Ito's palette, which colour-blind readers can tell apart.
_PALETTE = "#0072b2", "#e69f00", "#009e73", "#cc79a7", "#56b4e9", "#d55e00", "#f0e442"
BLUE, GREY = _PALETTE[0], "#8a8f98"


def class_colour(label: int) -> str:
    if label < len(_PALETTE):
        return _PALETTE[label]
    # Steps of the golden ratio keep successive hues far apart.
    channels = colorsys.hls_to_rgb(label * 0.618034 % 1, (0.3, 0.5, 0.68)[label % 3], 0.55)
    return "#" + bytes(round(255 * channel) for channel in channels).hex()


def node_colour(node: Shown) -> str:
    """Pale enough for black text."""
    strength = 0.06 + 0.44 * node.intensity
    channels = bytes.fromhex(class_colour(node.label or 0)[1:])
    return "#" + bytes(round(255 - strength * (255 - channel)) for channel in channels).hex()
