"""Docstrings whose shared parameters are written once."""

from treejit._docstrings.sections import documented
from treejit._docstrings.shared import EDITED_ROWS, HELD_OUT_ROWS, NEW_ROWS, PLOT, TRAINING_ROWS
