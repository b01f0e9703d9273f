"""The runs in `stored/optimizers`. Release 0.2.0 wrote those files by running this one."""

import pickle
from functools import partial
from pathlib import Path

import numpy as np

import majorant as mj

FOLDER = Path(__file__).parent / "stored" / "optimizers"
MAKERS = {
    "adagrad": partial(mj.AdaGrad, track=True),
    "amsgrad": partial(mj.AMSGrad, record=True, domain=mj.Box(-0.002, 0.002)),
    "full-rmsprop": partial(mj.FullRMSProp, monotone=True, record=True, block_size=4),
    "shampoo": partial(mj.Shampoo, domain=mj.Ball(0.02)),
    "last-iterate": lambda params: mj.LastIterate(mj.Adam, params, np.ones(9), record=True),
}


def new(name):
    return MAKERS[name]([np.zeros((3, 4))[:, ::2], np.zeros(2, np.float32)])


def train(optimizer, steps):
    for t in steps:
        waves = [np.cos(t * np.arange(1, p.size + 1)).astype(p.dtype) for p in optimizer.params]
        optimizer.step([w.reshape(p.shape) for w, p in zip(waves, optimizer.params, strict=True)])
    return optimizer


if __name__ == "__main__":
    for name in MAKERS:
        optimizer = train(new(name), range(4))
        np.savez_compressed(FOLDER / f"{name}.npz", **optimizer.state_dict())
        midway = pickle.dumps(optimizer)
        (FOLDER / f"{name}.pickle").write_bytes(midway)
        np.savez(FOLDER / f"{name}-after-8-steps.npz", *train(optimizer, range(4, 8)).params)
