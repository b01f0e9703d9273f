# optax:sm3 fails this: Steps equal the spec, or with none stay finite and treat equal elements alike, on 0-d tensors, axes of length one and five axes.
import jax, jax.numpy as jnp, optax
from optax import sm3
jax.config.update("jax_enable_x64", True)

def array(value, shape):
    return jnp.full(shape, value, dtype='float64')

tensors = [()]
params = [array(0.0, shape) for shape in tensors]
opt = sm3(learning_rate=1.0, momentum=0.0)
opt_state = opt.init(params)
for t, values in enumerate([0.0]):
    grads = [array(values, shape) for shape in tensors]
    updates, opt_state = opt.update(grads, opt_state, params)
    params = optax.apply_updates(params, updates)
