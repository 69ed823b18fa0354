# SPDX-License-Identifier: MIT
"""Saving memory that the program no longer refers to is refused, and correct programs work."""
import array
import copy
import ctypes
import mmap
import pickle
import random

import numpy as np
import pytest

import smesh

try:
    import torch
    from torch import nn, optim
except ImportError:
    torch = None

needs_torch = pytest.mark.skipif(not torch, reason="there is no PyTorch")


@pytest.fixture
def ckpt(tmp_path):
    with smesh.Checkpoint(tmp_path) as opened:
        yield opened


def with_torch(*values):
    return pytest.param(*values, marks=needs_torch)


def assert_refused(ckpt, boundary, words):
    """Also the second time, while the first exception is alive."""
    caught = []
    for _ in range(2):
        with pytest.raises(smesh.Error, match=words) as exception:
            ckpt.save(boundary)
        caught.append(exception)


# How to make the program's object, and what of it to add.
OWNERS_AND_VIEWS = [
    (lambda: np.zeros(4), lambda w: w),
    (lambda: np.zeros(4).reshape(2, 2), lambda w: w),
    (lambda: np.zeros((2, 2)), lambda w: w.reshape(-1)),
    (lambda: np.zeros(4), lambda w: w[1:]),
    (lambda: np.zeros(4), memoryview),
    (lambda: pickle.loads(pickle.dumps(np.zeros(4096), protocol=4)), lambda w: w),
    (lambda: bytearray(8), lambda w: w),
    (lambda: bytearray(8), np.frombuffer),
    (lambda: memoryview(bytearray(8)), lambda w: w[2:]),
    (lambda: array.array("d", [0]), lambda w: w),
    (lambda: (ctypes.c_int * 2)(), lambda w: w),
    with_torch(lambda: torch.zeros(4), lambda w: w),
    with_torch(lambda: torch.zeros(4), lambda w: w[1:]),
    with_torch(lambda: torch.zeros(2, 3), lambda w: w.t()),
    with_torch(lambda: torch.zeros(4).view(2, 2), lambda w: w[0]),
    with_torch(lambda: torch.zeros(4), lambda w: w.numpy()),
    with_torch(lambda: nn.Linear(2, 2), lambda w: w.weight),
    with_torch(lambda: nn.Linear(2, 2), lambda w: w.weight.data),
    with_torch(lambda: nn.Linear(2, 2), lambda w: w.weight.view(-1)),
    with_torch(lambda: nn.Linear(2, 2), lambda w: w.state_dict()["bias"]),
    with_torch(lambda: nn.Linear(2, 2), lambda w: w.weight.detach().numpy()),
]


@pytest.mark.parametrize("make, view", OWNERS_AND_VIEWS)
def test_a_state_is_saved_until_the_program_replaces_its_owner(ckpt, make, view):
    w = make()
    ckpt.add("w", view(w))
    ckpt.restore()
    ckpt.save(1)
    ckpt.save(2)
    w = make()
    assert_refused(ckpt, 3, "state 'w' is stale")


@pytest.mark.parametrize("make, view", OWNERS_AND_VIEWS)
@pytest.mark.parametrize("call", [lambda ckpt: ckpt.save(1), lambda ckpt: ckpt.restore()])
def test_the_very_first_call_is_refused_too(ckpt, make, view, call):
    w = make()
    ckpt.add("w", view(w))
    w = make()
    with pytest.raises(smesh.Error, match="state 'w' is stale.*in place"):
        call(ckpt)


def test_other_states_and_checkpoints_do_not_keep_a_state_fresh(ckpt, tmp_path):
    u, v = np.zeros((2, 3))
    with smesh.Checkpoint(tmp_path / "second") as second:
        for each in ckpt, second:
            each.add("u", u)
            each.add("also u", u[:])
            each.add("v", v)
            each.save(1)
        v = v + 1
        assert_refused(ckpt, 2, "state 'v' is stale")


def test_a_copy_that_is_made_for_the_call_may_be_saved_once(ckpt):
    w = np.zeros(2)
    ckpt.add("w", w.astype(np.float32))
    ckpt.add("nothing", bytearray())
    ckpt.save(1)
    assert_refused(ckpt, 2, "state 'w' is stale.*is a copy")


def test_memory_of_a_library_or_a_mapping_is_never_refused(ckpt):
    memory = (ctypes.c_double * 4)()
    for index, foreign in enumerate([
            np.ctypeslib.as_array(ctypes.cast(memory, ctypes.POINTER(ctypes.c_double)), (2,)),
            (ctypes.c_double * 2).from_address(ctypes.addressof(memory) + 16),
            np.frombuffer(mmap.mmap(-1, 8))]):
        ckpt.add(str(index), foreign)
    del foreign
    ckpt.restore()
    ckpt.save(1)
    ckpt.save(2)


@needs_torch
def test_tensors_that_only_pytorch_or_numpy_holds_are_not_refused(ckpt, tmp_path):
    torch.jit.save(torch.jit.trace(nn.Linear(2, 2), torch.ones(2)), str(tmp_path / "model"))
    model = torch.jit.load(str(tmp_path / "model"))
    weight = torch.ones(2, requires_grad=True)
    weight.sum().backward()
    constant, counts = np.zeros(2), np.zeros(2)
    wrapped = torch.from_numpy(counts)
    ckpt.add("grad", weight.grad)
    ckpt.add("scripted", model.weight)
    ckpt.add("constant", torch.from_numpy(constant))
    ckpt.add("counts", wrapped)
    ckpt.restore()
    del wrapped
    counts += 1
    ckpt.save(1)
    ckpt.save(2)


@needs_torch
@pytest.mark.parametrize("make", [lambda: torch.ones(2), lambda: torch.from_numpy(np.ones(2))])
@pytest.mark.parametrize("finish", [lambda w: w, lambda w: w.detach().requires_grad_()])
def test_manual_descent_that_rebinds_its_weight_is_refused_at_once(ckpt, make, finish):
    w = make().requires_grad_()
    ckpt.add("w", w)
    ckpt.restore()
    loss = w.square().sum()
    w = finish(w - 0.1 * torch.autograd.grad(loss, w)[0])
    assert_refused(ckpt, 1, "state 'w' is stale")


@needs_torch
def test_a_tensor_from_numpy_that_was_changed_in_place_at_first_is_refused_too(ckpt):
    w = torch.from_numpy(np.ones(2))
    ckpt.add("w", w)
    ckpt.restore()
    w += 1
    ckpt.save(1)
    w = w + 1
    assert_refused(ckpt, 2, "state 'w' is stale")


@needs_torch
def test_a_weight_that_is_reachable_through_its_data_is_not_refused(ckpt):
    w = torch.ones(2, requires_grad=True)
    ckpt.add("w", w)
    w = w.data
    ckpt.restore()
    w += 1
    ckpt.save(1)


class Run:
    def __init__(self):
        self.model = nn.Sequential(nn.Linear(2, 2), nn.BatchNorm1d(2), nn.Linear(2, 2))
        self.model[2].bias = self.model[0].bias
        self.optimizer = optim.Adam(self.model.parameters())
        self.scheduler = optim.lr_scheduler.StepLR(self.optimizer, 1)

    def add_to(self, ckpt):
        ckpt.add_torch(self.model, self.optimizer, self.scheduler)
        return self

    def step(self):
        self.model(torch.randn(4, 2)).square().sum().backward()
        self.optimizer.step()
        self.scheduler.step()


def new_bias():
    return nn.Parameter(torch.ones(2))


@needs_torch
@pytest.mark.parametrize("change, words", [
    (lambda r: setattr(r, "model", copy.deepcopy(r.model)), "'torch' is stale.*the model"),
    (lambda r: setattr(r, "optimizer", optim.Adam(r.model.parameters())), "the optimizer that"),
    (lambda r: setattr(r, "scheduler", optim.lr_scheduler.StepLR(r.optimizer, 2)), "the scheduler"),
    (lambda r: setattr(r.model[1], "bias", new_bias()), "'torch.model.1.bias' has been replaced"),
    (lambda r: setattr(r.model[2], "bias", new_bias()), "'torch.model.2.bias' was tied to '0.b"),
    (lambda r: setattr(r.model[2], "extra", new_bias()), "'torch.model.2.extra' has come or gone"),
    (lambda r: r.optimizer.add_param_group({"params": new_bias()}), "has 6 parameters, and had 5"),
])
def test_a_part_of_training_that_was_replaced_is_refused_by_name(ckpt, change, words):
    run = Run().add_to(ckpt)
    run.step()
    ckpt.save(1)
    change(run)
    assert_refused(ckpt, 2, words)


@needs_torch
@pytest.mark.parametrize("make, words", [
    (lambda model: random.Random(), "the random generator"),
    (lambda model: np.random.default_rng(), "the random generator"),
    (lambda model: torch.Generator(), "the random generator"),
    (lambda model: optim.Adam(model.parameters()), "the optimizer"),
])
def test_an_extra_argument_that_was_replaced_is_refused(ckpt, make, words):
    model = nn.Linear(2, 2)
    other = make(model)
    ckpt.add_torch(model, None, other)
    ckpt.restore()
    ckpt.save(1)
    other = make(model)
    assert_refused(ckpt, 2, f"'torch' is stale.*{words}")


@needs_torch
def test_tensors_that_pytorch_replaces_are_saved_as_they_are_now(tmp_path):
    with smesh.Checkpoint(tmp_path) as ckpt:
        run = Run().add_to(ckpt)
        run.step()
        ckpt.save(1)
        run.optimizer.load_state_dict(copy.deepcopy(run.optimizer.state_dict()))
        run.optimizer.state[run.model[0].weight]["exp_avg"] = torch.full((2, 2), 3.0)
        run.model[0].weight.data = torch.full((2, 2), 4.0)
        run.model[1].running_mean = torch.full((2,), 5.0)
        ckpt.save(2)
    with smesh.Checkpoint(tmp_path) as ckpt:
        run = Run().add_to(ckpt)
        ckpt.restore()
    assert [run.optimizer.state[run.model[0].weight]["exp_avg"].mean(), run.model[0].weight.mean(),
            run.model[1].running_mean.mean()] == [3, 4, 5]


@needs_torch
def test_an_optimizers_tensor_that_was_added_alone_and_replaced_is_refused(ckpt):
    run = Run()
    run.step()
    ckpt.add("moment", run.optimizer.state[run.model[0].weight]["exp_avg"])
    ckpt.save(1)
    run.optimizer.load_state_dict(copy.deepcopy(run.optimizer.state_dict()))
    assert_refused(ckpt, 2, "state 'moment' is stale")


@needs_torch
def test_a_container_module_is_stale_only_if_its_children_are(ckpt):
    encoder, scale = nn.Linear(2, 2), new_bias()
    both = nn.ModuleDict({"encoder": encoder, "loose": nn.ParameterList([scale])})
    optimizer = optim.Adam(both.parameters())
    ckpt.add_torch(both, optimizer)
    del both
    ckpt.restore()
    (encoder(scale).sum()).backward()
    optimizer.step()
    ckpt.save(1)
    encoder = nn.Linear(2, 2)
    assert_refused(ckpt, 2, "the model that was added")


@needs_torch
@pytest.mark.parametrize("add_rest, words", [
    (lambda ckpt, head: None, r"parameter 2 of the optimizer of 'torch', of shape \[1, 2\]"),
    (lambda ckpt, head: ckpt.add("head", head.weight), None),
    (lambda ckpt, head: ckpt.add("head", head.weight.detach().numpy()), None),
    (lambda ckpt, head: ckpt.add_torch(head, name="head"), None),
    (lambda ckpt, head: head.requires_grad_(False), None),
])
def test_all_that_the_optimizer_trains_must_be_saved(ckpt, add_rest, words):
    body, head = nn.Linear(2, 2), nn.Linear(2, 1, bias=False)
    optimizer = optim.SGD([*body.parameters(), *head.parameters()], 0.1)
    ckpt.add_torch(body, optimizer)
    add_rest(ckpt, head)
    if words:
        assert_refused(ckpt, 1, words)
    else:
        ckpt.save(1)


@needs_torch
def test_all_random_generators_resume_their_sequence(tmp_path):
    def run(seed):
        model = nn.Linear(1, 1)
        random.seed(seed)
        np.random.seed(seed)
        numpy = [np.random.default_rng(seed), np.random.RandomState(seed),
                 np.random.Generator(np.random.Philox(seed))]
        python, pytorch = random.Random(seed), torch.Generator().manual_seed(seed)

        def draw():
            return [random.gauss(0, 1), python.gauss(0, 1), torch.rand(1, generator=pytorch),
                    *(source.standard_normal() for source in (np.random, *numpy))]

        with smesh.Checkpoint(tmp_path) as ckpt:
            ckpt.add_torch(model, None, python, pytorch, *numpy)
            if not ckpt.restore():
                draw()
                ckpt.save(1)
        return draw()

    assert run(1) == run(2)
