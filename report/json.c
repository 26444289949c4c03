// The writer of JSON, and the fields that several reports have.
#include "report/json.h"

#include <assert.h>

cJSON *document_json(Document *document, const char *schema)
{
    assert(!document->json);
    document->json = json_new_document(&document->arena);
    json_add_string(document->json, "schema", schema);
    return document->json;
}

void report_json(Text *out, Document *document)
{
    json_print(out, document->json, true);
    text_add_char(out, '\n');
}

typedef struct Fitting {
    ReportOptions options;
    FillJson *fill;
    const void *context;
} Fitting;

static void put_level(void *context, Text *out, size_t level)
{
    const Fitting *fitting = context;
    Document trial = {fitting->options};
    fitting->fill(&trial, fitting->context, level);
    report_json(out, &trial);
    document_free(&trial);
}

void document_fit_json(Document *document, size_t highest, FillJson *fill, const void *context)
{
    Text text = {0};
    if (document->options.max_tokens)
        highest = fit_to_tokens(&text, document->options.max_tokens, highest, put_level,
                                &(Fitting){document->options, fill, context});
    text_free(&text);
    fill(document, context, highest);
}

void add_left_out(Document *document, const char *things, size_t count)
{
    cJSON *left_out = json_add_object(document->json, "left_out");
    json_add_int(left_out, things, (int64_t)count);
    json_add_string(left_out, "command", document->options.command);
}

void add_if_set(cJSON *parent, const char *key, const char *string)
{
    if (string)
        json_add_string(parent, key, string);
}

void add_int_if(cJSON *parent, const char *key, int64_t number, bool is_known)
{
    if (is_known)
        json_add_int(parent, key, number);
    else
        json_add_null(parent, key);
}

void add_strings(cJSON *parent, const char *key, const char *const *strings, size_t count)
{
    cJSON *list = json_add_array(parent, key);
    for (size_t i = 0; i < count; i++)
        json_add_string(list, NULL, strings[i]);
}

void add_view_type(cJSON *parent, const View *view)
{
    json_add_string(parent, "dtype", dtype_name(view->dtype));
    cJSON *shape = json_add_array(parent, "shape");
    for (int axis = 0; axis < view->shape.rank; axis++)
        json_add_int(shape, NULL, view->shape.dims[axis]);
}

void add_element(cJSON *parent, const char *key, Cell cell, DType dtype)
{
    if (dtype_is_float(dtype) && !isfinite(cell.f)) {
        json_add_double(parent, key, cell.f);
        return;
    }
    Text digits = {0};
    element_print(&digits, cell, dtype);
    json_add_literal(parent, key, digits.chars);
    text_free(&digits);
}

void add_bound(cJSON *parent, const char *key, Bound bound)
{
    cJSON *object = json_add_object(parent, key);
    json_add_double(object, "rtol", bound.rtol);
    json_add_double(object, "atol", bound.atol);
}

void add_bin(cJSON *list, double from, double to, int64_t count)
{
    cJSON *bin = json_add_object(list, NULL);
    json_add_double(bin, "from", from);
    json_add_double(bin, "to", to);
    json_add_int(bin, "count", count);
}

void add_verdict(cJSON *parent, const Judgement *j)
{
    json_add_string(parent, "verdict", verdict_name(j->verdict));
    json_add_measure(parent, "score", j->score);
    json_add_measure(parent, "threshold", isnan(j->score) ? NAN : j->tally.threshold);
    json_add_measure(parent, "resolution", j->resolution);
}

static void add_explanation(cJSON *parent, const char *key, const Cause *cause, bool applies)
{
    if (!applies) {
        json_add_null(parent, key);
        return;
    }
    cJSON *object = json_add_object(parent, key);
    json_add_string(object, "class", cause_kind_name(cause->kind));
    json_add_string(object, "text", cause->text);
    add_if_set(object, "at", cause->at ? cause->at->name : NULL);
    add_if_set(object, "idiom", cause->idiom);
}

void add_cause(cJSON *parent, const Cause *cause)
{
    add_explanation(parent, "cause", cause, cause_reproduces(*cause));
    add_explanation(parent, "pattern", cause, cause->is_pattern);
}
