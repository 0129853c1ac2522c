"""The widths of text in real fonts, from the metrics that matplotlib carries."""

import functools
import re
from pathlib import Path

import matplotlib
from matplotlib.ft2font import FT2Font

FONTS = Path(matplotlib.get_data_path(), "fonts")
SIZE = 12


@functools.cache
def helvetica(is_bold):
    """Ems by character, for ASCII. Arial and Liberation Sans have the same widths."""
    text = (FONTS / "pdfcorefonts" / f"Helvetica{'-Bold' * is_bold}.afm").read_text("latin-1")
    pairs = re.findall(r"^C (\d+) ; WX (\d+)", text, re.MULTILINE)
    return {chr(int(code)): int(width) / 1_000 for code, width in pairs if int(code) < 127}


@functools.cache
def ems(character, is_bold):
    """In Helvetica; or else DejaVu Sans, which is wide; or else a full square, as in CJK fonts."""
    if character in helvetica(is_bold):
        return helvetica(is_bold)[character]
    font = FT2Font(str(FONTS / "ttf" / f"DejaVuSans{'-Bold' * is_bold}.ttf"))
    if not font.get_char_index(ord(character)):
        return 1.0
    font.set_size(1_000, 72)
    return font.load_char(ord(character)).linearHoriAdvance / 65_536 / 1_000


def real_width(text, is_bold):
    return SIZE * sum(ems(character, is_bold) for character in text)
