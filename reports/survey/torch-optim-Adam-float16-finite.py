# torch.optim:Adam fails this: Parameters stay finite when gradients are zero, tiny or huge.
import torch
from torch.optim import Adam

def array(value, shape):
    return torch.full(shape, value, dtype=torch.float16)

tensors = [(1,)]
params = [array(0.0, shape).requires_grad_() for shape in tensors]
opt = Adam(list(params), lr=0.001, betas=(0.9, 0.999), eps=1e-08, weight_decay=0.0)
theta = [float(params[0].reshape(-1)[0].item())]
for t, values in enumerate([0.0]):
    grads = [array(values, shape) for shape in tensors]
    for p, g in zip(params, grads):
        p.grad = g
    opt.step()
    theta.append(float(params[0].reshape(-1)[0].item()))

assert all(abs(value) < float("inf") for value in theta), theta
