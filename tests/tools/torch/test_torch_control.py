"""Higher-order operators become branches and loops of bytecode."""

import torch
from torch import nn
from torch._higher_order_ops import associative_scan, scan
from torch._higher_order_ops.map import map as map_rows
from torch.export import Dim

import tvmb
from support.torch_programs import assert_runs_like, machine

ROWS = {0: Dim("rows")}


def test_nested_conds_take_each_branch():
    class Model(nn.Module):
        def __init__(self):
            super().__init__()
            self.linear = nn.Linear(3, 3)

        def forward(self, x):
            def positive(x):
                return torch.cond(x.shape[0] > 4, lambda x: x * 2, self.linear, (x,))

            return torch.cond(x.sum() > 0, positive, lambda x: x.cos(), (x,))

    model = Model()
    vm = machine(model, torch.ones(3, 3), dynamic_shapes=[ROWS])
    for x in (torch.rand(2, 3), torch.rand(6, 3), -torch.rand(6, 3)):
        assert_runs_like(vm, model, x)


def test_the_branches_of_a_cond_may_differ_in_size():
    def model(x):
        y = torch.cond(x[0] > 0, lambda x: x[:2].clone(), lambda x: torch.cat([x, x]), (x,))
        return y + y.shape[0]

    vm = machine(model, torch.ones(5))
    for x in (torch.rand(5), -torch.rand(5)):
        assert_runs_like(vm, lambda x: x[:2] + 2 if x[0] > 0 else torch.cat([x, x]) + 10, x)


def test_a_while_loop_runs_as_long_as_the_data_says():
    def model(x, limit):
        def goes_on(trips, x):
            return x.sum() < limit

        return torch.while_loop(goes_on, lambda trips, x: (trips + 1, x * 2 + trips), (0, x))

    def reference(x, limit):
        trips = 0
        while x.sum() < limit:
            trips, x = trips + 1, x * 2 + trips
        return trips, x

    vm = machine(model, (torch.ones(3), torch.tensor(9.0)), dynamic_shapes=[ROWS, None])
    for rows, limit in ((2, 0.0), (4, 5.0), (1, 1000.0)):
        assert_runs_like(vm, reference, torch.rand(rows), torch.tensor(limit))


def test_scans_and_maps_loop_over_any_number_of_rows():
    def model(x, weight):
        def step(total, row):
            return total + row, (total * weight).sum()

        return (
            *scan(step, torch.zeros(3), x, reverse=True),
            map_rows(lambda row, weight: row.softmax(0) * weight, x, weight),
            associative_scan(lambda a, b: a * b, x, 0, combine_mode="pointwise"),
        )

    def reference(x, weight):
        later = x.flip(0).cumsum(0).flip(0) - x
        return x.sum(0), later @ weight, x.softmax(1) * weight, x.cumprod(0)

    vm = machine(model, (torch.ones(4, 3), torch.ones(3)), dynamic_shapes=[ROWS, None])
    for rows in (0, 1, 6):
        assert_runs_like(vm, reference, torch.randn(rows, 3), torch.randn(3))


def test_blocks_of_grad_mode_and_autocast_are_seen_through():
    def model(x, y):
        with torch.no_grad():
            x = x * 2
        with torch.autocast("cpu", torch.bfloat16):
            return x @ y

    x, y = torch.randint(-4, 4, (2, 3, 3)).float()
    executable = tvmb.compile(model, (x, y))
    assert executable.functions["main"].outputs[0].dtype == "bfloat16"
    assert_runs_like(tvmb.VirtualMachine(executable), model, y, x)
