#!/usr/bin/env python3
"""Checks that the public API in `cargo doc`'s pages keeps every promise in tests/public-api.txt.

It reads the pages because rustdoc's JSON needs a nightly compiler. Build them first, with
the features that `scripts/check-api` names.
"""

import argparse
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
VARIANT = re.compile(r'<section id="variant\.\w+".*?<h3 class="code-header">(.*?)</h3>', re.DOTALL)
FIELD = re.compile(r'<span id="structfield\..*?<code>(.*?)</code>', re.DOTALL)
REQUIRED_SECTION = re.compile(r'<h2 id="required-.*?(?=<h2 id="[\w-]+" class="section-header")', re.DOTALL)
TRAIT_ITEM = re.compile(r'<section id="(?:tymethod|associatedtype|associatedconstant)\.(\w+)"')
PROMISED_AUTO_TRAITS = re.compile(r"impl\b.* (Send|Sync|Unpin|UnwindSafe|RefUnwindSafe) for ")

REQUIRES = ": requires "
IN_PRELUDE = re.compile(r"luxel::prelude(::\w+)?: ")


def plain(markup: str) -> str:
    markup = re.sub(r"<summary.*?</summary>", "", markup).replace('<div class="where">', " ")
    return " ".join(html.unescape(re.sub(r"<[^>]*>", "", markup)).split())


def with_sorted_bounds(line: str) -> str:
    """rustdoc orders an automatic trait's bounds by the private fields, which are no promise."""
    head, _, bounds = line.partition(" where ")
    if not bounds or not PROMISED_AUTO_TRAITS.search(head):
        return line
    return f"{head} where {', '.join(sorted(bounds.removesuffix(',').split(', ')))},"


def declared(kind: str, declaration: str, page: str) -> Iterator[str]:
    """The declaration. Where its body may grow, each part of that gets a line of its own."""
    head = declaration.split(" {")[0]
    if kind == "trait":
        yield head
        for section in REQUIRED_SECTION.findall(page):
            yield from (f"requires {name}" for name in TRAIT_ITEM.findall(section))
    elif "#[non_exhaustive]" in head:
        yield head
        yield from (f"field {plain(field)}" for field in FIELD.findall(page))
        # A cast to an integer shows a variant's position.
        yield from (f"variant {index}, {plain(text)}" for index, text in enumerate(VARIANT.findall(page)))
    else:
        yield declaration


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
    """A line for each promise. Hidden items have no pages, and so make none."""
    for path in docs.glob("luxel*/**/*.html"):
        page, (*modules, file) = path.read_text(encoding="utf-8"), path.relative_to(docs).parts
        kind, *item = file.split(".")[:-1]
        name = "::".join(modules + item)
        if kind == "index" and "<title>Redirection" not in page:
            yield f"{name}: mod"
            yield from (f"{name}: {plain(a or b)}" for a, b in REEXPORT.findall(page))
        elif declaration := DECLARATION.search(page):
            # The facade's pages repeat those of the crates that it re-exports.
            if modules[0] == "luxel":
                yield f"{name}: {kind}"
            else:
                lines = [*declared(kind, plain(declaration[1]), page), *members(page)]
                yield from (f"{name}: {line}" for line in lines)


def breaks(promised: set[str], found: set[str]) -> Iterator[str]:
    """The changes that could stop a program from building."""
    # A required item may gain a default. Its signature has a line of its own.
    yield from (f"changed or gone: {line}" for line in sorted(promised - found) if REQUIRES not in line)
    names = {line.partition(": ")[0] for line in promised}
    for line in sorted(found - promised):
        if REQUIRES in line and line.partition(": ")[0] in names:
            yield f"needs a default, since users implement the trait: {line}"
        elif IN_PRELUDE.match(line):
            yield f"new in the prelude, where it could clash with a user's other globs: {line}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--write", action="store_true", help="also promise what has been added")
    parser.add_argument("--docs", type=Path, default=ROOT / "target" / "doc")
    args = parser.parse_args()
    found = set(map(with_sorted_bounds, listing(args.docs)))
    if not found:
        sys.exit(f"{args.docs} has no pages of Luxel's; run cargo doc first")
    promised = set(map(with_sorted_bounds, LISTING.read_text(encoding="utf-8").splitlines()))
    if faults := list(breaks(promised, found)):
        sys.exit("\n".join([*faults, "These changes break the released API."]))
    if args.write:
        LISTING.write_text("".join(f"{line}\n" for line in sorted(found)), encoding="utf-8")
    print(f"The public API keeps its {len(promised)} promises, and adds {len(found - promised)}.")


if __name__ == "__main__":
    main()
