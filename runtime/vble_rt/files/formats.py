"""The formats that are read and written, and others that are known well enough to be named."""

import re
from dataclasses import dataclass
from importlib import import_module
from pathlib import Path
from types import ModuleType


@dataclass(frozen=True)
class Format:
    name: str
    suffixes: tuple[str, ...]
    signature: bytes | None
    """A pattern for a file's first bytes. Without one, the suffix decides."""
    reader: str
    """The module of this package that has its `read`."""
    writer: str | None = None
    stand_in: str = ".png"
    """What a folder run writes instead, if there is no writer."""
    extra: str | None = None

    def module(self, name: str) -> ModuleType:
        try:
            return import_module(f"vble_rt.files.{name}")
        except ImportError as error:
            if not self.extra:
                raise
            raise ValueError(
                f"{self.name} is not supported without {error.name}: install vble-rt with its "
                f"[{self.extra}] extra"
            ) from None


def _suffixes(names: str) -> tuple[str, ...]:
    return tuple(f".{name}" for name in names.split())


_PHOTO = ("photo_reader", "photo_writer")
_TIFF_SIGNATURE = rb"II[*+]\0|MM\0[*+]"
_RAW_NAMES = "dng cr2 cr3 crw nef nrw arw sr2 srf raf orf rw2 rwl pef srw 3fr iiq erf mrw kdc dcr"

PNG = Format("PNG", (".png",), rb"\x89PNG", *_PHOTO)
JPEG = Format("JPEG", _suffixes("jpg jpeg jfif jpe"), rb"\xff\xd8\xff", *_PHOTO)
WEBP = Format("WebP", (".webp",), rb"RIFF....WEBP", *_PHOTO)
BMP = Format("BMP", (".bmp",), rb"BM.{12}[\x0c-\x7c]\0\0\0", *_PHOTO)
TIFF = Format("TIFF", _suffixes("tif tiff btf tf8"), _TIFF_SIGNATURE, "tiff_reader", "tiff_writer")
NPY = Format("NumPy", (".npy",), rb"\x93NUMPY", "npy", "npy")
FITS = Format("FITS", _suffixes("fits fit fts"), rb"SIMPLE *=", "fits", "fits", extra="fits")
PACKED_FITS = Format(
    "FITS", _suffixes("fits.gz fit.gz fts.gz fits.fz fz"), None, "fits", None, ".fits", "fits"
)
RAW = Format("camera raw", _suffixes(_RAW_NAMES), None, "raw", None, ".tif", "raw")
FORMATS = (
    *(PNG, JPEG, WEBP, BMP, TIFF, NPY, FITS, PACKED_FITS, RAW),
    Format("TIFF", _suffixes("lsm stk"), _TIFF_SIGNATURE, "tiff_reader", stand_in=".tif"),
    Format("GIF", (".gif",), rb"GIF8[79]a", "photo_reader"),
    Format("PPM", _suffixes("pbm pgm ppm pnm"), rb"P[1-6]\s", "photo_reader"),
    Format("TGA", (".tga",), None, "photo_reader"),
    Format("AVIF", (".avif",), rb"....ftyp(....){0,6}avi[fs]", "photo_reader"),
    Format("HEIC", _suffixes("heic heif hif"), rb"....ftyp(hei[cx]|mif1)", "heic", extra="heic"),
)

_UNSUPPORTED = {
    "video": rb"....(ftyp|moov|mdat)|RIFF....AVI |\x1aE\xdf\xa3|\0\0\x01[\xb3\xba]|FLV\x01|LUCAM-",
    "JPEG 2000": rb"\0\0\0\x0cjP  |\xffO\xffQ",
    "JPEG XL": rb"\xff\x0a|\0\0\0\x0cJXL ",
    "OpenEXR": rb"v/1\x01",
    "Radiance HDR": rb"#\?(RADIANCE|RGBE)",
    "PFM": rb"P[fF]\s",
    "Photoshop's format": rb"8BPS",
    "PDF": rb"%PDF",
    "PostScript": rb"%!PS",
    "SVG": rb".*<svg",
    "DICOM": rb".{128}DICM",
    "MRC": rb".{208}MAP ",
    "NIfTI": rb".{344}n\+1",
    "HDF5": rb"\x89HDF",
    "NetCDF": rb"CDF[\x01\x02]",
    "MATLAB's format": rb"MATLAB",
    "Zeiss CZI": rb"ZISRAWFILE",
    "Nikon ND2": rb"\xda\xce\xbe\x0a",
    "Leica LIF": rb"p\0\0\0....\*",
    "XISF": rb"XISF",
    "ZIP or gzip": rb"PK\x03\x04|\x1f\x8b",
}
_HEAD_BYTES = 512


def suffix_of(path: Path) -> str:
    """In lower case, and with both parts of `.fits.gz`."""
    path = split_part(path)[0]
    double = "".join(path.suffixes[-2:]).lower()
    return double if double in PACKED_FITS.suffixes else path.suffix.lower()


def split_part(path: Path) -> tuple[Path, str | None]:
    """`a.fits[ERR]` names a part of the file `a.fits`."""
    named = re.fullmatch(r"(.+\.(?:fits?|fts|fz)(?:\.gz)?)\[([^][]+)]", path.name, re.IGNORECASE)
    return (path.with_name(named[1]), named[2]) if named else (path, None)


def named_format(path: Path) -> Format | None:
    suffix = suffix_of(path)
    return next((format for format in FORMATS if suffix in format.suffixes), None)


def identified_format(path: Path) -> Format:
    """By the file's content where that tells, for names are often wrong."""
    with path.open("rb") as file:
        head = file.read(_HEAD_BYTES)
    if not head:
        raise ValueError("it is empty")
    named = named_format(path)
    if named and not named.signature:  # most raw formats begin as TIFF does
        return named
    for format in FORMATS:
        if format.signature and re.match(format.signature, head, re.DOTALL):
            return format
    known = (name for name, mark in _UNSUPPORTED.items() if re.match(mark, head, re.DOTALL))
    if name := next(known, None) or _name_in_pillow(path):
        raise ValueError(f"{name} is not supported; convert it to TIFF or PNG")
    if named:
        raise ValueError(f"it is damaged, or not {named.name} as its name says")
    raise ValueError("it is not an image in a supported format")


def _name_in_pillow(path: Path) -> str | None:
    from PIL import Image

    try:
        with Image.open(path) as image:
            return image.format
    except OSError:
        return None
