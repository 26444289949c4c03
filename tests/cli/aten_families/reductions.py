"""ATen cases: reductions, ordering, losses and algebra."""

import torch
import transformers.integrations.moe  # noqa: F401 (it registers an operator)

ROUNDING = {
    "reductions": """
        [f(t) for f in (torch.sum, torch.mean) for t in (cube, scalar, empty, odd, r(5000) + 0.1)]
        [f(cube, dim) for f in (torch.sum, torch.mean) for dim in (-1, (0, 2), [], None)]
        [f(cube, (-3, 1), keepdim=True) for f in (torch.sum, torch.mean)]
        [scalar.sum(0), scalar.mean(-1, True), empty.sum(0), empty.mean(0), empty.mean(1)]
        [x.sum(dtype=f64), x.mean(1, dtype=f32), single.sum(0, dtype=x.dtype), wide.sum(dtype=i32)]
        [single.mean(0, dtype=x.dtype), i.mean(dtype=x.dtype), r(3000, 2).abs().mean(0)]
        [cube.cumsum(1), cube.cumsum(-1, dtype=f32), r(2000).cumsum(0), odd.flatten().cumsum(0)]
        [scalar.cumsum(0), empty.cumsum(0), i.cumsum(1, dtype=x.dtype)]
        [x.diff(), x.diff(2, 0), x.diff(0), x.diff(5), odd.diff(), x.diff(0, prepend=y)]
        [x.diff(prepend=column), x.diff(2, 0, y, single), x.diff(append=i)]
        [cube.softmax(0), wide.softmax(-1), scalar.softmax(0), empty.softmax(0), empty.softmax(1)]
        [x.softmax(1, dtype=f32), single.softmax(1, dtype=x.dtype), A._softmax(x, -2, False)]
        [f(x.masked_fill(flags, -inf), d) for f in (A.softmax, A._safe_softmax) for d in (0, 1)]
        [f(odds + row, 1) for f in (A.softmax, A._safe_softmax)]
        [A._safe_softmax(x, 1, f32), r(2, 4000).softmax(1), (x * 100).softmax(1)]
    """,
    "products and spreads": """
        [row.prod(), cube.prod(1), x.prod(-1, True, dtype=f64), empty.prod(0), scalar.prod(0)]
        [(odds * row).prod(1), x.relu().prod(0), (r(2, 30) / 9 + 1).prod(1)]
        [cube.cumprod(1), (r(2, 37) / 9 + 1).cumprod(-1), scalar.cumprod(0), odd.flip(0).cumprod(0)]
        [f(cube, (0, -1), correction=n) for f in (torch.var, torch.std) for n in (0, 0.5)]
        [f(cube, *a) for f in (torch.var, torch.std) for a in ([], [False], [1, True, True])]
        [t for f in (torch.var_mean, torch.std_mean) for a in ([], [True], [1]) for t in f(x, *a)]
        [*A.var_mean.correction(x, [0]), *A.std_mean.correction(x, None, keepdim=True)]
        [A.var.default(x), A.std.default(x), (r(2, 3000) + 30).var(1), (odds + row).var(1)]
        [scalar.var(), scalar.var(0, correction=0), column.var(1), x.var(0, correction=5)]
        [torch.linalg.vector_norm(cube, p, (0, 2)) for p in (2, 1, 0, 3, 0.5, -1, inf, -inf)]
        [wide.norm(), x.norm(1, 0, True), empty.norm(dim=0), scalar.norm(), odds.norm(dim=1)]
        [A.norm.Scalar(x), A.norm.ScalarOpt_dim(x, 3, [1]), A.norm.ScalarOpt_dtype(x, 1, dtype=f64)]
        A.norm.ScalarOpt_dim_dtype(x, None, [0], True, dtype=f64)
        [cube.logsumexp((0, 2)), far.logsumexp(0, True), scalar.logsumexp(0), empty.logsumexp(0)]
        [(odds + row).logsumexp(1), r(2, 4000).logsumexp(1)]
        [cube.log_softmax(0), wide.log_softmax(-1), scalar.log_softmax(0), empty.log_softmax(1)]
        [x.log_softmax(1, dtype=f32), A._log_softmax(x, -2, False), r(2, 4000).log_softmax(1)]
        [x.masked_fill(flags, -inf).log_softmax(1), (x * 100).log_softmax(1)]
    """,
    "ranking": """
        [f(t) for f in (torch.max, torch.min, torch.argmax, torch.argmin) for t in (cube, odd)]
        [f(cube, dim, True) for f in (torch.amax, torch.amin) for dim in (-1, (0, 2), [])]
        [f(cube, dim, True) for f in (torch.argmax, torch.argmin) for dim in (-2, None)]
        [*x.max(0), *x.min(-1, True), *scalar.max(0), *empty.min(1), *cube.aminmax(dim=1)]
        [*x.sort(), *cube.sort(0, True), *scalar.sort(), *empty.sort(0), x.argsort(0, True)]
        [t for up in (False, True) for t in odd.sort(stable=True, descending=up)]
        [*cube.topk(2), *x.topk(2, 0, False), *x.topk(0), *scalar.topk(1), *odd.topk(3)]
        [torch.bucketize(x, tenths), torch.bucketize(odd, tenths, right=True, out_int32=True)]
        [torch.searchsorted(y.sort()[0], x), torch.searchsorted(row, x, sorter=row.argsort())]
        [wide.histc(4), wide.histc(5, -3, 7), odd.histc(3, -2, 3), empty.histc(2), scalar.histc(3)]
    """,
    "losses": """
        [F.nll_loss(x, labels, w, reduction=how) for how in REDUCING for w in (None, shares)]
        [F.cross_entropy(x, labels, shares, reduction=how, ignore_index=3) for how in REDUCING]
        [F.cross_entropy(cube, label_rows, reduction=how, label_smoothing=0.2) for how in REDUCING]
        [F.cross_entropy(x, y.softmax(1), shares, label_smoothing=s) for s in (0, 0.1)]
        [F.cross_entropy(r(3000, 4), labels.repeat(1000), w) for w in (None, shares)]
        [F.cross_entropy(row, two), F.nll_loss(image, image.argmax(1)), A.nll_loss(x, labels)]
        [t for how in range(3) for t in A.nll_loss_forward(x, labels, shares, how, 0)]
        [*A.nll_loss2d_forward(image, image.argmin(1), None, 1, 2)]
        [f(x, y, reduction=how) for f in (F.mse_loss, F.l1_loss) for how in REDUCING]
    """,
    "algebra": """
        [torch.einsum(equation, cube) for equation in ("ijk->kj", "...k->...", "cBa", "i...->")]
        [torch.einsum("bhqd,bhkd,bhkv->bqhv", q, k, v), torch.einsum("...ij,...kj", cube, x)]
        [torch.einsum("ii,ij->ji", r(3, 3), x), torch.einsum("ij,ij->i", x, column)]
        [torch.einsum(",i", scalar, row), torch.einsum("ki,kj", empty, empty)]
        A.einsum("ij,kj,kl->il", [x, y, column], path=[1, 2, 0, 1])
        [cube.baddbmm(r(2, 3, 9), r(2, 9, 4)), row.baddbmm(cube, r(2, 4, 4), beta=0.3, alpha=-2)]
        [r(3).addmv(x, row, beta=2, alpha=0.3), x.mv(row), wide.dot(wide), row.outer(tenths)]
        [F.cosine_similarity(x, y), F.cosine_similarity(cube, row, -1)]
        F.cosine_similarity(x, y * 0, eps=0.01)
        [F.cosine_similarity(r(2, 500) + 3, r(2, 500) + 3), F.cosine_similarity(tiny, y, 0, 0.1)]
    """,
}

OTHERS = {
    "discrete reductions": """
        [f(t) for f in (torch.any, torch.all) for t in (mask, byte, odd, empty, scalar)]
        [f(mask, dim, True) for f in (torch.any, torch.all) for dim in (0, (0, -1), ())]
        [i.count_nonzero(), mask.count_nonzero(0), A.count_nonzero.dim_IntList(odds, [1])]
        [f(t, 0) for f in (torch.amax, torch.amin, torch.argmax) for t in (byte, char, huge)]
        [mask.amin(0), *mask.max(1), *i.min(1), i.prod(1), mask.prod(0), char.prod(dtype=i8)]
        [i.cumprod(1), i.logsumexp(0), i.argsort(stable=True), *huge.sort(), *huge.topk(2)]
        [*mask.sort(stable=True, descending=True), j.outer(huge), flags.outer(flags)]
        [torch.bucketize(i, huge.sort()[0]), j.float().histc(4, 0, 4)]
        [torch.searchsorted(j.cumsum(0), 2, side=side) for side in ("left", "right")]
        torch.searchsorted(empty[:, 0], x)
    """,
    "distances": """
        [torch.cdist(cube, y, p) for p in (2, 1, 0, 3, 0.5, inf)]
        [torch.cdist(r(30, 9), r(2, 5, 9)), torch.cdist(empty, x), A._euclidean_dist(x, y)]
        [torch.cdist(x, y, compute_mode="use_mm_for_euclid_dist"), A._cdist_forward(x, x, 2, None)]
        [F.pdist(x), F.pdist(r(7, 3), 1.5), F.pdist(row[None]), A._pdist_forward(x, inf)]
    """,
    "grouped products": """
        [grouped(r(24, 8), r(3, 8, 16)), grouped(r(16, 24), r(24, 8))]
        [grouped(r(3, 16, 8), r(8, 24)), A._grouped_mm(r(2, 3, 8).to(bf16), r(2, 8, 8).to(bf16))]
        torch.ops.transformers.grouped_mm_fallback(r(24, 8), r(3, 8, 16), torch.tensor([8, 8, 24]).int())
    """,
    "bincount": """
        [labels.bincount(), labels[:0].bincount(minlength=2), picks.flatten().bincount(None, 5)]
        labels.bincount().sum()
    """,
}
DATA_DEPENDENT = {"bincount": "there is a bin for each number up to the greatest"}
COARSE = {"grouped products": "PyTorch exports them in bf16 alone"}


def grouped(a, b):
    """Three groups, of which the second is empty."""
    ends = torch.tensor([8, 8, 24], dtype=torch.int32)
    return torch._grouped_mm(a.bfloat16(), b.bfloat16(), ends)


NAMES = {"REDUCING": ("none", "mean", "sum"), "grouped": grouped}
OPERANDS = {
    "labels": "torch.tensor([3, 0, 1])",
    "label_rows": "torch.tensor([[2, 0, -100, 1], [1, 1, 0, 2]])",
    "shares": "torch.tensor([0.3, 1.7, 1.1, 0.6], dtype=x.dtype)",
}
