// Node.op is "domain.Type:overload", and both the domain and the type may hold dots.
#include "ir/onnx/onnx.h"
#include "ir/onnx/reader.h"

size_t onnx_domain_length(const Model *model, const char *op)
{
    const OperatorName *read = model->onnx ? map_get(&model->onnx->operators, op) : NULL;
    if (read)
        return strlen(read->domain[0] ? read->domain : "onnx");
    size_t longest = 0;
    EACH (opset, model->opsets)
        if (starts_with(op, opset->domain) && op[strlen(opset->domain)] == '.')
            longest = MAX(longest, strlen(opset->domain));
    if (longest)
        return longest;
    for (size_t i = 0; op[i] && op[i] != ':'; i++)
        longest = op[i] == '.' ? i : longest;
    return longest;
}

OperatorName onnx_split_operator(Arena *arena, const Model *model, const char *op)
{
    const OperatorName *read = model->onnx ? map_get(&model->onnx->operators, op) : NULL;
    if (read)
        return *read;
    size_t length = onnx_domain_length(model, op);
    const char *domain = arena_substring(arena, op, length), *type = op + length + (length > 0);
    const char *colon = strrchr(type, ':');
    bool is_overloaded = colon && colon > type && colon[-1] != ':'; // aten::add is one type
    return (OperatorName){same(domain, "onnx") ? "" : domain,
                          is_overloaded ? arena_substring(arena, type, (size_t)(colon - type))
                                        : type,
                          is_overloaded ? colon + 1 : "", op};
}
