// Reading a capture's settings from its metadata, and making rules of them.
#include "ir/schema/schema.h"
#include "ir/walk.h"
#include "judge/score/budget.h"
#include "runtime/interpreter/node_rules.h"

static const struct {
    const char *tf32_key, *f16_key, *bf16_key, *plural;
} PRODUCTS[PRODUCT_KINDS] = {
    [PRODUCT_MATMUL] = {"tf32_matmul", "f16_matmul", "bf16_matmul", "matrix products"},
    [PRODUCT_CONVOLUTION] = {"tf32_convolution", "f16_convolution", "bf16_convolution",
                             "convolutions"},
    [PRODUCT_RECURRENT] = {"tf32_recurrent", "f16_recurrent", "bf16_recurrent", "recurrent layers"},
};

bool is_settings_key(const char *key)
{
    return starts_with(key, "tf32_") || starts_with(key, "bf16_") || starts_with(key, "f16_") ||
           starts_with(key, AUTOCAST_KEY) || same(key, ATTENTION_REDUCTION_KEY) ||
           same(key, DEVICE_KEY) || same(key, WITH_WEIGHTS_KEY);
}

static bool says(const TensorSet *capture, const char *key, bool otherwise)
{
    const char *text = map_get(&capture->metadata, key);
    return text ? same(text, "true") : otherwise;
}

// A capture that does not name the dtype shows it. If it has nothing in 16 bits, the default of its
// device is taken.
static DType autocast_dtype(const TensorSet *capture, bool is_on_gpu)
{
    const char *named = map_get(&capture->metadata, AUTOCAST_DTYPE_KEY);
    if (named)
        return same(named, "bf16") ? DTYPE_BF16 : same(named, "f16") ? DTYPE_F16 : DTYPE_UNKNOWN;
    bool has_f16 = false;
    EACH (tensor, capture->tensors) {
        if (tensor->data->view.dtype == DTYPE_BF16)
            return DTYPE_BF16;
        has_f16 |= tensor->data->view.dtype == DTYPE_F16;
    }
    return has_f16 || is_on_gpu ? DTYPE_F16 : DTYPE_BF16;
}

Settings settings_of(const TensorSet *capture, Precision precision)
{
    const char *device = map_get(&capture->metadata, DEVICE_KEY);
    Settings settings = {.f16_accumulation = says(capture, F16_ACCUMULATION_KEY, false),
                         .has_whole_f16_sums = !says(capture, F16_REDUCTION_KEY, true),
                         .has_whole_bf16_sums = !says(capture, BF16_REDUCTION_KEY, true),
                         .attention_reduction = says(capture, ATTENTION_REDUCTION_KEY, false),
                         .f16_cache = says(capture, F16_CACHE_KEY, false),
                         .only_with_weights = says(capture, WITH_WEIGHTS_KEY, false),
                         .is_on_gpu = device && starts_with(device, "cuda")};
    if (precision)
        return settings;
    if (says(capture, AUTOCAST_KEY, false))
        settings.autocast = autocast_dtype(capture, settings.is_on_gpu);
    // A kind that goes unmentioned is as the one before it. A convolution may be a matrix product,
    // and cuDNN long had one switch for convolutions and recurrent layers.
    bool takes_tf32 = false, takes_f16 = false, takes_bf16 = false;
    for (ProductKind kind = 0; kind < PRODUCT_KINDS; kind++) {
        takes_tf32 = says(capture, PRODUCTS[kind].tf32_key, takes_tf32);
        takes_f16 = says(capture, PRODUCTS[kind].f16_key, takes_f16);
        takes_bf16 = says(capture, PRODUCTS[kind].bf16_key, takes_bf16);
        settings.operands[kind] = takes_bf16   ? PRECISION_BF16
                                  : takes_f16  ? PRECISION_F16
                                  : takes_tf32 ? PRECISION_TF32
                                               : PRECISION_DECLARED;
    }
    return settings;
}

DType narrowest_dtype(const Settings *settings)
{
    Precision operands = settings->operands[PRODUCT_MATMUL];
    if (settings->autocast || operands == PRECISION_BF16)
        return settings->autocast ? settings->autocast : DTYPE_BF16;
    return operands || settings->f16_cache ? DTYPE_F16 : DTYPE_UNKNOWN;
}

static void put_clause(Text *out, const char *clause)
{
    text_format(out, "%s%s", out->length ? "; " : "", clause);
}

static void put_operands(Text *out, const Settings *settings, Precision precision, const char *lead)
{
    size_t count = 0, listed = 0;
    for (ProductKind kind = 0; kind < PRODUCT_KINDS; kind++)
        count += settings->operands[kind] == precision;
    if (count)
        put_clause(out, lead);
    for (ProductKind kind = 0; kind < PRODUCT_KINDS; kind++)
        if (settings->operands[kind] == precision) {
            text_add(out, !listed++ ? " in " : listed == count ? " and " : ", ");
            text_add(out, PRODUCTS[kind].plural);
        }
}

const char *settings_text(Arena *arena, const Settings *settings)
{
    Text out = {0};
    if (settings->autocast)
        text_format(&out, "autocast to %s is on", dtype_name(settings->autocast));
    put_operands(&out, settings, PRECISION_TF32, "TF32 is allowed");
    put_operands(&out, settings, PRECISION_F16, "f16 operands are allowed");
    put_operands(&out, settings, PRECISION_BF16, "bf16 operands are allowed");
    if (settings->f16_accumulation)
        put_clause(&out, "f16 products may accumulate in f16");
    else if (settings->has_whole_f16_sums)
        put_clause(&out, "f16 products round no partial sum");
    if (settings->has_whole_bf16_sums)
        put_clause(&out, "bf16 products round no partial sum");
    if (settings->attention_reduction)
        put_clause(&out, "attention may keep its scores in 16 bits");
    if (settings->f16_cache)
        put_clause(&out, "attention may compute in f16, as its cache is");
    return out.length ? text_finish(&out, arena) : NULL;
}

Rules rules_at_precision(Rules rules, Precision precision)
{
    static const DType STORAGE[PRECISION_COUNT] = {
        [PRECISION_F32] = DTYPE_F32, [PRECISION_F16] = DTYPE_F16, [PRECISION_BF16] = DTYPE_BF16};
    if (precision == PRECISION_TF32)
        rules.operands = (Format){TF32_BITS, DTYPE_F32};
    rules.storage = format_coarser(rules.storage, format_of(STORAGE[precision]));
    return rules;
}

// An export may have unrolled a recurrent layer into products, which ran as one kernel even so.
static ProductKind kind_of(const Node *node)
{
    if (node_has_trait(node, TRAIT_SEQUENTIAL) ||
        (node->scope && word_index("RNN GRU LSTM", node->scope->class_name) >= 0))
        return PRODUCT_RECURRENT;
    return strstr(node->op, "conv") || strstr(node->op, "Conv") ? PRODUCT_CONVOLUTION
                                                                : PRODUCT_MATMUL;
}

static Format operand_format(Precision precision)
{
    Rules rules = rules_at_precision((Rules){0}, precision);
    return format_coarser(rules.operands, rules.storage);
}

static bool reads_a_weight(const Node *node)
{
    EACH_OPERAND (operand, node)
        if (operand->data)
            return true;
    return false;
}

static void make_rules_of_product(const Settings *settings, const Rules *rules, const Node *node,
                                  NodeRules *own)
{
    const Value *result = node_result(node);
    DType declared = result->type.dtype ? dtype_part(result->type.dtype) : DTYPE_F32;
    DType dtype = own->computes_in ? own->computes_in : rules_storage(rules, declared).range;
    ProductKind kind = kind_of(node);
    bool is_attention = strstr(node->op, "attention") || strstr(node->op, "Attention");
    if (dtype == DTYPE_F32 && (!settings->only_with_weights || reads_a_weight(node)))
        own->operands = operand_format(settings->operands[kind]);
    own->stores_scores = settings->attention_reduction && is_attention;
    // The queries are rounded to go with the keys, and ggml also sums the values in f16.
    if (settings->f16_cache && is_attention && dtype == DTYPE_F32) {
        own->computes_in = DTYPE_F16;
        own->sums_in_f16 = true;
        return;
    }
    // The switches for sums are cuBLAS's, which may compute attention, or may not.
    if (kind != PRODUCT_MATMUL || !node_has_trait(node, TRAIT_NARROWED))
        return;
    own->may_accumulate_in_f16 =
        settings->f16_accumulation && dtype == DTYPE_F16 && (!is_attention || own->stores_scores);
    bool is_whole = dtype == DTYPE_F16 ? settings->has_whole_f16_sums
                                       : dtype == DTYPE_BF16 && settings->has_whole_bf16_sums;
    own->lacks_terms = is_whole && !is_attention ? 1U << TERM_SPLIT_SUM : 0;
}

void follow_settings(Replayer *replayer, const Settings *settings)
{
    Frame *frame = &replayer->frame;
    if (!settings_text(&frame->arena, settings))
        return;
    NodeRules *by_value = NEW_ARRAY(&frame->arena, NodeRules, frame->model->value_count);
    if (settings->autocast)
        follow_autocast(replayer, settings, by_value);
    EACH_GRAPH (graph, frame->model)
        EACH (node, graph->nodes)
            if (node_result(*node))
                make_rules_of_product(settings, &replayer->rules, *node,
                                      &by_value[node_result(*node)->id]);
    replayer->rules.by_value = frame->rules.by_value = by_value;
}

const char *precision_name(Precision precision)
{
    static const char *const NAMES[] = {"declared", "f32", "tf32", "f16", "bf16"};
    return NAMES[precision];
}

bool precision_parse(const char *name, Precision *precision, Error *error)
{
    for (Precision each = PRECISION_F32; each < PRECISION_COUNT; each++)
        if (same(precision_name(each), name)) {
            *precision = each;
            return true;
        }
    return FAIL(error, "'%s' is not one of: f32 tf32 f16 bf16", name);
}
