# torch.optim:Adam fails this: The H_t recovered from the steps never falls.
import torch
from torch.optim import Adam

def array(value, shape):
    return torch.full(shape, value, dtype=torch.float64)

tensors = [(1,)]
params = [array(0.0, shape).requires_grad_() for shape in tensors]
opt = Adam(list(params), amsgrad=True, lr=1.0, betas=(0.0, 0.5), eps=1.0, weight_decay=0.0)
theta = [float(params[0].reshape(-1)[0].item())]
for t, values in enumerate([1.0, 0.0001]):
    grads = [array(values, shape) for shape in tensors]
    for p, g in zip(params, grads):
        p.grad = g
    opt.step()
    theta.append(float(params[0].reshape(-1)[0].item()))

H = 0.0001 / (theta[1] - theta[2])  # η·momentum/step
last_H = 1.0 / (theta[0] - theta[1])
assert last_H <= H + 1.455882376003585e-05, (last_H, H)
