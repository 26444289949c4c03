"""ATen cases: regions, autocast, sizes."""

OTHERS = {
    "regions": """
        [*torch.no_grad()(lambda: (x.exp(), y + i))(), torch.no_grad()(lambda: x @ y.t())() + 1]
        torch.autocast("cpu", enabled=False)(lambda: x @ y.t())()
    """,
    "autocast": """
        torch.autocast("cpu", bf16)(lambda: F.linear(x, y, r(3)).relu() + column)()
        torch.autocast("cpu", f16)(lambda: F.conv1d(signal, r(2, 4, 3)))()
        torch.autocast("cpu", bf16)(lambda: sdpa(q, k, v, allowed))()
        torch.autocast("cpu", bf16)(lambda: x.double() @ y.double().t())()
        torch.autocast("cpu", bf16)(lambda: torch.no_grad()(lambda: x @ y.t())())()
    """,
    "sizes": """
        [x.new_ones(x.shape[0] + 1, y.shape[0] * 2), x.reshape(x.numel()) * x.shape[0], x[1:]]
        [torch.arange(x.shape[0] // 2, x.shape[0] * 3 - 1), torch.arange(0, x.shape[0], 2)]
        [torch.add(x, x, alpha=y.shape[0]), torch.full((2,), x.shape[0]), x[x.shape[0] - 1]]
    """,
}

REFUSED = {"F.dropout(x, 0.5, True)": "random"}
COARSE = {"autocast": "16-bit results"}
