// The small languages: size expressions, shapes, --passes and --map files.
#include "ir/tensorio/name_map.h"
#include "judge/bind/binding.h"
#include "passes/pipeline.h"
#include "tests/fuzz/fuzz.h"

enum { LONGEST_INPUT = 1024 };

static Dim size_of_name(void *context, const char *name)
{
    (void)context;
    return (Dim)strlen(name) + name[0] % 3 - 1;
}

static const char *dim_text(const Symbols *symbols, Dim dim)
{
    Text text = {0};
    dim_print(&text, symbols, dim);
    return text_finish(&text, symbols->arena);
}

static void size_expression(Arena *arena, const char *text)
{
    Symbols symbols = {arena};
    Dim dim = 0, again = 0;
    if (!dim_parse(&symbols, text, &dim) || dim == INT64_MIN) // which no shape may hold
        return;
    const char *printed = dim_text(&symbols, dim);
    expect(dim_parse(&symbols, printed, &again), "a printed size parses", printed);
    expect_same_text(printed, dim_text(&symbols, again), "a size parses back as itself");
    dim_substitute(&symbols, dim, size_of_name, NULL);
    if (!dim_is_known(dim) && dim != DIM_UNKNOWN)
        dim_likely_sign(&symbols, dim);
}

// Every key is one small tensor.
static const Data *read_any_key(void *tensor, const char *key, Error *error)
{
    (void)key, (void)error;
    return tensor;
}

static void check_share(void *context, const Data *tensor, double share)
{
    (void)context, (void)tensor;
    expect(share > 0 && share <= 1, "a binding reads some of each tensor, and no more", "");
}

static void binding(Arena *arena, const NameRule *rule)
{
    ParsedBinding parsed;
    Data *tensor = data_new(arena, DTYPE_BF16, &(Shape){2, {3, 4}}, &(void *){0});
    KeyReader reader = {read_any_key, check_share, tensor, .most_elements = 1024};
    BoundTensor result;
    if (binding_parse(arena, rule->from, &parsed, &(Error){0}) &&
        binding_evaluate(arena, parsed.root, reader, &result, &(Error){0}))
        data_copy(arena, &result.data->view, DTYPE_F32);
    if (strchr(rule->to, '['))
        subscript_parse(strrchr(rule->to, '['), &(Subscript){0}, &(Error){0});
}

static void name_map(Arena *arena, Bytes input)
{
    NameMap map = {0};
    if (!name_map_load(arena, scratch_write("input", input), &map, &(Error){0}))
        return;
    name_map_apply(arena, &map, "model.layers.0.mlp.up_proj.weight");
    EACH (rule, map.rules)
        binding(arena, *rule);
    EACH (rule, map.patterns) {
        name_map_apply(arena, &map, (*rule)->from);
        name_map_apply(arena, &map, (*rule)->to);
    }
}

void fuzz_syntax(Bytes input)
{
    if (input.size > LONGEST_INPUT)
        return;
    Arena arena = {0};
    const char *text = arena_substring(&arena, (const char *)input.start, input.size);
    size_expression(&arena, text);
    shape_parse(text, &(Shape){0}, &(Error){0});
    pipeline_parse(&arena, text, &(Pipeline){0}, &(Error){0}); // never run: exec takes a command
    if (strstr(text, "->") || text[0] == '{')
        name_map(&arena, input);
    arena_free(&arena);
}
