"""The code in the README, the manual and the examples runs."""

import os
import re
import runpy
import shlex
import shutil
from pathlib import Path

import matplotlib
import pytest
from matplotlib import pyplot

import fastclust
from fastclust.cli import main
from fastclust.cli.arguments import build_parser

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def find_blocks(page, *languages):
    """The fenced blocks in these languages, padded so that tracebacks give the page's lines."""
    text = page.read_text(encoding="utf-8")
    pattern = rf"^```(?:{'|'.join(languages)})$(.*?)^```$"
    matches = re.finditer(pattern, text, re.MULTILINE | re.DOTALL)
    return ["\n" * text.count("\n", 0, match.start()) + match[1] for match in matches]


def parametrize_pages(*languages):
    pages = [page for page in PAGES if find_blocks(page, *languages)]
    return pytest.mark.parametrize("page", pages, ids=[page.name for page in pages])


@pytest.fixture(autouse=True)
def working_directory(tmp_path, monkeypatch):
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    monkeypatch.chdir(tmp_path)
    matplotlib.use("agg")
    yield
    pyplot.close("all")


@parametrize_pages("python")
def test_python_blocks_run(page):
    names = {"__name__": "manual"}
    for code in find_blocks(page, "python"):
        exec(compile(code, str(page), "exec"), names)


def normalize_summary(summary):
    """Without the clusters' numbers and the count of iterations, which follow the random start."""
    return sorted(
        re.sub(r"^ +\d+ |after \d+ iterations?", "", line) for line in summary.split("\n")
    )


@parametrize_pages("sh", "bash", "console")
def test_commands_run(page, capsys):
    """A `console` block also shows the output. A command on the reader's own file must parse."""
    for block in find_blocks(page, "sh", "bash", "console"):
        command = r"(?:^|^\$ |&& |\| )fastclust (.*)\n"
        for match in re.finditer(command, block, re.MULTILINE):
            arguments = shlex.split(match[1].partition(" | ")[0], comments=True)
            if os.path.exists(build_parser().parse_args(arguments).file):
                assert main(arguments) == 0, match[0]
                printed = capsys.readouterr().out
                if match[0].startswith("$"):
                    assert normalize_summary(printed) == normalize_summary(
                        block[match.end() :].partition("$ ")[0]
                    )


def test_every_option_is_in_the_manual(capsys):
    manual = (ROOT / "docs" / "command.md").read_text(encoding="utf-8")
    for method in "kmeans", "bisect", "fuzzy", "hierarchical", "spectral", "kmedoids", "isodata":
        with pytest.raises(SystemExit):
            main([method, "--help"])
    options = set(re.findall(r"--[a-z][a-z-]+", capsys.readouterr().out))
    assert {option for option in options if option not in manual} == set()


def test_every_public_name_is_in_the_reference():
    reference = (ROOT / "docs" / "api.md").read_text(encoding="utf-8")
    documented = set(re.findall(r"^::: fastclust\.(\w+)$", reference, re.MULTILINE))
    assert documented == {*fastclust.__all__, "fuzzy", "hierarchy", "metrics", "plot"}


def run_example(name, capsys):
    runpy.run_path(f"examples/{name}.py")["main"]()
    return capsys.readouterr().out


def test_comparison_example(capsys):
    printed = run_example("compare_methods", capsys)
    assert re.search(r"two arcs +k-means +0\.2", printed)
    assert re.search(r"two arcs +spectral +1\.000", printed)
    assert Path("compare_methods.png").stat().st_size


def test_photo_example(capsys):
    errors = re.findall(r"off by ([\d.]+)", run_example("quantize_photo", capsys))
    assert 0 < float(errors[0]) < float(errors[1]) < float(errors[2]) < 30


def test_topics_example(capsys):
    assert re.search(r"texts: .*random", run_example("text_topics", capsys))
