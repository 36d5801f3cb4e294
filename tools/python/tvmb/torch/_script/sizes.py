"""Noticing the sizes of inputs that weights fix.

Such a size is declared as a number, so that whatever the program makes of it, such as the scale of
an attention, is a constant that the passes can match.
"""

from collections.abc import Callable

from tvmb.torch._builder import Attribute, Builder, Relation
from tvmb.torch._values import Carried, Size, Value


class WatchfulBuilder(Builder):
    """Tells `on_equal` of two sizes that a product, a convolution or a check wants equal."""

    def __init__(self) -> None:
        super().__init__()
        self.on_equal: Callable[[Size, Size], None] = lambda size, wanted: None

    def emit(self, op: str, *inputs: Carried, **attributes: Attribute) -> list[Carried]:
        match op, inputs, attributes.get("groups", 1):
            case "matmul" | "broadcast_matmul" | "conv", (Value() as x, Value() as w), int(groups):
                if x.rank and w.rank > 1:
                    self.on_equal(x.shape[-1], w.shape[-2] * groups)
        return super().emit(op, *inputs, **attributes)

    def check(self, left: Size, relation: Relation, right: Size, message: str) -> None:
        if relation == "equal":
            self.on_equal(left, right)
        super().check(left, relation, right, message)
