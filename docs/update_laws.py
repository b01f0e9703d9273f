"""Rewrites the tables in laws.md from the registry."""

from itertools import groupby
from pathlib import Path

from majorant_verify.law import Law, all_laws

PAGE = Path(__file__).with_name("laws.md")
MARK = "<!-- docs/update_laws.py writes the rest of this page. -->\n"


def row(law: Law) -> str:
    assumed = f"<br>*Assumes:* {escaped(law.hypotheses)}" if law.hypotheses else ""
    return f"| `{law.id}` | {escaped(law.statement)}{assumed} |\n"


def escaped(text: str) -> str:
    return text.replace("|", r"\|").replace("*", r"\*")


def page() -> str:
    families = groupby(all_laws().values(), lambda law: law.id.partition(".")[0])
    tables = (
        f"\n## {family}\n\n| id | statement |\n| --- | --- |\n{''.join(map(row, laws))}"
        for family, laws in families
    )
    return PAGE.read_text("utf-8").partition(MARK)[0] + MARK + "".join(tables)


if __name__ == "__main__":
    PAGE.write_text(page(), "utf-8")
