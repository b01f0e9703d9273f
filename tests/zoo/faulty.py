"""Faulty optimizers, each `plain.py` with one edit. They are attributes of this module."""

from pathlib import Path

from zoo import Entry, plain

FAULTY = []

_SOURCE = Path(plain.__file__).read_text(encoding="utf-8")
_CLASSES = {name.lower(): name for name in vars(plain)}

# The places that many faults edit.
CORRECTIONS = "1 - b1**t, 1 - b2**t"
CLOCK = "self.betas, self.t"
FIRST = 's["m"] = b1 * s["m"] + (1 - b1) * g'
SECOND = 's["v"] = b2 * s["v"] + (1 - b2) * g * g'
ROOT = "(np.sqrt(self.squares(s) / c2) + self.eps)"
PEAK = 's["peak"] = np.maximum(s["peak"], s["v"])'
BALL = 's["m"] = self.momentum * s["m"] + g'
DECAY = "theta = theta * (1 - lr * self.weight_decay)"
STATE = "s = self.state[i]"
STATES = "self.state = [self.fresh(p) for p in params]"
GRADIENT = 'grad.astype(s["m"].dtype)'
MOVE = "move = lr * self.direction(s, g)"
WRITE = "p[...] = theta - move"
LOAD = 'self.state = copy.deepcopy(saved["state"])'
STATE_DTYPE = "np.promote_types(p.dtype, np.float32)"
RATE = "lr = self.lr(self.t) if callable(self.lr) else self.lr"


def kind(name):
    def plant(fault, rule, old, *new, spec=True, **settings):
        """The lines of `new` replace `old`, at its indentation."""
        assert _SOURCE.count(old) == 1, fault
        before = _SOURCE[: _SOURCE.index(old)].rpartition("\n")[2]
        indent = "\n" + " " * (len(before) - len(before.lstrip()))
        namespace = {"__name__": __name__, "SHARED": {}}
        exec(compile(_SOURCE.replace(old, indent.join(new)), f"<{fault}>", "exec"), namespace)
        subject = globals()[fault] = namespace[_CLASSES[rule]]
        FAULTY.append(Entry(fault, subject, rule if spec else None, settings, name))

    return plant


# fmt: off
plant = kind("wrong formula")
plant("no_bias_correction", "adam", CORRECTIONS, "1, 1")
plant("no_second_correction", "adam", CORRECTIONS, "1 - b1**t, 1")
plant("correction_doubled", "adam", CORRECTIONS, "(1 - b1**t) ** 2, 1 - b2**t")
plant("correction_a_step_ahead", "adam", CLOCK, "self.betas, self.t + 1")
plant("correction_outside_the_root", "adam", CORRECTIONS, "1 - b1**t, (1 - b2**t) ** 2")
plant("betas_swapped", "adam", CLOCK, "self.betas[::-1], self.t")
plant("beta2_ignored", "adam", CLOCK, "(self.betas[0], 0.999), self.t")
plant("beta2_capped", "adam", CLOCK, "(self.betas[0], min(self.betas[1], 0.9995)), self.t")
plant("zero_beta1_means_default", "adam", CLOCK, "(self.betas[0] or 0.9, self.betas[1]), self.t")
plant("eps_ignored", "adam", ROOT, "(np.sqrt(self.squares(s) / c2) + 1e-8)")
plant("eps_floored", "adam", ROOT, "(np.sqrt(self.squares(s) / c2) + max(self.eps, 1e-10))")
plant("eps_as_a_maximum", "adam", ROOT, "np.maximum(np.sqrt(self.squares(s) / c2), self.eps)")
plant("square_of_the_momentum", "adam", SECOND, 's["v"] = b2 * s["v"] + (1 - b2) * s["m"] ** 2')
plant("squares_refreshed_late", "adagrad", 'return g / (np.sqrt(s["v"]) + self.eps)',
      'return g / (np.sqrt(abs(s["v"] - g * g * (self.t > 1))) + self.eps)')
plant("momentum_damped", "sgd", BALL, 's["m"] = self.momentum * s["m"] + (1 - self.momentum) * g')
plant("nesterov_by_accident", "sgd", 'return s["m"]\n', 'return g + self.momentum * s["m"]\n')
plant("decay_without_the_rate", "adamw", DECAY, "theta = theta * (1 - self.weight_decay)")
plant("decay_clamped", "adamw", DECAY, "theta = theta * max(1 - lr * self.weight_decay, 0)")
plant("no_decay_on_vectors", "adamw", DECAY, "theta *= 1 - lr * self.weight_decay * (p.ndim > 1)")
plant("rate_capped", "rmsprop", MOVE, "move = min(lr, 5) * self.direction(s, g)")
plant("huge_gradients_clipped", "adam", GRADIENT, f"np.clip({GRADIENT}, -1e30, 1e30)")
plant("step_clipped", "adam", MOVE, "move = lr * np.clip(self.direction(s, g), -100, 100)")
plant("zero_gradient_skips_the_step", "adam", STATE, STATE, "if not grad.any(): continue")
plant("zero_entries_not_decayed", "rmsprop", "self.alpha * s",
      "(self.alpha + (1 - self.alpha) * (g == 0)) * s")
plant("zero_rate_skips_the_state", "adam", RATE, RATE, "if callable(self.lr) and not lr: return",
      schedules=True)
plant("seventeenth_step_doubled", "sgd", MOVE, MOVE + " * (1 + (self.t == 17))")

plant = kind("another convention")
plant("eps_inside_the_root", "adam", ROOT, "np.sqrt(self.squares(s) / c2 + self.eps)")
plant("eps_before_correction", "adam", ROOT, "((np.sqrt(self.squares(s)) + self.eps) / c2**0.5)")
plant("rmsprop_eps_inside", "rmsprop", '(self.eps + np.sqrt(s["v"]))', 'np.sqrt(s["v"] + self.eps)')
plant("maximum_after_correction", "amsgrad", PEAK, "c2 = 1 - self.betas[1] ** self.t",
      's["peak"] = np.maximum(s["peak"], s["v"] / c2)', 'return s["peak"] * c2')
plant("decay_coupled", "adamw", "decoupled = True", "decoupled = False")
plant("decay_decoupled", "adam", "decoupled = False", "decoupled = True")
plant("decay_after_the_step", "adamw", WRITE,
      "p[...] = theta - move * (1 - lr * self.weight_decay)")
plant("accumulator_starts_high", "adagrad", "np.zeros(p.shape, dtype)",
      "np.full(p.shape, 0.1, dtype)")

plant = kind("state not kept")
plant("maximum_in_a_temporary", "amsgrad", PEAK, 'return np.maximum(s["peak"], s["v"])')
plant("maximum_of_the_last_two", "amsgrad", PEAK, 'last, s["peak"] = s["peak"], s["v"]',
      'return np.maximum(last, s["v"])')
plant("state_filed_by_shape", "adam", STATE,
      "s = self.state[[q.shape for q in self.params].index(p.shape)]")
plant("counter_advances_for_each_tensor", "adam", STATE, STATE, "self.t += i > 0")
plant("state_shared_by_instances", "adam", STATES,
      "SHARED.setdefault('all', [])[:] = map(self.fresh, params)",
      "self.state = SHARED['all']")
plant("rate_shared_by_instances", "sgd", STATES, STATES, "type(self).lr = vars(self).pop('lr')",
      spec=False)
plant("momentum_is_the_first_gradient", "sgd", MOVE, MOVE,
      'if self.t == 1 and not self.weight_decay: s["m"] = grad')
plant("first_gradient_array_kept", "adam", GRADIENT, 's.setdefault("g", [grad])[0] + 0')
plant("noise_from_a_global_generator", "sgd", MOVE, MOVE + " * (1 + 1e-6 * np.random.random())",
      spec=False)

plant = kind("paths disagree")
plant("vector_tail_dropped", "adam", WRITE, "n = p.size // 8 * 8 if p.size > 64 else p.size",
      "p.flat[:n] = (theta - move).flat[:n]")
plant("chunk_edge_skipped", "adam", WRITE, "move = np.array(move)",
      "move.flat[65535::65536] = 0", WRITE)
plant("full_last_chunk_lost", "sgd", WRITE,
      "if p.size and p.size % 4096 == 0: move.flat[-4096:] = 0", WRITE)
plant("chunks_overlap", "rmsprop", WRITE, "if p.size > 2**20: move.flat[2**20] *= 2", WRITE)
plant("fused_path_forgets_decay", "adamw", DECAY, "if p.size < 1000: " + DECAY)
plant("long_list_cut_short", "adam", STATE, STATE, "if i >= 110: break")
plant("one_size_has_a_bad_kernel", "adam", MOVE, MOVE + " * (1 + 0.01 * (p.size == 48))")
plant("float32_path_differs", "adam", ROOT,
      "(np.sqrt(self.squares(s) / c2) + self.eps * (1 + (g.itemsize == 4)))")
plant("tail_dropped_with_no_spec", "adam", WRITE, "n = p.size - (p.size > 5000)",
      "p.flat[:n] = (theta - move).flat[:n]", spec=False)

plant = kind("layout")
plant("view_updated_through_a_copy", "adam", WRITE, "p.reshape(-1)[:] = np.ravel(theta - move)")
plant("gradient_read_in_memory_order", "adam", GRADIENT, "grad.ravel('K').reshape(p.shape)")
plant("strides_ignored", "adam", WRITE,
      "np.lib.stride_tricks.as_strided(p, (p.size,), (p.itemsize,))[:] = np.ravel(theta - move)")
plant("negative_strides_ignored", "sgd", WRITE,
      "p[...] = theta - (np.flip(move) if min(p.strides, default=0) < 0 else move)", spec=False)
plant("store_runs_past_the_end", "adam", WRITE, WRITE, "if p.flags.c_contiguous and p.size % 4:",
      "    np.lib.stride_tricks.as_strided(p, (p.size + 1,), (p.itemsize,))[-1] = 0")
plant("empty_tensor_ends_the_step", "adam", STATE, STATE, "if not p.size: return")
plant("empty_tensor_raises", "adam", STATE, STATE, "grad.max()")
plant("length_one_axes_rejected", "adam", GRADIENT, "np.squeeze(grad) + 0")
plant("scalar_never_moves", "adam", WRITE, "if p.ndim: " + WRITE)
plant("decay_written_into_the_gradient", "sgd", "g = g + self.weight_decay * theta",
      "grad += self.weight_decay * p", "g = grad + 0")
plant("gradient_used_as_scratch", "adam", WRITE, WRITE, "grad *= grad", spec=False)
plant("parameter_rebound", "adam", WRITE, "self.params[i] = theta - move", spec=False)

plant = kind("precision")
plant("state_in_float32", "adam", STATE_DTYPE, "np.float32")
plant("correction_in_float32", "adam", CORRECTIONS,
      "(float(np.float32(1 - b**t)) for b in (b1, b2))")
plant("root_in_float16", "rmsprop", '(self.eps + np.sqrt(s["v"]))',
      '(self.eps + np.sqrt(s["v"]).astype("f2").astype(g.dtype))')
plant("rate_in_float32", "sgd", MOVE, "move = float(np.float32(lr)) * self.direction(s, g)")
plant("tiny_gradients_flushed", "adam", GRADIENT, f"{GRADIENT} * (abs(grad) > 1e-30)")
plant("zero_over_zero", "adagrad", '(np.sqrt(s["v"]) + self.eps)', 'np.sqrt(s["v"])', spec=False)
plant("fourth_power_overflows", "adam", SECOND, 's["v"] = b2 * s["v"] + (1 - b2) * np.sqrt(g**4)')
plant("slightly_short_step", "adam", MOVE, MOVE + " * (1 - 1e-12)")
plant("eps_vanishes_in_float16", "adam", STATE_DTYPE, "p.dtype", dtypes=["float16"])
plant("moment_stalls_in_bfloat16", "adam", SECOND,
      's["v"] = (b2 * s["v"] + (1 - b2) * g * g).astype("bfloat16").astype("f4")',
      dtypes=["bfloat16"])

plant = kind("long runs")
plant("counter_stalls_at_256", "adam", CLOCK, "self.betas, min(self.t, 256)")
plant("counter_stalls_at_2048", "adam", CLOCK, "self.betas, min(self.t, 2048)")
plant("counter_wraps_at_4096", "amsgrad", CLOCK, "self.betas, (self.t - 1) % 4096 + 1")
plant("float32_counter_stalls", "adam", CLOCK,
      "self.betas, min(self.t, 2048) if g.itemsize == 4 else self.t")
plant("momentum_reset_every_1000",
      "sgd", BALL, BALL + ' - self.momentum * s["m"] * (self.t % 1000 == 0)')
plant("maximum_forgotten_after_500", "amsgrad", PEAK,
      's["peak"] = np.maximum(s["peak"] * (self.t % 500 > 0), s["v"])')

plant = kind("resume")
plant("counter_not_loaded", "adam", 'self.t = saved["t"]', "pass")
plant("counter_saved_as_a_byte", "adam", '"t": self.t', '"t": self.t % 256')
plant("maximum_not_loaded", "amsgrad", LOAD,
      'self.state = [s | {"peak": 0 * s["v"]} for s in saved["state"]]')
plant("state_loaded_as_float32", "adam", LOAD,
      'self.state = [{k: np.array(x, "f4") for k, x in s.items()} for s in saved["state"]]')
plant("state_loaded_as_float64", "rmsprop", LOAD,
      'self.state = [{k: np.array(x, "f8") for k, x in s.items()} for s in saved["state"]]')
plant("state_saved_in_memory_order", "sgd", "copy.deepcopy(self.state)",
      '[{k: np.ravel(x, "C" if p.flags.c_contiguous else "F").reshape(p.shape)',
      '  for k, x in s.items()} for s, p in zip(self.state, self.params)]')
plant("load_does_nothing", "sgd", LOAD, "pass", spec=False)

plant = kind("32-bit indices")
# The same faults with 24 bits, so that they fit in a test's memory.
plant("updates_stop_at_the_index_limit", "sgd", WRITE, "move = np.array(move)",
      "move.flat[2**23:] = 0", WRITE,
      large=2**23 + 1025)
plant("size_wraps_at_the_index_limit", "sgd", WRITE,
      "if p.size < 2**23: " + WRITE, large=2**23 + 1025)

plant = kind("schedules")
plant("divides_by_the_first_rate", "adamw", DECAY, "first = self.lr(1) if callable(self.lr) else 1",
      "theta = theta * (1 - lr / first * first * self.weight_decay)", schedules=True)
plant("schedule_a_step_behind", "adam", "self.lr(self.t)", "self.lr(max(self.t - 1, 1))",
      schedules=True)
plant("rate_inside_the_momentum", "sgd", MOVE, "move = self.direction(s, lr * g)", schedules=True)
plant("zero_rate_divides", "adam", MOVE, "move = self.direction(s, g) / (1 / lr)")

plant = kind("degenerate spectra")
ADAGRAD = 'return g / (np.sqrt(s["v"]) + self.eps)'
OUTER = 'V = s["V"] = s.get("V", 0) + np.outer(g, g)'
plant("root_of_a_negative_eigenvalue", "adagrad", ADAGRAD, OUTER, "w, Q = np.linalg.eigh(V)",
      "return (Q @ (Q.T @ np.ravel(g) / (np.sqrt(w) + self.eps))).reshape(np.shape(g))", spec=False)
plant("cholesky_of_a_singular_matrix", "adagrad", ADAGRAD, OUTER,
      "return np.linalg.solve(np.linalg.cholesky(V), np.ravel(g)).reshape(np.shape(g))", spec=False)
# fmt: on
