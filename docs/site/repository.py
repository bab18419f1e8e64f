"""An MkDocs hook for pages that are written to be read in the repository.

It adds the Markdown files at the top of the repository, and mends the links to and from them.
"""

import re
from pathlib import Path

from mkdocs.structure.files import File

ROOT = Path(__file__).parents[2]


def on_files(files, config):
    for path in ROOT.glob("*.md"):
        text = path.read_text(encoding="utf-8").replace("](docs/", "](")
        name = "index.md" if path.name == "README.md" else path.name
        files.append(File.generated(config, name, content=text))
    return files


def on_page_markdown(markdown, page, **_):
    depth = page.file.src_uri.count("/")
    up = "../" * depth
    markdown = re.sub(rf"\]\({re.escape(up)}\.\./(?=\w+\.md)", f"]({up}", markdown)
    return markdown.replace(f"]({up}README.md", f"]({up}index.md")


def on_page_content(content, **_):
    """In a table, GitHub needs a backslash before a bar in code. Here it would be shown."""
    return re.sub(r"<td.*</td>", lambda cell: cell[0].replace(r"\|", "|"), content)
