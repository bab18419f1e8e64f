"""How fits and blends look in a notebook. Every piece of text is escaped here."""

from collections.abc import Sequence
from html import escape

import pandas as pd

from uqzoo.data.rows import Data

_MOST_ROWS = 20


def card(
    title: str,
    data: Data,
    how: str,
    table: pd.DataFrame,
    problems: Sequence[str],
    notes: Sequence[str],
) -> str:
    """A heading, the verdict on sampling, and the first rows of a table."""
    schema = data.schema
    inputs = f"{len(schema.columns)} input{'' if len(schema.columns) == 1 else 's'}"
    about = f"{schema.target} from {inputs} and {len(data):,} rows, {how}."
    verdict = "Do not trust this yet:" if problems else "No sampling problems."
    lines = "".join(f"<li>{escape(line)}</li>" for line in (*problems, *notes))
    with pd.option_context("display.html.use_mathjax", False):
        body = table.head(_MOST_ROWS).to_html(escape=True, border=0, float_format="{:.4g}".format)
    if len(table) > _MOST_ROWS:
        body += f"<p>The first {_MOST_ROWS} of {len(table):,} rows.</p>"
    return (
        f'<div class="tex2jax_ignore mathjax_ignore"><p><strong>{escape(title)}</strong><br>'
        f"{escape(about)} {verdict}</p>{f'<ul>{lines}</ul>' if lines else ''}{body}</div>"
    )
