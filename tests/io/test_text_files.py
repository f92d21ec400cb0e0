import io
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from l2d_jax import L2DError, notices
from l2d_jax.io.formats.text_files import TextFile


def read(content, encoding="windows-1252"):
    """The text, and the warnings."""
    (path := Path("table.csv")).write_bytes(content)
    with notices.collected() as warned:
        return TextFile(path, encoding).lines().read(), warned


@pytest.mark.parametrize("other", ["windows-1252", "latin-1", "shift_jis", "utf-16-le"])
def test_valid_utf_8_is_never_read_as_anything_else(other):
    random = np.random.default_rng(0)
    texts = ["", "é", "Ã©", "\x01\x02§±", "# coding: cp1252\né", "+/v8é"]
    for top in np.repeat([0x100, 0x800, 0xD800], 30):
        texts.append("".join(map(chr, random.integers(14, top, 2 ** random.integers(13)))))
    for text in texts:
        assert read(text.encode(), other) == (text, [])


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-32", "windows-1252"])
@pytest.mark.parametrize("rows", [0, 1_100_000])  # the library treats 10 MB and more apart
def test_the_last_row_alone_can_show_the_encoding(encoding, rows):
    text = "case,label\n" + "12345,cat\n" * rows + "7,Zoë €\n"
    found, warned = read(text.encode(encoding))
    assert (found == text, len(warned)) == (True, encoding == "windows-1252")


@pytest.mark.parametrize(
    ("encoding", "word"), [("Shift-JIS", "猫"), ("latin1", "ÿ"), ("cp1251", "кот"), ("macintosh", "é")]
)
def test_another_encoding_is_read_when_it_is_named(encoding, word):
    text, [warning] = read(f"case\n{word}\n".encode(encoding), encoding)
    assert text == f"case\n{word}\n" and f"read as {encoding}" in warning


@pytest.mark.parametrize("encoding", ["windows-1252", "latin-1"])
def test_an_image_is_refused(encoding):
    Image.new("L", (4, 4)).save(image := io.BytesIO(), "png")
    with pytest.raises(L2DError, match="not a text table"):
        read(image.getvalue(), encoding)
