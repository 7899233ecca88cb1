"""Jobs of the peer libraries, which `benchmarks.peer_process` runs in a separate environment.

implicit and scikit-surprise have no build for Python 3.15, so this package runs on 3.14 and never imports
`recommendare`. A job takes and returns JSON values, and times itself, so no time includes the transfer.
"""
