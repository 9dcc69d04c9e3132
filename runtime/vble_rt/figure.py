"""A picture of the input, the restoration and its uncertainty."""

import numpy as np
from PIL import Image, ImageDraw, ImageFont, ImageOps

from vble_rt.base.arrays import Array, Floats, unmasked

_PANEL_SIDES = (256, 768)
_GAP, _TITLE, _BAR, _LABELS = 8, 26, 14, 64
_HEAT = np.array([(0, 0, 10), (70, 15, 110), (185, 55, 85), (245, 140, 20), (255, 250, 190)])


def thumbnail(pixels: Array) -> Array:
    """A copy of H×W×C `pixels` that is no larger than a panel needs. Masked values are NaN."""
    stride = max(max(pixels.shape[:2]) // _PANEL_SIDES[1], 1)
    return unmasked(pixels[::stride, ::stride]).copy()


def sections(volume: Array, guide: Floats, aspect: float = 1.0) -> Array:
    """H×W×C: a lateral section of a CZHW volume, and below it an axial one.

    They cross where `guide` has the most light. `aspect` is a voxel's depth over its width.
    """
    lines = np.stack([np.var(plane, -1).sum(0) for plane in guide.swapaxes(0, 1)])
    weights = (lines / (lines.max() or 1)) ** 2 + 1e-12
    # A median, since the middle of a hollow body holds less light than its top and bottom.
    depth, row = (
        np.searchsorted(np.cumsum(weights.sum(axis)), weights.sum() / 2) for axis in (1, 0)
    )
    planes = np.arange(max(round(len(lines) * aspect), 1)) / aspect
    axial = unmasked(volume[:, planes.astype(int).clip(max=len(lines) - 1), row])
    rule = np.full_like(axial[:, :1], np.nan_to_num(axial).max() / 3, np.float64)
    return np.moveaxis(np.concatenate([unmasked(volume[:, depth]), rule, axial], 1), 0, -1)


def draw_figure(
    observed: Array,
    image: Floats,
    std: Floats,
    kernels: Floats | None = None,
    one_range: bool = True,
) -> Image.Image:
    """Three panels from H×W×C arrays, and a colour bar in the data's units.

    The mean of the C×H×W `kernels` is set into the input's corner. Without `one_range`, the input
    has a range of its own, as it needs beside a volume whose light has been gathered.
    """
    observed, image, std = map(thumbnail, (observed, image, std))
    zoom = np.clip(max(image.shape[:2]), *_PANEL_SIDES) / max(image.shape[:2])
    height, width = (max(round(side * zoom), 1) for side in image.shape[:2])
    low, high = (0, 255) if observed.dtype == np.uint8 else np.percentile(image, [0.1, 99.9])
    input_range = (low, high) if one_range else np.nanpercentile(observed, [0.1, 99.9])
    spread = np.sqrt(np.square(std, dtype=np.float64).mean(-1))
    widest = float(np.percentile(spread, 99.5)) or 1.0
    panels = {
        "Input": _shown(observed, *input_range),
        "Restored": _shown(image, low, high),
        "Standard deviation": _heat(spread / widest),
    }

    column = max(width, _PANEL_SIDES[0] // 2) + _GAP
    bar_height = max(height, 2 * _TITLE)
    size = (3 * column + _GAP + _BAR + _LABELS, bar_height + _TITLE + _GAP)
    figure = Image.new("RGB", size, "white")
    pen, font = ImageDraw.Draw(figure), ImageFont.load_default(14)
    resampling = Image.Resampling.NEAREST if zoom >= 1 else Image.Resampling.BOX
    for index, (title, panel) in enumerate(panels.items()):
        figure.paste(panel.resize((width, height), resampling), (_GAP + index * column, _TITLE))
        pen.text((_GAP + index * column, 5), title, "black", font)
    if kernels is not None and (side := min(width, height) // 4):
        inset = _kernel_inset(kernels.mean(0), side)
        figure.paste(inset, (_GAP + width - inset.width, _TITLE + height - inset.height))
    left = _GAP + 3 * column
    figure.paste(_heat(np.linspace(1, 0, bar_height)[:, None].repeat(_BAR, 1)), (left, _TITLE))
    pen.text((left + _BAR + 4, _TITLE), f"{widest:.3g}", "black", font, "lt")
    pen.text((left + _BAR + 4, _TITLE + bar_height), "0", "black", font, "lb")
    return figure


def _kernel_inset(kernel: Floats, side: int) -> Image.Image:
    # The square root brings out the faint parts of a path.
    shown = _shown(np.sqrt(np.pad(kernel, 1).clip(0))[..., None], 0, np.sqrt(kernel.max()))
    fits = max(shown.size) <= side
    resampling = Image.Resampling.NEAREST if fits else Image.Resampling.BOX
    return ImageOps.expand(ImageOps.pad(shown, (side, side), resampling), 1, "white")


def _shown(pixels: Array, low: float, high: float) -> Image.Image:
    pixels = pixels if pixels.shape[-1] == 3 else pixels.mean(-1)
    levels = np.nan_to_num((pixels - float(low)) / (float(high - low) or 1.0)).clip(0, 1)
    return Image.fromarray(np.rint(levels * 255).astype(np.uint8))


def _heat(levels: Floats) -> Image.Image:
    stops = np.linspace(0, 1, len(_HEAT))
    colours = np.stack([np.interp(levels, stops, channel) for channel in _HEAT.T], -1)
    return Image.fromarray(colours.astype(np.uint8))
