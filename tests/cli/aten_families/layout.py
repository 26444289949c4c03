"""ATen cases: creation, views, padding, lookups, scatters and writes in place."""


def written(tensor, write):
    """A copy of the tensor, after `write` has changed it in place."""
    base = tensor.clone()
    write(base)
    return base + 0


NAMES = {"written": written, "MERGES": ("sum", "prod", "mean", "amax", "amin")}
OPERANDS = {
    "slots": "torch.tensor([[2, 0, 2, 1], [2, 1, 0, 1]])",
    "counts": "torch.tensor([2, 0, 3])",
}

ROUNDING = {
    "accumulation": """
        [x.scatter_add(0, slots, y), x.index_put((picks,), row, accumulate=True)]
        [x.scatter_reduce(1, picks, y, m, include_self=s) for m in MERGES for s in (True, False)]
        [x.index_add(1, slots[0], y), x.index_add(0, counts[:2], y[:2], alpha=0.3)]
        [x.index_reduce(1, slots[0], y, "mean", include_self=False)]
        [torch.linspace(*a, dtype=x.dtype) for a in ((0, 1, 7), (-3.3, 100, 300), (2, 5, 1))]
        [F.pad(x, (1, 2), value=0.1), torch.scalar_tensor(0.1, dtype=x.dtype)]
    """,
}

OTHERS = {
    "creation": """
        [f(size) for f in (torch.zeros, torch.ones) for size in ((2, 3), (), (0, 2))]
        [torch.zeros(2, dtype=bool), torch.ones(2, dtype=i8, device="cpu", layout=torch.strided)]
        [torch.full((2,), value) for value in (3, 0.1, True, nan, 2**63 - 1)]
        [torch.full((2,), 2.7, dtype=i32), torch.full((), 0.1, dtype=f64)]
        [x.new_zeros(2), i.new_ones(()), x.new_ones(2, 1, dtype=bool), i.new_full((3,), -1.5)]
        [torch.zeros_like(i), torch.ones_like(x, dtype=f16), torch.full_like(mask, 2), A.zero(x)]
        [torch.ones_like(image, memory_format=torch.channels_last), torch.full_like(empty, 1)]
        [A.copy(x, row), A.copy(i, x), A.copy(mask, two), x.clone().copy_(i, True), A.fill(i, 1.5)]
        [torch.arange(*a) for a in ((5,), (0,), (2, 7), (3, 3), (0, 10, 3), (5, -6, -4), (2.5,))]
        [torch.arange(0, 1, 0.1), torch.arange(1, 1.3, 0.1), torch.arange(2**60, 2**60 + 3)]
        [torch.arange(4, dtype=u8), torch.arange(0, 8.0, 2.0, dtype=i64)]
        [torch.arange(3.0, dtype=i32), torch.tensor([1.5, 2]), torch.tensor(3)]
        [torch.scalar_tensor(3), torch.scalar_tensor(-inf), torch.scalar_tensor(2.5, dtype=i32)]
        [torch.eye(3), torch.eye(2, 4, dtype=bool), torch.eye(0), F.one_hot(picks, 4)]
        [torch.linspace(*ends, 4) for ends in ((scalar, two), (two, 0.5), (-1, scalar))]
        [torch.linspace(0, 1, 0), torch.linspace(-3, 10, 5, dtype=i64)]
        [torch.empty(0, 3), torch.empty_strided((0,), (1,)), torch.empty_permuted((0, 2), (1, 0))]
        [torch.empty_like(empty), i.new_empty(0), x.new_empty_strided((2, 0), (1, 1), dtype=f16)]
    """,
    "views": """
        [A.alias(x), x.clone(), x.detach(), x.t().contiguous(), odd.clone()]
        [F.dropout(x, 0.5, False), F.dropout(x, 0.0, True)]
        image.contiguous(memory_format=torch.channels_last)
        [cube.view(4, -1), scalar.view(1, 1), empty.view(2, 0, 5), A._unsafe_view(x, [12])]
        [x.t().reshape(-1), r(1, 1).reshape(()), empty.reshape(-1, 2), scalar.flatten()]
        [cube.flatten(), cube.flatten(1), cube.flatten(-3, -2), cube.flatten(1, 1)]
        [x.unsqueeze(dim) for dim in (0, 2, -1, -3)] + [scalar.unsqueeze(-1), empty.flatten()]
        [r(1, 3, 1).squeeze(*dim) for dim in ((), (0,), (1,), (-1,), ((0, 1),), ([],))]
        [scalar.squeeze(), scalar.squeeze(-1), x.t(), row.t(), scalar.t(), scalar.transpose(0, -1)]
        [cube.transpose(-1, 0), cube.transpose(1, -2), cube.permute(2, 0, -2), scalar.permute(())]
        [column.expand(2, -1, 5), column.expand(3, 0), scalar.expand(2, 2), scalar.expand(())]
        [x[1:], x[:, -3:-1], x[:, ::3], x[2:1], x[-9:9], x[5:], empty[:2]]
        A.slice(x, -1, 1, None, 2)
        [A.slice(x), A.slice(x, 1, -(2**63), 2**63 - 1), x[1], x[:, -4], cube.select(-1, 2), row[0]]
        [*x.split(2), *x.split(9, -1), *x.split([1, 0, 3], -1)]
        [torch.cat([x]), torch.cat([x, empty, y]), torch.cat([x, column, mask], -1)]
        [torch.cat([r(0), x], 1), torch.cat([r(0), r(0)]), torch.cat([r(0).double(), x])]
    """,
    "more views": """
        [x.view_as(r(2, 6)), x.t().reshape_as(i), row.expand_as(cube), row.broadcast_to(2, 4)]
        [cube.unflatten(-1, (2, -1, 1)), empty.unflatten(1, (-1, 2)), x.t().ravel(), cube.mT, x.T]
        [cube.swapaxes(0, -1), cube.swapdims(1, 0), A.numpy_T(cube), scalar.movedim(0, -1)]
        [f(image, *a) for f in (torch.movedim, torch.moveaxis) for a in ((1, -1), ((0, 3), (2, 0)))]
        [*torch.broadcast_tensors(column, j, scalar), *A.meshgrid([row, scalar])]
        [t for order in ("ij", "xy") for t in torch.meshgrid(row, r(2), r(3), indexing=order)]
        [signal.unfold(-1, 4, 3), cube.unfold(1, 3, 5), scalar.unfold(0, 1, 1)]
        [x.narrow(1, -3, 2), x.narrow(0, 3, 0), *x.unbind(-1), *signal.chunk(3, 2), *empty.chunk(2)]
        [*row.chunk(3), *signal.tensor_split(4, -1), *x.tensor_split([3, -3, 9], 1)]
        [x.diagonal(n) for n in (0, 2, -1, 7)] + [image.diagonal(1, -1, 1), x.diag(-1), j.diag(2)]
        [row.diag_embed(), cube.diag_embed(-2, 3, 0), odd.diag_embed(1), empty.diag_embed()]
        [x.as_strided((2, 3), (1, 2), 3), x.as_strided((), ()), x[1:, 1].as_strided((2, 2), (0, 3))]
        [nhwc.as_strided((3, 5), (7, 2), 1), x.t().as_strided((5,), (2,))]
        [x.clone().resize_(2, 5), nhwc.clone().resize_(7), A.resize(x, [3])]
        [x.slice_scatter(r(3, 2), 1, -3, None, 2), x.slice_scatter(empty, 0, 2, 1)]
        [x.select_scatter(row, 0, -1), cube.diagonal_scatter(r(3, 2), 1, 0, 2)]
        [x.as_strided_scatter(r(2, 2), (2, 2), (5, 1), 2)]
        [A.alias_copy(x), A.detach_copy(x), A.view_copy(x, [-1]), A.unsqueeze_copy(x, 1)]
        [A.squeeze_copy(column, *dim) for dim in ((), (1,), ([0, 1],))] + [A.diagonal_copy(x)]
        [A.transpose_copy(cube, 0, 1), A.permute_copy(x, [1, 0]), A.expand_copy(row, [2, 4])]
        [A.unfold_copy(x, 1, 2, 1), A.narrow_copy(x, 1, 1, 2), A.slice_copy(x, 1, 1)]
        [A.select_copy(x, 1, 2), A.as_strided_copy(x, [2], [3]), *A.split_copy(x, 2)]
        [*A.split_with_sizes_copy(x, [1, 2]), *A.unbind_copy(x), A.t_copy(x)]
    """,
    "padding": """
        [F.pad(x, p) for p in ((1, 2), (-1, 2, 1, -3), (0, 0))] + [F.pad(empty, (0, 1, 1, 0))]
        [F.pad(i, (1, 0), value=3), F.pad(mask, (0, 1), value=1), F.pad(x, (1, 1), value=-inf)]
        [F.pad(signal, p, m) for m in ("reflect", "replicate") for p in ((2, 3), (-8, 5), (4, -9))]
        [F.pad(image, p, m) for m in ("reflect", "replicate") for p in ((1, 2, 3, 0), (1,) * 6)]
        [A.reflection_pad1d(x, [1, 2]), A.replication_pad1d(x, [9, -1])]
        [A.constant_pad_nd(x, [1, 0]), A.constant_pad_nd(cube, [-4, 1, 0, 1], 2)]
        [A.reflection_pad2d(cube, [1, 2, 0, 1]), A.replication_pad2d(cube, [1, 2, 0, 1])]
        [A.reflection_pad3d(image, [1, 0] * 3), A.replication_pad3d(image, [0, 2] * 3)]
        [torch.stack([x, i, mask], -1), torch.stack([scalar, scalar]), torch.stack([empty], 1)]
        [torch.concat([x, y]), torch.concatenate([x, i], 1), torch.vstack([row, x])]
        [torch.hstack([scalar, row]), torch.hstack([x, column])]
        [x.repeat(2, 1, 3), x.repeat(0, 2), scalar.repeat(2), cube.tile(2), row.tile(2, 2)]
        [x.repeat_interleave(2), cube.repeat_interleave(3, -2), x.repeat_interleave(0, 1)]
        [x.repeat_interleave(counts, 0, output_size=5)]
        [torch.repeat_interleave(j * 0 + 2, output_size=8)]
        [cube.flip(0, -1), empty.flip(0), scalar.flip(0), x.flip(())]
        [x.roll(5), cube.roll((1, -7), (0, -1)), x.roll((1, 1), (1, 1)), empty.roll(1, 0)]
        [cube.tril(), cube.triu(1), mask.tril(-1), odds.expand(8, 8).triu(-2), empty.triu()]
        [F.pixel_shuffle(image, 2), F.pixel_unshuffle(r(2, 6, 3), 3)]
        [F.channel_shuffle(r(2, 6, 2), 3)]
    """,
    "scatters": """
        [x.scatter(1, picks[:1], y), x.scatter(0, picks[:1], 2.5), i.scatter(-1, picks, 7)]
        [x.scatter(0, picks[:0], y), scalar.scatter(0, two - 2, 1)]
        [mask.scatter_add(0, slots, mask), byte.scatter_add(0, slots, byte)]
        [x.scatter(0, slots, y, reduce="add"), x.scatter(0, slots, 2, reduce="multiply")]
        [i.scatter_reduce(0, slots, i, m, include_self=s) for m in MERGES for s in (True, False)]
        [x.index_copy(1, counts, r(3, 3)), x.index_fill(0, back, -inf), i.index_fill(1, two, two)]
        [x.index_put((back,), row), x.index_put((back, back), scalar), x.index_put((mask,), scalar)]
        [A.index_put(image, [None, back, None, back], r(2, 1, 7)), x.index_put((back[:0],), row)]
        [A.index_put(image, [None, None, counts], r(4, 3, 1))]
        [i.index_put((picks,), two, True)]
        [A.index_put(cube, [None, None, flags], scalar), A._unsafe_index_put(x, [back], row)]
        [x.masked_scatter(mask, cube), row.masked_scatter(mask, y)]
        [x.masked_scatter(mask & False, empty)]
    """,
    "writes": """
        written(x, lambda t: t[1:, ::2].copy_(r(2)))
        written(x, lambda t: t.diagonal(1).mul_(2))
        written(x, lambda t: t.unbind(1)[2].add_(1))
        written(x, lambda t: t.chunk(2, 1)[1].mT.masked_fill_(mask[:2, :3], 5))
        written(x, lambda t: t.T[1:].index_put_((back,), scalar))
        written(x, lambda t: t.narrow(0, 1, 2).index_fill_(0, back, 3))
        written(x, lambda t: t.unflatten(1, (2, 2)).movedim(0, 2)[0].tril_())
        written(x, lambda t: t.tensor_split([1])[1].scatter_(1, picks[:1], 9))
        written(x, lambda t: t.unfold(1, 1, 2).zero_())
        written(x, lambda t: t.view_as(r(4, 3))[1:].index_add_(0, picks[1], r(2, 3)))
        written(x, lambda t: t.__setitem__(mask, 0.5))
        written(x, lambda t: t.as_strided((2, 2), (4, 2), 1).neg_())
    """,
    "lookups": """
        [F.embedding(t, x) for t in (picks, two, j - 1, picks[:0])] + [F.embedding(picks, i)]
        F.embedding(picks, x, padding_idx=1, scale_grad_by_freq=True, sparse=True)
        [x.gather(0, picks), x.gather(-1, picks, sparse_grad=True), x.gather(1, picks[:0])]
        [row.gather(0, two), scalar.gather(0, two - 2), cube.gather(1, picks[None])]
        [x[back], x[:, picks], x[picks, back], A.index(x, [two]), x[j - 1], x[back[:0]]]
        [image[:, picks, back], image[back, :, picks], image[:, back, :, picks], image[..., back]]
        [image[back, back, picks, picks], A.index(cube, [None, two, back]), mask[back]]
        [x.index_select(-1, j), x.index_select(0, two), scalar.index_select(0, two - 2)]
        [x.take(picks), x.take_along_dim(picks), cube.take_along_dim(picks[:, :1, None], 1)]
        [x[:1].take_along_dim(picks, 1), A._unsafe_index(x, [None, picks])]
        [torch.isin(i, j), torch.isin(odd, odd[:4], invert=True), torch.isin(i, 2)]
        [torch.isin(x, empty), torch.isin(empty, x)]
    """,
    "no bags": """
        [f(x, back[:0], back[:0])[0] for f in (A._embedding_bag, A._embedding_bag_forward_only)]
        [A.embedding_bag(x, back[:0], back[:0])[0], F.embedding_bag(back[:0], x, back[:0]), x + 1]
    """,
    "masked lookups": """
        [x[mask], x[:, flags], cube[:, mask], image[:, flags, back], x[mask & False]]
        [cube[back, :, flags], x[:, flags].sum(1)]
        [x.masked_select(flags), x.index_put((mask,), r(8))]
        [mask.nonzero(), odd.nonzero(), scalar.nonzero(), empty.nonzero(), i.argwhere()]
        [*mask.nonzero(as_tuple=True), *torch.where(flags), x.index_put((mask,), scalar, True)]
        [x.repeat_interleave(counts, 0), x.repeat_interleave(two, 1)]
        [counts.repeat_interleave(counts)]
    """,
}

REFUSED = {"torch.arange(0.5, 4, dtype=i64)": "fractional bounds"}
DATA_DEPENDENT = {
    "masked lookups": "a mask picks the elements",
    "no bags": "only the graph says how long the results for the backward pass are",
}
COARSE = {"creation": "16-bit results"}
