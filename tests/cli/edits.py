"""Seeded random graphs, edits whose report is known, and disguises that must not change it."""

import copy
import random
from dataclasses import dataclass, field

UNARY = ("Relu", "Tanh", "Sigmoid", "LeakyRelu", "Elu")
BINARY = ("Sub", "Div", "Add")
COMMUTED = "commuted"  # an edit that is no change
FAMILIES = ("dag", "layers", "tied layers", "twins", "chain")


@dataclass
class Node:
    name: str
    op: str
    operands: list
    attributes: dict = field(default_factory=dict)


@dataclass
class Graph:
    nodes: list = field(default_factory=list)
    weights: dict = field(default_factory=dict)
    outputs: list = field(default_factory=list)

    def add(self, op, *operands):
        attributes = {"alpha": 0.5, "tag": 1} if op in ("LeakyRelu", "Elu") else {}
        self.nodes.append(Node(f"n{len(self.nodes)}", op, list(operands), attributes))
        return self.nodes[-1].name

    def weight(self, first):
        name = f"w{len(self.weights)}"
        self.weights[name] = [first, 1.0, 2.0, 3.0]
        return name

    def readers(self, name):
        return [node for node in self.nodes if name in node.operands]

    def redirect(self, old, new):
        for operands in [self.outputs, *(node.operands for node in self.nodes)]:
            operands[:] = [new if name == old else name for name in operands]


def random_dag(g, rng):
    values = ["x"]
    for _ in range(rng.randint(30, 80)):
        a, b = (rng.choice(values[-8:]) for _ in range(2))
        choices = [(rng.choice(UNARY), a), (rng.choice(BINARY), a, b), ("MatMul", a, None)]
        op, *operands = rng.choice(choices)
        values.append(g.add(op, *(name or g.weight(rng.random()) for name in operands)))
    return [name for name in values if not g.readers(name)]


def random_graph(family, rng):
    g, x = Graph(), "x"
    if family == "dag":
        g.outputs = random_dag(g, rng)
        return g
    ops = [rng.choice(UNARY) for _ in range(rng.randint(2, 6))]

    def branch(value):
        if family.endswith("layers"):
            value = g.add("MatMul", value, g.weight(rng.random() if family == "layers" else 0.5))
        for op in ops:
            value = g.add(op, value)
        return value

    for _ in range(rng.randint(8, 16)):
        x = branch(x) if family == "chain" else g.add("Sub", x, g.add("Div", branch(x), branch(x)))
    g.outputs = [x]
    return g


# Each edits `node` if it can, and returns the change to expect: its kind, and its name in A and B.
# The new operators are in no graph, so that just one shortest account exists.


def change_attribute(g, node, rng):
    if node.attributes:
        node.attributes["alpha"] = 0.25
        return "attribute", node.name, node.name
    return None


def change_operator(g, node, rng):
    node.op = "Mul" if len(node.operands) == 2 else "Softsign"
    return "operator", node.name, node.name


def change_weight(g, node, rng):
    if node.op == "MatMul":
        g.weights[node.operands[1]][1] += 1 + rng.random()
        return "weight", node.operands[1], node.operands[1]
    return None


def insert_node(g, node, rng):
    name = f"after_{node.name}"
    g.redirect(node.name, name)
    g.nodes.insert(g.nodes.index(node) + 1, Node(name, "Neg", [node.name]))
    return "added", None, name


def remove_node(g, node, rng):
    neighbours = [n for n in g.nodes if n.name in node.operands or node.name in n.operands]
    if (
        len(node.operands) == 1
        and node.name not in g.outputs
        and node.op not in [n.op for n in neighbours]
    ):
        g.nodes.remove(node)
        g.redirect(node.name, node.operands[0])
        return "removed", node.name, None
    return None


def rewire(g, node, rng):
    earlier = [n.name for n in g.nodes[: g.nodes.index(node)] if n.name not in node.operands]
    if earlier and len(g.readers(node.operands[0])) > 1:
        node.operands[0] = rng.choice(earlier[-12:])
        return "rewired", node.name, node.name
    return None


def swap_operands(g, node, rng):
    ops = {n.name: n.op for n in g.nodes}
    if node.op in BINARY and len({ops.get(name) for name in node.operands}) == 2:
        node.operands.reverse()
        return COMMUTED if node.op == "Add" else "rewired", node.name, node.name
    return None


EDITS = (
    change_attribute,
    change_operator,
    change_weight,
    insert_node,
    remove_node,
    rewire,
    swap_operands,
)


def around(g, name, distance):
    near = {name}
    for _ in range(distance):
        touching = [n for n in g.nodes if near & {n.name, *n.operands}]
        near |= {name for n in touching for name in (n.name, *n.operands)}
    return near


def edited(a, count, rng, apart=2):
    """Edits stay `apart`, since those that touch rightly read as one rewrite."""
    b, expected, taken = copy.deepcopy(a), [], set()
    for _ in range(20 * count):
        node = rng.choice(b.nodes)
        if len(expected) == count or node.name in taken or node.op == "Neg":
            continue
        near = around(b, node.name, apart)
        if change := rng.choice(EDITS)(b, node, rng):
            expected.append(change)
            taken |= near | around(b, node.name, apart)
    return b, [change for change in expected if change[0] != COMMUTED]


def disguised(g, rng):
    """IR text with the names dealt out anew and everything in another order, and the new names."""
    old = ["x", *g.weights, *(node.name for node in g.nodes)]
    names = dict(zip(old, rng.sample(old, len(old)), strict=True))
    waiting, done, nodes = rng.sample(g.nodes, len(g.nodes)), {"x", *g.weights}, []
    while waiting:
        nodes.append(next(n for n in waiting if done.issuperset(n.operands)))
        waiting.remove(nodes[-1])
        done.add(nodes[-1].name)
    shuffled = Graph(nodes, dict(rng.sample(list(g.weights.items()), len(g.weights))), g.outputs)
    return text_of(shuffled, names, order=-1), names


def text_of(g, names=None, order=1):
    def ref(name):
        return "%" + (names[name] if names else name)

    lines = [f"input {ref('x')}: f32[2,2]"]
    lines += [f"weight {ref(name)}: f32[2,2] = {data}" for name, data in g.weights.items()]
    for n in g.nodes:
        attributes = [f"{key}={value}" for key, value in n.attributes.items()][::order]
        arguments = ", ".join([*map(ref, n.operands), *attributes])
        lines.append(f"{ref(n.name)} = onnx.{n.op}({arguments})")
    lines += [f"output {ref(name)}" for name in g.outputs]
    return "irlens 1 onnx\nopset onnx 20\ngraph g {\n" + "\n".join(lines) + "\n}\n"


def family_of(seed):
    return FAMILIES[seed % len(FAMILIES)]


def case(seed, count, apart=2):
    """The two texts, and the changes to expect."""
    rng = random.Random(seed)
    a = random_graph(family_of(seed), rng)
    b, expected = edited(a, count, rng, apart)
    text, names = disguised(b, rng)
    return text_of(a), text, [(kind, old, new and names[new]) for kind, old, new in expected]
