#include "ir/onnx/encoder.h"

enum { ENTRY_KEY = 1, ENTRY_VALUE };

void put_int(Encoder *e, int number, int64_t value)
{
    wire_add_tag(&e->bytes, (uint64_t)number, WIRE_VARINT);
    wire_add_varint(&e->bytes, (uint64_t)value);
}

void put_float(Encoder *e, int number, float value)
{
    wire_add_tag(&e->bytes, (uint64_t)number, WIRE_FIXED32);
    text_add_bytes(&e->bytes, &value, sizeof value);
}

void put_bytes(Encoder *e, int number, const void *bytes, size_t size)
{
    wire_add_tag(&e->bytes, (uint64_t)number, WIRE_BYTES);
    wire_add_varint(&e->bytes, size);
    text_add_bytes(&e->bytes, bytes, size);
}

void put_string(Encoder *e, int number, const char *string)
{
    put_bytes(e, number, string, strlen(string));
}

void put_elements(Encoder *e, int number, const View *elements)
{
    wire_add_tag(&e->bytes, (uint64_t)number, WIRE_BYTES);
    wire_add_varint(&e->bytes, elements_size(elements));
    PUSH(&e->arena, e->gaps, ((Gap){e->bytes.length, elements}));
    e->gap_bytes += elements_size(elements);
}

void put_entry(Encoder *e, int number, const char *key, const char *value)
{
    Opening entry = open_message(e, number);
    put_string(e, ENTRY_KEY, key);
    put_string(e, ENTRY_VALUE, value);
    close_message(e, entry);
}

void put_copies(Encoder *e, int number, Bytes message)
{
    for (Field field; wire_take_field(&message, &field);)
        if (field.number == (uint64_t)number)
            text_add_bytes(&e->bytes, field.whole.start, field.whole.size);
}

void put_unread(Encoder *e, const ProtobufCMessageDescriptor *type, Bytes message)
{
    for (Field field; wire_take_field(&message, &field);)
        if (!protobuf_c_message_descriptor_get_field(type, (unsigned)field.number))
            text_add_bytes(&e->bytes, field.whole.start, field.whole.size);
}

Opening open_message(Encoder *e, int number)
{
    wire_add_tag(&e->bytes, (uint64_t)number, WIRE_BYTES);
    return (Opening){e->bytes.length, e->gaps.count, e->gap_bytes};
}

// The length is known only now, so it is added at the end and then moved before the content.
void close_message(Encoder *e, Opening opening)
{
    size_t held = e->bytes.length - opening.at;
    wire_add_varint(&e->bytes, held + e->gap_bytes - opening.gap_bytes);
    char length[10], *content = e->bytes.chars + opening.at;
    size_t shift = e->bytes.length - opening.at - held;
    memcpy(length, content + held, shift);
    memmove(content + shift, content, held);
    memcpy(content, length, shift);
    for (size_t i = opening.gap_count; i < e->gaps.count; i++)
        e->gaps.items[i].at += shift;
}

size_t encoder_size(const Encoder *e)
{
    return e->bytes.length + e->gap_bytes;
}

void encoder_write(const Encoder *e, OutputFile *file)
{
    size_t done = 0;
    EACH (gap, e->gaps) {
        output_write(file, e->bytes.chars + done, gap->at - done);
        elements_write(gap->elements, file);
        done = gap->at;
    }
    output_write(file, e->bytes.chars + done, e->bytes.length - done);
}

void encoder_free(Encoder *e)
{
    text_free(&e->bytes);
    arena_free(&e->arena);
    *e = (Encoder){0};
}

size_t elements_size(const View *elements)
{
    return (size_t)dtype_size(elements->dtype, shape_count(&elements->shape));
}

void elements_write(const View *elements, OutputFile *file)
{
    Arena scratch = {0};
    View view = view_as_pairs(*elements);
    if (!view_is_packed(&view) || view.offset)
        view = data_copy(&scratch, &view, view.dtype)->view;
    output_write(file, view.base, elements_size(elements));
    arena_free(&scratch);
}
