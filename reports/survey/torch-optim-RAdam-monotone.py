# torch.optim:RAdam fails this: The H_t recovered from the steps never falls.
import torch
from torch.optim import RAdam

def array(value, shape):
    return torch.full(shape, value, dtype=torch.float64)

tensors = [(1,)]
params = [array(0.0, shape).requires_grad_() for shape in tensors]
opt = RAdam(list(params), lr=1.0, weight_decay=0.0)
theta = [float(params[0].reshape(-1)[0].item())]
for t, values in enumerate([0.0, 0.0, 0.0, 0.0, -1e-35, 0.0]):
    grads = [array(values, shape) for shape in tensors]
    for p, g in zip(params, grads):
        p.grad = g
    opt.step()
    theta.append(float(params[0].reshape(-1)[0].item()))

H = -1.9207826549057854e-36 / (theta[5] - theta[6])  # η·momentum/step
last_H = -2.4419428096993967e-36 / (theta[4] - theta[5])
assert last_H <= H + 3.814720012341323e-06, (last_H, H)
