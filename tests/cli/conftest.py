import csv
import json
from pathlib import Path

import numpy as np
import pytest

from fastclust.cli import main


class Command:
    """Runs the command in an empty directory. Arguments are one string, or a string and more."""

    def __init__(self, capture):
        self.capture = capture

    def run(self, line, *more):
        try:
            status = main([*line.split(), *map(str, more)])
        except SystemExit as exit:
            status = exit.code
        return status, *self.capture.readouterr()

    def get_output(self, line, *more):
        status, out, err = self.run(line, *more)
        assert (status, err) == (0, ""), err
        return out

    def get_summary(self, line, *more):
        return json.loads(self.get_output(line, *more, "--json"))

    def read_labels(self, line, *more):
        """Return the labels that the command writes, with -1 for an unlabeled row."""
        self.get_output(line, *more, "-o", "labels.npy")
        return np.load("labels.npy").tolist()

    def get_error(self, line, *more):
        status, out, err = self.run(line, *more)
        assert status in (1, 2)
        assert out == ""
        assert err.startswith("fastclust: error: ")
        assert err.count("\n") == 1
        assert "TRACEBACK" not in err
        return err

    @staticmethod
    def save(content, name="in.csv"):
        Path(name).write_bytes(content.encode() if isinstance(content, str) else content)

    @staticmethod
    def read_rows(name="out.csv", **dialect):
        with open(name, newline="", encoding="utf-8-sig") as file:
            return list(csv.reader(file, **dialect))


@pytest.fixture
def command(tmp_path, monkeypatch, capsys):
    for name in "records.csv", "two_arcs.csv":
        example = Path(__file__).parents[2] / "examples" / name
        (tmp_path / name).write_bytes(example.read_bytes())
    monkeypatch.chdir(tmp_path)
    return Command(capsys)
