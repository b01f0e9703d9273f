# optax:radam fails this: The H_t recovered from the steps never falls.
import jax, jax.numpy as jnp, optax
from optax import radam
jax.config.update("jax_enable_x64", True)

def array(value, shape):
    return jnp.full(shape, value, dtype='float64')

tensors = [(1,)]
params = [array(0.0, shape) for shape in tensors]
opt = radam(learning_rate=1.0)
opt_state = opt.init(params)
theta = [float(params[0].reshape(-1)[0].item())]
for t, values in enumerate([0.0, 0.0, 0.0, 0.0, -1e-35, 0.0]):
    grads = [array(values, shape) for shape in tensors]
    updates, opt_state = opt.update(grads, opt_state, params)
    params = optax.apply_updates(params, updates)
    theta.append(float(params[0].reshape(-1)[0].item()))

H = -1.9207826549057854e-36 / (theta[5] - theta[6])  # η·momentum/step
last_H = -2.4419428096993967e-36 / (theta[4] - theta[5])
assert last_H <= H + 3.814702393244378e-06, (last_H, H)
