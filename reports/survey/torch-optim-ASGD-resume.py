# torch.optim:ASGD fails this: A new instance that loads the saved state goes on as the unbroken run does, and its state keeps its dtypes and devices.
import torch, copy
from torch.optim import ASGD

def array(value, shape):
    return torch.full(shape, value, dtype=torch.float64)
def formats(x):
    if isinstance(x, (dict, list, tuple)):
        return [formats(part) for part in (x.values() if isinstance(x, dict) else x)]
    return str(getattr(x, "dtype", "")), str(getattr(x, "device", ""))

tensors = [(1,)]
params = [array(0.0, shape).requires_grad_() for shape in tensors]
opt = ASGD(list(params), lr=1.0)
for t, values in enumerate([0.0, 0.0]):
    if t == 1:
        saved, params = copy.deepcopy(opt.state_dict()), [p.detach().clone().requires_grad_() for p in params]
        opt = ASGD(list(params), lr=1.0)
        opt.load_state_dict(copy.deepcopy(saved))
        assert formats(opt.state_dict()) == formats(saved), formats(saved)
    grads = [array(values, shape) for shape in tensors]
    for p, g in zip(params, grads):
        p.grad = g
    opt.step()
