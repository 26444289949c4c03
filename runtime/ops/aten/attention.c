// ATen: attention.
#include "runtime/ops/aten/aten.h"
#include "runtime/ops/math/heads.h"

static Tensor *attend(Eval *e, Call *c, bool shares_heads, AttentionStage stage)
{
    Heads heads = {call_tensor(c, "query"), call_tensor(c, "key"), call_tensor(c, "value"),
                   call_optional(c, "attn_mask")};
    if (call_float(c, "dropout_p", 0) > 0)
        return eval_unsupported(e, "attention with dropout is random");
    if (shares_heads) {
        heads.key = math_repeat_heads(e, heads.key, heads.query);
        heads.value = math_repeat_heads(e, heads.value, heads.query);
    }
    Attention spec = {call_float(c, "scale", math_usual_scale(e, heads.query)),
                      call_int(c, "is_causal", 0), .zero_masked_rows = true};
    return math_attention(e, heads, spec, stage);
}

static Tensor *attention(Eval *e, Call *c)
{
    return attend(e, c, call_int(c, "enable_gqa", 0), ATTENTION_OUTPUT);
}

static Tensor *flash_attention(Eval *e, Call *c)
{
    if (call_wants(c, 1)) {
        Tensor *totals = t_squeeze(e, attend(e, c, true, ATTENTION_LOG_TOTALS), 1U << 3);
        call_set_result(c, 1,
                        t_treat_as(e, totals, totals->dtype == DTYPE_F64 ? DTYPE_F64 : DTYPE_F32));
    }
    return attend(e, c, true, ATTENTION_OUTPUT);
}

const Operator ATEN_ATTENTION[] = {
    {"scaled_dot_product_attention",
     "query key value attn_mask dropout_p is_causal scale enable_gqa", attention, ROLE_SOFTMAX},
    {"_scaled_dot_product_flash_attention_for_cpu",
     "query key value dropout_p is_causal attn_mask scale", flash_attention, ROLE_SOFTMAX},
    {0},
};
