"""The errors that a user can act on. The command line prints these without a traceback."""


class YieldstreamError(Exception):
    """The message names the file or setting, the cause and, where there is one, the way out."""


class InputError(YieldstreamError):
    """An input is missing, damaged or not what it should be."""


class AmbiguousInputError(InputError):
    """An input has several readings. The message lists them, with the option to pass."""


class LimitError(InputError):
    """An input is past a stated limit of size, nesting or rate."""


class SettingsError(YieldstreamError):
    """An option or a settings file asks for something impossible."""


class OutputError(YieldstreamError):
    """A result or a journal cannot be written where it was asked for."""


class NoYieldError(InputError):
    """A valid file that is not a yield log, such as an outline. In a folder it is passed over."""
