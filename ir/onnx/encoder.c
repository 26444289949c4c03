// Writing protobuf's wire format. The length of a nested message is put before it when it is
// closed, and counts the gaps within it. So the encoder's own memory follows the size of the graph,
// and not that of the weights.
#include "ir/onnx/encoder.h"

enum { ENTRY_KEY = 1, ENTRY_VALUE };

static void add_varint(Encoder *e, uint64_t number)
{
    for (; number >= 0x80; number >>= 7)
        text_add_char(&e->bytes, (char)(number | 0x80));
    text_add_char(&e->bytes, (char)number);
}

static void add_tag(Encoder *e, int number, unsigned wire_type)
{
    add_varint(e, (uint64_t)number << 3 | wire_type);
}

void put_int(Encoder *e, int number, int64_t value)
{
    add_tag(e, number, WIRE_VARINT);
    add_varint(e, (uint64_t)value);
}

void put_float(Encoder *e, int number, float value)
{
    add_tag(e, number, WIRE_FIXED32);
    text_add_bytes(&e->bytes, &value, sizeof value);
}

void put_bytes(Encoder *e, int number, const void *bytes, size_t size)
{
    add_tag(e, number, WIRE_BYTES);
    add_varint(e, size);
    text_add_bytes(&e->bytes, bytes, size);
}

void put_string(Encoder *e, int number, const char *string)
{
    put_bytes(e, number, string, strlen(string));
}

void put_elements(Encoder *e, int number, const View *elements)
{
    add_tag(e, number, WIRE_BYTES);
    add_varint(e, view_packed_size(elements));
    PUSH(&e->arena, e->gaps, ((Gap){e->bytes.length, elements}));
    e->gap_bytes += view_packed_size(elements);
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
    add_tag(e, number, WIRE_BYTES);
    return (Opening){e->bytes.length, e->gaps.count, e->gap_bytes};
}

// The length is known only now, so it is added at the end and then moved before the content.
void close_message(Encoder *e, Opening opening)
{
    size_t held = e->bytes.length - opening.at;
    add_varint(e, held + e->gap_bytes - opening.gap_bytes);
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
        elements_write(file, *gap->elements, gap->elements->dtype);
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
