// The ranges of a program's sizes, and of its inputs that are integers.
#include "ir/fx/reader.h"

static void add_range(FxReader *r, const char *subject, bool is_input, const cJSON *constraint)
{
    SizeRange range = {arena_string(&r->model->arena, subject), is_input};
    if (!json_int(json_get(constraint, "min_val"), &range.least))
        range.least = INT64_MIN;
    if (!json_int(json_get(constraint, "max_val"), &range.most))
        range.most = INT64_MAX;
    PUSH(&r->model->arena, r->model->signature.ranges, range);
}

// As we print it, which is not how sympy does. NULL if it is no formula.
static const char *respelled(FxReader *r, const char *formula)
{
    Dim size = DIM_UNKNOWN;
    if (!formula || !dim_parse(&r->model->symbols, formula, &size) || dim_is_known(size) ||
        size == DIM_UNKNOWN)
        return NULL;
    return dim_formula(&r->model->symbols, size);
}

void fx_read_ranges(FxReader *r, const cJSON *program)
{
    const cJSON *integers =
        json_get(json_get(json_get(program, "graph_module"), "graph"), "sym_int_values");
    Map by_formula = {0};
    const cJSON *constraint = NULL;
    cJSON_ArrayForEach (constraint, json_get(program, "range_constraints")) {
        const char *formula = respelled(r, constraint->string);
        if (formula && !map_put(&r->scratch, &by_formula, formula, constraint))
            add_range(r, formula, false, constraint);
    }
    EACH (input, r->model->graph->inputs) {
        const cJSON *expression = json_get(json_get(integers, (*input)->name), "as_expr");
        const char *formula = respelled(r, json_string(expression, "expr_str"));
        if (formula && map_get(&by_formula, formula))
            add_range(r, (*input)->name, true, map_get(&by_formula, formula));
    }
}
