"""ATen cases: regions, autocast, plain numbers and complex numbers."""

import math

import torch
from torch._higher_order_ops import map as map_rows
from torch._higher_order_ops.scan import scan

NAMES = {"map_rows": map_rows, "scan": scan, "trunc": math.trunc, "fft": torch.fft}
NAMES |= {"pairs": torch.view_as_real, "whole": torch.view_as_complex}
OPERANDS = {"z": "torch.randn(3, 4, dtype=torch.complex64)", "sound": "r(2, 200)"}

OTHERS = {
    "regions": """
        [*torch.no_grad()(lambda: (x.exp(), y + i))(), torch.no_grad()(lambda: x @ y.t())() + 1]
        torch.autocast("cpu", enabled=False)(lambda: x @ y.t())()
        [F.dropout(x, 0.5, False), F.dropout2d(image, 0.5, False), *A.native_dropout(x, 0.5, False)]
    """,
    "control": """
        torch.cond(x.sum() > -99, lambda a, b: a.exp() + b, lambda a, b: a * b, (x, y))
        [*torch.cond(x.sum() > 99, lambda a: (a + 1, a * 2), lambda a: (a.sin(), a.cos()), (x,))]
        [*torch.while_loop(lambda n, a: n < 5, lambda n, a: (n + 1, a * y + 1), (two, x))]
        map_rows(lambda a, b: a.tanh() @ b, cube, row)
        [*scan(lambda total, a: (total + a, total * a), row, x)]
    """,
    "autocast": """
        torch.autocast("cpu", bf16)(lambda: F.linear(x, y, r(3)).relu() + column)()
        torch.autocast("cpu", f16)(lambda: F.conv1d(signal, r(2, 4, 3)))()
        torch.autocast("cpu", bf16)(lambda: sdpa(q, k, v, allowed))()
        torch.autocast("cpu", bf16)(lambda: x.double() @ y.double().t())()
        torch.autocast("cpu", bf16)(lambda: torch.no_grad()(lambda: x @ y.t())())()
    """,
    # Here the first axis of each input is a symbol.
    "sizes": """
        [x.new_ones(x.shape[0] + 1, y.shape[0] * 2), x.reshape(x.numel()) * x.shape[0], x[1:]]
        [torch.arange(x.shape[0] // 2, x.shape[0] * 3 - 1), torch.arange(0, x.shape[0], 2)]
        [torch.add(x, x, alpha=y.shape[0]), torch.full((2,), x.shape[0]), x[x.shape[0] - 1]]
    """,
    "numbers": """
        [x * (n := picks.sum().item()), x + n % 3, x * n**2, x - (-n), x * (n / 3), x * (n // 3)]
        [x * torch.sym_max(n := picks.sum().item(), 7), x + torch.sym_min(n, 7)]
        [x * (f := y.sum().item()), x * (f + 1.5), x * trunc(f * 9), x + torch.sym_float(two.item())]
        [A.scalar_tensor(b, dtype=torch.bool) for n in [two.item()] for b in (n == 2, n != 2, n < 2, n <= 2, n > 2, n >= 2)]
        [A.scalar_tensor(b, dtype=torch.bool) for n in [two.item()] for b in ((n > 1) & (n < 2), (n > 1) | (n < 0))]
        A.scalar_tensor(torch.sym_not(flags[0].item()), dtype=torch.bool)
    """,
    "complex": """
        [pairs(whole(cube.reshape(3, 4, 2)) * torch.polar(torch.ones_like(y), y)).flatten(1)]
        [z + z[0], z - x, x * z, z * 2.5, z / (z + 3), x / z, -z, z.abs(), z.exp(), z.real, z.imag]
        [torch.complex(x, y), z.conj() * z, A.conj(z) + z, z.conj_physical(), A.conj_physical(x), z.t()[1:].unsqueeze(0).clone()]
        [torch.cat([z, z], 1), z[picks], z.reshape(2, 6).to("cpu"), *z.split(2, 1)]
        [fft.fft(z), fft.ifft(z, 6, 0, "ortho"), fft.rfft(sound), fft.rfft(x, 7, 0, "forward")]
        [fft.irfft(z), fft.irfft(z, 5, 0), fft.fft(x)]
        [A._fft_r2c(cube, [0, 2], 1, True), A._fft_c2c(z, [0, 1], 2, False)]
        A._fft_c2r(fft.rfft(cube), [1, 2], 2, 4)
        torch.stft(sound, 40, 10, window=torch.hann_window(40), center=False, return_complex=True)
        torch.stft(sound[0], 32, 9, 21, torch.hann_window(21, False), False, normalized=True, return_complex=True).abs()
    """,
}

REFUSED = dict.fromkeys(
    [
        "F.dropout(x, 0.5, True)",
        "A.native_dropout(x, 0.5, True)",
        "torch.rand(3)",
        "torch.randn(3)",
        "torch.randint(5, (3,))",
        "torch.randint(2, 5, (3,))",
        "torch.randperm(3)",
        "torch.rand_like(x)",
        "torch.randn_like(x)",
        "torch.bernoulli(x)",
        "torch.multinomial(x, 2)",
    ],
    "random",
) | {"torch.complex(x, x).sin()": "not supported for complex tensors"}
COARSE = {"autocast": "16-bit results"}
