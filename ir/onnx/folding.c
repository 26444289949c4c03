// ONNX has no field for a weight's being folded, so that goes in its doc_string: a mark, and then
// two hexadecimal digits for each element's noise, if there is any. They are the exponent field of
// the f32 power of two that is nearest to its deviation, which is as exactly as a budget needs it.
#include "ir/onnx/writer.h"

#define MARK "irlens.folded "

enum { DOC_STRING = 12, BIAS = 127, INFINITE = 255 };

static const char DIGITS[] = "0123456789abcdef";

void onnx_put_folding(OnnxWriter *w, const Value *weight)
{
    if (!weight->folded || wire_find(weight->data->message, DOC_STRING).start)
        return;
    const Data *noise = weight->data->noise;
    Text note = {0};
    text_add(&note, MARK);
    for (int64_t i = 0,
                 count = noise && data_is_readable(noise) ? shape_count(&noise->view.shape) : 0;
         i < count; i++) {
        double exponent =
            rint(log2(cell_as_double(view_get(&noise->view, i), noise->view.dtype))) + BIAS;
        int field = exponent < INFINITE ? (int)fmax(exponent, 0) : INFINITE;
        text_add(&note, (char[]){DIGITS[field / 16], DIGITS[field % 16], 0});
    }
    put_string(&w->out, DOC_STRING, text_finish(&note, &w->out.arena));
}

// Another tool may have changed the weight and kept its note. Noise that does not fit it is
// dropped.
void onnx_read_folding(Model *model, Value *weight)
{
    Bytes note = wire_find(weight->data->message, DOC_STRING);
    const Shape *shape = &weight->data->view.shape;
    weight->folded =
        note.start && bytes_start_with(note, MARK) && dtype_is_float(weight->data->view.dtype);
    size_t count = weight->folded ? (note.size - strlen(MARK)) / 2 : 0;
    if (!count || count != (size_t)shape_count(shape))
        return;
    void *elements = NULL;
    Data *noise = data_new(&model->arena, DTYPE_BF16, shape, &elements);
    const uint8_t *digits = note.start + strlen(MARK);
    for (size_t i = 0; i < count; i++) {
        int field = hex_byte((const char *)digits + 2 * i);
        if (field < 0)
            return;
        double deviation = field == INFINITE ? INFINITY : field ? ldexp(1, field - BIAS) : 0;
        element_store(elements, (int64_t)i, DTYPE_BF16, float_cell(deviation));
    }
    weight->data->noise = noise;
}
