"""Correct optimizers that round differently, and correct methods that follow no known rule."""

import math

import numpy as np

from zoo import Entry, plain


class Interpolating(plain.Adam):
    def direction(self, s, g):
        (b1, b2), t = self.betas, self.t
        s["m"] = s["m"] + (1 - b1) * (g - s["m"])
        s["v"] = s["v"] + (1 - b2) * (g * g - s["v"])
        return s["m"] / (1 - b1**t) / (np.sqrt(s["v"]) / math.sqrt(1 - b2**t) + self.eps)


class Folded(plain.AdamW):
    """Both corrections go into one scalar, and the division is a reciprocal."""

    def direction(self, s, g):
        (b1, b2), t = self.betas, self.t
        s["m"] = b1 * s["m"] + (g - b1 * g)
        s["v"] = b2 * s["v"] + (1 - b2) * np.square(g)
        root = math.sqrt(1 - b2**t)
        return (root / (1 - b1**t) * s["m"]) * (1 / (np.sqrt(s["v"]) + self.eps * root))


class NarrowScalars(plain.Adam):
    """Hyperparameters in the dtype of the parameters, and running products for the powers."""

    def direction(self, s, g):
        b1, b2, eps = (g.dtype.type(x) for x in (*self.betas, self.eps))
        s["power1"], s["power2"] = s.get("power1", 1) * b1, s.get("power2", 1) * b2
        s["m"] = b1 * s["m"] + (1 - b1) * g
        s["v"] = b2 * s["v"] + (1 - b2) * g * g
        return s["m"] / (1 - s["power1"]) / (np.sqrt(s["v"] / (1 - s["power2"])) + eps)


class CorrectedState(plain.Adam):
    """It keeps m̂ and v̂, and never m and v."""

    def direction(self, s, g):
        w1, w2 = ((1 - b) / (1 - b**self.t) for b in self.betas)
        s["m"] = (1 - w1) * s["m"] + w1 * g
        s["v"] = (1 - w2) * s["v"] + w2 * g * g
        return s["m"] / (np.sqrt(s["v"]) + self.eps)


class WideState(plain.AMSGrad):
    def fresh(self, p):
        return super().fresh(p.astype(np.float64))


class Hypotenuse(plain.AdaGrad):
    def direction(self, s, g):
        s["v"] = np.hypot(s["v"], g)
        return g / (s["v"] + self.eps)


class WideTail(plain.RMSProp):
    """The last elements of a tensor take a scalar path, which rounds only once."""

    def direction(self, s, g):
        old, g = np.array(s["v"], np.longdouble), np.array(g)
        result, tail = np.array(super().direction(s, g)), slice(g.size // 8 * 8, None)
        wide = g.flat[tail].astype(np.longdouble)
        v = self.alpha * old.flat[tail] + (1 - self.alpha) * wide * wide
        result.flat[tail] = wide / (np.sqrt(v) + self.eps)
        return result


class MasterCopy:
    """AdamW on a float64 copy of the parameters, with no state_dict and any keywords."""

    def __init__(self, params, **hyper):
        self.params, self.masters = params, [p.astype(np.float64) for p in params]
        self.inner = plain.AdamW(self.masters, **hyper)

    def step(self, grads):
        self.inner.step(grads)
        for p, master in zip(self.params, self.masters, strict=True):
            p[...] = master


class Compensated:
    """SGD that carries the rounding error of θ into the next step. It has no weight decay."""

    def __init__(self, params, lr, momentum):
        self.params, self.lr, self.momentum = params, lr, momentum
        self.state = [(np.zeros_like(p), np.zeros_like(p)) for p in params]

    def step(self, grads):
        for p, g, (ball, lost) in zip(self.params, grads, self.state, strict=True):
            ball *= self.momentum
            ball += g
            move = lost - self.lr * ball
            lost[...] = move - ((p + move) - p)
            p += move


class OneBuffer:
    """Adam on one flat copy of all tensors, with torch's default betas and no others."""

    def __init__(self, params, lr=1e-3, eps=1e-8):
        self.params, self.flat = params, np.concatenate([p.ravel() for p in params])
        self.inner = plain.Adam([self.flat], lr, eps=eps)

    def step(self, grads):
        self.inner.step([np.concatenate([g.ravel() for g in grads])])
        pieces = np.split(self.flat, np.cumsum([p.size for p in self.params]))
        for p, piece in zip(self.params, pieces, strict=False):
            p[...] = piece.reshape(p.shape)


class Lion(plain.Plain):
    decoupled = True

    def __init__(self, params, lr=1e-4, betas=(0.9, 0.99), weight_decay=0.0):
        super().__init__(params, lr, weight_decay, betas=betas)

    def direction(self, s, g):
        (b1, b2), last = self.betas, s["m"]
        s["m"] = b2 * last + (1 - b2) * g
        return np.sign(b1 * last + (1 - b1) * g)


class GloballyClipped(plain.Adam):
    def step(self, grads):
        norm = math.hypot(*(np.hypot.reduce(g, axis=None, initial=0.0, dtype=float) for g in grads))
        super().step([g * (1000 / max(norm, 1000)) for g in grads])


class ShortSteps(plain.Adam):
    """Limits the norm of each tensor's step, which only a large tensor reaches."""

    def direction(self, s, g):
        direction = super().direction(s, g)
        return direction * (50 / max(float(np.linalg.norm(np.ravel(direction))), 50))


class Centralised(plain.SGD):
    """Subtracts the mean from the gradients of convolution kernels only."""

    def direction(self, s, g):
        return super().direction(s, g - g.mean() if g.ndim > 3 and g.size else g)


class FullMatrix(plain.AdaGrad):
    def direction(self, s, g):
        flat = np.ravel(g).astype(np.float64)
        s["V"] = s.get("V", 0) + np.outer(flat, flat)
        values, Q = np.linalg.eigh(s["V"])
        scaled = Q.T @ flat / (np.sqrt(values.clip(0)) + 1e-3)
        return (Q @ scaled).reshape(np.shape(g))


def lion(theta, g, state, lr, betas, weight_decay):
    direction = np.sign(betas[0] * state.m + (1 - betas[0]) * g)
    state.m = betas[1] * state.m + (1 - betas[1]) * g
    return (1 - lr * weight_decay) * theta - lr * direction


def _entry(subject, spec=None, **settings):
    return Entry(subject.__name__, subject, spec, settings)


CORRECT = [
    _entry(plain.Adam, "adam", schedules=True),
    _entry(Interpolating, "adam"),
    _entry(Folded, "adamw", schedules=True),
    _entry(NarrowScalars, "adam"),
    _entry(CorrectedState, "adam"),
    _entry(WideState, "amsgrad"),
    _entry(Hypotenuse, "adagrad"),
    _entry(WideTail, "rmsprop"),
    _entry(MasterCopy, "adamw"),
    _entry(Compensated, "sgd"),
    _entry(OneBuffer, "adam"),
    _entry(Lion, lion),
    _entry(GloballyClipped),
    _entry(ShortSteps),
    _entry(Centralised),
    _entry(FullMatrix),
]
