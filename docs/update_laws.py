"""Rewrites the tables of laws and of rules from their registries."""

from inspect import getdoc
from itertools import groupby
from pathlib import Path

from majorant_verify.law import Law, all_laws
from majorant_verify.rules import RULES

MARK = "<!-- docs/update_laws.py writes the rest of this page. -->\n"


def row(law: Law) -> str:
    assumed = f"<br>*Assumes:* {escaped(law.hypotheses)}" if law.hypotheses else ""
    return f"| `{law.id}` | {escaped(law.statement)}{assumed} |\n"


def escaped(text: str) -> str:
    return text.replace("|", r"\|").replace("*", r"\*")


def laws() -> str:
    families = groupby(all_laws().values(), lambda law: law.id.partition(".")[0])
    return "".join(
        f"\n## {family}\n\n| id | statement |\n| --- | --- |\n{''.join(map(row, members))}"
        for family, members in families
    )


def rules() -> str:
    lines = ["", "## The rules", "", "| spec | step | defaults | variants |", "| --- " * 4 + "|"]
    for name, rule in RULES.items():
        defaults = ", ".join(
            f"`{k}={v}`" for k, v in rule.arguments.items() if k not in rule.stated
        )
        variants = ", ".join(f"`{variant.name}`" for variant in rule.variants)
        step = escaped(" ".join((getdoc(rule.step) or "").split()))
        lines.append(f"| `{name}` | {step} | {defaults} | {variants} |")
    texts = {variant.name: variant.text for rule in RULES.values() for variant in rule.variants}
    lines += ["", "| variant | departure |", "| --- | --- |", "| `torch` | none |"]
    return "\n".join([*lines, *(f"| `{name}` | {text} |" for name, text in texts.items()), ""])


def pages() -> dict[Path, str]:
    tables = {Path(__file__).with_name(f"{n}.md"): t for n, t in [("laws", laws), ("specs", rules)]}
    return {
        page: page.read_text("utf-8").partition(MARK)[0] + MARK + table()
        for page, table in tables.items()
    }


if __name__ == "__main__":
    for page, text in pages().items():
        page.write_text(text, "utf-8")
