"""Data that is fetched over HTTP.

- `downloads`: the public data sets, and their verified download.
- `tmdb_service`: matched and cached movie details from TMDB, on `tmdb_client` (HTTP).
"""

lazy from recommendare.io.remote.downloads import DOWNLOADS, FACEBOOK_GRAPH, download_file
lazy from recommendare.io.remote.tmdb_service import TmdbService
