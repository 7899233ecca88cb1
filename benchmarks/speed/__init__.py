"""Every feature, timed through the app, the command line and the API, against lower bounds and peers."""
