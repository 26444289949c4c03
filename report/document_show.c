// What a report of `show` says: a row for each tensor, with its values if they were asked for.
#include "report/omissions.h"
#include "report/show.h"

enum { EDGE_ROWS = 4, EDGE_COLUMNS = 3, LONGEST_BAR = 40 };

static const Columns COLUMNS = {
    {{0, 0, true}, {2, 0, true}, {1, 10}, {1, 10}, {1, 10}, {1, 10}, {1, 7}, {1, 7}, {1, 8}}};

static void put_bound(Text *out, Cell cell, DType dtype)
{
    text_add_char(out, '\t');
    if (dtype_is_float(dtype))
        put(out, "%.4g", cell.f);
    else
        element_print(out, cell, dtype == DTYPE_U64 ? DTYPE_U64 : DTYPE_I64);
}

static void put_row(Text *out, const ShownTensor *tensor)
{
    const Statistics *s = &tensor->statistics;
    Type type = data_type(tensor->data);
    text_add_printable(out, tensor->name);
    text_add_char(out, '\t');
    type_print(out, NULL, &type);
    if (tensor->data->quantised)
        put(out, " from %s", tensor->data->quantised->type->name);
    if (!tensor->is_measured) {
        text_add(out, dtype_is_real(type.dtype) ? "\t(not read)\n" : "\t(not real numbers)\n");
        return;
    }
    if (s->finite) {
        put_bound(out, s->min, type.dtype);
        put_bound(out, s->max, type.dtype);
        text_format(out, "\t%.4g\t%.4g\t", s->mean, s->deviation);
    } else {
        text_add(out, "\t-\t-\t-\t-\t");
    }
    put_marked(out, s->nans ? ALARM : PLAIN, "%lld", (long long)s->nans);
    text_add_char(out, '\t');
    put_marked(out, s->infinities ? ALARM : PLAIN, "%lld", (long long)s->infinities);
    text_format(out, "\t%lld\n", (long long)s->zeros);
}

// The place after `i`, among the first and last `edge` of `count`.
static int64_t next_shown(Text *out, int64_t i, int64_t count, int64_t edge, const char *gap)
{
    if (i + 1 != edge || count <= 2 * edge + 2)
        return i + 1;
    text_add(out, gap);
    return count - edge;
}

static void put_values(Text *out, const View *view)
{
    int64_t count = shape_count(&view->shape),
            width = view->shape.rank ? view->shape.dims[view->shape.rank - 1] : 1;
    int64_t rows = count ? count / width : 0,
            edge = rows == 1 ? EDGE_ROWS * EDGE_COLUMNS : EDGE_COLUMNS;
    for (int64_t row = 0; row < rows; row = next_shown(out, row, rows, EDGE_ROWS, "  ...\n")) {
        text_add(out, "  ");
        put_index(out, &view->shape, row * width);
        for (int64_t i = 0; i < width; i = next_shown(out, i, width, edge, "  ...")) {
            text_add(out, "  ");
            element_print(out, view_get(view, row * width + i), view->dtype);
        }
        text_add_char(out, '\n');
    }
}

static void put_histogram(Text *out, const ValueHistogram *h)
{
    int64_t fullest = 1;
    for (int i = 0; i < h->bins; i++)
        fullest = MAX(fullest, h->counts[i]);
    for (int i = 0; i < h->bins; i++) {
        put(out, "  %10.4g to %10.4g %10lld", h->edges[i], h->edges[i + 1],
            (long long)h->counts[i]);
        put_bar(out, h->counts[i], fullest, LONGEST_BAR);
    }
}

static void put_table(Text *out, const Showing *showing)
{
    text_add(out, "name\ttype\tmin\tmax\tmean\tstd\tNaN\tinf\tzeros\n");
    EACH (tensor, showing->tensors) {
        if (showing->steps > 1 &&
            (tensor == showing->tensors.items || tensor[-1].step != tensor->step)) {
            put_marked(out, BOLD, "step %lld", (long long)tensor->step);
            text_add_char(out, '\n');
        }
        put_row(out, tensor);
        if (tensor->in_detail) {
            put_values(out, &tensor->data->view);
            put_histogram(out, &tensor->histogram);
        }
    }
}

static void put_summary(Text *out, const Showing *showing)
{
    const ShownTensor *first = NULL;
    int64_t elements = 0, not_finite = 0;
    EACH (tensor, showing->tensors) {
        elements += shape_count(&tensor->data->view.shape);
        if ((tensor->statistics.nans || tensor->statistics.infinities) && !not_finite++)
            first = tensor;
    }
    text_add(out, counted(showing->tensors.count, "tensor"));
    if (showing->steps > 1)
        put(out, " in %zu steps", showing->steps);
    put(out, ", %s", counted(elements, "element"));
    if (first)
        put(out, "; NaN or infinities in %lld, first in '%s'", (long long)not_finite, first->name);
    if (first && showing->steps > 1)
        put(out, " of step %lld", (long long)first->step);
    put_omissions_briefly(out, &showing->omissions);
    text_add_char(out, '\n');
}

void document_of_showing(Document *document, const Showing *showing)
{
    document->columns = COLUMNS;
    if (!document->options.quiet && showing->tensors.count)
        put_table(document_add_block(document, (Block){BLOCK_TEXT}), showing);
    if (!document->options.quiet)
        document_list_omissions(document, &showing->omissions);
    put_summary(document_add_block(document, (Block){BLOCK_TEXT}), showing);
}
