"""`--minutes` and `--scheduler`."""

import gc
import hashlib
import json
import math
import os
import socket
import sys
import time
import tracemalloc
import weakref
from concurrent.futures import Future
from functools import partial
from types import SimpleNamespace

import pytest
from distributed import Client, LocalCluster
from hypothesis import strategies as st

from command import junit, majorant, results
from majorant_verify import InputError, casefile
from majorant_verify.law import Comparison, Law, Search, all_laws
from majorant_verify.results import Counterexample, Failure, Outcome, Verdict
from majorant_verify.tally import Batch, Tally
from majorant_verify.verifying import runner, search
from majorant_verify.verifying.judge import judge
from majorant_verify.verifying.search import PROFILES, Profile, search_law
from majorant_verify.workers import cluster
from majorant_verify.workers.worker import Lost

connected = partial(cluster.connected, timeout=300, log=bytearray())

HOLDS = Outcome("holds", nontrivial=True)
FALSE_CLAIM = "false.trace-without-monotone"


def at_most(bound, id="made.up"):
    def sides(arithmetic, x):
        yield Comparison("x ≤ bound", arithmetic.given(x), "≤", arithmetic.given(bound))

    return Law(id, "", sides, (Search(st.fixed_dictionaries({"x": st.integers(1, 10**6)})),))


def batch_of(cases, **fields):
    outcomes = {hashlib.sha256(str(case).encode()).digest(): HOLDS for case in cases}
    return Batch(outcomes, covering=True, **fields)


class Simulation:
    """Two workers, and the clock. A case of a law takes the seconds that `costs` give."""

    def __init__(self, monkeypatch, costs, deaths=(), failing=()):
        self.now, self.running = 0.0, {}
        self.costs, self.deaths, self.failing = costs, list(deaths), failing
        monkeypatch.setattr(runner, "time", SimpleNamespace(time=lambda: self.now))
        monkeypatch.setattr(runner, "wait", self.wait)

    def run(self, profile, until):
        plan = runner.Plan(PROFILES[profile], 0, None, "numpy", until)
        laws = [at_most(0, id) for id in self.costs]
        updates = list(runner.run(laws, plan, self, lambda *_: None))
        assert sorted(u.result.id for u in updates if u.final) == sorted(self.costs)
        return {update.result.id: update.result for update in updates}

    def capacity(self):
        return 2

    def progress(self, future):
        return 0

    def collect(self, future):
        return future.result()

    def submit(self, unit):
        cost, future, name = self.costs[unit.law_id], Future(), (unit.law_id, unit.seed)
        cases = math.ceil(min(unit.profile.cases, max(0, unit.until - self.now) / cost))
        batch = batch_of([(name, i) for i in range(cases)], seconds=cases * cost)
        batch.covering = cases == unit.profile.cases
        batch.found = Counterexample({}, Failure("", "library")) if name in self.failing else None
        self.running[future] = self.now + batch.seconds, None if name in self.deaths else batch
        if name in self.deaths:
            self.deaths.remove(name)
        return future

    def wait(self, futures, timeout, when):
        self.now += timeout
        for future in futures:
            end, batch = self.running[future]
            if end <= self.now:
                future.set_result(batch)


def test_time_is_shared_evenly_and_used_up(monkeypatch):
    simulation = Simulation(monkeypatch, {"fast": 0.01, "middling": 0.03, "slow": 0.1})
    found = simulation.run("deep", 600).values()
    assert 600 <= simulation.now < 601
    assert [result.seconds for result in found] == pytest.approx([400] * 3, rel=0.15)
    assert {result.verdict for result in found} == {Verdict.HOLDS}


def test_too_little_time_decides_nothing(monkeypatch):
    found = Simulation(monkeypatch, {"a": 0.01, "b": 1, "c": 1, "d": 1}).run("deep", 10)
    assert {result.verdict for result in found.values()} == {Verdict.UNDECIDED}
    assert found["a"].reason == "only 150 distinct cases of the 1000 wanted"
    assert found["d"].reason == "time was up in its first batch, after 0 cases"


def test_a_lost_unit_is_done_again_with_its_counterexample(monkeypatch):
    deaths = [("unlucky", "0/1"), ("fatal", "0/0"), ("fatal", "0/0")]
    costs = {"unlucky": 0.01, "fatal": 0.01, "other": 0.01}
    found = Simulation(monkeypatch, costs, deaths, failing=deaths[:1]).run("quick", 30)
    assert [found[id].verdict for id in costs] == ["violated", "undecided", "holds"]
    assert found["fatal"].reason == "its process died"


def test_a_case_that_hangs_does_not_hang_a_campaign(monkeypatch):
    simulation = Simulation(monkeypatch, {"hanging": 1e9, "other": 0.01})
    found = simulation.run("quick", 30)
    assert simulation.now < 31 + runner.GRACE_SECONDS
    assert (found["hanging"].verdict, found["other"].verdict) == ("undecided", "holds")


def test_a_case_counts_once_and_takes_no_memory():
    tally = Tally.of(at_most(0), 1)
    tracemalloc.start()
    for start in range(0, 10_000, 500):
        tally.add(batch_of(range(start, start + 1000)))
    kept = tracemalloc.get_traced_memory()[0]
    tracemalloc.stop()
    assert (tally.result().cases, tally.result().nontrivial) == (10_500, 10_500)
    assert kept < 10_500 * 8


def test_a_worker_does_not_keep_the_cases_of_a_batch():
    batch = search_law(at_most(10**6), Profile(5, 5), "0", None)
    outcome = weakref.ref(next(iter(batch.outcomes.values())))
    del batch
    gc.collect()
    assert outcome() is None


@pytest.mark.parametrize("causes", [("statement", "library"), ("library", "statement")])
def test_wrong_code_does_not_hide_behind_a_refutation(causes):
    tally = Tally.of(at_most(0, "false.claim"), 1)
    for cause in causes:
        tally.add(batch_of([cause], found=Counterexample({}, Failure("", cause))))
    assert tally.result().verdict is Verdict.VIOLATED


@pytest.mark.parametrize("id", ["made.up", "false.claim"])
def test_a_failure_found_as_time_runs_out_is_kept(id, monkeypatch):
    clock = SimpleNamespace(time=lambda: 0, perf_counter=time.perf_counter)
    monkeypatch.setattr(search, "time", clock)

    def while_time_flies(law, case):
        clock.time = lambda: 1000
        return judge(law, case)

    monkeypatch.setattr(search, "judge", while_time_flies)
    batch = search_law(at_most(0, id), Profile(100, 100), "0", None, 1)
    assert (len(batch.outcomes), batch.covering, batch.found.failure.right) == (1, False, 0)


def test_a_missing_dask_is_named(monkeypatch):
    monkeypatch.setitem(sys.modules, "distributed", None)
    with pytest.raises(InputError, match="pip install distributed"), connected("any"):
        pass


def test_a_malformed_address_is_named():
    with pytest.raises(InputError, match="missing port"), connected("127.0.0.1"):
        pass


def test_a_scheduler_that_is_not_there_is_named(monkeypatch):
    monkeypatch.setattr(cluster, "CONNECT_SECONDS", 0.2)
    with socket.socket() as silent:
        silent.bind(("127.0.0.1", 0))
        address = f"tcp://127.0.0.1:{silent.getsockname()[1]}"
        with (
            pytest.raises(InputError, match=f"cannot reach .* {address}"),
            connected(address),
        ):
            pass


@pytest.fixture
def local(tmp_path):
    """A real cluster on the loopback interface, as yet without workers."""
    settings = {
        "host": "127.0.0.1",
        "dashboard_address": "127.0.0.1:0",
        "local_directory": tmp_path,
    }
    with LocalCluster(n_workers=0, threads_per_worker=1, **settings) as started:
        yield started


def test_a_cluster_without_workers_is_named(local, monkeypatch):
    monkeypatch.setattr(cluster, "WAIT_FOR_WORKERS_SECONDS", 0.2)
    with pytest.raises(InputError, match="no workers"), connected(local.scheduler_address):
        pass


def test_a_worker_is_killed_midway_and_nothing_is_lost(local, tmp_path, monkeypatch):
    local.scale(1)  # Its nanny starts another.
    options = ["--law", FALSE_CLAIM, "--law", "svm.loss", "--profile", "quick", "--seed", "0"]

    def die_on_finding_the_counterexample():
        from majorant_verify.workers import cluster

        def die_once(job, *rest, work_on=cluster.work_on):
            answer = work_on(job, *rest)
            if job.law_id == FALSE_CLAIM and not (tmp_path / "killed").exists():
                (tmp_path / "killed").touch()
                os.kill(os.getpid(), 9)
            return answer

        cluster.work_on = die_once

    with Client(local) as client:
        client.wait_for_workers(1)
        client.run(die_on_finding_the_counterexample)
    run = majorant(
        "verify", *options, "--out", tmp_path, "--scheduler", local.scheduler_address, cwd=tmp_path
    )
    assert (run.returncode, run.stderr, (tmp_path / "killed").exists()) == (0, "", True)
    assert junit(tmp_path) == {"svm.loss": "passed", FALSE_CLAIM: "passed"}
    _, case = casefile.load(tmp_path / results(tmp_path)[FALSE_CLAIM]["counterexample"])
    assert judge(all_laws()[FALSE_CLAIM], case).status == "fails"

    with connected(local.scheduler_address) as workers, pytest.raises(Lost, match="Exit"):
        workers.collect(workers.submit(partial(os.execlp, "false")))

    monkeypatch.setattr(cluster, "source_digest", lambda: "of an edited tree")
    plan = runner.Plan(PROFILES["quick"], 0, None, "numpy")
    with (
        connected(local.scheduler_address) as workers,
        pytest.raises(InputError, match="has another source of majorant"),
    ):
        next(runner.run([all_laws()["svm.loss"]], plan, workers, lambda *_: None))


def test_a_campaign_on_local_processes_that_is_too_short_does_not_pass(tmp_path):
    options = ("--profile", "deep", "--minutes", "0.001", "--law", "svm.loss", "--out", tmp_path)
    run = majorant("verify", *options, cwd=tmp_path)
    report = json.loads((tmp_path / "report.json").read_bytes())
    assert (run.returncode, report["complete"], report["minutes"]) == (1, True, 0.001)
    assert ("time was up" in run.stdout, junit(tmp_path)) == (True, {"svm.loss": "failure"})
