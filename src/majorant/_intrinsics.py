"""The few machine operations that kernels need and Numba does not offer."""

import os
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

TASK_SIGNATURE = types.void(
    types.voidptr, types.int64, types.voidptr, types.int64, types.int64, types.voidptr
)

yield_processor: Any = types.ExternalFunction(
    "SwitchToThread" if os.name == "nt" else "sched_yield", types.intc()
)


def _operation(signature: Any, emit: Callable[..., Any]) -> Any:
    """Make `emit(builder, *operands)` callable in compiled code, with its operands in a tuple."""

    def typing(_context: Any, _operands: Any) -> Any:
        def generate(_context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
            operands = [builder.extract_value(arguments[0], i) for i in range(len(signature.args))]
            return emit(builder, *operands)

        return signature.return_type(types.Tuple(signature.args)), generate

    return intrinsic(typing)


_WORD = ir.IntType(64)
_BYTES = ir.IntType(8).as_pointer()
_TASK = ir.FunctionType(ir.VoidType(), [_BYTES, _WORD, _BYTES, _WORD, _WORD, _BYTES])


def _word_at(builder: Any, address: Any) -> Any:
    return builder.inttoptr(address, _WORD.as_pointer())


def _swap_if(builder: Any, address: Any, expected: Any, new: Any) -> Any:
    outcome = builder.cmpxchg(_word_at(builder, address), expected, new, "acq_rel", "acquire")
    return builder.extract_value(outcome, 1)


def _call_task(builder: Any, task: Any, *words: Any) -> Any:
    arguments = [
        word if kind is _WORD else builder.inttoptr(word, kind)
        for word, kind in zip(words, _TASK.args, strict=True)
    ]
    builder.call(builder.inttoptr(task, _TASK.as_pointer()), arguments)
    return task


_word = types.int64

# (address,) as a pointer that `numba.carray` accepts.
pointer = _operation(types.voidptr(_word), lambda builder, a: builder.inttoptr(a, _BYTES))

# (count,): room for that many words on the stack, until the calling function returns.
stack_words = _operation(
    types.voidptr(_word), lambda builder, n: builder.bitcast(builder.alloca(_WORD, n), _BYTES)
)

# The word at (address,), with everything that its writer wrote before it.
atomic_read = _operation(
    _word(_word), lambda builder, a: builder.load_atomic(_word_at(builder, a), "acquire", 8)
)

# (address, expected, new): whether the word was `expected` and is now `new`.
swap_if = _operation(types.boolean(_word, _word, _word), _swap_if)

# (address, *arguments): call a function of `TASK_SIGNATURE`.
call_task = _operation(_word(*[_word] * 7), _call_task)


def _prefetch(builder: Any, address: Any) -> Any:
    flag = ir.IntType(32)
    kind = ir.FunctionType(ir.VoidType(), [_BYTES, flag, flag, flag])
    hint = builder.module.declare_intrinsic("llvm.prefetch", [_BYTES], kind)
    builder.call(hint, [builder.inttoptr(address, _BYTES), flag(0), flag(3), flag(1)])
    return address


# (address,): start to bring data into the cache, for reading.
prefetch = _operation(_word(_word), _prefetch)

# (total, term): lets one sum vectorise. Fastmath on its whole loop would also assume away NaN.
add_in_any_order = _operation(
    types.float64(types.float64, types.float64),
    lambda builder, total, term: builder.fadd(total, term, flags=["reassoc"]),
)


@intrinsic
def _call_fortran(_context: Any, _address: Any, operands: Any) -> Any:
    def generate(context: Any, builder: Any, _signature: Any, arguments: Any) -> None:
        references = []
        for index, kind in enumerate(operands):
            value = builder.extract_value(arguments[1], index)
            if isinstance(kind, types.Array):
                reference = context.make_array(kind)(context, builder, value).data
            else:
                if value.type == _WORD:
                    value = builder.trunc(value, ir.IntType(32))
                reference = cgutils.alloca_once_value(builder, value)
            references.append(builder.bitcast(reference, _BYTES))
        routine = ir.FunctionType(ir.VoidType(), [_BYTES] * len(references))
        builder.call(_at(builder, arguments[0], routine), references)

    return types.void(_word, operands), generate


# (address, operands): call LAPACK or BLAS. Arrays and numbers are all passed by reference.
call_fortran: Any = _call_fortran


def _at(builder: Any, address: Any, kind: Any) -> Any:
    return builder.inttoptr(address, kind.as_pointer())


@intrinsic
def _load(_context: Any, _address: Any, like: Any) -> Any:
    def generate(_context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
        return builder.load(_at(builder, arguments[0], arguments[1].type))

    return like(_word, like), generate


@intrinsic
def _store(_context: Any, _address: Any, value: Any) -> Any:
    def generate(_context: Any, builder: Any, _signature: Any, arguments: Any) -> None:
        builder.store(arguments[1], _at(builder, arguments[0], arguments[1].type))

    return types.void(_word, value), generate


@intrinsic
def _load_four(_context: Any, _address: Any, like: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        wide = builder.load(
            _at(builder, arguments[0], ir.VectorType(arguments[1].type, 4)), align=16
        )
        lanes = [builder.extract_element(wide, ir.IntType(32)(i)) for i in range(4)]
        return context.make_tuple(builder, signature.return_type, lanes)

    return types.UniTuple(like, 4)(_word, like), generate


@intrinsic
def _store_four(_context: Any, _address: Any, values: Any) -> Any:
    def generate(_context: Any, builder: Any, _signature: Any, arguments: Any) -> None:
        wide = ir.Constant(ir.VectorType(arguments[1].type.element, 4), ir.Undefined)
        for i in range(4):
            lane = builder.extract_value(arguments[1], i)
            wide = builder.insert_element(wide, lane, ir.IntType(32)(i))
        builder.store(wide, _at(builder, arguments[0], wide.type), align=16)

    return types.void(_word, values), generate


# Memory at a raw address, on either processor. A load takes (address, a number of the type to
# read). The forms for four numbers are one wide access, at a multiple of 16 bytes.
load: Any = _load
store: Any = _store
load_four: Any = _load_four
store_four: Any = _store_four
