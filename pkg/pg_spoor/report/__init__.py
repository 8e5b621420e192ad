"""The report, and the files written beside it: a frame, and a subpackage for each kind of input.

A subpackage has `facts.gather`, which turns a `Study` into a `Part`, and `templates/page.html`.
It has `options.OPTIONS` for the command line, and styles and scripts among its templates.
"""
