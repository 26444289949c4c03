// Compares what the two models ask of their callers, where both say.
#include "ir/diff/differ.h"
#include "ir/signature.h"

static bool ranges_differ(const SizeRange *a, const SizeRange *b)
{
    return a && b && (a->least != b->least || a->most != b->most);
}

static void add_range_edit(Differ *d, const Vertex *input, const char *what, const SizeRange *a,
                           const SizeRange *b)
{
    Text text = {0};
    text_format(&text, "range of %s: ", what);
    range_print(&text, a);
    text_add(&text, " → ");
    range_print(&text, b);
    add_edit(d, CHANGE_INPUT, input, input->partner, text_finish(&text, d->arena));
}

// Sizes may be renamed, so they are known by the axes that have them. Each is reported once.
static void compare_ranges(Differ *d, const Vertex *input, Map *reported)
{
    const Value *x = input->value, *y = input->partner->value;
    const SizeRange *a = model_input_range(d->a.model, x), *b = model_input_range(d->b.model, y);
    if (ranges_differ(a, b))
        add_range_edit(d, input, "an input", a, b);
    for (int axis = 0; axis < MIN(x->type.shape.rank, y->type.shape.rank); axis++) {
        a = model_size_range(d->a.model, x->type.shape.dims[axis]);
        b = model_size_range(d->b.model, y->type.shape.dims[axis]);
        if (ranges_differ(a, b) && !map_put(&d->scratch, reported, a->subject, a))
            add_range_edit(d, input, a->subject, a, b);
    }
}

void compare_signatures(Differ *d)
{
    Map reported = {0};
    EACH (vertex, d->a.vertices)
        if ((*vertex)->kind == VERTEX_INPUT && (*vertex)->partner && (*vertex)->home &&
            (*vertex)->home->index == 0)
            compare_ranges(d, *vertex, &reported);
}
