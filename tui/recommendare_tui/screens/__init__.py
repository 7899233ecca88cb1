"""The main screen and its pages.

`main` and `bars` are the frame, `page` has the base classes and `pages` the registry. Each other module is
a page, or a part of one.
"""
