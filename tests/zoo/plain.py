"""The six rules as anyone might write them in NumPy. The faults are planted in this source."""

import copy

import numpy as np


class Plain:
    decoupled = False

    def __init__(self, params, lr, weight_decay, **hyper):
        self.params, self.lr, self.weight_decay, self.t = params, lr, weight_decay, 0
        vars(self).update(hyper)
        self.state = [self.fresh(p) for p in params]

    def fresh(self, p):
        dtype = np.promote_types(p.dtype, np.float32)
        return {name: np.zeros(p.shape, dtype) for name in ("m", "v", "peak")}

    def step(self, grads):
        self.t += 1
        lr = self.lr(self.t) if callable(self.lr) else self.lr
        for i, (p, grad) in enumerate(zip(self.params, grads, strict=True)):
            s = self.state[i]
            theta, g = p.astype(s["m"].dtype), grad.astype(s["m"].dtype)
            if self.decoupled:
                theta = theta * (1 - lr * self.weight_decay)
            else:
                g = g + self.weight_decay * theta
            move = lr * self.direction(s, g)
            p[...] = theta - move

    def state_dict(self):
        return {"t": self.t, "state": copy.deepcopy(self.state)}

    def load_state_dict(self, saved):
        self.t = saved["t"]
        self.state = copy.deepcopy(saved["state"])


class SGD(Plain):
    def __init__(self, params, lr=1e-3, momentum=0.0, weight_decay=0.0):
        super().__init__(params, lr, weight_decay, momentum=momentum)

    def direction(self, s, g):
        s["m"] = self.momentum * s["m"] + g
        return s["m"]


class AdaGrad(Plain):
    def __init__(self, params, lr=1e-2, eps=1e-10, weight_decay=0.0):
        super().__init__(params, lr, weight_decay, eps=eps)

    def direction(self, s, g):
        s["v"] = s["v"] + g * g
        return g / (np.sqrt(s["v"]) + self.eps)


class RMSProp(Plain):
    def __init__(self, params, lr=1e-2, alpha=0.99, eps=1e-8, weight_decay=0.0):
        super().__init__(params, lr, weight_decay, alpha=alpha, eps=eps)

    def direction(self, s, g):
        s["v"] = self.alpha * s["v"] + (1 - self.alpha) * g * g
        return g / (self.eps + np.sqrt(s["v"]))


class Adam(Plain):
    def __init__(self, params, lr=1e-3, betas=(0.9, 0.999), eps=1e-8, weight_decay=0.0):
        super().__init__(params, lr, weight_decay, betas=betas, eps=eps)

    def direction(self, s, g):
        (b1, b2), t = self.betas, self.t
        s["m"] = b1 * s["m"] + (1 - b1) * g
        s["v"] = b2 * s["v"] + (1 - b2) * g * g
        c1, c2 = 1 - b1**t, 1 - b2**t
        return s["m"] / c1 / (np.sqrt(self.squares(s) / c2) + self.eps)

    def squares(self, s):
        return s["v"]


class AdamW(Adam):
    decoupled = True


class AMSGrad(Adam):
    def squares(self, s):
        s["peak"] = np.maximum(s["peak"], s["v"])
        return s["peak"]
