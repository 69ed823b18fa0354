# SPDX-License-Identifier: MIT
import array
import shutil
from pathlib import Path

import numpy as np
import pytest

import smesh

torch = pytest.importorskip("torch")
nn, optim = torch.nn, torch.optim
schedule = optim.lr_scheduler


class Model(nn.Module):
    """With tied weights, buffers, dropout, a weight that is not contiguous and one seldom used."""

    def __init__(self):
        super().__init__()
        self.body = nn.Sequential(nn.Linear(4, 4), nn.BatchNorm1d(4), nn.Dropout(), nn.Linear(4, 4))
        self.body[3].weight = self.body[0].weight
        self.turned = nn.Parameter(torch.randn(3, 4).t())
        self.late = nn.Parameter(torch.randn(3))

    def forward(self, rows, step):
        return self.body(rows) @ self.turned + (self.late if step > 4 else 0)


def train(make, steps, folder=None):
    torch.manual_seed(1)
    model = Model()
    optimizer, scheduler = make(model.parameters())
    ckpt = folder and smesh.Checkpoint(folder)
    if ckpt:
        ckpt.add_torch(model, optimizer, scheduler)
    done = ckpt.restore() if ckpt else 0
    for step in range(done + 1, steps + 1):
        optimizer.zero_grad()
        model(torch.randn(8, 4), step).square().mean().backward()
        optimizer.step()
        scheduler.step()
        if ckpt:
            ckpt.save(step)
    if ckpt:
        ckpt.close()
    return done, [tensor.tolist() for tensor in model.state_dict().values()]


@pytest.mark.parametrize("make", [
    lambda p: (o := optim.AdamW(p, amsgrad=True), schedule.OneCycleLR(o, 0.1, total_steps=9)),
    lambda p: (o := optim.SGD(p, 0.002, momentum=0.9), schedule.MultiStepLR(o, [2, 5])),
    lambda p: (o := optim.SGD(p, 0.002), schedule.LambdaLR(o, lambda step: 1 / (1 + step))),
    lambda p: (o := optim.RMSprop(p, momentum=0.5), schedule.CosineAnnealingLR(o, 8)),
    lambda p: (o := optim.Adagrad(p), schedule.StepLR(o, 2)),
    lambda p: (o := optim.NAdam(p), schedule.ExponentialLR(o, 0.9)),
])
def test_a_resumed_run_equals_one_without_checkpoints(tmp_path, make):
    assert train(make, 3, tmp_path)[0] == 0
    assert train(make, 6, tmp_path)[0] == 3
    assert train(make, 8, tmp_path) == (6, train(make, 8)[1])


class Wrapper(optim.Optimizer):
    """Wraps an optimizer, as Accelerate does."""

    def __init__(self, inner):
        self.inner = inner

    state = property(lambda self: self.inner.state,
                     lambda self, state: setattr(self.inner, "state", state))
    param_groups = property(lambda self: self.inner.param_groups,
                            lambda self, groups: setattr(self.inner, "param_groups", groups))

    def step(self):
        self.inner.step()

    def zero_grad(self):
        self.inner.zero_grad()


def test_a_wrapped_optimizer_is_saved_and_not_disturbed(tmp_path):
    def make(parameters):
        inner = optim.Adam(parameters)
        return Wrapper(inner), schedule.StepLR(inner, 2)

    assert train(make, 3, tmp_path)[0] == 0
    assert train(make, 6, tmp_path) == (3, train(make, 6)[1])


def test_a_tensor_is_restored_in_its_own_memory_and_followed_when_that_moves(tmp_path):
    saved, restored = torch.zeros(5, dtype=torch.bfloat16), torch.zeros(5, dtype=torch.bfloat16)
    address = restored.data_ptr()
    with smesh.Checkpoint(tmp_path) as ckpt:
        ckpt.add("t", saved)
        saved.data = torch.arange(5, dtype=torch.bfloat16)
        ckpt.save(1)
        saved.resize_(2)
        with pytest.raises(smesh.Error, match="'t' has changed its shape"):
            ckpt.save(2)
    with smesh.Checkpoint(tmp_path) as ckpt:
        ckpt.add("t", restored)
        ckpt.restore()
    assert (restored.tolist(), restored.data_ptr()) == ([0, 1, 2, 3, 4], address)


def test_another_model_is_refused_and_left_as_it_was(tmp_path):
    with smesh.Checkpoint(tmp_path) as ckpt:
        ckpt.add_torch(nn.Linear(2, 3, bias=False))
        ckpt.save(1)
    model = nn.Linear(3, 2, bias=False)
    before = model.weight.tolist()
    with smesh.Checkpoint(tmp_path) as ckpt:
        ckpt.add_torch(model)
        with pytest.raises(smesh.Error, match=r"'torch.model.weight' was saved as float32\[3,2\]"):
            ckpt.restore()
    assert model.weight.tolist() == before


def add_sample_states(ckpt):
    """The program that wrote tests/samples/checkpoint-python-1."""
    model = nn.Linear(2, 1, bias=False)
    optimizer = optim.Adam(model.parameters(), lr=0.5)
    scheduler = schedule.MultiStepLR(optimizer, [1, 9], gamma=0.5)
    others = {"bytes": bytearray(2), "array": array.array("i", [0]),
              "columns": np.zeros((2, 2), order="F"), "record": np.zeros(1, "i2,f4")}
    rows = np.zeros((3, 2), np.float32)
    ckpt.add_torch(model, optimizer, scheduler)
    for name, buffer in others.items():
        ckpt.add(name, buffer)
    ckpt.add("rows", rows, stride=8)
    return model, optimizer, scheduler, [*others.values(), rows]


def test_the_sample_of_format_1_restores(tmp_path):
    sample = Path(__file__).parents[3] / "tests/samples/checkpoint-python-1"
    with smesh.Checkpoint(shutil.copytree(sample, tmp_path / "ckpt")) as ckpt:
        model, optimizer, scheduler, buffers = add_sample_states(ckpt)
        assert ckpt.restore() == 1
    assert model.weight.tolist() == [[1.5, 2.5]]
    assert optimizer.state[model.weight]["exp_avg"].tolist() == [pytest.approx([0.1, 0.1])]
    assert (optimizer.param_groups[0]["lr"], scheduler.last_epoch) == (0.25, 1)
    assert torch.initial_seed() == 7
    assert [np.asarray(buffer).tolist() for buffer in buffers] == [
        [1, 0], [2], [[3, 3], [0, 0]], [(4, 4)], [[5, 5], [0, 0], [0, 0]]]


def test_an_extra_argument_may_be_none_and_otherwise_needs_a_state(tmp_path):
    model = torch.nn.Linear(1, 1)
    with smesh.Checkpoint(tmp_path) as ckpt:
        with pytest.raises(smesh.Error, match="cannot save a dict"):
            ckpt.add_torch(model, None, {"best": 1.0})
        ckpt.add_torch(model, None, None)
        ckpt.save(1)
    with smesh.Checkpoint(tmp_path) as ckpt:
        ckpt.add_torch(model)
        assert ckpt.restore() == 1


def test_what_cannot_be_saved_is_refused(tmp_path):
    model = nn.Linear(2, 2)
    optimizer = optim.SGD([{"params": model.parameters(), "where": tmp_path}], 0.1)
    with smesh.Checkpoint(tmp_path) as ckpt:
        with pytest.raises(smesh.Error, match="'s' is not a dense tensor"):
            ckpt.add("s", torch.eye(2).to_sparse())
        with pytest.raises(smesh.Error, match="what state LBFGS keeps"):
            ckpt.add_torch(model, optim.LBFGS(model.parameters()))
        outer = optim.SGD(model.parameters(), 0.1)
        outer.base = optim.Adam(model.parameters())
        with pytest.raises(smesh.Error, match="has an optimizer inside"):
            ckpt.add_torch(model, outer)
        ckpt.add_torch(model, optimizer)
        with pytest.raises(smesh.Error, match="PosixPath is not a plain value"):
            ckpt.save(1)


@pytest.mark.skipif(not torch.cuda.is_available(), reason="there is no GPU")
def test_a_gpu_tensor_goes_through_the_host(tmp_path):
    restored = torch.zeros(3, device="cuda")
    with smesh.Checkpoint(tmp_path) as ckpt:
        ckpt.add("t", torch.arange(3.0, device="cuda"))
        ckpt.save(1)
    with smesh.Checkpoint(tmp_path) as ckpt:
        ckpt.add("t", restored)
        ckpt.restore()
    assert restored.tolist() == [0, 1, 2]
