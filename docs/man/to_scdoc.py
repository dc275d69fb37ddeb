"""Turns a page of the manual, or a program's --help, into the source of a man page for scdoc.

    to_scdoc.py VERSION PAGE SUMMARY FILE.md
    to_scdoc.py VERSION PAGE SUMMARY PROGRAM [SUBCOMMAND]

It knows only the Markdown that docs/ uses: headings, paragraphs, lists, tables, fences and links.
"""

import re
import subprocess
import sys
from pathlib import Path
from typing import Iterator

PAGE_OF = {"acl.md": "rouse-acl(5)", "actions.md": "rouse-actions(5)",
           "configuration.md": "roused.conf(5)", "targets.md": "rouse-inventory(5)",
           "tool.md": "rouse.conf(5)"}
PROGRAMS = ["rouse(1)", "rouse-ca(1)", "roused(8)"]
INLINE = re.compile(r"`(?P<code>[^`]+)`|\*\*(?P<strong>.+?)\*\*"
                    r"|\[(?P<text>[^]]+)\]\((?P<link>[^)]+)\)")
LIST_ITEM = re.compile(r"^ *(-|\d+\.) ", re.MULTILINE)


def plain(text: str) -> str:
    """Escapes what scdoc would take for markup."""
    return re.sub(r"[\\*_+]|^[-.#|\[\];:`]", r"\\\g<0>", " ".join(text.split("\n")))


def bold(text: str) -> str:
    return f"*{plain(text)}*"


def reference(page: str) -> str:
    name, section = page.split("(")
    return f"{bold(name)}({section}"


def inline(text: str) -> str:
    result, position = "", 0
    text = " ".join(text.split())
    for match in INLINE.finditer(text):
        result += plain(text[position:match.start()])
        position = match.end()
        if not match["link"]:
            result += bold(match["code"] or match["strong"].replace("`", ""))
            continue
        result += inline(match["text"])
        if target := match["link"].partition("#")[0]:
            result += f" (see {reference(PAGE_OF[target]) if target in PAGE_OF else plain(target)})"
    return result + plain(text[position:])


def literal(text: str) -> str:
    return "```\n" + text.replace("\\", "\\\\") + "\n```"


def table(block: str) -> Iterator[str]:
    """A row becomes a term and its definition, since wide tables do not fit a terminal."""
    head, _, *rows = [
        [cell.strip().replace("\\|", "|") for cell in re.split(r"(?<!\\)\|", line)[1:-1]]
        for line in block.splitlines()]
    for term, *middle, last in rows:
        notes = [f"{name}: {cell.rstrip('.')}." for name, cell in zip(head[1:], middle) if cell]
        yield inline(term) + "\n\t" + inline(" ".join([last, *notes]))


def from_markdown(text: str) -> Iterator[str]:
    pieces = re.split(r"(?ms)^ *```\w*\n(.*?)\n *```$", re.sub(r"(?s)<!--.*?-->", "", text))
    for prose, code in zip(pieces[::2], [*pieces[1::2], ""]):
        for block in filter(None, map(str.strip, prose.split("\n\n"))):
            marks, _, title = block.partition(" ")
            if marks == "#":
                yield "# DESCRIPTION"
            elif marks in ("##", "###"):
                title = title.replace("`", "")
                yield f"# {title.upper()}" if marks == "##" else f"## {title}"
            elif block.startswith("|"):
                yield from table(block)
            elif LIST_ITEM.match(block):
                items = LIST_ITEM.split(block)
                yield "\n".join(f"{'-' if mark == '-' else '.'} {inline(item)}"
                                for mark, item in zip(items[1::2], items[2::2]))
            else:
                yield inline(block)
        if code:
            yield literal(code)


def entries(body: str) -> list[tuple[str, str]]:
    """The two columns of a list of options or commands."""
    items = [re.split(r"\s{2,}", item.strip(), 1) for item in re.split(r"\n(?= {2,6}\S)", body)]
    return [(item[0], " ".join("".join(item[1:]).split())) for item in items]


def from_help(command: list[str], nested: bool = False) -> Iterator[str]:
    text = subprocess.run([*command, "--help"], check=True, capture_output=True, text=True).stdout
    usage, _, text = text.partition("\n")
    usage = usage.partition(": ")[2]
    yield from [f"## {usage}"] if nested else ["# SYNOPSIS", plain(usage), "# DESCRIPTION"]
    for block in text.strip().split("\n\n"):
        title, _, body = block.partition(":\n")
        if not body or "\n" in title:
            yield plain(block)
            continue
        yield f"{plain(title)}:" if nested else f"# {title.upper()}"
        if title.startswith("Example"):
            yield literal(re.sub(r"(?m)^  ", "", body))
        elif title == "Commands":
            for name, _ in entries(body):
                yield from from_help([*command, name], nested=True)
        else:
            yield from (f"{bold(term)}\n\t{plain(meaning)}" for term, meaning in entries(body))


def main(version: str, page: str, summary: str, *source: str) -> None:
    name, _, section = page.rpartition(".")
    body = (from_markdown(Path(source[0]).read_text("utf-8")) if source[0].endswith(".md")
            else from_help(list(source)))
    others = [other for other in sorted([*PROGRAMS, *PAGE_OF.values()])
              if other != f"{name}({section})"]
    blocks = [f'{name}({section}) "rouse {version}"', "# NAME", f"{plain(name)} - {summary}", *body,
              "# SEE ALSO", ", ".join(map(reference, others)),
              "The pages that end in .md are in docs/, in the source or in the package's "
              "directory under /usr/share/doc."]
    sys.stdout.buffer.write("\n\n".join(blocks).encode() + b"\n")


if __name__ == "__main__":
    main(*sys.argv[1:])
