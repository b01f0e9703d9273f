"""Faults in the diagonal optimizers, for the law that sends them through `check`."""

from faults import Fault

# fmt: off
FAULTS = [
    Fault("check.diagonal", "decay of AdamW coupled", "optim/presets.py",
          "decoupled=True", "decoupled=False"),
    Fault("check.diagonal", "strided parameter not written back", "optim/tensors.py",
          "for t in self._buffered]", "for t in []]"),
    Fault("check.diagonal", "loaded arrays ignored", "optim/base.py",
          "target[...] = arrays[key]", "pass"),
    Fault("check.large", "sizes added up in too few bits", "optim/host.py",
          "kernels.SIZE]).tolist()", "kernels.SIZE] % 2**23).tolist()"),
]
# fmt: on
