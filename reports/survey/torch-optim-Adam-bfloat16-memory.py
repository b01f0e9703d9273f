# torch.optim:Adam fails this: In half precision, the second moment goes on changing as the spec says.
import torch
from torch.optim import Adam

def array(value, shape):
    return torch.full(shape, value, dtype=torch.bfloat16)

tensors = [(1,)]
params = [array(0.0, shape).requires_grad_() for shape in tensors]
opt = Adam(list(params), lr=1.0, betas=(0.0, 0.999), eps=0.001, weight_decay=0.0)
theta = [float(params[0].reshape(-1)[0].item())]
for t, values in enumerate(([12.0] + [0.96875, -0.96875] * 408)[:408]):
    grads = [array(values, shape) for shape in tensors]
    for p, g in zip(params, grads):
        p.grad = g
    opt.step()
    theta.append(float(params[0].reshape(-1)[0].item()))

got, wanted = theta[408] - theta[407], -0.8753586937060303
assert abs(got - wanted) <= 0.24627331479358402, (got, wanted)
