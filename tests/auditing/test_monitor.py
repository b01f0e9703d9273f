import copy
import json
import pickle
import subprocess
import sys
from functools import partial

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose
from torch.optim import Adagrad, Adam, AdamW, RMSprop

import majorant as mj
from majorant_verify import Monitor

SHAPES = [(3, 2), (4,), ()]


def tensors(dtype=torch.float64):
    return [torch.full(shape, 0.5, dtype=dtype, requires_grad=True) for shape in SHAPES]


def gradients(steps, seed=0):
    random = np.random.default_rng(seed)
    return [[np.array(random.standard_normal(shape)) for shape in SHAPES] for _ in range(steps)]


def step(optimizer, params, grads):
    for param, grad in zip(params, grads, strict=True):
        param.grad = None if grad is None else torch.tensor(grad).to(param.dtype)
    optimizer.step()


def monitored(make, steps=30, dtype=torch.float64):
    params = tensors(dtype)
    optimizer = make(params)
    monitor = Monitor(optimizer)
    for grads in gradients(steps):
        step(optimizer, params, grads)
    return monitor


@pytest.mark.parametrize("backend", [{}, {"foreach": True}])
@pytest.mark.parametrize("decay", [0.0, 0.3])
@pytest.mark.parametrize(
    ("theirs", "ours"),
    [(Adam, mj.Adam), (AdamW, mj.AdamW), (RMSprop, mj.RMSProp), (Adagrad, mj.AdaGrad)],
)
def test_it_agrees_with_the_librarys_own_record(theirs, ours, decay, backend):
    monitor = monitored(partial(theirs, lr=0.1, weight_decay=decay, **backend))
    own = ours([np.full(shape, 0.5) for shape in SHAPES], 0.1, weight_decay=decay, record=True)
    for grads in gradients(30):
        own.step(grads)
    assert_allclose([monitor.variation, monitor.energy], [own.variation, own.energy], rtol=1e-12)
    assert_allclose(monitor.history.q, own.run.q, rtol=1e-12)
    assert_allclose(monitor.history.trace[-1], own.trace, rtol=1e-12)


@pytest.mark.parametrize(
    "make",
    [
        partial(Adam, amsgrad=True, betas=(0.5, 0.8)),
        partial(Adam, fused=True, maximize=True, weight_decay=0.2),
        partial(Adam, lr=torch.tensor([0.25]), betas=(torch.tensor(0.5), torch.tensor(0.75))),
        partial(RMSprop, centered=True, alpha=0.8),
        partial(RMSprop, momentum=0.7, weight_decay=0.2),
        partial(RMSprop, maximize=True, weight_decay=0.2, foreach=True),
        partial(Adagrad, lr_decay=0.3, initial_accumulator_value=2.0),
        partial(Adagrad, fused=True, maximize=True, weight_decay=0.2),
    ],
)
def test_the_recorded_terms_explain_the_real_steps_under_a_scheduler(make):
    """With one element, tr(H_t) is H_t, and the squared step in its norm must be η²q."""
    param = torch.ones(1, dtype=torch.float64, requires_grad=True)
    optimizer = make([param])
    monitor = Monitor(optimizer)
    scheduler, path = torch.optim.lr_scheduler.ExponentialLR(optimizer, 0.5), [1.0]
    for gradient in [3.0, -0.1, 0.2, 2.0, -5.0]:
        step(optimizer, [param], [[gradient]])
        scheduler.step()
        path.append(param.item())
    rates, q, variation, H = monitor.history
    # torch works out the corrections of float32 betas in float32.
    rtol = 1e-6 if "lr" in make.keywords else 1e-9
    assert_allclose(H * np.diff(path) ** 2, rates**2 * q, rtol=rtol)
    assert_allclose(variation[-1], mj.positive_variation(H[:, None], diagonal=True))


@pytest.mark.parametrize("make", [AdamW, partial(RMSprop, weight_decay=0.1), Adagrad])
def test_training_is_bit_identical_and_draws_no_random_number(make):
    def trained(watch):
        torch.manual_seed(0)
        model = torch.nn.Sequential(
            torch.nn.Linear(4, 8), torch.nn.Dropout(), torch.nn.Linear(8, 1)
        )
        optimizer = make(model.parameters())
        monitor = watch(optimizer)

        def closure():
            optimizer.zero_grad()
            loss = model(torch.randn(5, 4)).square().mean()
            loss.backward()
            return loss

        losses = [optimizer.step(closure).item() for _ in range(10)]
        state = [*model.parameters(), *(p.grad for p in model.parameters()), torch.get_rng_state()]
        return monitor, [losses, *(tensor.detach().numpy().tobytes() for tensor in state)]

    (monitor, watched), (_, alone) = trained(Monitor), trained(lambda optimizer: None)
    assert watched == alone
    assert monitor.steps == 10


def test_missing_gradients_and_later_groups_share_one_maximum():
    a, b = (torch.zeros(1, dtype=torch.float64, requires_grad=True) for _ in range(2))
    optimizer = RMSprop([a], lr=1.0, alpha=0.0, eps=0.0)
    monitor = Monitor(optimizer)
    step(optimizer, [a], [[2.0]])
    optimizer.add_param_group({"params": [b], "lr": 0.5})
    for grads in [[3.0], [4.0]], [None, [1.0]], [None, None], [[5.0], [2.0]]:
        step(optimizer, [a, b], grads)
    assert monitor.history.variation.tolist() == [2, 6, 6, 8]
    assert monitor.history.trace.tolist() == [2, 7, 4, 7]
    assert monitor.energy == 2 + (3 + 4 / 4) + 1 / 4 + (5 + 2 / 4)


def test_sparse_and_complex_gradients_count_as_their_dense_real_forms():
    def history(form, shape, dtype):
        param = torch.zeros(shape, dtype=dtype, requires_grad=True)
        optimizer = Adagrad([param])
        monitor = Monitor(optimizer)
        for rows in [[1.0, 2], [0, 0]], [[0.0, 0], [3, 1]], [[2.0, 0], [0, 0]]:
            param.grad = form(torch.tensor(rows))
            with torch.sparse.check_sparse_tensor_invariants():
                optimizer.step()
        return np.array(monitor.history)

    dense = history(torch.clone, (2, 2), torch.float32)
    assert_allclose(history(torch.Tensor.to_sparse, (2, 2), torch.float32), dense)
    assert_allclose(history(torch.view_as_complex, (2,), torch.complex64), dense)


@pytest.mark.parametrize("fused", [False, True])
@pytest.mark.parametrize("kind", [Adam, Adagrad])
def test_a_grad_scaler_changes_nothing_and_its_skipped_steps_are_not_counted(kind, fused):
    def history(scaler, slopes):
        param = torch.ones(3, requires_grad=True)
        optimizer = kind([param], fused=fused)
        monitor = Monitor(optimizer)
        for slope in slopes:
            optimizer.zero_grad()
            scaler.scale(slope * param.sum()).backward()
            scaler.step(optimizer)
            scaler.update()
        return np.array(monitor.history)

    scaled = history(torch.amp.GradScaler("cpu"), [np.inf, 1.0, np.inf, 3.0])
    assert_allclose(scaled, history(torch.amp.GradScaler("cpu", enabled=False), [1.0, 3.0]))


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16])
def test_half_precision_is_summed_in_a_wider_one(dtype):
    param = torch.zeros(70_000, dtype=dtype, requires_grad=True)
    optimizer = Adagrad([param])
    monitor = Monitor(optimizer)
    step(optimizer, [param], [np.full(70_000, 2.0)])
    assert_allclose(np.ravel(monitor.history), [0.01, 140_000, 2, 140_000])


def test_attached_midway_it_starts_from_the_whole_of_h():
    params = tensors()
    optimizer = Adagrad(params, eps=0.0)
    step(optimizer, params, [np.full(shape, 3.0) for shape in SHAPES])
    monitor = Monitor(optimizer)
    step(optimizer, params, [np.full(shape, 4.0) for shape in SHAPES])
    monitor.detach()
    step(optimizer, params, gradients(1)[0])
    assert (monitor.steps, monitor.variation) == (1, 5)


@pytest.mark.parametrize("copied", [copy.deepcopy, lambda x: pickle.loads(pickle.dumps(x))])
def test_checkpoints_and_copies_carry_on(copied):
    params, rows = tensors(), gradients(300)
    optimizer = Adam(params)
    monitor = Monitor(optimizer)
    for grads in rows[:10]:
        step(optimizer, params, grads)
    optimizer.load_state_dict(copied(optimizer.state_dict()))
    step(*copied((optimizer, params)), rows[10])
    second, *others = copied((monitor, optimizer, params))
    for grads in rows[10:]:
        step(*others, grads)
    assert monitor.steps == 10
    assert np.array_equal(second.history, monitored(Adam, 300).history)


def test_what_it_cannot_read_is_refused():
    class Other(Adam):
        def step(self):
            super().step()

    for optimizer in torch.optim.SGD(tensors()), Other(tensors()), Adam:
        with pytest.raises(TypeError, match="Adagrad, RMSprop, Adam, AdamW"):
            Monitor(optimizer)
    with pytest.raises(ValueError, match="capturable"):
        Monitor(Adam(tensors(), capturable=True))


def test_its_report_claims_no_bound_and_no_interval(tmp_path):
    page = monitored(RMSprop, 100).save(tmp_path).read_text("utf-8")
    saved = json.loads((tmp_path / "audit.json").read_text("utf-8"))
    assert "assume convex" in page
    assert page.count("<img") == 4
    assert (saved["bounds"], saved["growth"]["exponent"]["margin"]) == ([], None)
    assert np.loadtxt(tmp_path / "schedule.txt").max() == pytest.approx(0.01)


def test_a_short_or_broken_run_gets_no_number():
    assert "and 0 were recorded" in str(monitored(Adam, 0).report())
    params = tensors()
    optimizer = Adam(params)
    monitor = Monitor(optimizer)
    for value in 1.0, np.nan:
        step(optimizer, params, [np.full(shape, value) for shape in SHAPES])
    assert monitor.report().answer == "No answer: its state was not finite at step 2."


def test_importing_it_loads_no_heavy_package():
    code = "import sys; from majorant_verify import Monitor; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert "majorant_verify.auditing.monitor" in loaded
    assert not {"torch", "hypothesis", "cvxpy", "numba", "matplotlib"} & set(loaded)
