"""Times the GPU paths beside their peers, with device events after a warm-up. See gpu.sh.

FOLDER holds the report of the laws, and work whose laws did not pass there is not timed.
"""

import json
import sys
from collections.abc import Callable
from fnmatch import fnmatchcase
from pathlib import Path
from statistics import median
from time import perf_counter
from typing import NamedTuple

import cupy
import numpy as np
import torch

import majorant as mj
from majorant_verify.law import all_laws

ELEMENTS, SEQUENCES, ROWS = 2**28, 10_000, 5_000_000
# Adam reads θ, g, m and v, and writes θ, m and v.
ADAM_BYTES = 7 * 4


class Row(NamedTuple):
    work: str
    seconds: float
    peer: str
    peer_seconds: float
    target: float
    """The least `peer_seconds`/`seconds`."""


def timed(function: Callable[[], object], calls: int = 10, turns: int = 5) -> float:
    """Calls follow each other without waiting, so the slower of host and device sets the time."""
    function()
    samples = []
    for _ in range(turns):
        start, stop = cupy.cuda.Event(), cupy.cuda.Event()
        cupy.cuda.Device().synchronize()
        start.record()
        for _ in range(calls):
            function()
        stop.record()
        stop.synchronize()
        samples.append(cupy.cuda.get_elapsed_time(start, stop) / 1e3 / calls)
    return median(samples)


def our_adam(grads, **options):
    optimizer = mj.Adam([cupy.zeros_like(grad) for grad in grads], check_finite=False, **options)
    optimizer.step(grads)
    for param, grad in zip(optimizer.params, grads, strict=True):
        assert cupy.allclose(param, -1e-3 * grad / (abs(grad) + 1e-8), rtol=1e-4, atol=0)
    return lambda: optimizer.step(grads)


def fused_adam(grads):
    params = [torch.zeros(len(grad), device="cuda", requires_grad=True) for grad in grads]
    for param, grad in zip(params, grads, strict=True):
        param.grad = torch.from_dlpack(grad)
    return torch.optim.Adam(params, fused=True).step


def accounting_step(theta, g, m, v, t, totals):
    before = torch.where(t > 0, (v / (1 - 0.999**t)).sqrt() + 1e-8, 0)
    t += 1
    m.lerp_(g, 0.1)
    v.mul_(0.999).addcmul_(g, g, value=0.001)
    H, direction = (v / (1 - 0.999**t)).sqrt() + 1e-8, m / (1 - 0.9**t)
    scaled = direction / H
    theta.sub_(scaled, alpha=1e-3)
    totals += torch.stack([(H - before).max().clamp(min=0), 1e-6 * (direction * scaled).sum()])


def one_tensor():
    grad = cupy.random.default_rng(0).standard_normal(ELEMENTS, cupy.float32)
    work, target = f"Adam, {ELEMENTS:,} float32 elements", cupy.empty_like(grad)
    plain, tracked = timed(our_adam([grad])), timed(our_adam([grad], track=True))
    copy = timed(lambda: cupy.copyto(target, grad)) * ADAM_BYTES / 8
    yield Row(work, plain, "its bytes at the copy bandwidth", copy, 0.9)
    yield Row(work, plain, "torch fused", timed(fused_adam([grad])), 1.0)
    yield Row(f"{work}, tracked", tracked, "our plain step", plain, 1 / 1.1)
    g = torch.from_dlpack(grad)
    theta, m, v = (torch.zeros_like(g) for _ in range(3))
    state = (theta, g, m, v, g.new_zeros(()), g.new_zeros(2))
    for name, step in [("eager", accounting_step), ("compiled", torch.compile(accounting_step))]:
        seconds = timed(lambda step=step: step(*state))
        yield Row(f"{work}, tracked", tracked, f"torch {name}, same accounting", seconds, 2.0)


def many_tensors():
    random, sizes = cupy.random.default_rng(0), np.geomspace(1e2, 1e6, 200).astype(int).tolist()
    grads = [random.standard_normal(size, cupy.float32) for size in sizes]
    ours, theirs = timed(our_adam(grads), 50), timed(fused_adam(grads), 50)
    yield Row("Adam, 200 tensors of 1e2 to 1e6", ours, "torch fused", theirs, 2.0)


def envelope():
    factors = cupy.random.default_rng(0).standard_normal((SEQUENCES, 8, 16, 16))
    H = factors @ factors.swapaxes(2, 3)

    def with_torch(H):
        terms = [H[:, 0]]
        for t in range(1, H.shape[1]):
            values, vectors = torch.linalg.eigh(H[:, t] - terms[-1])
            terms.append(terms[-1] + (vectors * values.clamp(min=0)[:, None]) @ vectors.mT)
        return torch.stack(terms, 1)

    theirs = torch.from_dlpack(H)
    assert cupy.allclose(mj.envelope(H), cupy.from_dlpack(with_torch(theirs)))
    ours, loop = timed(lambda: mj.envelope(H), 1, 3), timed(lambda: with_torch(theirs), 1, 3)
    yield Row(f"envelope, {SEQUENCES:,} sequences of 16×16, T = 8", ours, "torch eigh", loop, 0.9)


def svm():
    random = cupy.random.default_rng(0)
    X = random.standard_normal((ROWS, 54))
    y = (X @ random.standard_normal(54) + 4 * random.standard_normal(ROWS) > 0).get()
    rows, on_host, on_device = X.get(), mj.svm.HingeSVC(), mj.svm.HingeSVC()
    on_host.fit(rows[:1000], y[:1000])
    start = perf_counter()
    on_host.fit(rows, y)
    host, device = perf_counter() - start, timed(lambda: on_device.fit(X, y), 1, 3)
    assert abs(on_device.objective_ / on_host.objective_ - 1) <= 2 * on_host.tol
    yield Row(f"hinge SVM, {ROWS:,} dense rows × 54", device, "our CPU path", host, 10.0)


# Each benchmark, and the laws that it needs.
BENCHMARKS = {
    one_tensor: ("step.reference", "check.*", "regret.identity"),
    many_tensors: ("step.reference", "check.*"),
    envelope: ("envelope.*",),
    svm: ("svm.*",),
}


def not_passed(report, patterns):
    verdicts = {law["id"]: law["verdict"] for law in report["laws"]}
    needed = [id for id in all_laws() if any(fnmatchcase(id, pattern) for pattern in patterns)]
    needed += [id for id in verdicts if id == "check.large" and "check.*" in patterns]
    return [id for id in needed if verdicts.get(id) not in ("holds", "skipped")]


def write(folder, rows, untimed):
    device = cupy.cuda.runtime.getDeviceProperties(0)["name"].decode()
    versions = {"cupy": cupy.__version__, "torch": torch.__version__}
    document = {"device": device, "versions": versions, "not_timed": untimed}
    document["rows"] = [row._asdict() for row in rows]
    (folder / "gpu.json").write_text(json.dumps(document, indent=2), "utf-8")
    lines = [f"{device}, CuPy {cupy.__version__}, torch {torch.__version__}.", ""]
    lines += ["| work | ms | peer | its ms | ratio | target |", "| --- " * 6 + "|"]
    for work, seconds, peer, theirs, target in rows:
        outcome = f"{target:.2f}× {'met' if theirs / seconds >= target else 'MISSED'}"
        cells = (work, f"{1e3 * seconds:.3g}", peer, f"{1e3 * theirs:.3g}")
        lines.append(f"| {' | '.join(cells)} | {theirs / seconds:.2f}× | {outcome} |")
    lines += [f"\nNot timed: {name}: {reason}" for name, reason in untimed.items()]
    (folder / "gpu.md").write_text("\n".join(lines) + "\n", "utf-8")


def main(folder):
    report, rows = json.loads((folder / "report.json").read_bytes()), []
    untimed = {benchmark.__name__: "the time ran out" for benchmark in BENCHMARKS}
    for benchmark, patterns in BENCHMARKS.items():
        try:
            if failed := not_passed(report, patterns):
                raise RuntimeError(f"these laws did not pass: {', '.join(failed)}")
            for row in benchmark():
                rows.append(row)
            del untimed[benchmark.__name__]
        except Exception as error:  # The other benchmarks are still worth having.
            untimed[benchmark.__name__] = f"{type(error).__name__}: {error}"
        cupy.get_default_memory_pool().free_all_blocks()
        torch.cuda.empty_cache()
        write(folder, rows, untimed)
    print((folder / "gpu.md").read_text("utf-8"))
    return bool(untimed) or any(row.peer_seconds < row.target * row.seconds for row in rows)


if __name__ == "__main__":
    sys.exit(main(Path(sys.argv[1])))
