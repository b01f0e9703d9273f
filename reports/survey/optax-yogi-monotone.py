# optax:yogi fails this: The H_t recovered from the steps never falls.
import jax, jax.numpy as jnp, optax
from optax import yogi
jax.config.update("jax_enable_x64", True)

def array(value, shape):
    return jnp.full(shape, value, dtype='float64')

tensors = [(1,)]
params = [array(0.0, shape) for shape in tensors]
opt = yogi(learning_rate=1.0)
opt_state = opt.init(params)
theta = [float(params[0].reshape(-1)[0].item())]
for t, values in enumerate([1.0, 0.0]):
    grads = [array(values, shape) for shape in tensors]
    updates, opt_state = opt.update(grads, opt_state, params)
    params = optax.apply_updates(params, updates)
    theta.append(float(params[0].reshape(-1)[0].item()))

H = 0.4736842105263158 / (theta[1] - theta[2])  # η·momentum/step
last_H = 1.0 / (theta[0] - theta[1])
assert last_H <= H + 6.523661388675682e-06, (last_H, H)
