"""Checks anyone's optimizer as a black box."""

from majorant_verify.checking.api import check, parametrize_with_checks

__all__ = ["check", "parametrize_with_checks"]
