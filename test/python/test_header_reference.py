"""docs/headers.md is what the public headers say. Run this file to rewrite it."""

import itertools
import re
import textwrap
from pathlib import Path

ROOT = Path(__file__).parents[2]
PAGE = ROOT / "docs/headers.md"
HEADERS = sorted((ROOT / "include/kiln").glob("*.h"))
INTRODUCTION = """# Public headers

<!-- Written from include/kiln by ./dev python test/python/test_header_reference.py -->

Later releases keep [all that is declared here](library.md#what-stays-stable). C++ names are in the
namespace `kiln`.
"""
SCAFFOLDING = re.compile(
    r'(?m)^(#(pragma|include|if|endif).*|#define \w+_H|extern "C" \{|namespace kiln \{|'
    r"\} // namespace kiln|\}(?=\n#endif)|namespace \w+ \{\n(class .*;\n)+\} // namespace.*)\n"
)
COMMENT = re.compile(r"(?s)(?://[^\n]*(?:\n|$))+|/\*.*?\*/\n?")


def paragraphs(source):
    """Each comment with the declarations under it. Braces hold a run of lines together."""
    run = ""
    for part in re.split(r"\n\n+|(?<=;)\n(?=/)", SCAFFOLDING.sub("", source).strip()):
        run += part
        code = COMMENT.sub("", run)
        if code.count("{") > code.count("}"):
            run += "\n\n"
        else:
            yield run
            run = ""


def fenced(code, language):
    return f"```{language}\n{code}\n```\n"


def prose(comment, language):
    """Lines that a comment indents are an example."""
    text = re.sub(r"(?m)^(///?|/\*| \*(?!/)) ?| ?\*/$", "", comment.rstrip())
    if title := re.fullmatch("---- (.*) ----", text):
        heading, _, rest = title[1].partition(". ")
        yield from (f"### {heading}\n", f"{rest}\n")[: 2 if rest else 1]
        return
    parts = re.split(r"\n\n+", text)
    for is_example, group in itertools.groupby(parts, lambda part: part.startswith("  ")):
        joined = "\n\n".join(group)
        yield fenced(textwrap.dedent(joined), language) if is_example else f"{joined}\n"


def describe(header):
    source = header.read_text()
    language = "c" if "__cplusplus" in source else "cpp"
    yield f"## `kiln/{header.name}`\n"
    # The comment on the whole file stands alone.
    for paragraph in paragraphs(COMMENT.sub(r"\g<0>\n", source, count=1)):
        comment = COMMENT.match(paragraph)
        code = paragraph[comment.end() if comment else 0 :]
        if code:
            # A macro's body is not for its users.
            yield fenced(re.sub(r"(?m)^(#define.*?) *\\\n(.*\\\n)*.*", r"\1", code), language)
        if comment:
            yield from prose(comment[0], language)


def reference():
    return "\n".join([INTRODUCTION, *(part for each in HEADERS for part in describe(each))])


def test_every_function_is_on_the_page():
    page = reference()
    for header in HEADERS:
        names = re.findall(r"(?m)^[\w[][^(\n]*?(\w+)\(", COMMENT.sub("", header.read_text()))
        assert names and all(f"{name}(" in page for name in names), header


def test_the_page_is_current():
    assert PAGE.read_text() == reference(), f"run ./dev python {Path(__file__).relative_to(ROOT)}"


if __name__ == "__main__":
    PAGE.write_text(reference())
