"""The MM-SVM with one feature, in rational arithmetic."""

from collections.abc import Iterator
from dataclasses import dataclass
from fractions import Fraction
from typing import NamedTuple, Self

from majorant_verify.tolerance import Array


class Line(NamedTuple):
    w: Fraction
    b: Fraction


class Row(NamedTuple):
    x: Fraction
    y: int
    cost: Fraction

    def margin(self, z: Line) -> Fraction:
        return self.y * (z.w * self.x + z.b)

    def hinge(self, z: Line) -> Fraction:
        return max(1 - self.margin(z), Fraction(0))


@dataclass(frozen=True)
class ExactSvm:
    rows: tuple[Row, ...]
    delta: Fraction

    @classmethod
    def of(cls, x: Array, y: Array, costs: Array, delta: float) -> Self:
        rows = zip(map(Fraction, x), map(int, y), map(Fraction, costs), strict=True)
        return cls(tuple(Row(*row) for row in rows), Fraction(delta))

    def objective(self, z: Line) -> Fraction:
        return z.w**2 / 2 + sum(r.cost * min(r.hinge(z), 1 - self.delta) for r in self.rows)

    def outliers(self, z: Line) -> list[bool]:
        return [row.cost > 0 and row.margin(z) < self.delta for row in self.rows]

    def stages(self) -> Iterator[tuple[list[bool], Line]]:
        """Each stage's outliers and minimiser, from the plain SVM until the outliers repeat."""
        outliers, z = [False] * len(self.rows), Line(Fraction(0), Fraction(0))
        while True:
            z = self.minimiser(outliers, z.b)
            yield outliers, z
            if self.outliers(z) == outliers:
                return
            outliers = self.outliers(z)

    def minimiser(self, outliers: list[bool], previous: Fraction) -> Line:
        """The plain SVM on the other rows, with the best b that is nearest to `previous`."""
        kept = [row for row, dropped in zip(self.rows, outliers, strict=True) if not dropped]

        def value(z: Line) -> Fraction:
            return z.w**2 / 2 + sum(row.cost * row.hinge(z) for row in kept)

        # Some best b puts a row on its margin, so a minimiser lies on one of these lines.
        corners = [_least_on(kept, x, y) for x, y in sorted({row[:2] for row in kept})]
        w = min([Line(Fraction(0), previous), *corners], key=value).w
        choices = [Line(w, b) for b in (previous, *(row.y - w * row.x for row in kept))]
        return min(choices, key=lambda z: (value(z), abs(z.b - previous)))

    def downhill(self, z: Line) -> Line:
        """A point such that F falls all the way to it from z, or z if that is a local minimum.

        F's slope is linear in the direction between the rows' kinks, so only the directions along
        a kink, and the axes, need be tried.
        """
        ways = [Line(Fraction(1), -x) for x in sorted({Fraction(0), *(r.x for r in self.rows)})]
        for way in [*ways, Line(Fraction(0), Fraction(1))]:
            # Within this step no margin reaches another kink, so F is one quadratic.
            pairs = [(row, kink) for row in self.rows for kink in (self.delta, Fraction(1))]
            times = [(k - r.margin(z)) / r.margin(way) for r, k in pairs if r.margin(way)]
            longest = min([abs(time) for time in times if time], default=Fraction(1))
            for step in (longest, -longest):
                change = self.objective(Line(z.w + step * way.w, z.b + step * way.b))
                curvature = (step * way.w) ** 2
                slope = change - self.objective(z) - curvature / 2
                if slope < 0:
                    best = step * -slope / curvature if curvature > -slope else step
                    return Line(z.w + best * way.w, z.b + best * way.b)
        return z


def _least_on(kept: list[Row], x: Fraction, y: int) -> Line:
    """Along w·x + b = y the slope of the objective is w less the pull of the rows that are short.

    Each kink that w passes lowers the pull by its row's cost times its distance from x.
    """
    others = [(row, row.y * (row.x - x)) for row in kept if row.x != x]
    w = pull = sum((row.cost * speed for row, speed in others if speed > 0), Fraction(0))
    for kink, fall in sorted(((r.y - y) / (r.x - x), r.cost * abs(speed)) for r, speed in others):
        if pull > kink:
            pull -= fall
            w = max(pull, kink)
    return Line(w, y - w * x)
