# optax:adadelta fails this: The H_t recovered from the steps never falls.
import jax, jax.numpy as jnp, optax
from optax import adadelta
jax.config.update("jax_enable_x64", True)

def array(value, shape):
    return jnp.full(shape, value, dtype='float64')

tensors = [(1,)]
params = [array(0.0, shape) for shape in tensors]
opt = adadelta(learning_rate=1.0, weight_decay=0.0)
opt_state = opt.init(params)
theta = [float(params[0].reshape(-1)[0].item())]
for t, values in enumerate([1.0, 1.0]):
    grads = [array(values, shape) for shape in tensors]
    updates, opt_state = opt.update(grads, opt_state, params)
    params = optax.apply_updates(params, updates)
    theta.append(float(params[0].reshape(-1)[0].item()))

H = 1.0 / (theta[1] - theta[2])  # η·momentum/step
last_H = 1.0 / (theta[0] - theta[1])
assert last_H <= H + 0.002382096195165002, (last_H, H)
