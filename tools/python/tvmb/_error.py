"""The package's one exception."""


class Error(Exception):
    """A failure in tvmb.

    `code` is one of invalid_argument, invalid_model, unsupported, not_found, io_error,
    out_of_memory, invalid_state, cancelled, timed_out, device_error and internal.
    """

    __module__ = "tvmb"
    code: str

    def __init__(self, message: str, code: str = "invalid_argument") -> None:
        super().__init__(message)
        self.code = code
