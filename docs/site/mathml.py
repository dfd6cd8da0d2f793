"""Write equations as MathML, which browsers draw themselves. Sphinx's default, MathJax, loads from the network."""

from docutils import nodes
from math_core import LatexError, LatexToMathML
from sphinx.util import logging

_converter = LatexToMathML(fancy_error=False, allow_unreliable_rendering=True)


def _visit(translator, node):
    is_block = isinstance(node, nodes.math_block)
    try:
        markup = _converter.convert_with_local_state(node.astext(), displaystyle=is_block)
    except LatexError as error:
        logging.getLogger(__name__).warning("%s in the equation %s", error, node.astext(), location=node)
    else:
        translator.body.append(f'<div class="math">{markup}</div>\n' if is_block else markup)
    raise nodes.SkipNode


def setup(app):
    app.add_html_math_renderer("mathml", (_visit, None), (_visit, None))
    return {"parallel_read_safe": True}
