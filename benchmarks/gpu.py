"""Times the GPU paths beside their peers, the most wanted first. See gpu.sh.

Each part checks its own results before it times them, and the files are saved after each row.
"""

import argparse
import gc
import json
import sys
import traceback
from importlib.util import find_spec
from pathlib import Path
from typing import NamedTuple

import cupy
import numpy as np

import majorant as mj
from majorant_verify import bench, check
from majorant_verify.benching.codes import Peer
from majorant_verify.benching.timer import Timing, duration, in_turns
from majorant_verify.checking.setting import LARGE

if torch := find_spec("torch") and __import__("torch"):
    torch = torch if torch.cuda.is_available() else None

ELEMENTS, SEQUENCES, ROWS = 2**28, 10_000, 5_000_000
wait = cupy.cuda.runtime.deviceSynchronize


class Row(NamedTuple):
    work: str
    ours: Timing
    peer: str
    theirs: Timing
    target: float | None = None
    """The least speed, as the peer's time over ours."""

    @property
    def speed(self):
        return self.ours.speedup_over(self.theirs)

    @property
    def missed(self):
        return bool(self.target and self.speed < self.target)

    def cells(self):
        ours, theirs = (f"{duration(t.median)} ±{t.spread:.0%}" for t in (self.ours, self.theirs))
        target = f"{self.target:.2f}× {'MISSED' if self.missed else 'met'}" if self.target else ""
        return self.work, ours, self.peer, theirs, f"{self.speed:.2f}×", target


def require(condition, message):
    if not condition:
        raise RuntimeError(message)


def require_torch():
    require(torch, "its peer needs torch with a GPU")


def normal(*shape, dtype=np.float64):
    return np.random.default_rng(0).standard_normal(shape, dtype)


def adam(folder, shrink):
    sizes = {"large": [ELEMENTS], "many": np.geomspace(1e2, 1e6, 200), "small": [1000]}
    sizes = {name: [max(int(n) // shrink, 1) for n in sizes[name]] for name in sizes}
    peers = [
        Peer("majorant:Adam", {"check_finite": False}, name="unchecked"),
        Peer("majorant:Adam", {"check_finite": False, "track": True}, name="tracked"),
    ]
    if torch:
        peers.append(Peer("torch.optim:Adam", {"fused": True}, name="torch fused"))
    report = bench(
        "majorant:Adam", "adam", device="cuda", against=peers, sizes=sizes, out=folder / "adam"
    )
    require(report.ok, str(report))
    for name, part in report.parts.items():
        work, plain, large = f"Adam, {part.workload}", part["unchecked"], name == "large"
        if large:
            scale = plain.bytes / part.bandwidth.bytes
            copy = Timing(tuple(scale * turn for turn in part.bandwidth.timing.turns))
            yield Row(f"{work}, unchecked", plain.timing, "a copy of its bytes", copy, 0.9)
        if torch:
            fused, target = part["torch fused"].timing, {"large": 1.0, "many": 2.0}.get(name)
            yield Row(f"{work}, unchecked", plain.timing, "torch fused", fused, target)
            yield Row(f"{work}, default", part.subject.timing, "torch fused", fused)
        target = 1 / 1.1 if large else None
        yield Row(f"{work}, tracked", part["tracked"].timing, "untracked", plain.timing, target)
    require_torch()


def accounting_step(theta, g, m, v, t, totals):
    before = torch.where(t > 0, (v / (1 - 0.999**t)).sqrt() + 1e-8, 0)
    t += 1
    m.lerp_(g, 0.1)
    v.mul_(0.999).addcmul_(g, g, value=0.001)
    H, direction = (v / (1 - 0.999**t)).sqrt() + 1e-8, m / (1 - 0.9**t)
    scaled = direction / H
    theta.sub_(scaled, alpha=1e-3)
    totals += torch.stack([(H - before).max().clamp(min=0), 1e-6 * (direction * scaled).sum()])


def accounting(_folder, shrink):
    require_torch()
    g = torch.randn(ELEMENTS // shrink, device="cuda")
    grad = cupy.from_dlpack(g)
    ours = mj.Adam(cupy.zeros_like(grad), check_finite=False, track=True)
    ours.step(grad)
    calls = {"ours": lambda: ours.step(grad)}
    for name, step in [("eager", accounting_step), ("compiled", torch.compile(accounting_step))]:
        theta, m, v = (torch.zeros_like(g) for _ in range(3))
        state = (theta, g, m, v, g.new_zeros(()), g.new_zeros(2))
        step(*state)
        agree = np.allclose(state[-1].tolist(), [ours.variation, ours.energy], rtol=1e-3)
        require(agree, f"torch {name} finds another Λ_T or energy")
        calls[name] = lambda step=step, state=state: step(*state)
    timings = in_turns(calls, wait)
    for name in ("eager", "compiled"):
        work, peer = f"Adam, {len(g):,} elements, tracked", f"torch {name}, same accounting"
        yield Row(work, timings["ours"], peer, timings[name], 2.0)


def envelope_by_torch(H):
    terms = [H[:, 0]]
    for t in range(1, H.shape[1]):
        values, vectors = torch.linalg.eigh(H[:, t] - terms[-1])
        terms.append(terms[-1] + (vectors * values.clamp(min=0)[:, None]) @ vectors.mT)
    return torch.stack(terms, 1)


def envelope(_folder, shrink):
    for count, order, target in [(SEQUENCES, 16, 0.9), (1, 512, None)]:
        count, order = max(count // shrink, 1), max(order // shrink, 16)
        factors = normal(count, 8, order, order)
        on_host = factors @ factors.swapaxes(2, 3)
        H, expected = cupy.asarray(on_host), mj.envelope(on_host)
        require(np.allclose(mj.envelope(H).get(), expected), "the envelope is not the CPU's")
        calls = {"ours": lambda H=H: mj.envelope(H), "our CPU": lambda H=on_host: mj.envelope(H)}
        if torch:
            calls["torch eigh"] = lambda H=H: envelope_by_torch(torch.from_dlpack(H))
        timings = in_turns(calls, wait, turns=5, seconds=0)
        work, ours = f"envelope, {count:,} × 8 matrices of order {order}", timings.pop("ours")
        for peer, theirs in timings.items():
            yield Row(work, ours, peer, theirs, target if peer == "torch eigh" else None)


def svm(_folder, shrink):
    sets = [(mj.svm.HingeSVC, ROWS, 10.0), (mj.svm.HingeSVC, 5000, None)]
    for estimator, count, target in [*sets, (mj.svm.TruncatedSVC, ROWS // 10, None)]:
        rows = normal(count := max(count // shrink, 200), 54)
        y = rows @ normal(54) + 4 * np.random.default_rng(1).standard_normal(count) > 0
        X, on_host, on_device = cupy.asarray(rows), estimator(), estimator()
        calls = {
            "ours": lambda model=on_device, X=X, y=y: model.fit(X, y),
            "host": lambda model=on_host, X=rows, y=y: model.fit(X, y),
        }
        timings = in_turns(calls, wait, turns=3, seconds=0)
        # Rough stages may lead to another local minimum.
        allowed = 2 * on_host.tol if estimator is mj.svm.HingeSVC else 0.01
        agree = abs(on_device.objective_ / on_host.objective_ - 1) <= allowed
        require(agree, f"{estimator.__name__} ends at another objective than on the CPU")
        work = f"{estimator.__name__}, {count:,} dense rows × 54"
        yield Row(work, timings["ours"], "our CPU", timings["host"], target)


def past_32_bits(folder, shrink):
    settings = {"library": "cupy", "options": {"track": True}, "out": folder / "large"}
    settings["timeout"] = None  # A worker could not use the memory that CuPy keeps here.
    report = check("majorant:Adam", "adam", large=LARGE // shrink, checks="large", **settings)
    require(report.ok, str(report))
    return ()


def save(folder, rows, outcomes, shrink):
    device = cupy.cuda.runtime.getDeviceProperties(cupy.cuda.runtime.getDevice())["name"].decode()
    versions = {m.__name__: m.__version__ for m in (cupy, np, torch) if m}
    document = {"device": device, "versions": versions, "shrink": shrink, "parts": outcomes}
    document["rows"] = [
        r._asdict() | {"ours": r.ours.turns, "theirs": r.theirs.turns} for r in rows
    ]
    (folder / "gpu.json").write_text(json.dumps(document, indent=2), "utf-8")
    lines = [", ".join([device, *map(" ".join, versions.items())]) + ".", ""]
    lines += ["| work | time | peer | its time | speed | target |", "| --- " * 6 + "|"]
    lines += [f"| {' | '.join(row.cells())} |" for row in rows]
    lines += ["", *(f"- {name}: {outcome}" for name, outcome in outcomes.items())]
    (folder / "gpu.md").write_text("\n".join(lines) + "\n", "utf-8")


PARTS = {part.__name__: part for part in (adam, envelope, svm, past_32_bits, accounting)}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--shrink", type=int, default=1, help="divide the sizes, for a rehearsal")
    parser.add_argument("--only", choices=PARTS, action="append")
    arguments = parser.parse_args()
    folder, shrink, rows = arguments.folder, arguments.shrink, []
    folder.mkdir(parents=True, exist_ok=True)
    outcomes = dict.fromkeys(arguments.only or PARTS, "not finished")
    save(folder, rows, outcomes, shrink)
    for name in outcomes:
        try:
            for row in PARTS[name](folder, shrink):
                rows.append(row)
                save(folder, rows, outcomes, shrink)
                print(" | ".join(row.cells()))
            outcomes[name] = "passed"
        except Exception as error:  # The other parts are still worth having.
            traceback.print_exc()
            outcomes[name] = f"{type(error).__name__}: {error}"
        save(folder, rows, outcomes, shrink)
        gc.collect()
        cupy.get_default_memory_pool().free_all_blocks()
        if torch:
            torch.cuda.empty_cache()
    return set(outcomes.values()) != {"passed"} or any(row.missed for row in rows)


if __name__ == "__main__":
    sys.exit(main())
