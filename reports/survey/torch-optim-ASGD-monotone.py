# torch.optim:ASGD fails this: The H_t recovered from the steps never falls.
import torch
from torch.optim import ASGD

def array(value, shape):
    return torch.full(shape, value, dtype=torch.float64)

tensors = [(1,)]
params = [array(0.0, shape).requires_grad_() for shape in tensors]
opt = ASGD(list(params), lr=1.0, weight_decay=0.0)
theta = [float(params[0].reshape(-1)[0].item())]
for t, values in enumerate([0.001, 0.0001, 1.0]):
    grads = [array(values, shape) for shape in tensors]
    for p, g in zip(params, grads):
        p.grad = g
    opt.step()
    theta.append(float(params[0].reshape(-1)[0].item()))

H = 1.0 / (theta[2] - theta[3])  # η·momentum/step
last_H = 0.0001 / (theta[1] - theta[2])
assert last_H <= H + 7.63407926317782e-06, (last_H, H)
