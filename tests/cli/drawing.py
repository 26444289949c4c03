"""Nodes whose shapes and attributes are drawn at random, and what the tests assert of them.

A generator takes dice and gives a node's arguments. An oracle outside irlens computes the results,
or rejects the draw. Hundreds of such nodes then lie side by side in one graph.
"""

import random
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from harness import check, irlens
from onnx_cases import load_tensors, save_tensors

TIED = ["hang on a tie", "too loose"]


class Dice(random.Random):
    """The same seed gives the same draws, whatever other tests there are."""

    def __init__(self, seed):
        super().__init__(seed)
        self.numbers = np.random.default_rng(self.getrandbits(64))
        self.has_ties = False  # a generator sets it where two right results may be far apart
        self.dtype = self.pick("f4", "f4", "f4", "f4", "f8")

    def pick(self, *choices):
        return self.choice(choices)

    def flag(self, share=0.5):
        return self.random() < share

    def maybe(self, value, share=0.7):
        """None leaves an argument to its default."""
        return value if self.flag(share) else None

    def ints(self, count, low, high):
        return [self.randint(low, high) for _ in range(count)]

    def shape(self, least=1, most=4, empty=False):
        """Of a rank in that range. If it may be `empty`, one in ten is."""
        sizes = self.ints(self.randint(least, most), 1, 5)
        if sizes and empty and self.flag(0.1):
            sizes[self.randrange(len(sizes))] = 0
        return sizes

    def index(self, extent):
        """An axis or an index, which may count from the end."""
        return self.randrange(-max(extent, 1), max(extent, 1))

    def axes(self, rank, count=None):
        """Distinct, and in any order."""
        chosen = self.sample(range(rank), self.randint(0, rank) if count is None else count)
        return [axis - rank * self.flag(0.3) for axis in chosen]

    def parts(self, total, count):
        cuts = sorted(self.ints(count - 1, 0, total))
        return np.diff([0, *cuts, total]).tolist()

    def normal(self, *shape):
        return np.asarray(self.numbers.standard_normal(shape)).astype(self.dtype)

    def uniform_array(self, low, high, *shape):
        return np.asarray(self.numbers.uniform(low, high, shape)).astype(self.dtype)

    def positive(self, *shape):
        return self.uniform_array(0.5, 2, *shape)

    def integers(self, low, high, *shape, dtype="i8"):
        """Up to `high`, and without it."""
        return np.asarray(self.numbers.integers(low, max(high, low + 1), shape)).astype(dtype)

    def data(self, *shape):
        """For an operator that takes any numbers. Integers are small, so that some are equal."""
        if self.flag(0.25):
            return self.integers(-4, 5, *shape, dtype=self.pick("i4", "i8"))
        return self.normal(*shape)

    def like(self, x, *shape):
        return (
            self.normal(*shape)
            if x.dtype.kind == "f"
            else self.integers(-4, 5, *shape, dtype=x.dtype)
        )

    def distinct_along(self, shape, axis, extent):
        """Indices below `extent`, none twice along the axis."""
        keys = self.numbers.random(resized(shape, axis, extent))
        return np.take(keys.argsort(axis), range(shape[axis]), axis)

    def equation(self):
        """For einsum, with its operands' shapes. It may have diagonals and an ellipsis."""
        sizes, batch = dict(zip("ijkl", self.ints(4, 1, 4), strict=True)), self.shape(0, 2)
        terms = [
            "".join(self.choices("ijkl", k=self.randint(1, 3))) for _ in range(self.randint(1, 3))
        ]
        shapes = [batch + [sizes[letter] for letter in term] for term in terms]
        used, dots = sorted(set("".join(terms))), "..." * bool(batch)
        kept = "".join(self.sample(used, self.randint(0, len(used))))
        return ",".join(dots + term for term in terms) + f"->{dots}{kept}" * self.flag(0.7), shapes


def resized(shape, axis, size):
    shape = list(shape)
    shape[axis] = size
    return shape


@dataclass
class Generator:
    draw: Callable
    weight: int  # how many draws it gets for each of a plain operator's


class Generators(dict):
    """By operator. It decorates a function, with the names of the operators that it draws."""

    def __call__(self, names, weight=1):
        def register(draw):
            self.update(dict.fromkeys(names.split(), Generator(draw, weight)))
            return draw

        return register


@dataclass
class Drawn:
    """One node. Its values' names are its own, so that it can share a graph."""

    op: str
    node: object  # as its dialect writes it
    arguments: dict
    inputs: dict
    results: dict
    has_ties: bool

    def __str__(self):
        def brief(x):
            if isinstance(x, list):
                return f"[{', '.join(map(brief, x))}]"
            return f"{x.dtype}{list(x.shape)}" if isinstance(x, np.ndarray) else repr(x)

        return f"{self.op}({', '.join(f'{k}={brief(v)}' for k, v in self.arguments.items())})"


def differs(ours, theirs):
    """By more than the roundings of a small f32 kernel. A wrong window or axis is far more."""
    if (ours.dtype, ours.shape) != (theirs.dtype, theirs.shape):
        return True
    if theirs.dtype.kind not in "fc":
        return not np.array_equal(ours, theirs)
    size = np.abs(theirs).max(initial=1, where=np.isfinite(theirs))
    return not np.allclose(ours, theirs, rtol=0, atol=1e-4 * size, equal_nan=True)


def tensors_of(nodes, kind):
    return {name: x for node in nodes for name, x in getattr(node, kind).items()}


def assert_agree(nodes, write_model, folder, disputes):
    """`check` passes the oracle's results, `run` gives them too, and so do the inferred shapes.

    `disputes` has the words in which `check` may decline a form that runtimes disagree on.
    """
    everything = tensors_of(nodes, "inputs") | tensors_of(nodes, "results")
    report = check(write_model(nodes, folder), save_tensors(folder / "all.safetensors", everything))
    faults, passed = defaultdict(list), []
    for node in nodes:
        others = [v for v in map(report["values"].get, node.results) if v["verdict"] != "ok"]
        excuses = [*disputes, *TIED * node.has_ties]
        if not others:
            passed.append(node)
        elif not all(any(words in v.get("reason", "") for words in excuses) for v in others):
            faults[node.op].append(f"{node}: {others[0].get('reason') or others[0]['verdict']}")

    model = write_model(passed, folder)
    inputs = save_tensors(folder / "inputs.safetensors", tensors_of(passed, "inputs"))
    irlens("run", model, "--inputs", inputs, "-o", folder / "ours.safetensors")
    ours = load_tensors(folder / "ours.safetensors")
    for node in passed:
        if not node.has_ties and any(differs(ours[n], x) for n, x in node.results.items()):
            faults[node.op].append(f"{node}: `run` gives another result")
    assert not faults, "\n".join(line for lines in faults.values() for line in lines[:5])
    assert irlens("opt", model, "--passes", "infer-shapes").stderr == ""
    return passed
