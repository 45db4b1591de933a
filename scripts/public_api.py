#!/usr/bin/env python3
"""Compares the public API in `cargo doc`'s pages with tests/public-api.txt, or writes that file.

It reads the pages because rustdoc's JSON needs a nightly compiler. Build them first, with
`cargo doc --workspace --no-deps --features fft,linalg`.
"""

import argparse
import difflib
import html
import re
import sys
from collections.abc import Iterator
from pathlib import Path

ROOT = Path(__file__).parents[1]
LISTING = ROOT / "tests" / "public-api.txt"

DECLARATION = re.compile(r'<pre class="rust item-decl">(.*?)</pre>', re.DOTALL)
HEADER = re.compile(r'<h([34]) class="code-header">(.*?)</h\1>', re.DOTALL)
REEXPORT = re.compile(r'<dt id="reexport[^>]*>(.*?)</dt>|<dt>(<code>pub use .*?)</dt>', re.DOTALL)
PROMISED_AUTO_TRAITS = re.compile(r"impl\b.* (Send|Sync) for ")


def plain(markup: str) -> str:
    markup = re.sub(r"<summary.*?</summary>", "", markup).replace('<div class="where">', " ")
    return " ".join(html.unescape(re.sub(r"<[^>]*>", "", markup)).split())


def members(page: str) -> Iterator[str]:
    """Each `impl`, and each item but those that a trait dictates."""
    own, _, rest = page.split('id="blanket-implementations"')[0].partition('id="synthetic-implementations"')
    is_dictated = False
    for level, markup in HEADER.findall(
        re.sub(r'id="deref-methods.*?id="trait-impl', "", own, flags=re.DOTALL)
    ):
        text = plain(markup)
        if level == "3":
            is_dictated = " for " in text
        if level == "3" and is_dictated or level == "4" and (not is_dictated or text.startswith("type ")):
            yield text
    yield from (
        text for _, markup in HEADER.findall(rest) if PROMISED_AUTO_TRAITS.match(text := plain(markup))
    )


def listing(docs: Path) -> Iterator[str]:
    for path in docs.glob("luxel*/**/*.html"):
        page, (*modules, file) = path.read_text(), path.relative_to(docs).parts
        name = "::".join(modules + file.split(".")[1:-1])
        if file == "index.html":
            yield from (f"{name}: {plain(a or b)}" for a, b in REEXPORT.findall(page))
        elif declaration := DECLARATION.search(page):
            # The facade's pages repeat those of the crates that it re-exports.
            if modules[0] == "luxel":
                yield name
            else:
                yield f"{name}: {plain(declaration[1]).split(' { // ')[0]}"
                yield from (f"{name}: {member}" for member in members(page))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--write", action="store_true")
    parser.add_argument("--docs", type=Path, default=ROOT / "target" / "doc")
    args = parser.parse_args()
    lines = sorted({line + "\n" for line in listing(args.docs)})
    if not lines:
        sys.exit(f"{args.docs} has no pages of Luxel's; run cargo doc first")
    if args.write:
        LISTING.write_text("".join(lines))
    elif changes := list(difflib.unified_diff(LISTING.read_text().splitlines(keepends=True), lines, n=0)):
        sys.exit(
            "".join(changes) + "The public API has changed. If it has only grown, run this with --write."
        )


if __name__ == "__main__":
    main()
