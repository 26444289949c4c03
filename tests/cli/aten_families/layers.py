"""ATen cases: products, norms, attention, recurrent layers, row blocks."""

import torch


def flash(query, key, value, *rest, **options):
    """An export declares the log totals of f64 as f32, which is not what the kernel gives."""
    if query.dtype == torch.float64:
        return [torch.nn.functional.scaled_dot_product_attention(query, key[:, :1], value[:, :1])]
    kernel = torch.ops.aten._scaled_dot_product_flash_attention_for_cpu
    return kernel(query, key, value, *rest, **options)


def recur(r, op, x, gates, layers=1, sides=1, biases=True, batch_first=False, projected=0):
    """An export misstates the shape of an LSTM's last state, unless its batch is 1."""
    size, runs, batch = 5, layers * sides, x.shape[not batch_first]
    rows, features, parameters = gates * size, projected or size, []
    for run in range(runs):
        width = x.shape[2] if run < sides else sides * features
        parameters += [r(rows, width), r(rows, features) / 2]
        parameters += [r(rows), r(rows)] if biases else []
        parameters += [r(features, size) / 2] if projected else []
    state = r(runs, batch, features)
    state = [state, r(runs, batch, size)] if gates == 4 else state
    return op.input(x, state, parameters, biases, layers, 0.0, False, sides == 2, batch_first)


NAMES = {
    "flash": flash,
    "recur": recur,
    "functional_norm": torch.ops.aten._native_batch_norm_legit_functional,
}

ROUNDING = {
    "products": """
        [row @ row, x @ row, row @ r(4, 2), x @ r(4, 5), cube @ row, row @ r(2, 4, 3)]
        [cube @ r(4, 2), x @ r(2, 4, 5), r(2, 1, 3, 4) @ r(5, 4, 2), r(5, 700) @ r(700, 3)]
        [empty @ r(4, 2), r(3, 0) @ r(0, 2), r(0, 3, 4) @ r(4, 2), odds @ odd[None]]
        [torch.mm(x, y.t()), torch.bmm(cube, r(2, 4, 5))]
        [F.linear(t, r(5, 4), r(5)) for t in (row, x, cube, empty)]
        [F.linear(cube, y), F.linear(x, row), F.linear(x, y, scalar), F.linear(x, y, r(3, 3))]
        [torch.addmm(bias, x, r(4, 4)) for bias in (y, row, column, scalar)]
        [torch.addmm(row, x, r(4, 4), beta=0.3, alpha=-1.7), torch.addmm(row, x, r(4, 4), alpha=0)]
        [torch.addmm(odd, x, r(4, 8), beta=0), torch.addmm(row, r(3, 0), empty, beta=2)]
    """,
    "norms": """
        [F.layer_norm(cube, (4,), *p) for p in ((), (row,), (None, row), (row, r(4), 0.1))]
        [F.layer_norm(cube, (3, 4), x, y), F.layer_norm(x, (3, 4)), F.layer_norm(empty, (4,))]
        [F.layer_norm(r(2, 900) + 3, (900,)), F.layer_norm(odds + row, (4,))]
        [F.batch_norm(t, row, positive[0], r(4), r(4)) for t in (x, signal, nhwc, skew, empty)]
        [F.batch_norm(image, row, positive[0], eps=0.1), F.batch_norm(x, row, positive[0], row)]
        [F.batch_norm(t, None, None, row, r(4), training=True) for t in (x, image, nhwc, skew)]
        [F.batch_norm(image, m := row * 1, s := positive[0] * 1, None, None, True), m * 1, s * 1]
        F.batch_norm(image, row.float(), positive[0].float(), single[0]) if x.dtype != f64 else x
        F.layer_norm(cube, (4,), single[0], single[1]) if x.dtype != f64 else x
    """,
    "native norms": """
        [*A.native_layer_norm(cube, (3, 4), x, y, 0.1), *A.native_layer_norm(x, [4], None, row, 0)]
        [F.group_norm(t, 2, row, r(4)) for t in (x, signal, image + 3, nhwc, skew, empty)]
        [F.group_norm(image, 1), F.group_norm(image, 4, None, row, 0.1)]
        [*A.native_group_norm(image, row, None, 2, 4, 63, 2, 1e-5)]
        [F.instance_norm(t, None, None, row, r(4)) for t in (signal, image + 3, nhwc)]
        [F.instance_norm(image), F.instance_norm(image, row, positive[0], use_input_stats=False)]
        [F.rms_norm(cube, (3, 4), x, 0.1), F.rms_norm(tiny, (4,)), F.rms_norm(odds + row, (4,))]
        [F.rms_norm(r(2, 900) + 3, (900,)), F.rms_norm(empty, (4,), row)]
        [*A._fused_rms_norm(cube, (4,), row, None)]
        [*A._native_batch_norm_legit_no_training(image, row, None, r(4), positive[0], 0.1, 0.01)]
        [*A._native_batch_norm_legit.no_stats(signal, row, r(4), True, 0.1, 1e-5)]
        [*A._native_batch_norm_legit(x, None, row, r(4), positive[0], False, 0.1, 1e-5)]
        [*A.native_batch_norm(signal, row, r(4), None, None, True, 0.1, 1e-5)]
        A._batch_norm_no_update(image, row, r(4), r(4), positive[0], 0.1, 0.01)[0]
        [torch._weight_norm(cube, r(*g), d) for g, d in [((2, 1, 1), 0), ((1, 3, 1), 1), ((), -1)]]
        torch._weight_norm(cube, r(1, 1, 4), 2)
    """,
    "attention": """
        [sdpa(q, k, v), sdpa(q, k, v, scale=0.7), sdpa(q, k, k), sdpa(q, k, k, scale=-1.0)]
        [sdpa(q, k, v, is_causal=True), sdpa(k, q, q, is_causal=True), sdpa(q, q, q, None, 0, True)]
        [sdpa(q, k, value, allowed) for value in (k, v)]
        [sdpa(q, k, k, m) for m in (r(5, 7), r(2, 1, 1, 7), r(4, 5, 1), r(5, 7) > 0, allowed[3:4])]
        sdpa(q, k, k, r(5, 7).masked_fill(~allowed, -inf))
        sdpa(q[:, :, 1:], k, k, r(4, 7).masked_fill(~allowed[1:], -1e4))
        sdpa(q, k, k, r(5, 7).masked_fill(~allowed, torch.finfo(x.dtype).min))
        [sdpa(q, r(2, h, 7, 8), r(2, h, 7, 8), is_causal=True, enable_gqa=True) for h in (1, 2, 4)]
        sdpa(q, r(2, 2, 7, 8), r(2, 1, 7, 6), r(4, 5, 7), enable_gqa=True)
        [sdpa(x, y, y), sdpa(cube, y, y), sdpa(q, k[:1], v[:1]), sdpa(q, k[:, :1], k[:, :1])]
        [sdpa(q[:, :, :1], k, k), sdpa(q[:, :, :0], k, k), sdpa(q, k[:, :, :0], k[:, :, :0])]
        [sdpa(q * 4, k * 4, k), sdpa(r(1, 2, 3, 64), r(1, 2, 600, 64), r(1, 2, 600, 64))]
    """,
    "flash attention": """
        [*flash(q, k, k), *flash(q, k[:, :2], k[:, 2:], 0, True, scale=0.7)]
        [*flash(q, k, k, attn_mask=r(5, 7).masked_fill(~allowed, -inf))]
        [*flash(r(1, 2, 3, 64), r(1, 2, 600, 64), r(1, 2, 600, 64))]
    """,
    "recurrent": """
        [*recur(r, A.rnn_tanh, cube, 1), *recur(r, A.rnn_relu, cube, 1, biases=False)]
        [*recur(r, A.gru, cube, 3, sides=2, batch_first=True)]
        [*recur(r, A.lstm, x[:, None], 4, layers=2, sides=2)]
        [*recur(r, A.lstm, x[:, None], 4, projected=2)]
        [A.rnn_tanh_cell(x, y, r(4, 4), r(4, 4)), A.rnn_relu_cell(x, y, r(4, 4), r(4, 4), row, row)]
        A.gru_cell(x, y, r(12, 4), r(12, 4), r(12), r(12))
        [*A.lstm_cell(x, [y, r(3, 4)], r(16, 4), r(16, 4), r(16), r(16))]
    """,
}

OTHERS = {
    "running statistics": """
        [*functional_norm(image, row, r(4), r(4), positive[0], True, 0.3, 1e-5)]
        [*functional_norm(signal, None, None, row, positive[0], False, 0.3, 1e-5)]
    """,
    "row blocks": """
        sdpa(r(1, 2, 1100, 2), r(1, 1, 2000, 2), r(1, 1, 2000, 2), None, 0, True, enable_gqa=True)
        sdpa(r(1, 40, 1100, 2), r(1, 40, 100, 2), r(1, 40, 100, 2), r(1100, 100))
        F.conv2d(r(1, 2, 150, 150), r(2, 1, 10, 10), r(2), padding=4, groups=2)
    """,
}

REFUSED = {"sdpa(x, x, x, dropout_p=0.5)": "random"}
