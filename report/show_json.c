// The JSON report of `show`.
#include "report/json.h"
#include "report/omissions.h"
#include "report/show.h"

enum { MOST_VALUES = 100 * 1000 };

// A narrow float's shortest spelling would read back as another double.
static void add_exactly(cJSON *parent, const char *key, Cell cell, DType dtype)
{
    add_element(parent, key, cell, dtype_is_float(dtype) ? DTYPE_F64 : dtype);
}

static void add_statistics(cJSON *entry, const Statistics *s, DType dtype)
{
    if (s->finite) {
        add_exactly(entry, "min", s->min, dtype);
        add_exactly(entry, "max", s->max, dtype);
    } else {
        json_add_null(entry, "min");
        json_add_null(entry, "max");
    }
    json_add_measure(entry, "mean", s->finite ? s->mean : NAN);
    json_add_measure(entry, "std", s->finite ? s->deviation : NAN);
    json_add_int(entry, "nan", s->nans);
    json_add_int(entry, "inf", s->infinities);
    json_add_int(entry, "zeros", s->zeros);
}

static void add_details(cJSON *entry, const View *view, const ValueHistogram *h)
{
    cJSON *histogram = json_add_array(entry, "histogram"),
          *values = json_add_array(entry, "values");
    for (int i = 0; i < h->bins; i++)
        add_bin(histogram, h->edges[i], h->edges[i + 1], h->counts[i]);
    for (int64_t i = 0; i < MIN(shape_count(&view->shape), MOST_VALUES); i++)
        add_exactly(values, NULL, view_get(view, i), view->dtype);
}

void json_of_show(Document *document, const Showing *showing)
{
    cJSON *root = document_json(document, "irlens.show/1");
    cJSON *tensors = json_add_array(root, "tensors");
    EACH (tensor, showing->tensors) {
        const View *view = &tensor->data->view;
        cJSON *entry = json_add_object(tensors, NULL);
        if (showing->steps > 1)
            json_add_int(entry, "step", tensor->step);
        json_add_string(entry, "name", tensor->name);
        add_view_type(entry, view);
        if (tensor->data->quantised)
            json_add_string(entry, "stored_as", tensor->data->quantised->type->name);
        if (tensor->is_measured)
            add_statistics(entry, &tensor->statistics, view->dtype);
        if (tensor->in_detail)
            add_details(entry, view, &tensor->histogram);
    }
    add_omissions(json_add_array(root, "omissions"), &showing->omissions, NULL, 0);
}
