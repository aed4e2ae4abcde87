"""Build the site with ``sphinx-build docs docs/_build/html``, which also runs the tutorials."""

import fyfp

project = "fyfp"
release = fyfp.__version__

extensions = ["myst_nb", "sphinx.ext.autodoc", "sphinx.ext.napoleon"]
exclude_patterns = ["_build"]
default_role = "code"

myst_enable_extensions = ["dollarmath"]
myst_heading_anchors = 3
nb_execution_mode = "force"
nb_execution_raise_on_error = True
nb_execution_timeout = 600
nb_merge_streams = True

autodoc_default_options = {
    "members": True,
    "special-members": "__call__",
    "exclude-members": "set_fit_request, set_score_request",
}
autodoc_member_order = "bysource"
autodoc_typehints = "none"  # The docstrings give the types, in the reader's terms.
napoleon_use_ivar = True

html_theme = "furo"
html_title = "fyfp"
html_show_copyright = False
