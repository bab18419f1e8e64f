"""An MkDocs hook that turns LaTeX into MathML, which browsers typeset with no script."""

import html
import logging
import re

from latex2mathml.converter import convert

log = logging.getLogger("mkdocs.hooks.equations")
EQUATION = re.compile(r'<(span|div) class="arithmatex">\\[(\[](.*?)\\[)\]]</\1>', re.S)


def on_page_content(content, page, **_):
    def typeset(match):
        tag, latex = match[1], html.unescape(match[2])
        mathml = convert(latex, display="block" if tag == "div" else "inline")
        if "\\" in mathml:  # an unknown command is passed through as text
            log.warning("%s has LaTeX that cannot be typeset: %s", page.file.src_uri, latex)
        return f'<{tag} class="equation">{mathml}</{tag}>'

    return EQUATION.sub(typeset, content)
