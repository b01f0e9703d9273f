"""Follows each page as a reader would, block by block, in a folder of its own.

A `python` block is run, or saved if its first line is a comment with a file name. A `diff` block
edits the file that was saved last. A `console` block has commands with their output, in which
`...` stands for any text.
"""

import doctest
import re
import runpy
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from command import majorant

ROOT = Path(__file__).parents[1]
PAGES = {page: page.read_text("utf-8") for page in [ROOT / "README.md", *ROOT.glob("docs/*.md")]}
BLOCK = re.compile(r"^```(python|diff|console)\n(.*?)^```", re.M | re.S)


def run(code, cwd):
    return subprocess.run([sys.executable, "-c", code], cwd=cwd, capture_output=True, text=True)


def save(file, code, folder):
    # A page that adds a law to the harness gets a copy of it.
    if file.is_relative_to(folder / "verify") and not file.parent.exists():
        shutil.copytree(ROOT / "verify", folder / "verify")
    file.write_text(code, "utf-8")


def patch(file, diff):
    old, new = ("".join(re.findall(rf"^[{sign} ](.*\n)", diff, re.M)) for sign in "-+")
    code = file.read_text("utf-8")
    assert code.count(old) == 1
    file.write_text(code.replace(old, new), "utf-8")


def check_command(line, shown, folder):
    _, *words = shlex.split(line)
    arguments = []
    for word in words:
        arguments += [path.relative_to(folder) for path in folder.glob(word)] or [word]
    result = majorant(*arguments, cwd=folder, COLUMNS=100, OMP_NUM_THREADS=1)
    printed = result.stdout + result.stderr
    assert result.returncode == ("violated" in shown), printed
    if words[0] == "verify":  # Its cases change with Hypothesis's version and with the source.
        shown = re.sub(r"(?<![\w.])\d[\d.e+-]*", "...", shown)
    flags = doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE
    assert doctest.OutputChecker().check_output(shown, printed, flags), printed


@pytest.mark.parametrize(
    "page", [page for page in sorted(PAGES) if BLOCK.search(PAGES[page])], ids=lambda p: p.name
)
def test_the_examples_do_what_the_page_says(page, tmp_path, monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(tmp_path / "verify"), prepend=":")
    for kind, text in BLOCK.findall(PAGES[page]):
        if kind == "console":
            for line, shown in re.findall(r"^\$ (.*)\n((?:(?!\$ ).*\n)*)", text, re.M):
                check_command(line, shown, tmp_path)
        elif name := re.match(r"# (\S+\.py)\n", text):
            save(file := tmp_path / name[1], text, tmp_path)
        elif kind == "diff":
            patch(file, text)
        else:
            result = run(text, tmp_path)
            assert (result.returncode, result.stderr) == (0, ""), text


def anchors(file):
    headings = re.findall(r"^#+ (.*)", file.read_text("utf-8"), re.M)
    return [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings]


def test_every_link_leads_somewhere():
    broken = []
    for page, text in PAGES.items():
        for path, anchor in re.findall(r"\]\(([\w./-]*)(?:#([\w-]+))?\)", BLOCK.sub("", text)):
            target = page.parent / path if path else page
            if not target.exists() or (anchor and anchor not in anchors(target)):
                broken.append(f"{page.name}: {path}#{anchor}")
    assert broken == []


def test_the_tables_match_the_registries():
    script = runpy.run_path(ROOT / "docs" / "update_laws.py")
    assert script["pages"]().items() <= PAGES.items(), "run docs/update_laws.py"


def test_importing_the_library_loads_no_heavy_package(tmp_path):
    loaded = run("import sys, majorant; print(*sys.modules)", tmp_path).stdout.split()
    assert "majorant" in loaded
    assert not {"sklearn", "cvxpy", "torch", "jax", "hypothesis"} & set(loaded)
