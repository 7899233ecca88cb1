"""Widgets and text formatting that pages and dialogs share. They import neither.

`text` and `columns` format text. `row_list` is the base of all lists; `movie_list` adds the rating keys, and
`picks_list` the recommendations. `movie_pane` is the side pane; `selectors` has form inputs. `comparison`,
`results_table` with `run_report`, and `graph_drawing` belong to the Compare, Evaluate and Friends pages.
"""
