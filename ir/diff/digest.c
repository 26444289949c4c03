// Digests of tensors and nodes. Arguments are summed, so that their order does not count, and each
// is mixed with its name or place first.
#include "ir/diff/digest.h"

#include "ir/base/mapping.h"
#include "ir/schema/schema.h"

#include <xxhash.h>

uint64_t string_digest(const char *string)
{
    return string ? XXH3_64bits(string, strlen(string)) : 0;
}

uint64_t data_digest(const Data *data)
{
    View view = view_as_pairs(data->view);
    uint64_t digest = digest_mix(data->view.dtype, (uint64_t)view.shape.rank);
    for (int axis = 0; axis < view.shape.rank; axis++)
        digest =
            digest_mix(digest, dim_is_known(view.shape.dims[axis]) ? view.shape.dims[axis] : 0);
    if (!view.base || !dtype_is_real(view.dtype))
        return digest;
    Arena scratch = {0};
    // A byte may hold several elements, and bits of the last one that belong to none.
    DType wide = dtype_is_float(view.dtype) ? DTYPE_F16 : DTYPE_I8;
    Bytes bytes =
        packed_elements(&scratch, view, dtype_traits(view.dtype).bits < 8 ? wide : view.dtype);
    digest = XXH3_64bits_withSeed(bytes.start, bytes.size, digest);
    mapping_note_read(bytes);
    arena_free(&scratch);
    return digest;
}

uint64_t arg_digest(const Arg *arg)
{
    uint64_t content = 0;
    switch (arg->kind) {
    case ARG_NONE:
    case ARG_VALUE:
    case ARG_REGION: break;
    case ARG_BOOL:
    case ARG_INT:
    case ARG_FLOAT: content = (uint64_t)arg->integer; break; // a float by its bits
    case ARG_STRING:
    case ARG_PARAMETER: content = XXH3_64bits(arg->string.chars, arg->string.length); break;
    case ARG_DTYPE: content = arg->dtype; break;
    case ARG_DATA: content = data_digest(arg->data); break;
    case ARG_LIST:
        EACH (item, arg->list)
            content = digest_mix(content, arg_digest(item));
        break;
    }
    return digest_mix(arg->kind + 1, content);
}

static uint64_t with_results(uint64_t digest, const Node *node)
{
    for (size_t i = 0; i < node->outputs.count; i++)
        if (node->outputs.items[i])
            digest = digest_mix(digest, i);
    return digest;
}

uint64_t node_digest(const Node *node)
{
    uint64_t digest = string_digest(node->op), place = 0;
    EACH (arg, node->args) {
        place++;
        if (arg->name || arg->kind != ARG_NONE)
            digest += digest_mix(arg->name ? string_digest(arg->name) : place, arg_digest(arg));
    }
    return with_results(digest, node);
}

uint64_t arg_slot(const Node *node, const Arg *arg)
{
    int place = !arg->name || node_names_are_places(node) ? node_place_of(node, arg) : -1;
    return place < 0 ? string_digest(arg->name) : (uint64_t)place + 1;
}

uint64_t node_meaning_digest(const Node *node, int64_t opset)
{
    uint64_t digest = string_digest(node->op);
    EACH (arg, node->args)
        if (arg->kind != ARG_NONE && !node_defaults_to(node, node_name_of(node, arg), arg, opset))
            digest += digest_mix(arg_slot(node, arg), arg_digest(arg));
    return with_results(digest, node);
}
