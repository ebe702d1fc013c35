from .surveys import version  # noqa  TRANSITIONAL
