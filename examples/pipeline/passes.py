"""The passes, each of which rewrites an FX graph in place, and can be told to get one layer wrong.

They find their places by an anchor and the modules that made it, which is enough for a Llama.
"""

import copy
import dataclasses
import re
from operator import getitem
from typing import Any

import operators
import torch
from torch import Tensor
from torch.fx import GraphModule, Node

aten, collectives = torch.ops.aten, torch.ops._c10d_functional

CACHE_TOKENS = 64


@dataclasses.dataclass
class Job:
    """One rank's graph, on its way through the passes."""

    module: GraphModule
    inputs: dict[str, Tensor]  # examples, by name
    kv_heads: int
    head_size: int
    rank: int = 0
    ranks: int = 1
    faulty_layer: int | None = None  # of the pass that is running

    def copy_for(self, rank: int, ranks: int) -> "Job":
        """It has the same tensors, in modules of its own."""
        module = GraphModule(self.module, copy.deepcopy(self.module.graph))
        return Job(module, dict(self.inputs), self.kv_heads, self.head_size, rank, ranks)

    def calls(self, target: Any, module: str = "") -> list[Node]:
        found = self.module.graph.find_nodes(op="call_function", target=target)
        return [node for node in found if module_of(node).endswith(module)]

    def is_faulty(self, node: Node) -> bool:
        return self.faulty_layer is not None and layer_of(node) == self.faulty_layer

    def call(self, before: Node, target: Any, *args: Any) -> Node:
        """A new node, which takes its module and source line from the one that it precedes."""
        with self.module.graph.inserting_before(before):
            node = self.module.graph.call_function(target, args)
        node.meta = {key: before.meta.get(key) for key in ("nn_module_stack", "stack_trace")}
        return node

    def weight(self, node: Node) -> Tensor:
        return self.module.get_parameter(node.target)

    def set_weight(self, path: str, tensor: Tensor) -> None:
        owner, _, name = path.rpartition(".")
        setattr(self.module.get_submodule(owner), name, torch.nn.Parameter(tensor, False))

    def add_input(self, name: str, shape: tuple[Any, ...], dtype: torch.dtype) -> Node:
        """Its example is all zeros. A size of None is the batch's."""
        inputs = self.module.graph.find_nodes(op="placeholder")
        with self.module.graph.inserting_after(inputs[-1]):
            node = self.module.graph.placeholder(name)

        def zeros(tokens: Tensor) -> Tensor:
            return tokens.new_zeros([size or tokens.shape[0] for size in shape], dtype=dtype)

        node.meta["val"] = zeros(inputs[0].meta["val"])
        self.inputs[name] = zeros(self.inputs[inputs[0].name])
        return node


def module_of(node: Node) -> str:
    return list(node.meta["nn_module_stack"].values())[-1][0]


def layer_of(node: Node) -> int | None:
    found = re.search(r"layers\.(\d+)", module_of(node))
    return int(found[1]) if found else None


def source(node: Node, target: Any) -> Node:
    """The nearest call of `target`, back along first operands."""
    return node if node.target is target else source(node.args[0], target)


def reader(node: Node, steps: int = 1) -> Node:
    return reader(next(iter(node.users)), steps - 1) if steps else node


def replace(old: Node, new: Node) -> None:
    old.replace_all_uses_with(new)
    old.graph.erase_node(old)


def fuse_norms(job: Job) -> None:
    """The fault: a layer's second norm is given the weight of its first."""
    previous = None
    for rsqrt in job.calls(aten.rsqrt.default):
        x, eps = source(rsqrt, aten.to.dtype).args[0], rsqrt.args[0].args[1]
        result = reader(rsqrt, 3)  # normalised, narrowed and weighted
        weight = result.args[0]
        if job.is_faulty(rsqrt) and module_of(rsqrt).endswith("post_attention_layernorm"):
            weight = previous
        replace(result, job.call(result, operators.rms_norm, x, weight, eps))
        previous = weight


def fuse_rotary(job: Job) -> None:
    """The fault: a layer turns neighbouring channels, as GPT-J does."""
    for attention in job.calls(aten.scaled_dot_product_attention.default):
        # Each is x * cos + rotate_half(x) * sin.
        sums = [source(operand, aten.add.Tensor) for operand in attention.args[:2]]
        (q, cos), (k, _) = (total.args[0].args for total in sums)
        sin = sums[0].args[1].args[1]
        both = job.call(sums[0], operators.rotary, q, k, cos, sin, job.is_faulty(attention))
        for place, total in enumerate(sums):
            replace(total, job.call(total, getitem, both, place))


def fuse_attention(job: Job) -> None:
    """Drops the mask and the copies of k and v. The fault: a layer is scaled twice."""
    for old in job.calls(aten.scaled_dot_product_attention.default):
        q, k, v = old.args[0], source(old.args[1], getitem), source(old.args[2], aten.transpose.int)
        scale = old.kwargs["scale"] ** (2 if job.is_faulty(old) else 1)
        replace(old, job.call(old, operators.attention, q, k, v, scale))


def shard(job: Job) -> None:
    """Tensor parallelism, as in Megatron-LM. The fault: a layer's MLP lacks its all-reduce."""
    spreading, gathering = ["gate_proj", "up_proj"], ["down_proj"]
    if job.kv_heads % job.ranks == 0:  # or else every rank keeps all of the heads
        job.kv_heads //= job.ranks
        spreading += ["q_proj", "k_proj", "v_proj"]
        gathering += ["o_proj"]
    for name in spreading + gathering:
        for product in job.calls(aten.linear.default, name):
            weight, axis = product.args[1], int(name in gathering)
            job.set_weight(weight.target, job.weight(weight).chunk(job.ranks, axis)[job.rank])
            if name in gathering and not (name == "down_proj" and job.is_faulty(product)):
                residual = reader(product)
                total = job.call(residual, collectives.all_reduce.default, product, "sum", "0")
                total = job.call(residual, collectives.wait_tensor.default, total)
                residual.replace_input_with(product, total)


def fuse_products(job: Job) -> None:
    """One product for q|k|v, and one for gate|up. The fault: a layer's weight is q|v|k."""
    for norm in job.calls(operators.rms_norm, "layernorm"):
        products = sorted(norm.users)
        weights = [job.weight(product.args[1]) for product in products]
        sizes = [len(weight) for weight in weights]
        if job.is_faulty(norm) and len(weights) == 3:
            weights[1:] = weights[2], weights[1]
        path = module_of(products[0]).rpartition(".")[0] + ".fused_weight"
        job.set_weight(path, torch.cat(weights))
        with job.module.graph.inserting_before(products[0]):
            weight = job.module.graph.get_attr(path)
        fused = job.call(products[0], aten.linear.default, norm, weight)
        parts = job.call(products[0], aten.split_with_sizes.default, fused, sizes, -1)
        for place, product in enumerate(products):
            replace(product, job.call(product, getitem, parts, place))


def insert_cache(job: Job) -> None:
    """The fault: a layer always writes at slot 0, which is right for the prompt alone."""
    start = job.add_input("start", (1,), torch.long)
    shape = None, job.kv_heads, CACHE_TOKENS, job.head_size
    dtype = job.module.lm_head.weight.dtype
    for old in job.calls(operators.attention):
        q, k, v, scale = old.args
        caches = [job.add_input(f"{kind}_cache_{layer_of(old)}", shape, dtype) for kind in "kv"]
        first = job.call(old, aten.zeros_like.default, start) if job.is_faulty(old) else start
        new = job.call(old, operators.cached_attention, q, k, v, first, *caches, scale)
        replace(old, new)


PASSES = [fuse_norms, fuse_rotary, fuse_attention, shard, fuse_products, insert_cache]
