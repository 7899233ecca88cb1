"""The implementation of the public API. `recommendare.facade` exposes these methods as `Recommendare`.

    session             the open store and library, with the locking that every service reads and writes under
    libraries           loading data sets, switching libraries, the change history and undo
    users               registering, finding and comparing users
    movies              adding and finding movies, and their details from TMDB
    ratings             ratings and marks
    recommendations     recommendations, predictions, explanations and model training
    histories           importing and exporting users' histories, and copying users between libraries
    graphs              loading and editing friend graphs
    friends             friend suggestions, taste neighbours and graph layouts
    experiments         evaluation runs and comparisons of algorithms
    backups             backup and restore
    diagnostics         `doctor`

To add a public method, write it with its docstring in a service, and add one line to `Recommendare`.
"""
