import itertools
import sys

import imagecodecs
import numpy as np
import pandas as pd
import pydicom
import pytest
import tifffile
from PIL import Image

import l2d_jax
from l2d_jax import L2DError, notices
from l2d_jax.io.images import each_image, survey

TURNED = 6  # in EXIF: a viewer turns the stored pixels clockwise


def seen(*paths):
    return list(each_image(paths, None, survey(paths).scale))


def save_dicom(path, values, bits=16, kind="MONOCHROME2", **tags):
    file = pydicom.Dataset()
    file.SOPClassUID, file.SOPInstanceUID = pydicom.uid.SecondaryCaptureImageStorage, "1.2.3"
    file.set_pixel_data(values, "RGB" if values.shape[-1] == 3 else kind, bits)
    file.update(tags)
    file.save_as(path, enforce_file_format=True)


def save_turned(path, picture):
    exif = Image.Exif()
    exif[274] = TURNED
    Image.fromarray(np.rot90(picture)).save(path, exif=exif)


def deep(picture, bits=16):
    return np.round(picture / 255 * (2**bits - 1)).astype(np.uint16)


def tiff(path, values, **options):
    tifffile.imwrite(path, values, **{"photometric": "rgb" if values.ndim == 3 else "minisblack"} | options)


def with_alpha(values):
    return np.dstack([values, np.full(values.shape[:2], np.iinfo(values.dtype).max, values.dtype)])


ANY_COLOUR = {
    "a.png": lambda path, picture: Image.fromarray(picture).save(path),
    "a.bmp": lambda path, picture: Image.fromarray(picture).save(path),
    "a.webp": lambda path, picture: Image.fromarray(picture).save(path, lossless=True),
    "png.jpg": lambda path, picture: Image.fromarray(picture).save(path, "PNG"),
    "alpha.png": lambda path, picture: Image.fromarray(with_alpha(picture)).save(path),
    "turned.png": save_turned,
    "turned.tif": save_turned,
    "lzw.tif": lambda path, picture: tiff(path, picture, compression="lzw"),
    "16.png": lambda path, picture: path.write_bytes(imagecodecs.png_encode(deep(picture))),
    "12.png": lambda path, picture: path.write_bytes(imagecodecs.png_encode(deep(picture, 12))),
    "16_alpha.png": lambda path, picture: path.write_bytes(imagecodecs.png_encode(with_alpha(deep(picture)))),
    "16.tif": lambda path, picture: tiff(path, deep(picture), compression="lzw", byteorder=">"),
    "10.tif": lambda path, picture: tiff(path, deep(picture, 10), bigtiff=True),
    "16_alpha.tif": lambda path, picture: tiff(
        path,
        with_alpha(deep(picture)),
        photometric="rgb" if picture.ndim == 3 else "minisblack",
        extrasamples=[2],
    ),
    "16_turned.tif": lambda path, picture: tiff(
        path, np.rot90(deep(picture)), extratags=[(274, 3, 1, TURNED)]
    ),
    "shares.tif": lambda path, picture: tiff(path, picture / np.float32(255)),
    "levels.tif": lambda path, picture: tiff(path, picture.astype(float)),
    "signed.tif": lambda path, picture: tiff(path, picture.astype(np.int16) * 8 - 1000),
    "8.dcm": lambda path, picture: save_dicom(path, picture, 8),
    "1.2.840": lambda path, picture: save_dicom(path, deep(picture, 12), 12),
}
GREY = {
    "a.gif": lambda path, picture: Image.fromarray(picture).save(path),
    "negative.tif": lambda path, picture: tiff(path, ~picture, photometric="miniswhite"),
    "16_negative.tif": lambda path, picture: tiff(path, ~deep(picture), photometric="miniswhite"),
    "gaps.tif": lambda path, picture: tiff(path, np.where(picture, picture, np.nan).astype(np.float32)),
    "negative.dcm": lambda path, picture: save_dicom(path, deep(~picture, 12), 12, "MONOCHROME1"),
    "ct.dcm": lambda path, picture: save_dicom(
        path, deep(picture, 12), 12, RescaleSlope=1, RescaleIntercept=-1024
    ),
}
COLOUR = {
    "planes.tif": lambda path, picture: tiff(path, np.moveaxis(deep(picture), 2, 0), planarconfig="separate")
}


@pytest.mark.parametrize(("seed", "is_grey"), list(itertools.product(range(3), (True, False))))
def test_one_picture_in_any_format_and_depth_gives_the_same_pixels(seed, is_grey, tmp_path):
    random = np.random.default_rng(seed)
    picture = random.integers(256, size=(*random.integers(5, 20, 2), *[3] * (not is_grey)), dtype=np.uint8)
    picture[0, 0], picture[1, 1] = 0, 255
    for name, save in (ANY_COLOUR | (GREY if is_grey else COLOUR)).items():
        save(tmp_path / name, picture)
        [image] = seen(tmp_path / name)
        np.testing.assert_array_equal(image, np.broadcast_to(np.atleast_3d(picture), image.shape), name)
        assert image.shape == (*picture.shape[:2], 3)


def test_deep_images_share_a_scale_which_is_their_depths_or_else_their_own(tmp_path):
    def pair(*rows):
        for number, row in enumerate(rows):
            tiff(tmp_path / f"{number}.tif", np.array([row], np.uint16))
        return [image[0, :, 0].tolist() for image in seen(tmp_path / "0.tif", tmp_path / "1.tif")]

    assert pair([273, 546], [819, 3276]) == [[17, 34], [51, 204]]  # of 4,095
    assert pair([30_000, 30_100], [30_200, 30_500]) == [[0, 51], [102, 255]]
    with pytest.raises(L2DError, match=r"0\.tif has values from 0 to 1, and would be blank"):
        pair([0, 1], [0, 60_000])
    with notices.collected() as warned:
        assert next(iter(list(each_image([tmp_path / "0.tif"], None, None))))[0, :, 0].tolist() == [0, 255]
    assert "stretched" in warned[0]


@pytest.mark.parametrize(("ink", "ground"), [(0, 255), (255, 0)])
def test_ink_shows_on_a_transparent_ground(ink, ground, tmp_path):
    drawing = np.dstack([np.full((1, 3, 3), ink), [[0, 51, 255]]]).astype(np.uint8)
    Image.fromarray(drawing).save(tmp_path / "a.png")
    Image.fromarray(drawing).convert("LA").save(tmp_path / "b.png")
    for image in seen(tmp_path / "a.png", tmp_path / "b.png"):
        assert image[0, :, 0].tolist() == [ground, 0.8 * ground + 0.2 * ink, ink]


def test_a_dicom_window_by_hand(tmp_path):
    window = {
        "RescaleSlope": 2,
        "RescaleIntercept": -1000,
        "WindowCenter": [40.5, 0],
        "WindowWidth": [101, 9],
    }
    stored = np.array([[0, 495, 505, 545, 900]], np.uint16)  # -1,000, -10, 10, 90 and 800 units
    save_dicom(tmp_path / "a.dcm", stored, **window)
    save_dicom(tmp_path / "b.dcm", stored, kind="MONOCHROME1", **window)
    plain, negative = (image[0, :, 0] for image in seen(tmp_path / "a.dcm", tmp_path / "b.dcm"))
    assert plain.tolist() == (~negative).tolist() == [0, 0, 51, 255, 255]


def test_dicom_without_its_reader_says_what_to_install(tmp_path, monkeypatch):
    save_dicom(tmp_path / "a.dcm", np.zeros((4, 4), np.uint16))
    monkeypatch.setitem(sys.modules, "pydicom", None)
    with pytest.raises(L2DError, match=r"a\.dcm is DICOM.*\[dicom\]"):
        seen(tmp_path / "a.dcm")


def test_several_pages_are_refused_but_not_a_preview(tmp_path):
    stack = np.arange(3 * 5 * 6, dtype=np.uint8).reshape(3, 5, 6)
    first, *others = map(Image.fromarray, stack)
    for name in ("a.tif", "a.gif", "a.png"):
        first.save(tmp_path / name, save_all=True, append_images=others)
    save_dicom(tmp_path / "a.dcm", stack, 8)
    with pytest.raises(L2DError, match=r"(?s)4 images(.*has 3 (pages|frames)){4}"):
        seen(*tmp_path.iterdir())
    first.convert("RGB").save(tmp_path / "phone.jpg", "MPO", save_all=True, append_images=others[:1])
    with tifffile.TiffWriter(tmp_path / "pyramid.tif") as file:
        file.write(stack[0]), file.write(stack[0, ::2, ::2], subfiletype=1)
    assert [image.shape for image in seen(tmp_path / "phone.jpg", tmp_path / "pyramid.tif")] == [
        (5, 6, 3)
    ] * 2


def test_check_names_all_bad_files_notices_flat_and_equal_ones_and_saves_samples(tmp_path):
    cases = pd.DataFrame({"case": list("abcdef"), "label": [0, 1] * 3})
    reviews = pd.DataFrame({"case": list("abcd"), "expert": "ann", "answer": [0, 1, 1, 1]})
    pictures = np.random.default_rng(0).integers(256, size=(6, 96, 96, 3), dtype=np.uint8)
    pictures[1], pictures[3] = 7, pictures[2]
    for case, picture in zip(cases["case"], pictures, strict=True):
        Image.fromarray(picture).save(tmp_path / f"{case}.png")
    warned = " ".join(
        l2d_jax.check(cases, reviews, images=tmp_path, samples=tmp_path / "sheet.png")["warnings"]
    )
    assert "one colour in 1 image: 'b.png'" in warned and "'c.png = d.png'" in warned
    np.testing.assert_array_equal(np.asarray(Image.open(tmp_path / "sheet.png"))[2:98, 202:298], pictures[2])
    with pytest.raises(L2DError, match="is not replaced"):
        l2d_jax.check(cases, reviews, images=tmp_path, samples=tmp_path / "a.png")
    for name in ("a.png", "e.png"):
        (tmp_path / name).write_bytes((tmp_path / name).read_bytes()[:200])
    with pytest.raises(L2DError, match=r"(?s)2 images.*a\.png cannot be read.*e\.png cannot be read"):
        l2d_jax.check(cases, reviews, images=tmp_path)
