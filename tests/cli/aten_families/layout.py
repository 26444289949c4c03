"""ATen cases: creation, views, lookups, masked lookups."""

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
    "lookups": """
        [F.embedding(t, x) for t in (picks, two, j - 1, picks[:0])] + [F.embedding(picks, i)]
        F.embedding(picks, x, padding_idx=1, scale_grad_by_freq=True, sparse=True)
        [x.gather(0, picks), x.gather(-1, picks, sparse_grad=True), x.gather(1, picks[:0])]
        [row.gather(0, two), scalar.gather(0, two - 2), cube.gather(1, picks[None])]
        [x[back], x[:, picks], x[picks, back], A.index(x, [two]), x[j - 1], x[back[:0]]]
        [image[:, picks, back], image[back, :, picks], image[:, back, :, picks], image[..., back]]
        [image[back, back, picks, picks], A.index(cube, [None, two, back]), mask[back]]
    """,
    "masked lookups": """
        [x[mask], x[:, flags], cube[:, mask], image[:, flags, back], x[mask & False]]
        [cube[back, :, flags], x[:, flags].sum(1)]
    """,
}

REFUSED = {"torch.arange(0.5, 4, dtype=i64)": "fractional bounds"}
DATA_DEPENDENT = {"masked lookups": "a mask picks the elements"}
COARSE = {"creation": "16-bit results"}
