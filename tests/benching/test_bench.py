"""`majorant bench`. No test here depends on how fast the machine is."""

import json
import os
import subprocess
import sys
from functools import partial
from pathlib import Path

import numpy as np
import optax
import pytest
import torch
from typer.testing import CliRunner

from gpu.test_gpu_simulated import PATH, STAND_IN, needs_simulator
from majorant_verify import InputError, bench
from majorant_verify.benching import api, measuring, timer
from majorant_verify.benching.codes import Peer
from majorant_verify.benching.results import Bandwidth, Part, Row
from majorant_verify.benching.timer import Job, Timing, in_turns
from majorant_verify.benching.workloads import workloads
from majorant_verify.checking import checker
from majorant_verify.checking.checks import timed
from majorant_verify.commands.app import app

quick = partial(bench, against=[], sizes=100, checks=(), turns=3, seed=0, out=False)


@pytest.fixture(autouse=True)
def _small_scale(monkeypatch):
    monkeypatch.setattr(timed, "_HUGE", 4096)
    monkeypatch.setattr(measuring, "_COPIED", (5000, 5000))
    monkeypatch.setattr(measuring, "in_turns", partial(in_turns, seconds=0))
    monkeypatch.setattr(checker, "SHRINK_SECONDS", 0.1)


class SGD:
    def __init__(self, params, lr, weight_decay=0.0):
        self.params, self.lr, self.weight_decay = params, lr, weight_decay

    def step(self, grads):
        for number, (param, grad) in enumerate(zip(self.params, grads, strict=True)):
            move = self.lr * (grad + self.weight_decay * param)
            self.spoil(number, move.reshape(-1), grad)
            param -= move

    def spoil(self, number, move, grad):
        pass


class SkipsOneInTheMiddle(SGD):
    def spoil(self, number, move, grad):
        move[41_234:41_235] = 0


class NaNInTheMiddle(SGD):
    def spoil(self, number, move, grad):
        move[41_234:41_235] = np.nan


class SkipsTheLast(SGD):
    def spoil(self, number, move, grad):
        move[100_002:] = 0


class SkipsTheHundredth(SGD):
    def spoil(self, number, move, grad):
        move *= number != 99


class WrongWithoutDecay(SGD):
    def spoil(self, number, move, grad):
        move[5000:] *= 1 if self.weight_decay else 1.01


class WrongWithDecay(SGD):
    def spoil(self, number, move, grad):
        move[5000:] *= 1.01 if self.weight_decay else 1


class ZeroesItsGradients(SGD):
    def spoil(self, number, move, grad):
        grad[...] = 0


def majorant(*arguments):
    return CliRunner().invoke(app, list(map(str, arguments)))


def command(*arguments, subject="test_bench:SGD"):
    usual = ("--spec", "sgd", "--against", "test_bench:SGD", "--turns", 3, "--size", 100)
    return majorant("bench", subject, *usual, *arguments)


@pytest.mark.parametrize(
    ("faulty", "size"),
    [
        (SkipsOneInTheMiddle, 100_003),
        (NaNInTheMiddle, "7,300x300"),
        (SkipsTheLast, 100_003),
        (SkipsTheHundredth, "many"),
        (WrongWithoutDecay, 6000),
        (WrongWithDecay, 6000),
    ],
)
def test_a_fault_at_the_timed_size_gets_a_counterexample_and_no_timing(faulty, size):
    assert quick(faulty, "sgd").ok
    assert quick(SGD, "sgd", sizes=size).ok
    report = quick(faulty, "sgd", sizes=[100, size])
    assert (report.ok, report.parts) == (False, {})
    assert [finding.check for finding in report.checks[report.subject].failures] == ["timed"]


def test_the_counterexample_replays_and_is_on_the_page(tmp_path):
    run = command("--size", 100_003, "--out", tmp_path, subject="test_bench:SkipsOneInTheMiddle")
    assert run.exit_code == 1
    assert "element 41234" in (tmp_path / "bench.html").read_text("utf-8")
    assert json.loads((tmp_path / "bench.json").read_bytes())["benchmarks"] == []
    [file] = (tmp_path / "counterexamples").glob("timed-*.json")
    assert majorant("replay", file).exit_code == 1
    assert majorant("replay", file, "--subject", "test_bench:SGD").exit_code == 0


def test_a_step_that_would_be_timed_on_zeros_is_refused():
    report = quick(ZeroesItsGradients, "sgd", checks=api.FIRST_CHECKS)
    assert [finding.check for finding in report.checks[report.subject].failures] == ["inputs"]


def test_a_wrong_peer_is_not_timed_either():
    report = quick(SGD, "sgd", against=SkipsTheHundredth, sizes="many")
    assert (report.refused, report.parts) == (["test_bench:SkipsTheHundredth"], {})


def test_radam_is_refused_as_adam(tmp_path):
    run = majorant("bench", "torch.optim:RAdam", "--spec", "adam", "--out", tmp_path)
    assert run.exit_code == 1
    assert "reference: violated" in run.output


def test_the_installed_peers_pass_and_are_timed():
    report = quick(torch.optim.Adam, "adam", against=None, sizes="9001,3x5")
    [part] = report.parts.values()
    assert [row.name for row in part.rows[1:]] == [
        "torch.optim:Adam(fused=True)",
        "torch.optim:Adam(foreach=True)",
        "optax:adam",
        "majorant:Adam(check_finite=False)",
    ]
    assert {row.bytes for row in part.rows} == {7 * 4 * 9016}
    assert part["optax:adam"].peak_bytes >= 2 * 4 * 9016


def test_a_check_that_is_beside_the_point_does_not_stop_the_timing():
    assert quick(optax.adam, "adam", checks="inputs").ok
    # This one is wrong on strided views.
    assert quick(torch.optim.Adam, "adam", options={"fused": True}, checks="inputs").ok


def test_a_peer_that_would_do_less_work_is_left_out():
    report = quick(SGD, "sgd", options={"weight_decay": 0.1}, against=None)
    assert report.remarks == ["Left out optax:sgd: it would have weight_decay=0."]
    assert len(report.parts["100"].rows) == 4


def test_a_spec_of_ones_own_may_have_other_hyperparameters():
    def rule(theta, g, state, lr, factor=3.0):
        return theta - lr * factor * g

    def scaled(params, lr, factor=2.0):
        return SGD(params, lr * factor)

    report = quick(scaled, rule, against=scaled)
    assert report.ok
    assert (report.hyper["factor"], report.parts["100"].subject.bytes) == (3.0, None)


def test_optax_is_checked_as_it_is_timed_and_may_be_eager():
    def branching(learning_rate):
        return optax.stateless(lambda g, _: [-learning_rate * x if x.any() else x for x in g])

    def wrong_when_compiled(learning_rate):
        traced = lambda x: "Tracer" in type(x).__name__  # noqa: E731
        return optax.stateless(lambda g, _: [-learning_rate * x * (1 + traced(x)) for x in g])

    assert quick(branching, "sgd").ok
    assert quick(wrong_when_compiled, "sgd").refused


def test_the_data_is_random_and_the_state_stays_normal(monkeypatch):
    seen = []

    class Watched(SGD):
        def step(self, grads):
            seen.append(abs(grads[0] + self.weight_decay * self.params[0]).max())
            assert len(np.unique(grads[0])) > 10
            super().step(grads)

    def long_turns(jobs, turns):
        for _ in range(3000):
            jobs[next(iter(jobs))].call()
        return in_turns(jobs, turns=turns, seconds=0)

    monkeypatch.setattr(measuring, "in_turns", long_turns)
    assert quick(Watched, "sgd", options={"lr": 0.5, "weight_decay": 1.0}).ok
    assert min(max(seen[start : start + 300]) for start in range(len(seen) - 300)) > 0.1


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux resets its peak")
def test_peak_memory_tells_state_from_temporary_arrays():
    class Hungry(SGD):
        def step(self, grads):
            self.state = getattr(self, "state", None) or bytearray(b"1") * 80_000_000
            np.ones(40_000_000, np.int8)
            super().step(grads)

    row = quick(Hungry, "sgd").parts["100"].subject
    assert row.peak_bytes == pytest.approx(120e6, rel=0.1)
    assert row.step_bytes == pytest.approx(40e6, rel=0.1)


def test_each_part_is_saved_before_the_next(tmp_path):
    class Interrupted(SGD):
        def step(self, grads):
            if json.loads((tmp_path / "bench.json").read_bytes())["benchmarks"]:
                raise KeyboardInterrupt
            super().step(grads)

    with pytest.raises(KeyboardInterrupt):
        quick(Interrupted, "sgd", sizes=[10, 20], out=tmp_path)
    saved = json.loads((tmp_path / "bench.json").read_bytes())["majorant"]
    assert (saved["ok"], saved["complete"], saved["shapes"]) == (False, False, {"10": [[10]]})


def test_pytest_benchmark_reads_the_file_and_agrees_with_its_statistics(tmp_path):
    stats = pytest.importorskip("pytest_benchmark.stats")
    name = "<script>$x$"
    quick(SGD, "sgd", against=Peer(SGD, name=name), turns=9, out=tmp_path)
    assert "<script>" not in (tmp_path / "bench.html").read_text("utf-8")
    for entry in json.loads((tmp_path / "bench.json").read_bytes())["benchmarks"]:
        theirs = stats.Stats()
        theirs.data = entry["stats"]["data"]
        assert set(theirs.fields) <= set(entry["stats"])
        for field in ("min", "max", "mean", "stddev", "median", "ops", "total", "rounds"):
            assert entry["stats"][field] == pytest.approx(getattr(theirs, field), rel=1e-9, abs=0)
    compare = [sys.executable, "-m", "pytest_benchmark", "compare", "bench.json"]
    shown = subprocess.run(compare, cwd=tmp_path, capture_output=True, text=True, check=True)
    assert f"100[{name}]" in shown.stdout


@pytest.mark.parametrize(("seconds", "status"), [(1e-9, 1), (10.0, 0)])
def test_a_regression_against_a_baseline_fails(seconds, status, tmp_path):
    quick(SGD, "sgd", out=tmp_path)
    document = json.loads((tmp_path / "bench.json").read_bytes())
    document["benchmarks"][1]["stats"]["data"] = [seconds] * 3
    (tmp_path / "old.json").write_text(json.dumps(document), "utf-16")
    assert command("--baseline", tmp_path / "old.json", "--out", tmp_path).exit_code == status


@pytest.mark.parametrize(
    ("earlier", "now", "regressed"),
    [
        ((1.0, 1.0, 1.0), (1.2, 1.2, 1.2), True),
        ((1.0, 1.0, 1.0), (1.05, 1.05, 1.05), False),
        ((0.5, 1.0, 1.5), (1.2, 1.2, 1.2), False),
        ((1.0, 1.0, 1.0), (0.5, 1.2, 1.3), False),
    ],
)
def test_a_regression_is_beyond_both_threshold_and_spread(earlier, now, regressed):
    [load], copy = workloads(1, "cpu"), Bandwidth(8, Timing((1.0,)))
    assert Part(load, [Row("", Timing(now), 1)], copy, Timing(earlier), 0.1).regressed == regressed


def test_a_baseline_is_never_overwritten_or_silently_unused(tmp_path):
    quick(SGD, "sgd", out=tmp_path)
    file = tmp_path / "bench.json"
    before = file.read_bytes()
    assert command("--baseline", file, "--out", tmp_path).exit_code == 2
    assert command(f"--baseline={file}", "--out", tmp_path).exit_code == 2
    for settings, message in [
        ({"out": tmp_path}, "would replace"),
        ({"sizes": [100, 7]}, "no timing of the size 7"),
        ({"dtype": "float64"}, r"^\S+ was timed with the dtype float32"),
    ]:
        with pytest.raises(InputError, match=message):
            quick(SGD, "sgd", baseline=file, **settings)
    assert file.read_bytes() == before


@pytest.mark.parametrize(
    "arguments",
    [
        ("--size", "1,000"),
        ("--size", "huge"),
        ("--size", "1e15"),
        ("--size", "1e9*5"),
        ("--device", "tpu"),
        ("--device", "cuda", "--library", "numpy"),
        ("--dtype", "int8"),
        ("--turns", "1"),
        ("--threshold", "nan"),
        ("--baseline", "absent.json"),
        ("--baseline", __file__),
        ("--against-set", "colour=1"),
    ],
)
def test_a_wrong_call_gets_one_line_and_leaves_no_earlier_verdict(arguments, tmp_path):
    (tmp_path / "bench.json").write_text('{"majorant": {"format": 1, "ok": true}}')
    run = command(*arguments, "--out", tmp_path)
    assert (run.exit_code, len(run.output.splitlines())) == (2, 1)
    assert not list(tmp_path.iterdir())


@pytest.mark.skipif(torch.cuda.is_available(), reason="there is a GPU")
@pytest.mark.parametrize("subject", ["torch.optim:SGD", "optax:sgd", "majorant:SGD"])
def test_nothing_falls_back_to_the_cpu(subject):
    with pytest.raises(InputError, match=r"GPU|cuda|cupy"):
        quick(subject, "sgd", device="cuda")


def test_sizes_describe_lists_of_tensors():
    [load] = workloads("2*3x4,1e2", "cpu")
    assert load.shapes == ((3, 4), (3, 4), (100,))
    assert workloads({"own": [(3, 4), (3, 4), 100]}, "cpu")[0].shapes == load.shapes


def test_the_timer_waits_for_queued_work_and_leaves_out_the_warm_up(monkeypatch):
    clock, queue, order = [0.0], [], []
    monkeypatch.setattr(timer, "perf_counter", lambda: clock[0])

    def launch(name, seconds):
        queue.append(seconds if name in order else 60.0)
        order.append(name)

    def wait():
        clock[0] += sum(queue)
        queue.clear()

    calls = {"a": partial(launch, "a", 1e-3), "b": Job(partial(launch, "b", 3e-3), wait)}
    timings = in_turns(calls, wait, turns=4)
    assert timings["a"].turns == pytest.approx([1e-3] * 4)
    assert timings["a"].speedup_over(timings["b"]) == pytest.approx(3)
    assert "".join(order).count("ab") >= 3


def test_a_code_that_waited_for_a_core_is_reported(monkeypatch):
    clock = [0.0]
    monkeypatch.setattr(timer, "perf_counter", lambda: clock[0])
    monkeypatch.setattr(timer, "_seconds_queued", lambda: clock[0] / 2)
    [timing] = in_turns({"a": lambda: clock.__setitem__(0, clock[0] + 1)}).values()
    rows = [Row("a", timing, 1), Row("b", Timing(timing.turns), 1)]
    part = Part(workloads(1, "cpu")[0], rows, Bandwidth(8, timing))
    assert "1 of 2 codes waited" in str(part)


@needs_simulator
def test_cupy_subjects_are_checked_on_the_device(tmp_path):
    scenario = [sys.executable, Path(STAND_IN, "bench_scenario.py")]
    environment = os.environ | {"PYTHONPATH": PATH}
    run = subprocess.run(scenario, cwd=tmp_path, env=environment, capture_output=True, text=True)
    assert run.returncode == 0, run.stderr
