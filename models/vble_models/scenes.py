"""Clean training scenes: photographs, and what a folder of photographs lacks.

A network that has never seen print, halftones or stars takes them for noise.
"""

import functools
import string
from collections.abc import Sequence

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from vble_models.chance import (
    Rng,
    blurred,
    coloured_field,
    frequencies,
    log_uniform,
    normal,
    pick,
    smooth_field,
)
from vble_models.crops import draw_crop, enlarged_crop
from vble_rt.base.arrays import Floats, Size

Images = Sequence[Image.Image]


def photograph(images: Images, side: int, rng: Rng) -> Floats:
    """3×side×side, from 0 to 1, like every scene. This one is as sharp as its pixels allow."""
    return _planes(draw_crop(images, side, rng, compressed=False))


def stored_photograph(images: Images, side: int, rng: Rng) -> Floats:
    """As `photograph`, but perhaps with the traces of a good JPEG."""
    return _planes(draw_crop(images, side, rng))


def full_size_photograph(images: Images, side: int, rng: Rng) -> Floats:
    """A camera's own pixels: soft, often plain, and often dim."""
    scene = _planes(enlarged_crop(images, side, log_uniform(1.2, 4, rng), rng))
    if rng.random() < 0.4:
        scene = blurred(scene, log_uniform(0.5, 3, rng))
    if rng.random() < 0.5:
        cast = np.exp(0.12 * normal((3, 1, 1), rng))
        scene = (scene * cast * np.float32(rng.uniform(0.35, 1))).clip(0, 1)
    return scene


def micrograph(images: Images, side: int, rng: Rng) -> Floats:
    """Fluorescence: cells, filaments and puncta on a dark field, through a lens."""
    size = side, side
    texture = _planes(enlarged_crop(images, side, log_uniform(0.4, 1.6, rng), rng))[1]
    texture = (texture - texture.min()) / (np.ptp(texture) + 0.05)
    if rng.random() < 0.35:
        light = texture ** np.float32(rng.uniform(1, 3))
    else:
        outline = smooth_field(size, rng.uniform(4, 16), rng) - np.float32(rng.uniform(-2, 1.3))
        cells = (outline * np.float32(log_uniform(1, 12, rng))).clip(0, 1)
        grain = np.exp(smooth_field(size, rng.uniform(0.7, 3), rng) * rng.uniform(0.05, 0.5))
        light = cells * grain * (0.3 + texture * (rng.random() < 0.5)) * rng.uniform(0.1, 1)
        if rng.random() < 0.2:
            membranes = smooth_field(size, rng.uniform(2.5, 8), rng) / rng.uniform(0.05, 0.25)
            light += np.exp(-(membranes**2).clip(0, 50)) * grain * (0.2 + texture)
        if rng.random() < 0.6:
            light += _filaments(side, rng) * (cells + rng.uniform(0, 0.5))
        if rng.random() < 0.4:
            light += _points(size, log_uniform(5e-4, 2e-2, rng), rng) * 12 * (cells + 0.1)
    light = blurred(light, log_uniform(0.5, 1.8, rng))
    if rng.random() < 0.4:  # haze from the planes that are out of focus
        light += blurred(light, rng.uniform(3, 6)) * rng.uniform(0.3, 3)
    light = light / max(light.max(), 0.1) * rng.uniform(0.25, 0.9) + log_uniform(0.003, 0.2, rng)
    return _tinted(light, rng)


def star_field(images: Images, side: int, rng: Rng) -> Floats:
    """The one scene that goes above 1, as stars are far brighter than their sky."""
    stars = _points((side, side), log_uniform(4e-4, 1e-2, rng), rng) ** rng.uniform(1, 3)
    stars = blurred(stars, rng.uniform(0.3, 2))
    stars *= log_uniform(0.5, 1 if rng.random() < 0.5 else 100, rng) / (stars.max() or 1)
    sky = full_size_photograph(images, side, rng) * rng.uniform(0, 0.3) * (rng.random() < 0.5)
    return np.asarray(sky + _tinted(stars, rng) + rng.uniform(0.01, 0.15), np.float32)


def printed_page(images: Images, side: int, rng: Rng) -> Floats:
    """Text or line art, on paper or on a picture."""
    ink = (text if rng.random() < 0.65 else _line_art)((side, side), rng)
    if rng.random() < 0.15:
        ink = ink.round()
    elif rng.random() < 0.3:
        ink = blurred(ink, rng.uniform(0.4, 1.2))
    paper, colour = rng.random((2, 3 if rng.random() < 0.4 else 1, 1, 1), np.float32) ** 3
    paper = 1 - paper * np.float32(0.5 * (rng.random() < 0.6))
    colour = colour * np.float32(0.6 * (rng.random() < 0.6))
    if rng.random() < 0.2:
        paper = full_size_photograph(images, side, rng)
    scene = np.broadcast_to(paper * (1 - ink) + colour * ink, (3, side, side))
    return np.array(1 - scene if rng.random() < 0.2 else scene)


def fine_pattern(images: Images, side: int, rng: Rng) -> Floats:
    """A picture as a dither, a halftone screen or a weave."""
    scene, kind = full_size_photograph(images, side, rng), rng.random()
    if kind < 0.4:
        dots = Image.fromarray(np.uint8(scene.mean(0) * 255)).convert("1")
        return np.repeat(np.asarray(dots, np.float32)[None], 3, 0)
    rows, columns = np.indices((side, side), np.float32)
    angle = np.pi / 4 * (rng.integers(4) if rng.random() < 0.5 else rng.uniform(0, 4))
    period = rng.integers(2, 7) if rng.random() < 0.5 else rng.uniform(2.5, 8)
    phases = (rows + 1j * columns) * np.exp(1j * angle) * 2 * np.pi / period
    screen = np.cos(phases.real) * (np.cos(phases.imag) if rng.random() < 0.6 else 1)
    if kind < 0.65:
        return np.asarray((scene.mean(0) - 0.5 + screen / 2) * 6 + np.full((3, 1, 1), 0.5)).clip(
            0, 1
        )
    return np.asarray(scene * (1 + screen * rng.uniform(0.1, 0.5))).clip(0, 1)


def terrain(_images: Images, side: int, rng: Rng) -> Floats:
    """Heights, clouds or a plain gradient."""
    spectrum = (frequencies((side, side)) + 0.01) ** -np.float32(rng.uniform(1.4, 4))
    heights = coloured_field((side, side), spectrum, rng) * log_uniform(0.02, 0.2, rng)
    return _tinted((heights + rng.uniform(0.3, 0.7)).clip(0, 1), rng)


def synthetic_scene(images: Images, side: int, rng: Rng) -> Floats:
    kind = pick({printed_page: 5, fine_pattern: 2, star_field: 2, terrain: 1}, rng)
    return kind(images, side, rng).astype(np.float32)


def text(size: Size, rng: Rng) -> Floats:
    """The ink of random words, from 0 to 1."""
    sheet, height = Image.new("L", size[::-1]), round(log_uniform(8, 36, rng))
    pen, letters = ImageDraw.Draw(sheet), list(string.ascii_lowercase * 2 + string.printable[:62])
    for top in range(-int(rng.integers(height)), size[0], int(height * rng.uniform(1.1, 2))):
        line = "".join(rng.choice(letters + [" "] * 20, 2 * size[1] // height + 2))
        pen.text((-2, top), line, 255, _font(height), stroke_width=height // 30)
    ink = np.asarray(sheet, np.float32) / 255
    return ink.T if size[0] == size[1] and rng.random() < 0.1 else ink


def scratches(size: Size, rng: Rng) -> Floats:
    sheet = Image.new("L", size[::-1])
    for _ in range(rng.integers(2, 7)):
        corners = rng.random(2) * size + rng.normal(0, 25, (4, 2)).cumsum(0)
        ImageDraw.Draw(sheet).line(corners.ravel().tolist(), 255, round(log_uniform(1, 9, rng)))
    return np.asarray(sheet, np.float32) / 255


def _line_art(size: Size, rng: Rng) -> Floats:
    fineness = int(rng.choice([1, 3]))  # 3 is antialiased
    sheet = Image.new("L", (size[1] * fineness, size[0] * fineness))
    pen = ImageDraw.Draw(sheet)
    for _ in range(rng.integers(2, 16)):
        box = np.sort(rng.uniform(-0.3, 1.3, (2, 2)) * sheet.size, 0).ravel().tolist()
        width = round(log_uniform(1, 3, rng) * fineness)
        if (kind := rng.random()) < 0.35:
            pen.line((rng.random((3, 2)) * sheet.size).ravel().tolist(), 255, width)
        else:
            fill = int(rng.integers(256)) if rng.random() < 0.3 else None
            (pen.rectangle if kind < 0.7 else pen.ellipse)(box, fill, 255, width)
    return np.asarray(sheet.reduce(fineness), np.float32) / 255


def _filaments(side: int, rng: Rng) -> Floats:
    count, length = round(log_uniform(5, 160, rng)), round(log_uniform(12, 200, rng))
    headings = rng.uniform(0, 7) + rng.normal(0, log_uniform(0.1, 3, rng), (count, 1))
    headings = headings + rng.normal(0, log_uniform(0.01, 0.2, rng), (count, length)).cumsum(1)
    steps = 0.6 * np.stack([np.cos(headings), np.sin(headings)])
    paths = (rng.uniform(0, side, (2, count, 1)) + steps.cumsum(2)) % side
    rows, columns = (paths * 2).astype(int).reshape(2, -1)
    brightness = (rng.random(count) ** 2).repeat(length)
    visits = np.bincount(rows * 2 * side + columns, brightness, 4 * side**2)
    fine = blurred(visits.astype(np.float32).reshape(2 * side, -1), 0.8)
    return np.asarray(fine[::2, ::2] * 4)


def _points(size: Size, density: float, rng: Rng) -> Floats:
    return np.asarray(rng.random(size, np.float32) * (rng.random(size) < density))


def _tinted(plane: Floats, rng: Rng) -> Floats:
    return np.asarray(plane * rng.uniform(0.4, 1, (3, 1, 1)), np.float32)


def _planes(pixels: np.ndarray[tuple[int, ...], np.dtype[np.uint8]]) -> Floats:
    return np.ascontiguousarray(np.moveaxis(pixels, -1, 0)) / np.float32(255)


_font = functools.cache(ImageFont.load_default)
