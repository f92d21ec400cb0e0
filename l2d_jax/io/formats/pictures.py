"""An image file as its pixels. Pillow cuts deep colour images to 8 bits, so other readers take deep ones."""

from pathlib import Path
from typing import NamedTuple

import numpy as np
from PIL import ExifTags, Image, UnidentifiedImageError

from l2d_jax.errors import L2DError, require

SUFFIXES = (
    ".png",
    ".jpg",
    ".jpeg",
    ".jpe",
    ".jfif",
    ".bmp",
    ".gif",
    ".tif",
    ".tiff",
    ".webp",
    ".dcm",
    ".dicom",
)
_FORMATS = ["PNG", "JPEG", "BMP", "GIF", "TIFF", "WEBP"]
_HEADER = 132
_TIFF_MARKS = (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")
_WHITE_IS_ZERO, _BLACK_IS_ZERO, _RGB = range(3)  # TIFF's photometric interpretations
_PREMULTIPLIED, _STRAIGHT = 1, 2  # and its kinds of alpha


class Picture(NamedTuple):
    """Attributes:
    values: [height, width, 1 or 3]. Any type but uint8 is deep, and has no black and white of its own.
    opacity: [height, width, 1] from 0 to 1, if it has any transparency.
    orientation: as in EXIF, and not yet applied.
    """

    values: np.ndarray
    opacity: np.ndarray | None = None
    orientation: int = 1

    @property
    def is_deep(self) -> bool:
        return self.values.dtype != np.uint8


def is_image(path: Path) -> bool:
    """DICOM files often have no suffix."""
    return path.suffix.lower() in SUFFIXES or (path.name.upper() != "DICOMDIR" and _is_dicom(_header(path)))


def read_picture(path: Path) -> Picture:
    """By its content, whatever its suffix."""
    try:
        header = _header(path)
        if _is_dicom(header) or path.suffix.lower() in (".dcm", ".dicom"):
            return _dicom(path)
        return _tiff(path) if header.startswith(_TIFF_MARKS) else _by_pillow(path, header)
    except L2DError:
        raise
    except UnidentifiedImageError as error:
        raise L2DError(f"{path} cannot be read as an image. It is damaged, or of another format.") from error
    except Exception as error:  # each codec has errors of its own
        raise L2DError(f"{path} cannot be read as an image ({error}).") from error


def _header(path: Path) -> bytes:
    with path.open("rb") as file:
        return file.read(_HEADER)


def _is_dicom(header: bytes) -> bool:
    return header[128:] == b"DICM"


def _require_one(path: Path, count: int, parts: str) -> None:
    require(count == 1, f"{path} has {count} {parts}. Save the one that shows the case as a file of its own.")


def _by_pillow(path: Path, header: bytes = b"") -> Picture:
    # Given a path, Pillow maps an uncompressed TIFF into memory, and scrambles one that is turned.
    with path.open("rb") as file, Image.open(file, formats=_FORMATS) as image:
        if image.format not in ("MPO", "TIFF"):  # whose further frames are previews and depth maps
            _require_one(path, getattr(image, "n_frames", 1), "frames")
        image.load()  # first, since this turns a TIFF upright
        orientation = image.getexif().get(ExifTags.Base.Orientation, 1)
        if image.format == "PNG" and header[24] == 16:  # its bit depth
            import imagecodecs

            return _with_alpha(np.atleast_3d(imagecodecs.png_decode(path.read_bytes())), orientation)
        return _with_alpha(
            np.asarray(image.convert("RGBA" if image.has_transparency_data else "RGB")), orientation
        )


def _with_alpha(samples: np.ndarray, orientation: int) -> Picture:
    """The last of two or four channels is alpha."""
    if samples.shape[2] % 2:
        return Picture(samples, None, orientation)
    opaque = np.iinfo(samples.dtype).max if samples.dtype.kind in "iu" else 1
    return Picture(samples[..., :-1], (samples[..., -1:] / np.float32(opaque)).clip(0, 1), orientation)


def _tiff(path: Path) -> Picture:
    import tifffile

    with tifffile.TiffFile(path) as file:
        first, *others = (page.aspage() for page in file.pages)
        # Thumbnails and the levels of a pyramid show the same picture.
        pages = 1 + sum(not (page.is_reduced or page.is_mask) for page in others)
        _require_one(
            path, max(pages, first.imagedepth, (file.imagej_metadata or {}).get("images", 1)), "pages"
        )
        if (first.bitspersample <= 8 and first.dtype != np.int8) or first.photometric > _RGB:
            return _by_pillow(path)
        most = Image.MAX_IMAGE_PIXELS
        require(
            not most or first.imagewidth * first.imagelength <= 2 * most,
            f"{path} is too large. Scale it down.",
        )
        samples = np.atleast_3d(first.asarray())
        samples = np.moveaxis(samples, 0, 2) if first.axes.startswith("S") else samples
        orientation = int(first.tags.valueof("Orientation", 1))
    channels, alpha = 3 if first.photometric == _RGB else 1, first.extrasamples
    require(
        samples.shape[2] == channels or alpha in ((_PREMULTIPLIED,), (_STRAIGHT,)),
        f"{path} has {samples.shape[2]} bands. Save one, or three as RGB.",
    )
    values, opacity, _ = _with_alpha(samples, orientation)
    if opacity is not None and alpha == (_PREMULTIPLIED,):
        values = (values / np.where(opacity, opacity, 1)).astype(values.dtype)
    is_negative = first.photometric == _WHITE_IS_ZERO
    return Picture(_inverted(values, first.bitspersample) if is_negative else values, opacity, orientation)


def _inverted(values: np.ndarray, bits: int) -> np.ndarray:
    return {"u": 2**bits - 1, "i": -1, "f": 1}[values.dtype.kind] - values


def _dicom(path: Path) -> Picture:
    try:
        from pydicom import dcmread, pixels
    except ImportError as error:
        raise L2DError(f"{path} is DICOM. Install its reader with pip install 'l2d-jax[dicom]'.") from error

    file = dcmread(path)
    _require_one(path, int(file.get("NumberOfFrames") or 1), "frames")
    stored, is_negative = file.pixel_array, file.PhotometricInterpretation == "MONOCHROME1"
    if file.PhotometricInterpretation == "PALETTE COLOR":
        stored = pixels.apply_color_lut(stored, file)[..., :3]
    if stored.ndim == 3:
        return Picture(stored)
    if table := file.get("VOILUTSequence"):
        values = pixels.apply_voi(pixels.apply_modality_lut(stored, file).astype(int), file)
        shown = values / (2 ** table[0].LUTDescriptor[2] - 1)
    elif file.get("WindowCenter") is not None and file.get("WindowWidth"):
        centre, width = (float(np.ravel(file.get(name))[0]) for name in ("WindowCenter", "WindowWidth"))
        shown = _in_window(pixels.apply_modality_lut(stored, file), centre, width, file.get("VOILUTFunction"))
    else:  # in the modality's units, such as Hounsfield's, which all of its images share
        stored = _inverted(stored, file.get("BitsStored", 32)) if is_negative else stored
        values = pixels.apply_modality_lut(stored, file)
        return Picture((stored if np.array_equal(values, stored) else values)[..., None])
    shown = 1 - shown.clip(0, 1) if is_negative else shown.clip(0, 1)
    return Picture(np.round(255 * shown).astype(np.uint8)[..., None])


def _in_window(values: np.ndarray, centre: float, width: float, function: str | None) -> np.ndarray:
    """Black at 0 and white at 1, as a viewer shows them (DICOM PS3.3, C.11.2.1.2)."""
    if function == "SIGMOID":
        return (1 + np.tanh(2 * (values - centre) / width)) / 2
    if function != "LINEAR_EXACT":
        centre, width = centre - 0.5, max(width - 1, 1e-6)
    return (values - centre) / width + 0.5
