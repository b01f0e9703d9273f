"""Every check by its id, in the order that they run."""

from majorant_verify.checking.checks import contracts, preconditioner, stepwise, timed

_COSTLY = ("sizes", "long", "memory", "large")
_ALL = stepwise.CHECKS + contracts.CHECKS + preconditioner.CHECKS + [timed.CHECK]

CHECKS = {check.id: check for check in sorted(_ALL, key=lambda check: check.id in _COSTLY)}
