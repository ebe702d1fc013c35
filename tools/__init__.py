"""The command line and the cab page."""
