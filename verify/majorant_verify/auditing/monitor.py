"""Records Λ_T and q_t of a torch optimizer while it trains."""

import inspect
from array import array
from functools import partial
from importlib import import_module
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from majorant_verify.auditing.history import History
from majorant_verify.rules import RULES, torch_state
from majorant_verify.rules.torch_state import Group, Reader, widened

if TYPE_CHECKING:
    from majorant_verify.auditing.results import Audit

# Results wait on the device, since fetching them makes the host wait for it.
_FETCH_EVERY = 256
_COLUMNS = ("rate", "least rate", "q", "energy", "rise", "trace")


class Monitor:
    """Attaches to an Adam, AdamW, RMSprop or Adagrad of torch, and only reads from it.

        monitor = Monitor(optimizer)
        ...  # train as before
        monitor.save("audit")

    It keeps H_{t−1}: one number for each parameter, in single precision at least.
    """

    def __init__(self, optimizer: Any) -> None:
        self._optimizer, self._read = optimizer, _reader_for(optimizer)
        if any(group.get("capturable") for group in optimizer.param_groups):
            raise ValueError("Monitor refuses capturable=True: it cannot see a graph's replays")
        self._heights: dict[Any, Any] = {}
        self._traces: dict[Any, Any] = {}
        self._old: dict[Any, Any] = {}
        self._waiting: list[Any] = []
        self._fetched = array("d")
        self._attach()

    @property
    def steps(self) -> int:
        return len(self._fetched) // len(_COLUMNS) + len(self._waiting)

    @property
    def history(self) -> History:
        """η_t, q_t, Λ_t and tr(H_t) at each step. Where tensors differ, η_t is the largest."""
        table = self._table()
        return History(table["rate"], table["q"], np.cumsum(table["rise"]), table["trace"])

    @property
    def variation(self) -> float:
        """Λ_T, counted from the first step that was seen."""
        return float(self._table()["rise"].sum())

    @property
    def energy(self) -> float:
        """Σ η_t² q_t, with each tensor at its own rate."""
        return float(self._table()["energy"].sum())

    def detach(self) -> None:
        """Stop recording, and free the copy of H. The history stays."""
        for handle in self._handles:
            handle.remove()
        self._handles.clear()
        self._heights, self._traces, self._old = {}, {}, {}

    def report(self) -> "Audit":
        """The growth of Λ_T and a refined schedule, with a readable `str`."""
        # The report needs most of the harness, which a training process should not have to load.
        live = import_module("majorant_verify.auditing.live")
        table = self._table()
        one_rate = np.array_equal(table["rate"], table["least rate"])
        decay = max(map(torch_state.decay_of, self._optimizer.param_groups))
        report: Audit = live.report(type(self._optimizer).__name__, self.history, one_rate, decay)
        return report

    def save(self, folder: str | PathLike[str]) -> Path:
        """Write the files of an audit, and return the path of the page."""
        return self.report().save(folder)

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_handles": bool(self._handles)}

    def __setstate__(self, state: dict[str, Any]) -> None:
        """torch copies an optimizer without its hooks, so a copied monitor adds them again."""
        vars(self).update(state | {"_handles": []})
        if state["_handles"]:
            self._attach()

    def _attach(self) -> None:
        self._handles: list[Any] = [
            self._optimizer.register_step_pre_hook(self._before_step),
            self._optimizer.register_step_post_hook(self._after_step),
        ]

    def _before_step(self, optimizer: Any, *_: Any) -> None:
        groups = filter(torch_state.needs_old_parameters, optimizer.param_groups)
        self._old = {p: p.detach().clone() for group in groups for p in group["params"]}

    def _after_step(self, optimizer: Any, *_: Any) -> None:
        torch, old, self._old = import_module("torch"), self._old, {}
        # GradScaler calls a fused optimizer even for a step that is to be skipped.
        if getattr(optimizer, "found_inf", False):
            return
        with torch.no_grad():
            rows = [
                torch.stack(self._terms(group, param, old.get(param)))
                for group in optimizer.param_groups
                for param in group["params"]
                if param.grad is not None and param.numel()
            ]
            if not rows:
                return
            device = rows[0].device
            rate, q, rise = torch.stack([row.to(device) for row in rows]).T
            trace = torch.stack([each.to(device) for each in self._traces.values()]).sum()
            totals = [rate.max(), rate.min(), q.sum(), rate.square() @ q, rise.max().relu(), trace]
            self._waiting.append(torch.stack(totals))
        if len(self._waiting) == _FETCH_EVERY:
            self._fetch()

    def _terms(self, group: Group, param: Any, old: Any) -> list[Any]:
        """One tensor's rate, its part of q_t, and the largest rise of its H."""
        gradient = partial(_gradient, group, param, old)
        H, direction, rate = self._read(group, self._optimizer.state[param], gradient)
        q = (direction / H).mul_(direction).sum().double()
        last = self._heights.get(param)
        rise = (H if last is None else H - last.to(H.device)).max().double()
        self._heights[param], self._traces[param] = H, H.sum().double()
        return [(q.new_zeros(()) + rate).reshape(()), q, rise]

    def _fetch(self) -> None:
        if self._waiting:
            device = self._waiting[-1].device
            rows = import_module("torch").cat([row.to(device) for row in self._waiting])
            self._fetched.extend(rows.tolist())
            self._waiting.clear()

    def _table(self) -> dict[str, Any]:
        self._fetch()
        return dict(
            zip(_COLUMNS, np.array(self._fetched).reshape(-1, len(_COLUMNS)).T, strict=True)
        )


def _gradient(group: Group, param: Any, old: Any) -> Any:
    gradient = widened(param.grad)
    if old is None:
        return gradient
    return (-gradient if group["maximize"] else gradient) + group["weight_decay"] * widened(old)


def _reader_for(optimizer: Any) -> Reader:
    readers = {r.classes["torch"]: r.read_torch for r in RULES.values() if r.read_torch}
    step = inspect.unwrap(getattr(type(optimizer), "step", _reader_for))
    for name, reader in readers.items():
        kind = getattr(import_module("torch.optim"), name)
        # A subclass with a step of its own may mean something else by the same state.
        if isinstance(optimizer, kind) and step is inspect.unwrap(kind.step):
            return reader
    raise TypeError(
        f"Monitor needs an instance of torch.optim's {', '.join(readers)} with torch's own step, "
        f"got {type(optimizer).__name__}; `majorant audit` takes any optimizer"
    )
