"""ImageJ's and OME's descriptions. They are edited, not rebuilt, so unknown fields survive."""

from typing import Any
from xml.dom import minidom
from xml.parsers.expat import ExpatError

import numpy as np
import tifffile

from vble_rt.base.arrays import Array
from vble_rt.files.grid import Grid
from vble_rt.files.picture import Resolution, TiffStyle
from vble_rt.files.stacks import Pages

_IMAGEJ_VALUE_KEYS = ("min", "max", "cf", "c0", "c1", "c2", "c3", "c4", "vunit", "zeroclip")
_OME_FLOATS = {"float32": "float", "float64": "double"}
_MICRONS = {"nm": 1e-3, "µm": 1, "um": 1, "micron": 1, "mm": 1e3, "cm": 1e4, "m": 1e6}
_OME_PYRAMID = "openmicroscopy.org/PyramidResolution"


def is_lookup_table(colormap: Array) -> bool:
    """Whether a palette is a smooth ramp that only displays intensities. Its ends may be flags."""
    return bool(np.abs(np.diff(colormap[:, 1:-1].astype(int))).max() <= 2**13)


def imagej_description(text: str, grid: Grid, is_std: bool) -> bytes:
    lines = []
    for line in text.splitlines():
        key, _, value = line.partition("=")
        if key in ("xorigin", "yorigin"):  # in pixels
            lines.append(f"{key}={grid.to_output(float(value))}\n")
        elif not (is_std and key in _IMAGEJ_VALUE_KEYS):
            lines.append(f"{line}\n")
    return "".join(lines).encode()


def composite(text: str | None, frames: int, slices: int) -> str:
    """ImageJ's description of three channels, with whatever else `text` says."""
    fields = {"ImageJ": "1.11a"} | _fields(text or "")
    fields |= {"images": str(3 * frames * slices), "channels": "3", "slices": str(slices)}
    fields |= {"frames": str(frames), "hyperstack": "true", "mode": "composite"}
    return "".join(f"{key}={value}\n" for key, value in fields.items())


def imagej_tags(extras: dict[str, Any], zoom: float, is_std: bool) -> list[Any]:
    stale = ["Ranges"] * is_std + ["ROI", "Overlays", "Plot"] * (zoom != 1)
    kept = {key: value for key, value in extras.items() if key not in stale}
    return list(tifffile.imagej_metadata_tag(kept, "<" if np.little_endian else ">"))


def ome_sizes(xml: str) -> list[tuple[int, int, int]]:
    """Each series' planes, height and width."""
    try:
        series = _named(minidom.parseString(xml), "Pixels")
    except ExpatError as error:
        raise ValueError(f"its OME-XML is damaged: {error}") from None
    sizes = ([int(pixels.getAttribute(f"Size{axis}")) for axis in "TZCYX"] for pixels in series)
    return [(t * z * c, y, x) for t, z, c, y, x in sizes]


def voxel_size(
    style: TiffStyle, resolution: Resolution | None
) -> tuple[float, float, float] | None:
    """Along Z, Y and X, in microns if the unit of X is one of length."""
    if style.ome:
        pixels = _named(minidom.parseString(style.ome), "Pixels")[0]
        sizes = [pixels.getAttribute(f"PhysicalSize{axis}") for axis in "ZYX"]
        units = [pixels.getAttribute(f"PhysicalSize{axis}Unit") or "µm" for axis in "ZYX"]
    elif style.imagej and resolution:
        fields = _fields(style.imagej)
        sizes = [fields.get("spacing", ""), str(1 / resolution.y), str(1 / resolution.x)]
        units = [fields.get(f"{axis}unit", fields.get("unit", "")) for axis in ("z", "y", "")]
    else:
        return None
    try:
        z, y, x = (
            float(size) * (1 if unit == units[-1] else _MICRONS[unit] / _MICRONS[units[-1]])
            for size, unit in zip(sizes, units, strict=True)
        )
    except (ValueError, KeyError):
        return None
    microns = _MICRONS.get(units[-1], 1)
    return z * microns, y * microns, x * microns


def ome_xml(xml: str, samples: Pages, zoom: float) -> bytes:
    """`xml` for one new file that holds `samples`, pages × H × W × C, in order."""
    document = minidom.parseString(xml)
    _drop_attribute(_named(document, "OME")[0], "UUID")
    pixels = _named(document, "Pixels")[0]
    count, height, width, channels = samples.shape
    pixels.setAttribute("SizeX", str(width))
    pixels.setAttribute("SizeY", str(height))
    for name in ("PhysicalSizeX", "PhysicalSizeY"):
        if zoom != 1 and pixels.hasAttribute(name):
            pixels.setAttribute(name, str(float(pixels.getAttribute(name)) / zoom))
    pixels.setAttribute("Type", _OME_FLOATS.get(samples.dtype.name, samples.dtype.name))
    pixels.setAttribute("BigEndian", "false" if np.little_endian else "true")
    _drop_attribute(pixels, "SignificantBits")  # restored values can overshoot the sensor's range
    for channel in _named(pixels, "Channel"):
        if int(channel.getAttribute("SamplesPerPixel") or 1) > 1:  # alpha may have gone
            channel.setAttribute("SamplesPerPixel", str(channels))
            pixels.setAttribute("SizeC", str(channels * len(_named(pixels, "Channel"))))

    first, *stale = _named(pixels, "TiffData")
    planes = document.createElementNS(first.namespaceURI, first.tagName)
    planes.setAttribute("IFD", "0")
    planes.setAttribute("PlaneCount", str(count))
    pixels.replaceChild(planes, first)
    stale += _named(pixels, "HashSHA1")
    for note in _named(document, "MapAnnotation"):
        if note.getAttribute("Namespace") == _OME_PYRAMID:
            references = _named(document, "AnnotationRef")
            stale += [r for r in references if r.getAttribute("ID") == note.getAttribute("ID")]
            stale.append(note)
    if zoom != 1:
        stale += _named(document, "ROI") + _named(document, "ROIRef")
    for element in stale:
        if element.parentNode:
            element.parentNode.removeChild(element)
    return document.toxml("UTF-8")


def _fields(imagej: str) -> dict[str, str]:
    return dict(line.partition("=")[::2] for line in imagej.splitlines())


def _named(parent: minidom.Document | minidom.Element, name: str) -> list[minidom.Element]:
    return list(parent.getElementsByTagNameNS("*", name))


def _drop_attribute(element: minidom.Element, name: str) -> None:
    if element.hasAttribute(name):
        element.removeAttribute(name)
