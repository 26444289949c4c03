// A line for each tensor, in columns.
#include "report/omissions.h"
#include "report/phrases.h"
#include "report/show.h"

enum { WIDEST_NAME = 60, EDGE_ROWS = 4, EDGE_COLUMNS = 3, LONGEST_BAR = 40 };

typedef struct Table {
    Text *out;
    bool colored;
    int name_width, type_width;
    Arena scratch;
} Table;

static const char *name_of(Table *t, const ShownTensor *tensor)
{
    Text name = {0};
    text_add_printable(&name, tensor->name);
    return text_finish(&name, &t->scratch);
}

static const char *type_of(Table *t, const ShownTensor *tensor)
{
    Type type = data_type(tensor->data);
    return type_text(&t->scratch, NULL, &type);
}

static void put_bound(Table *t, Cell cell, DType dtype)
{
    if (dtype_is_float(dtype))
        text_format(t->out, " %10.4g", cell.f);
    else if (dtype == DTYPE_U64)
        text_format(t->out, " %10llu", (unsigned long long)cell.u);
    else
        text_format(t->out, " %10lld", (long long)cell.i);
}

static void put_alarming_count(Table *t, int64_t count)
{
    put_colored(t->out, t->colored, count ? ALARM : PLAIN,
                arena_format(&t->scratch, " %7lld", (long long)count));
}

static void put_row(Table *t, const ShownTensor *tensor)
{
    const Statistics *s = &tensor->statistics;
    text_format(t->out, "%-*s  %-*s", t->name_width, name_of(t, tensor), t->type_width,
                type_of(t, tensor));
    if (!data_is_readable(tensor->data)) {
        text_add(t->out, " (not real numbers)\n");
        return;
    }
    if (s->finite) {
        put_bound(t, s->min, tensor->data->view.dtype);
        put_bound(t, s->max, tensor->data->view.dtype);
        text_format(t->out, " %10.4g %10.4g", s->mean, s->deviation);
    } else {
        text_format(t->out, " %10s %10s %10s %10s", "-", "-", "-", "-");
    }
    put_alarming_count(t, s->nans);
    put_alarming_count(t, s->infinities);
    text_format(t->out, " %8lld\n", (long long)s->zeros);
}

// The place after `i`, among the first and last `edge` of `count`.
static int64_t next_shown(Table *t, int64_t i, int64_t count, int64_t edge, const char *gap)
{
    if (i + 1 != edge || count <= 2 * edge + 2)
        return i + 1;
    text_add(t->out, gap);
    return count - edge;
}

static void put_values(Table *t, const View *view)
{
    int64_t count = shape_count(&view->shape),
            width = view->shape.rank ? view->shape.dims[view->shape.rank - 1] : 1;
    int64_t rows = count ? count / width : 0,
            edge = rows == 1 ? EDGE_ROWS * EDGE_COLUMNS : EDGE_COLUMNS;
    for (int64_t row = 0; row < rows; row = next_shown(t, row, rows, EDGE_ROWS, "  ...\n")) {
        text_add(t->out, "  ");
        put_index(t->out, &view->shape, row * width);
        for (int64_t i = 0; i < width; i = next_shown(t, i, width, edge, "  ...")) {
            text_add(t->out, "  ");
            element_print(t->out, view_get(view, row * width + i), view->dtype);
        }
        text_add_char(t->out, '\n');
    }
}

static void put_histogram(Table *t, const ValueHistogram *h)
{
    int64_t most = 1;
    for (int i = 0; i < h->bins; i++)
        most = MAX(most, h->counts[i]);
    for (int i = 0; i < h->bins; i++) {
        text_format(t->out, "  %10.4g to %10.4g %10lld%s", h->edges[i], h->edges[i + 1],
                    (long long)h->counts[i], h->counts[i] ? " " : "");
        for (int64_t bar = (h->counts[i] * LONGEST_BAR + most - 1) / most; bar; bar--)
            text_add_char(t->out, '#');
        text_add_char(t->out, '\n');
    }
}

static void put_table(Table *t, const Showing *showing)
{
    EACH (tensor, showing->tensors) {
        t->name_width = MAX(t->name_width, (int)MIN(strlen(name_of(t, tensor)), WIDEST_NAME));
        t->type_width = MAX(t->type_width, (int)strlen(type_of(t, tensor)));
    }
    text_format(t->out, "%-*s  %-*s %10s %10s %10s %10s %7s %7s %8s\n", t->name_width, "name",
                t->type_width, "type", "min", "max", "mean", "std", "NaN", "inf", "zeros");
    EACH (tensor, showing->tensors) {
        if (showing->steps > 1 &&
            (tensor == showing->tensors.items || tensor[-1].step != tensor->step))
            put_colored(t->out, t->colored, BOLD,
                        arena_format(&t->scratch, "step %lld\n", (long long)tensor->step));
        put_row(t, tensor);
        if (tensor->in_detail) {
            put_values(t, &tensor->data->view);
            put_histogram(t, &tensor->histogram);
        }
    }
}

static void put_summary(Table *t, const Showing *showing)
{
    const ShownTensor *first = NULL;
    int64_t elements = 0, not_finite = 0;
    EACH (tensor, showing->tensors) {
        elements += shape_count(&tensor->data->view.shape);
        if ((tensor->statistics.nans || tensor->statistics.infinities) && !not_finite++)
            first = tensor;
    }
    put_count(t->out, (int64_t)showing->tensors.count, "tensor");
    if (showing->steps > 1)
        text_format(t->out, " in %zu steps", showing->steps);
    text_add(t->out, ", ");
    put_count(t->out, elements, "element");
    if (first)
        text_format(t->out, "; NaN or infinities in %lld, first in '%s'", (long long)not_finite,
                    name_of(t, first));
    if (first && showing->steps > 1)
        text_format(t->out, " of step %lld", (long long)first->step);
    put_omissions_briefly(t->out, &showing->omissions);
    text_add_char(t->out, '\n');
}

void report_show_text(Text *out, const Showing *showing, bool colored, bool summary_only)
{
    Table t = {out, colored, (int)strlen("name"), (int)strlen("type")};
    if (!summary_only && showing->tensors.count)
        put_table(&t, showing);
    if (!summary_only)
        put_omissions(out, &showing->omissions, colored, SIZE_MAX);
    put_summary(&t, showing);
    arena_free(&t.scratch);
}
