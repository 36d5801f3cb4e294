"""The package's one exception, and names as its messages show them."""

import json


def escaped(text: str) -> str:
    """With JSON's escapes for whatever could break a line or steer a terminal."""
    return "".join(c if c.isprintable() else json.dumps(c)[1:-1] for c in text)


class Error(Exception):
    """A failure in tvmb.

    `code` is one of invalid_argument, invalid_model, unsupported, not_found, io_error,
    out_of_memory, invalid_state, cancelled, timed_out, device_error and internal.
    """

    __module__ = "tvmb"
    code: str

    def __init__(self, message: str, code: str = "invalid_argument") -> None:
        super().__init__("\n".join(map(escaped, message.split("\n"))))
        self.code = code
