# torch.optim:SGD fails this: Parameters and gradients in transposed, strided or reversed views give the same steps.
import torch, math
from torch.optim import SGD

def array(values, shape, first):
    return torch.tensor(values, dtype=torch.float64)[(torch.arange(math.prod(shape)) + first) % len(values)].reshape(shape)
buffers = []
def view(x, size, offset, strides):
    buffers.append(buffer := torch.full((size,), 0.4140625, dtype=torch.float64))
    result = buffer.as_strided(x.shape, strides, offset)
    result[...] = x
    return result

def run(tensors, k):
    params = [view(array([0.0, 0.0], shape, first), *param_at).requires_grad_() for shape, first, param_at, grad_at in tensors]
    opt = SGD(list(params), fused=True, lr=1.0, momentum=0.0, weight_decay=0.0)
    theta = [float(params[k].reshape(-1)[1].item())]
    for t, values in enumerate([[0.0, 1.0]]):
        grads = [view(array(values, shape, first), *grad_at) for shape, first, param_at, grad_at in tensors]
        for p, g in zip(params, grads):
            p.grad = g
        opt.step()
        theta.append(float(params[k].reshape(-1)[1].item()))
    return theta

got = run([((2, 2), 0, (69, 0, (2, 1)), (134, 65, (1, 2)))], 0)[1]
wanted = run([((2, 2), 0, (69, 0, (2, 1)), (69, 0, (2, 1)))], 0)[1]
assert abs(got - wanted) <= 4.448441615068566e-12, (got, wanted)
