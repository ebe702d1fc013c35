"""One module per command. Each imports what it uses when it runs, to keep start-up short."""
