"""Runs `majorant-svm` in this process, in the current folder."""

from pathlib import Path

from typer.testing import CliRunner

from majorant.svm import cli


def run(*arguments, status=0):
    result = CliRunner().invoke(cli.app, list(map(str, arguments)), catch_exceptions=False)
    assert result.exit_code == status, result.output
    return result


def write(name, content):
    Path(name).write_bytes(content.encode() if isinstance(content, str) else content)
    return name


def trained(name, content, *options):
    run("train", write(name, content), "model", *options)
    return Path("model").read_bytes()


def predicted(*arguments):
    run("predict", arguments[0], "model", "out", *arguments[1:])
    return Path("out").read_text("utf-8").splitlines()
