"""`Rounded`: an array that carries its error bound, and speaks NumPy."""

from majorant_verify.number import functions, linalg
from majorant_verify.number.rounded import Rounded

__all__ = ["Rounded", "functions", "linalg"]
