"""Sphinx settings."""

import sklearn_robust

project = "sklearn_robust"
release = sklearn_robust.__version__
copyright = "the sklearn_robust developers"

extensions = [
    "myst_parser",
    "numpydoc",
    "sphinx.ext.autosummary",
    "sphinx_gallery.gen_gallery",
]
exclude_patterns = ["_build", "_templates"]
templates_path = ["_templates"]
default_role = "literal"
myst_heading_anchors = 3
numpydoc_show_class_members = False
autodoc_mock_imports = ["flwr"]
autodoc_typehints = "none"
sphinx_gallery_conf = {
    "examples_dirs": "../examples/gallery",
    "gallery_dirs": "gallery",
    "within_subsection_order": "FileNameSortKey",
    "write_computation_times": False,
}

html_theme = "pydata_sphinx_theme"
html_title = project
html_theme_options = {"header_links_before_dropdown": 4}
