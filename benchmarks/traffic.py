"""Counts the kernels of a compiled program, and the bytes that they read and write, from XLA's text."""

import math
import re
from typing import NamedTuple

_ARRAY = re.compile(r"\b(?:pred|[a-z]+(\d+)\w*)\[([\d,]*)\]")
_INSTRUCTION = re.compile(r"\s+(?:ROOT )?%(\S+) = (.+?) ([a-z][\w-]*)\(([^()]*)\)(.*)")
_FREE = {"parameter", "constant", "tuple", "get-tuple-element", "bitcast", "after-all", "opt-barrier"}
_READS_A_PART = {"gather", "dynamic-slice", "slice"}


class Traffic(NamedTuple):
    kernels: int
    bytes: int


class _Instruction(NamedTuple):
    shape: str
    operation: str
    operands: list[str]
    attributes: str

    @property
    def bytes(self) -> int:
        arrays = _ARRAY.findall(self.shape)
        if self.operation == "custom-call" and re.search(r"[su]8\[\d+\]\S*\)$", self.shape):
            arrays.pop()  # a library's workspace
        sizes = (int(bits or 8) * math.prod(map(int, re.findall(r"\d+", dims))) for bits, dims in arrays)
        return sum(sizes) // 8

    def called(self, keys: str) -> list[str]:
        named = re.findall(rf"\b(?:{keys})=(\{{[^}}]*\}}|%[\w.-]+)", self.attributes)
        return re.findall(r"%([\w.-]+)", " ".join(named))


_Computation = dict[str, _Instruction]  # by name, with the root last


def traffic(text: str) -> Traffic:
    """Of one call. A loop counts for each of its turns, or once if their number depends on the data."""
    computations: dict[str, _Computation] = {}
    for line in text.splitlines():
        if header := re.match(r"(ENTRY )?%(\S+) .*\{$", line):
            current = computations.setdefault("ENTRY" if header[1] else header[2], {})
        elif found := _INSTRUCTION.match(line):
            name, shape, operation, operands, attributes = found.groups()
            # A parameter's only operand is its number.
            named = [operands] if operation == "parameter" else re.findall(r"%([\w.-]+)", operands)
            current[name] = _Instruction(shape, operation, named, attributes)
    return _of_computation("ENTRY", computations)


def _of_computation(name: str, computations: dict[str, _Computation]) -> Traffic:
    kernels = moved = 0
    for each in computations[name].values():
        if each.operation in _FREE or each.operation.endswith("-done"):
            continue
        if each.operation in ("while", "call", "conditional", "async-start"):
            turns = re.search(r'"known_trip_count":\{"n":"(\d+)"', each.attributes)
            bodies = each.called("body|to_apply|calls|branch_computations|true_computation|false_computation")
            inner, times = (
                max(_of_computation(body, computations) for body in bodies),
                int(turns[1]) if turns else 1,
            )
            kernels, moved = kernels + times * inner.kernels, moved + times * inner.bytes
        else:
            kernels, moved = kernels + 1, moved + _of_kernel(each, computations[name], computations)
    return Traffic(kernels, moved)


def _of_kernel(kernel: _Instruction, around: _Computation, computations: dict[str, _Computation]) -> int:
    if kernel.operation != "fusion":
        return kernel.bytes + sum(_read_by(kernel, operand, around) for operand in kernel.operands)
    [fused] = (computations[name] for name in kernel.called("calls"))
    root = list(fused.values())[-1]
    written = fused[root.operands[1]] if root.operation == "dynamic-update-slice" else kernel
    return written.bytes + sum(_read(name, fused) for name in fused if fused[name].operation == "parameter")


def _read(name: str, fused: _Computation) -> int:
    """How much of this array the fusion reads. A gather from a table reads only its own rows."""
    parts = [
        _read(user, fused)
        if each.operation == "bitcast" and user != list(fused)[-1]
        else _read_by(each, name, fused)
        for user, each in fused.items()
        if name in each.operands
    ]
    return min(fused[name].bytes, sum(parts))


def _read_by(user: _Instruction, name: str, around: _Computation) -> int:
    if name == user.operands[0] and user.operation == "dynamic-update-slice":  # which is done in place
        return 0
    return user.bytes if name == user.operands[0] and user.operation in _READS_A_PART else around[name].bytes
