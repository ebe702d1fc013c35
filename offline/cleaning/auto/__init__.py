"""The default protocol: correct what has a known cause, then judge what is left."""
