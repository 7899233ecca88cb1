"""Personal viewing histories: importing other sites' exports, and exporting profiles and picks.

Modules:
    sources      a declarative description of each supported site; a new site is added here
    reader       finds the files of an export, reads each one, and merges them
    table        parses one file, recognises its source, and maps its columns to fields
    rows         converts the mapped records to `HistoryRow`s
    vocabulary   the column names, media types, statuses and rating notations in use
    exports      our own CSV and JSON formats, and Letterboxd's import format
"""
