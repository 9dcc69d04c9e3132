"""Training batches: random crops, varied so that a small set covers many cameras."""

import io
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import torch
from PIL import Image, ImageEnhance

from vble_rt.base.arrays import Array
from vble_rt.files import read_clean_picture

SMALLEST_ZOOM = 0.45

_LANCZOS = Image.Resampling.LANCZOS


def training_images(paths: Sequence[Path]) -> list[Image.Image]:
    """8-bit RGB images. Deeper data is stretched, and bands that are not RGB become grey images."""
    images = []
    for path in paths:
        picture = read_clean_picture(path)
        for page in picture.pages:
            if page.dtype != np.uint8:
                low, high = np.percentile(page, [0.1, 99.9])
                page = np.rint((page - low) * (255 / (high - low or 1))).clip(0, 255)
            is_rgb = picture.colour and page.shape[-1] == 3
            for pixels in [page] if is_rgb else np.moveaxis(page, -1, 0):
                images.append(Image.fromarray(pixels.astype(np.uint8)).convert("RGB"))
    return images


def draw_batch(
    images: Sequence[Image.Image], count: int, size: int, rng: np.random.Generator
) -> torch.Tensor:
    """`count` crops of `size` pixels from RGB `images`, as NCHW on a 0-1 scale."""
    crops = [draw_crop(images, size, rng) for _ in range(count)]
    return torch.from_numpy(np.stack(crops)).permute(0, 3, 1, 2) / 255.0


def draw_crop(
    images: Sequence[Image.Image], size: int, rng: np.random.Generator, compressed: bool = True
) -> Array:
    """8-bit H×W×3. With `compressed`, some have been through a good JPEG."""
    crop = _vary(_textured_crop(images, size, rng).resize((size, size), _LANCZOS), rng)
    return _turned(_through_jpeg(crop, rng) if compressed and rng.random() < 0.4 else crop, rng)


def enlarged_crop(
    images: Sequence[Image.Image], size: int, zoom: float, rng: np.random.Generator
) -> Array:
    """As `draw_crop`, from anywhere in a picture, plain parts included."""
    crop = _crop(images, size, zoom, rng).resize((size, size), _LANCZOS)
    return _turned(_vary(crop, rng), rng)


def _textured_crop(
    images: Sequence[Image.Image], size: int, rng: np.random.Generator
) -> Image.Image:
    # Flat crops teach little, so most crops are the busier of two.
    zoom = 1.0 if rng.random() < 0.35 else rng.uniform(SMALLEST_ZOOM, 0.9)
    candidates = [_crop(images, size, zoom, rng) for _ in range(1 if rng.random() < 0.25 else 2)]
    return max(candidates, key=_texture)


def _crop(
    images: Sequence[Image.Image], size: int, zoom: float, rng: np.random.Generator
) -> Image.Image:
    image = images[rng.integers(len(images))]
    side = min(round(size / zoom), *image.size)
    left, top = (int(rng.integers(extent - side + 1)) for extent in image.size)
    return image.crop((left, top, left + side, top + side))


def _texture(crop: Image.Image) -> float:
    rows = np.asarray(crop.getchannel("G"), np.int16)[::8]
    return float(np.abs(np.diff(rows)).mean())


def _vary(crop: Image.Image, rng: np.random.Generator) -> Image.Image:
    if rng.random() < 0.5:
        saturation = 0.0 if rng.random() < 0.25 else rng.uniform(0.4, 1.0)
        crop = ImageEnhance.Color(crop).enhance(saturation)
    if rng.random() < 0.25:
        crop = ImageEnhance.Sharpness(crop).enhance(rng.uniform(1.0, 2.0))
    return crop


def _turned(crop: Image.Image, rng: np.random.Generator) -> Array:
    pixels = np.asarray(crop)
    if rng.random() < 0.3:
        pixels = pixels.transpose(1, 0, 2)
    return pixels[:: rng.choice([-1, 1]), :: rng.choice([-1, 1])]


def _through_jpeg(crop: Image.Image, rng: np.random.Generator) -> Image.Image:
    # The offset keeps JPEG's block grid from lining up with the latent's.
    left, top = (int(offset) for offset in rng.integers(16, size=2))
    padded = np.pad(np.asarray(crop), ((top, 0), (left, 0), (0, 0)), mode="reflect")
    encoded = io.BytesIO()
    Image.fromarray(padded).save(encoded, "JPEG", quality=int(rng.integers(80, 98)))
    return Image.open(encoded).crop((left, top, left + crop.width, top + crop.height))
