"""`bench.json`, in pytest-benchmark's format. What is ours is under `majorant` and `extra_info`."""

import json
import math
import platform
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

import numpy as np

from majorant_verify import InputError
from majorant_verify.benching.results import BenchReport
from majorant_verify.benching.timer import Timing
from majorant_verify.benching.workloads import Workload

FORMAT = 1
_PYTEST_BENCHMARK = "5.3.1"
"""The release whose format this is."""


def text(report: BenchReport) -> str:
    entries = []
    for name, part in report.parts.items():
        copy = part.bandwidth
        extra: dict[str, Any] = {"bytes": copy.bytes, "bytes_per_second": copy.per_second}
        entries.append(_entry("copy", name, copy.timing, {"role": "copy"} | extra))
        for row in part.rows:
            extra = {
                "role": "subject" if row is part.subject else "peer",
                "bytes": row.bytes,
                "bytes_per_second": row.per_second,
                "share_of_copy": part.share(row),
                "peak_bytes": row.peak_bytes,
                "step_bytes": row.step_bytes,
                "starved": row.timing.starved,
            }
            entries.append(_entry(name, row.name, row.timing, extra))
    facts = ("ok", "complete", "subject", "spec", "dtype", "device", "seed", "hyper", "versions")
    ours = {name: getattr(report, name) for name in (*facts, "regressions", "errors", "remarks")}
    ours["checks"] = {n: [r.record() for r in check.results] for n, check in report.checks.items()}
    ours["shapes"] = {name: part.workload.shapes for name, part in report.parts.items()}
    machine = {name: getattr(platform, name)() for name in ("machine", "system", "python_version")}
    document = {
        "machine_info": machine | {"device": report.machine},
        "commit_info": {},
        "benchmarks": entries,
        "datetime": datetime.now(UTC).isoformat(),
        "version": _PYTEST_BENCHMARK,
        "majorant": {"format": FORMAT} | ours,
    }
    return json.dumps(document, indent=1) + "\n"


def baseline(file: Path, report: BenchReport, loads: list[Workload]) -> dict[str, Timing]:
    """The earlier subject's timings on these workloads. Caveats go into the report's remarks."""
    try:
        document = json.loads(file.read_bytes())
        ours, machine = document["majorant"], document["machine_info"]["device"]
        if ours["format"] != FORMAT:
            raise InputError(f"{file} has format {ours['format']!r}; this release reads {FORMAT}")
        for fact in ("spec", "dtype", "device"):
            if ours[fact] != (now := getattr(report, fact)):
                raise InputError(f"{file} was timed with the {fact} {ours[fact]}, and not {now}")
        timings = {
            tuple(map(tuple, ours["shapes"][entry["group"]])): _timing(entry["stats"]["data"])
            for entry in document["benchmarks"]
            if entry["extra_info"]["role"] == "subject"
        }
        found = {load.name: timings[load.shapes] for load in loads if load.shapes in timings}
        subject, hyper = ours["subject"], dict(ours["hyper"])
    except InputError:
        raise
    except OSError as error:
        raise InputError(f"cannot read {file}: {error.strerror}") from None
    except (ValueError, TypeError, KeyError, RecursionError) as error:
        problem = f"it has no {error}" if isinstance(error, KeyError) else error
        raise InputError(f"{file} is not a bench.json of `majorant bench`: {problem}") from None
    # A gate that compared nothing must not pass.
    if missing := [load.name for load in loads if load.name not in found]:
        raise InputError(f"{file} has no timing of the size {missing[0]}; see --size")
    if (subject, machine, hyper) != (report.subject, report.machine, report.hyper):
        other = "".join(f", {k}={v}" for k, v in hyper.items() if v != report.hyper.get(k))
        report.remarks.append(f"The baseline is {subject} on {machine}{other}.")
    return found


def _timing(data: list[float]) -> Timing:
    if not (data and all(0 < seconds < math.inf for seconds in data)):
        raise ValueError("its times are not positive numbers")
    return Timing(tuple(data))


def _entry(group: str, code: str, timing: Timing, extra: dict[str, Any]) -> dict[str, Any]:
    return {
        "group": group,
        "name": f"{group}[{code}]",
        "fullname": f"majorant bench::{group}[{code}]",
        "params": {"code": code},
        "param": code,
        "extra_info": extra,
        "options": {"timer": "perf_counter", "disable_gc": True, "warmup": True},
        "stats": _stats(timing),
    }


def _stats(timing: Timing) -> dict[str, Any]:
    data, (q1, q3) = np.array(timing.turns), timing.quartiles
    mean, stddev = data.mean(), data.std(ddof=1)
    fenced = data[(data >= q1 - 1.5 * (q3 - q1)) & (data <= q3 + 1.5 * (q3 - q1))]
    far, outside = int((abs(data - mean) > stddev).sum()), len(data) - len(fenced)
    return {
        "min": data.min(),
        "max": data.max(),
        "mean": mean,
        "stddev": stddev,
        "rounds": len(data),
        "median": timing.median,
        "iqr": q3 - q1,
        "q1": q1,
        "q3": q3,
        "iqr_outliers": outside,
        "stddev_outliers": far,
        "outliers": f"{far};{outside}",
        "ld15iqr": fenced.min(),
        "hd15iqr": fenced.max(),
        "ops": 1 / mean,
        "total": data.sum(),
        "data": timing.turns,
        "iterations": timing.calls,
    }
