# torch.optim:Muon fails this: An empty tensor is accepted, and makes no difference to the others.
import torch
from torch.optim import Muon

def array(value, shape):
    return torch.full(shape, value, dtype=torch.float64)

def run(tensors, k):
    params = [array(0.0, shape).requires_grad_() for shape in tensors]
    opt = Muon(list(params), lr=1.0)
    for t, values in enumerate([0.0]):
        grads = [array(values, shape) for shape in tensors]
        for p, g in zip(params, grads):
            p.grad = g
        opt.step()

got = run([(2, 0)], 0)
wanted = run([(2, 2)], 0)
