# torch.optim:AdamW fails this: A step writes nothing next to a view.
import torch
from torch.optim import AdamW

def array(value, shape):
    return torch.full(shape, value, dtype=torch.float64)
buffers = []
def view(x, size, offset, strides):
    buffers.append(buffer := torch.full((size,), 0.4140625, dtype=torch.float64))
    result = buffer.as_strided(x.shape, strides, offset)
    result[...] = x
    return result

tensors = [((2,), (134, 65, (2,)), (67, 0, (1,)))]
params = [view(array(0.0, shape), *param_at).requires_grad_() for shape, param_at, grad_at in tensors]
opt = AdamW(list(params), fused=True, lr=1.0, betas=(0.0, 0.0), eps=1.0, weight_decay=0.0)
for t, values in enumerate([1.0]):
    grads = [view(array(values, shape), *grad_at) for shape, param_at, grad_at in tensors]
    for p, g in zip(params, grads):
        p.grad = g
    opt.step()

assert sum(int((b != 0.4140625).sum()) for b in buffers) <= 4
