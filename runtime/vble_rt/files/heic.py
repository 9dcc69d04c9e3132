"""HEIC, through libheif."""

from typing import Any

import numpy as np
import pillow_heif

from vble_rt.files import colour, exif
from vble_rt.files.guards import Source, check_claim
from vble_rt.files.picture import Picture, split_alpha


def read(source: Source) -> Picture:
    """The primary image, which libheif has turned upright. 10 and 12 bits are scaled to 16."""
    try:
        file = pillow_heif.open_heif(source.path, convert_hdr_to_8bit=False)
    except (ValueError, EOFError, SyntaxError) as error:
        raise ValueError(f"it is damaged, or an unsupported kind of HEIC ({error})") from None
    image: Any = file[file.primary_index]
    width, height = image.size
    check_claim(1, height, width, 4, 2)
    if image.premultiplied_alpha:
        raise ValueError("HEIC with premultiplied alpha is not supported")
    pages, alpha = split_alpha(np.atleast_3d(np.array(image))[None], image.has_alpha)
    tags, codes = exif.load(image.info["exif"]), image.info.get("nclx_profile")
    return Picture(
        pages,
        alpha,
        channel_axis=-1 if pages.shape[-1] > 1 else None,
        icc_profile=image.info.get("icc_profile") or None,
        colour_chunks=(
            colour.coded_chunks(codes["color_primaries"], codes["transfer_characteristics"])
            if codes
            else {}
        ),
        resolution=exif.resolution_in(tags),
        exif=exif.upright_tags(tags),
        is_lossy=True,
        notes=(f"it holds {len(file)} images; only the primary one was read",) * (len(file) > 1),
    )
