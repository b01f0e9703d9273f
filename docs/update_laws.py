"""Rewrites the table in laws.md from the registry."""

import re
from pathlib import Path

from majorant_verify.law import all_laws

PAGE = Path(__file__).with_name("laws.md")
HEAD = "| id | statement | hypotheses |\n| --- | --- | --- |\n"


def table() -> str:
    rows = [(f"`{law.id}`", law.statement, law.hypotheses) for law in all_laws().values()]
    cells = [[cell.replace("|", r"\|").replace("*", r"\*") for cell in row] for row in rows]
    return HEAD + "".join(f"| {' | '.join(row)} |\n" for row in cells) + "\n"


if __name__ == "__main__":
    old_table = re.escape(HEAD) + r"(\|.*\n)*\n"
    PAGE.write_text(re.sub(old_table, lambda _: table(), PAGE.read_text("utf-8")), "utf-8")
