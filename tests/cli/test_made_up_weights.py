"""Weights on the meta device under `diff --numeric`, their recipes, and `--ignore-weights`."""

import json
import math
import random

import pytest
import torch
from harness import irlens, refusal
from torch import nn
from torch._subclasses.fake_tensor import FakeTensorMode
from torch.nn import functional

import irlens as package
from irlens import meta_weights, recipes

X = torch.linspace(-2, 2, 48).reshape(3, 16).sin()


def numeric(*operands, status):
    done = irlens("diff", *operands, "--numeric", "--format=json", status=status)
    return json.loads(done.stdout)


def graphs(tmp_path, *texts):
    paths = [tmp_path / f"{name}.irl" for name in "ab"]
    for path, text in zip(paths, texts, strict=True):
        path.write_text(f"irlens 1 onnx\nopset onnx 20\ngraph main {{\n{text}\n}}\n")
    return paths


class Formula(nn.Module):
    def __init__(self, formula, **weights):
        super().__init__()
        self.formula = formula
        for name, weight in weights.items():
            setattr(self, name, nn.Parameter(weight))

    def forward(self, x):
        return self.formula(self, x)


def meta(*shape):
    return torch.empty(shape, device="meta")


def apart(m, x):
    return functional.linear(x, m.gate).sigmoid() * functional.linear(x, m.up)


def fused(m, x):
    gate, up = functional.linear(x, m.both).chunk(2, -1)
    return gate.sigmoid() * up


def fused_transposed(m, x):
    gate, up = (x @ m.both).chunk(2, -1)
    return gate.sigmoid() * up


def dump(model, name, folder):
    assert package.dump_graph(torch.fx.symbolic_trace(model), name, None, X, folder=folder)


def dump_pass(folder, formula, make):
    before = Formula(apart, gate=meta(16, 16), up=meta(16, 16))
    dump(before, "input", folder)
    dump(Formula(formula, **make(before.gate, before.up)), "fuse", folder)


def filled(gate, up):
    both = meta(32, 16)
    with torch.no_grad():
        both[:16], both[16:] = gate, up
    return {"both": both}


@pytest.mark.parametrize(
    ("formula", "make", "status"),
    [
        (fused, lambda gate, up: {"both": torch.cat([gate, up])}, 0),
        (fused, lambda gate, up: {"both": torch.cat([up, gate])}, 1),
        (fused, lambda gate, up: {"both": torch.stack([gate, up]).flatten(0, 1)}, 0),
        (fused, lambda gate, up: {"both": torch.stack([gate, up], 1).flatten(0, 1)}, 1),
        (fused, filled, 0),
        (fused, lambda gate, up: filled(up, gate), 1),
        (fused_transposed, lambda gate, up: {"both": torch.cat([gate, up]).t().contiguous()}, 0),
        (fused_transposed, lambda gate, up: {"both": torch.cat([gate, up], 1)}, 1),
        (apart, lambda gate, up: {"gate": gate.t().clone(), "up": up}, 1),
        (apart, lambda gate, up: {"gate": gate * 2, "up": up}, 3),
        (apart, lambda gate, up: {"gate": gate.detach().clone().mul_(2), "up": up}, 3),
        (apart, lambda gate, up: {"gate": gate.half().float(), "up": up}, 3),
    ],
)
def test_a_new_weight_is_made_as_the_pass_made_it(tmp_path, formula, make, status):
    dump_pass(tmp_path, formula, make)
    found = numeric(tmp_path, status=status)["steps"][1]["numeric"]
    assert found["weights"]["made_up"] and not found["weights"]["assumed"]
    irlens(
        "diff", tmp_path / "000_input.irl", tmp_path / "001_fuse.irl", "--numeric", status=status
    )


@pytest.mark.parametrize(("order", "status"), [(("gate", "up"), 0), (("up", "gate"), 1)])
def test_a_load_hook_has_the_last_word(tmp_path, order, status):
    before = Formula(apart, gate=meta(16, 16), up=meta(16, 16))
    dump(before, "input", tmp_path)
    after = torch.fx.symbolic_trace(Formula(fused, both=torch.cat([before.gate, before.up])))

    def hook(state, prefix, *_):
        state[f"{prefix}both"] = torch.cat([state.pop(prefix + name) for name in order])

    after._register_load_state_dict_pre_hook(hook)
    package.dump_graph(after, "fuse", folder=tmp_path)
    numeric(tmp_path, status=status)


@pytest.mark.parametrize(("axis", "status"), [(0, 0), (1, 1)])
def test_each_rank_of_one_process_replays_its_own_hook(tmp_path, axis, status):
    def columns(m, x):
        part = functional.linear(x, m.w).t().contiguous()
        gathered = torch.ops._c10d_functional.all_gather_into_tensor(part, 2, "0")
        return torch.ops._c10d_functional.wait_tensor(gathered).t() + m.b

    whole = Formula(lambda m, x: functional.linear(x, m.w) + m.b, w=meta(16, 16), b=meta(16))
    dump(whole, "input", tmp_path)
    for rank in range(2):

        def hook(state, *_, rank=rank):
            state["w"] = state["w"].chunk(2, axis)[rank].reshape(8, 16)

        shard = torch.fx.symbolic_trace(Formula(columns, w=meta(8, 16), b=whole.b))
        shard._register_load_state_dict_pre_hook(hook)
        package.dump_graph(shard, "shard", None, X, folder=tmp_path, rank=rank, world_size=2)
    numeric(tmp_path, status=status)


def test_weights_that_two_runs_computed_are_not_taken_for_one(tmp_path):
    for factor in (2, 3):
        dump_pass(tmp_path / str(factor), apart, lambda g, up, f=factor: {"gate": g * f, "up": up})
    dumps = [tmp_path / run / "001_fuse.irl" for run in "23"]
    assert irlens("diff", *dumps, status=None).returncode in (1, 3)
    numeric(*dumps, status=3)


def elements_of(recipe, originals):
    if isinstance(recipe, recipes.Original):
        return originals[recipe.name]
    if isinstance(recipe, recipes.Concat):
        return torch.cat([elements_of(part, originals) for part in recipe.parts], recipe.axis)
    of = elements_of(recipe.of, originals)
    if isinstance(recipe, recipes.Slice):
        return of[tuple(slice(r.start, r.stop, r.step) for r in recipe.ranges)]
    return (
        of.permute(recipe.axes) if isinstance(recipe, recipes.Permute) else of.reshape(recipe.shape)
    )


def moved(tensor, draw):
    axis = draw.randrange(tensor.ndim)
    size = tensor.shape[axis]
    start = draw.randrange(size)
    return draw.choice(
        [
            lambda: tensor.narrow(axis, start, draw.randint(1, size - start)),
            lambda: tensor.movedim(axis, 0)[start::2],
            lambda: tensor.transpose(axis, -1),
            lambda: tensor.unflatten(axis, (math.gcd(size, 2), -1)),
            lambda: tensor.flatten(axis),
            lambda: torch.cat([tensor, tensor.narrow(axis, 0, 1)], axis),
            lambda: tensor.repeat_interleave(2, axis),
            tensor.clone,
            tensor.contiguous,
        ]
    )()


def test_a_recipe_gives_what_pytorch_gives():
    meta_weights.watch_copies()
    whole, followed = torch.arange(192.0).reshape(4, 6, 8), 0
    for seed in range(300):
        real, absent = whole, meta(4, 6, 8)
        meta_weights.note(absent, recipes.Original((4, 6, 8), "w"))
        for step in range(4):
            real, absent = (moved(t, random.Random(4 * seed + step)) for t in (real, absent))
        if recipe := meta_weights.recipe_of(absent):
            followed += 1
            assert torch.equal(elements_of(recipe, {"w": whole}), real), (seed, str(recipe))
    assert followed > 285


def test_the_watched_kernels_do_what_they_did():
    meta_weights.watch_copies()
    x = meta(4, 6).requires_grad_()
    y = torch.cat([x, torch.empty(0, device="meta"), x.half()]).to(torch.float64)
    y[0], y[1] = 1, torch.tensor(2.0)
    y.sum().backward()
    assert (y.shape, y.dtype, x.grad.shape) == ((8, 6), torch.float64, (4, 6))
    assert meta(3).copy_(1.5).is_meta
    with pytest.raises(NotImplementedError, match="meta tensor"):
        x.to("cpu")
    with pytest.raises(RuntimeError, match="must match"):
        torch.cat([x, meta(4, 5)])
    with FakeTensorMode(), pytest.raises(IndexError):
        fake = torch.empty(2, 3, 4, 5)
        assert torch.stack([fake, fake.clone().copy_(3)]).shape == (2, 2, 3, 4, 5)
        torch.cat([fake, fake], 7)


APART = """input %x: f32[3,16] weight %gate: f32[16,8] = meta weight %up: f32[16,8] = meta
%g = onnx.MatMul(%x, %gate) %u = onnx.MatMul(%x, %up) %s = onnx.Sigmoid(%g)
%y = onnx.Mul(%s, %u) output %y"""


def joined(activation="Sigmoid", content="meta", product="MatMul(%x, %both)"):
    return f"""input %x: f32[3,16] weight %both: f32[16,16] = {content}
    %p = onnx.{product} %g, %u = onnx.Split(%p, axis=1, num_outputs=2)
    %s = onnx.{activation}(%g) %y = onnx.Mul(%s, %u) output %y"""


@pytest.mark.parametrize("product", ["MatMul(%x, %both)", "Gemm(%x, %both, transB=1)"])
def test_a_recipe_that_nothing_recorded_is_assumed(tmp_path, product):
    paths = graphs(tmp_path, APART, joined(product=product))
    (assumed,) = numeric(*paths, status=0)["numeric"]["assumed"]
    assert "concat('gate'<16,8>, 'up'<16,8>, 1)" in assumed["recipe"]
    assert "assumed  %both = " in irlens("diff", *paths, "--numeric").stdout
    numeric(*reversed(paths), status=0)


def test_a_value_that_cannot_be_computed_is_not_taken_for_its_namesake(tmp_path):
    wide = """input %x: f32[3,16] weight %both: f32[16,16] = absent
    %g: f32[3,16] = onnx.MatMul(%x, %both) %l, %u = onnx.Split(%g, axis=1, num_outputs=2)
    %s = onnx.Sigmoid(%l) %y = onnx.Mul(%s, %u) output %y"""
    numeric(*graphs(tmp_path, APART, wide), status=3)
    real = APART.replace("= meta", f"= {[i % 7 / 8 for i in range(128)]}", 1)
    real = real.replace("= meta", f"= {[i % 5 / 8 for i in range(128)]}")
    numeric(*graphs(tmp_path, wide, real), status=3)


@pytest.mark.parametrize(("kind", "status"), [("buffer", 3), ("", 1)])
def test_a_pass_may_know_what_a_buffer_holds(tmp_path, kind, status):
    masked = f"input %x: f32[4,4] weight %m: f32[4,4] = meta {kind} %y = onnx.Mul(%x, %m) output %y"
    causal = "input %x: f32[4,4] %y = onnx.Trilu(%x, upper=0) output %y"
    numeric(*graphs(tmp_path, masked, causal), status=status)


def test_no_finding_rests_on_a_guess(tmp_path):
    found = numeric(*graphs(tmp_path, APART, joined("Tanh")), status=3)["numeric"]
    assert "differ under each guess, such as concat(" in found["regions"][0]["reason"]
    stated = "meta \"concat('gate'<16,8>, 'up'<16,8>, 1)\""
    numeric(*graphs(tmp_path, APART, joined("Tanh", stated)), status=1)


@pytest.mark.parametrize("recipe", ["concat(", "'gate'<16,8>", "'gate'<16,8>[:, 9:]", "'a'<-1>"])
def test_a_bad_recipe_leaves_its_readers_unchecked(tmp_path, recipe):
    numeric(*graphs(tmp_path, APART, joined(content=f'meta "{recipe}"')), status=3)


def test_each_use_gets_a_scale_that_keeps_a_deep_model_in_range(tmp_path):
    def model(last):
        lines = ["input %h0: f16[4,256] weight %order: i64[256] = meta"]
        for i in range(24):
            lines += [
                f"weight %w{i}: f16[256,256] = meta weight %v{i}: f16[256] = meta",
                f"%p{i} = onnx.MatMul(%h{i}, %w{i}) %d{i} = onnx.Sqrt(%v{i})",
                f"%q{i} = onnx.Div(%p{i}, %d{i}) %h{i + 1} = onnx.Gather(%q{i}, %order, axis=1)",
            ]
        return "\n".join([*lines, f"{last} output %y"])

    sigmoid = model("%s = onnx.Sigmoid(%h24) %y = onnx.Mul(%s, %h24)")
    numeric(*graphs(tmp_path, sigmoid, model("%y = onnx.Relu(%h24)")), status=1)
    numeric(
        *graphs(tmp_path, sigmoid, model("%s = onnx.Sigmoid(%h24) %y = onnx.Mul(%h24, %s)")),
        status=0,
    )


def test_opt_verifies_on_made_up_weights(tmp_path):
    twice = APART.replace(
        "%y = onnx.Mul(%s, %u)", "%t = onnx.Sigmoid(%g) %m = onnx.Mul(%s, %t) %y = onnx.Mul(%m, %u)"
    )
    path = graphs(tmp_path, twice, twice)[0]
    done = irlens("opt", path, "--passes=cse", "--verify", "-o", tmp_path / "out.irl")
    assert "on 2 made-up weights" in done.stdout + done.stderr


class Block(nn.Module):
    """Each constant is of a kind that a weight could be mistaken for."""

    def __init__(self, base=100.0, window=16, scale=0.25, activation=functional.silu):
        super().__init__()
        self.norm, self.up, self.activation = nn.LayerNorm(16), nn.Linear(16, 16), activation
        nn.init.normal_(self.norm.weight, 1, 0.1)
        frequencies = base ** -(torch.arange(16) / 16)
        self.rotary = nn.Embedding.from_pretrained(torch.outer(torch.arange(16), frequencies).sin())
        self.register_buffer("bias", torch.ones(16, 16).tril().triu(1 - window))
        self.register_buffer("scale", torch.full((16,), scale))

    def forward(self, x):
        h = self.activation(self.up(self.norm(x))) * self.rotary.weight
        return (h * self.scale) @ self.bias


def saved(path, model):
    device = next(model.parameters()).device
    torch.export.save(torch.export.export(model, (torch.randn(16, 16, device=device),)), path)
    return path


@pytest.fixture(scope="module")
def block(tmp_path_factory):
    torch.manual_seed(1)
    return saved(tmp_path_factory.mktemp("block") / "a.pt2", Block())


def test_two_checkpoints_of_one_graph_are_alike_without_their_weights(tmp_path, block):
    other = saved(tmp_path / "b.pt2", Block())
    irlens("diff", block, other, status=1)
    done = irlens("diff", block, other, "--ignore-weights")
    assert "4 learned weights ignored" in done.stdout
    assert numeric(block, other, "--ignore-weights", status=0)["ignored_weights"] == 4
    assert "two graphs" in refusal("diff", tmp_path, "--ignore-weights")


@pytest.mark.parametrize(
    "change", [{"base": 200.0}, {"window": 8}, {"scale": 0.5}, {"activation": functional.gelu}]
)
def test_the_constants_of_a_program_are_not_ignored(tmp_path, block, change):
    other = saved(tmp_path / "b.pt2", Block(**change))
    irlens("diff", block, other, "--ignore-weights", status=1)
    numeric(block, other, "--ignore-weights", status=1)


def tables(size):
    places = torch.arange(32.0)
    angles = torch.outer(places, size ** -(places / 32))
    return {
        "frequencies": size ** -(torch.arange(4) / 4),
        "slopes_bias": size ** -(places / 32),
        "padding_bias": torch.where(places < size, 0.0, -100.0),
        "scaled_sines_weight": 0.02 * torch.cat([angles.sin(), angles.cos()], 1),
        "cosine_basis_weight": torch.outer(places, places + 0.5).mul(math.pi / 32).cos() / size,
        "distances_bias": (places - places[:, None]).abs() / size,
    }


def test_a_table_that_is_a_parameter_is_still_a_constant(tmp_path):
    paths = [tmp_path / "a.pt2", tmp_path / "b.pt2"]
    for path, size in zip(paths, (20, 30), strict=True):
        model = Formula(lambda m, x: [x.sum() * p for p in m.parameters()], **tables(size))
        model.small, model.mixer = nn.Parameter(torch.randn(3, 5)), nn.Parameter(torch.randn(9, 9))
        saved(path, model)
    report = json.loads(
        irlens("diff", *paths, "--ignore-weights", "--format=json", status=1).stdout
    )
    assert {change["a"] for change in report["changes"]} == {f"p_{name}" for name in tables(1)}


def test_a_meta_model_takes_the_weights_of_a_loaded_one(tmp_path, block):
    other = saved(tmp_path / "b.pt2", Block().to("meta"))
    assert numeric(other, block, status=0)["numeric"]["weights"]["borrowed"] == 7
