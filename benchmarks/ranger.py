"""R's ranger as a peer, where R and that package are installed."""

import functools
import shutil
import subprocess
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd

#: ranger's defaults, but with probabilities for classes, and with levels ordered by their means.
PROGRAM = """
arguments <- commandArgs(TRUE)
table <- read.csv(file.path(arguments[1], "table.csv"), stringsAsFactors = TRUE)
is_known <- !is.na(table$y)
is_classes <- arguments[2] == "classes"
if (is_classes) table$y <- factor(table$y)
forest <- ranger::ranger(
  y ~ ., droplevels(table[is_known, ]), probability = is_classes,
  respect.unordered.factors = "order", seed = as.integer(arguments[3]) + 1
)
predicted <- predict(forest, table[!is_known, ])$predictions
if (is_classes) predicted <- predicted[, levels(table$y)]
write.csv(predicted, file.path(arguments[1], "predicted.csv"), row.names = FALSE)
"""


@functools.cache
def is_installed():
    if not shutil.which("Rscript"):
        return False
    return not subprocess.run(["Rscript", "-e", "library(ranger)"], capture_output=True).returncode


class Ranger:
    """A forest that is fitted when it is asked to predict, in one run of R."""

    def __init__(self, is_classes, seed):
        self.task = "classes" if is_classes else "number"
        self.seed = seed

    def fit(self, X, y):
        """Take a table of numbers and categories."""
        self.X = X
        self.y = y
        return self

    def predict(self, X):
        table = self._without_gaps(pd.concat([self.X, X], ignore_index=True))
        table["y"] = pd.Series(self.y)
        with tempfile.TemporaryDirectory() as folder:
            table.to_csv(Path(folder, "table.csv"), index=False)
            subprocess.run(
                ["Rscript", "-e", PROGRAM, folder, self.task, str(self.seed)], check=True
            )
            return pd.read_csv(Path(folder, "predicted.csv")).to_numpy()

    predict_proba = predict

    def _without_gaps(self, table):
        """ranger takes no gaps. A number gets the median, and a category gets a level for them."""
        columns = {}
        for name, column in table.items():
            if isinstance(column.dtype, pd.CategoricalDtype):
                columns[name] = "level " + column.cat.codes.astype(str)
            else:
                median = np.nanmedian(self.X[name].astype(float))
                columns[name] = column.astype(float).fillna(median)
        return pd.DataFrame(columns)
