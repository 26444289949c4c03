// protobuf-c copies every bytes field and does not bound nesting. So it is given a slim copy of
// the message, in which each tensor's elements are replaced by their place in the file.
#include "ir/onnx/encoder.h"
#include "ir/onnx/onnx.h"

enum { MAPPED = 2000, PLACE };
enum { MESSAGES_PER_REGION = 3 };
enum { MAX_DEPTH = MESSAGES_PER_REGION * MAX_NESTING };

typedef struct Slimmer {
    Bytes file;
    Encoder slim;
    Error *error;
} Slimmer;

static bool take_varint(Bytes *rest, uint64_t *value)
{
    *value = 0;
    for (size_t i = 0; i < rest->size && i < 10; i++) {
        *value |= (uint64_t)(rest->start[i] & 0x7F) << (7 * i);
        if (rest->start[i] < 0x80) {
            *rest = bytes_after(*rest, i + 1);
            return true;
        }
    }
    return false;
}

bool wire_take_field(Bytes *rest, Field *field)
{
    const uint8_t *start = rest->start;
    uint64_t tag = 0, number = 0, size = 0;
    if (!take_varint(rest, &tag) || tag >> 3 == 0 || tag > UINT32_MAX)
        return false;
    bool valid = true;
    switch (tag & 7) {
    case WIRE_VARINT: valid = take_varint(rest, &number); break;
    case WIRE_BYTES: valid = take_varint(rest, &size); break;
    case WIRE_FIXED64: size = 8; break;
    case WIRE_FIXED32: size = 4; break;
    default: valid = false;
    }
    if (!valid || size > rest->size)
        return false;
    *field = (Field){
        tag >> 3, tag & 7, {start, (size_t)(rest->start - start) + size}, {rest->start, size}};
    *rest = bytes_after(*rest, size);
    return true;
}

Bytes wire_find(Bytes message, uint64_t number)
{
    for (Field field; wire_take_field(&message, &field);)
        if (field.number == number)
            return field.payload;
    return (Bytes){0};
}

Bytes onnx_message_at(Bytes file, uint64_t place)
{
    Bytes rest = bytes_after(file, place);
    Field field;
    return wire_take_field(&rest, &field) ? field.payload : (Bytes){0};
}

const char *onnx_entry(Onnx__StringStringEntryProto *const *entries, size_t count, const char *key)
{
    for (size_t i = 0; i < count; i++)
        if (same(entries[i]->key, key))
            return entries[i]->value;
    return NULL;
}

static bool holds_plain_elements(const Field *field)
{
    switch (field->number) {
    case RAW_DATA: return field->wire_type == WIRE_BYTES;
    case FLOAT_DATA: return field->wire_type == WIRE_BYTES || field->wire_type == WIRE_FIXED32;
    case DOUBLE_DATA: return field->wire_type == WIRE_BYTES || field->wire_type == WIRE_FIXED64;
    default: return false;
    }
}

static bool slim_message(Slimmer *s, const ProtobufCMessageDescriptor *type, Bytes rest, int depth)
{
    if (depth > MAX_DEPTH)
        return FAIL(s->error, "graphs or types nest more than %d deep, which is the limit",
                    MAX_NESTING);
    bool is_tensor = type == &onnx__tensor_proto__descriptor;
    while (rest.size) {
        ptrdiff_t offset = rest.start - s->file.start;
        Field field;
        if (!wire_take_field(&rest, &field))
            return FAIL(
                s->error, "the ONNX file is cut short or damaged: the field at byte %td %s", offset,
                depth ? "is malformed" : "does not end within its size; copy or export it again");
        const ProtobufCFieldDescriptor *known =
            protobuf_c_message_descriptor_get_field(type, (unsigned)field.number);
        if (!known || field.number >= MAPPED)
            continue;
        if (known->type == PROTOBUF_C_TYPE_STRING &&
            memchr(field.payload.start, 0, field.payload.size))
            return FAIL(s->error, "the %s at byte %td holds a NUL character", known->name, offset);

        if (is_tensor && holds_plain_elements(&field)) {
            Run run = {field.number, (uint64_t)(field.payload.start - s->file.start),
                       field.payload.size};
            put_bytes(&s->slim, MAPPED, &run, sizeof run);
        } else if (known->type != PROTOBUF_C_TYPE_MESSAGE || field.wire_type != WIRE_BYTES) {
            text_add_bytes(&s->slim.bytes, field.whole.start, field.whole.size);
        } else {
            const ProtobufCMessageDescriptor *inner = known->descriptor;
            Opening child = open_message(&s->slim, (int)field.number);
            if (!slim_message(s, inner, field.payload, depth + 1))
                return false;
            if (inner->fields[inner->n_fields - 1].id == PLACE)
                put_int(&s->slim, PLACE, offset);
            close_message(&s->slim, child);
        }
    }
    return true;
}

static void *allocate(void *arena, size_t size)
{
    return arena_alloc(arena, size, 1);
}

static void leave_to_arena(void *arena, void *block)
{
    (void)arena;
    (void)block;
}

void *onnx_unpack(Arena *arena, const ProtobufCMessageDescriptor *type, Bytes file, Error *error)
{
    Slimmer s = {.file = file, .error = error};
    void *message = NULL;
    if (slim_message(&s, type, file, 0)) {
        ProtobufCAllocator allocator = {allocate, leave_to_arena, arena};
        message = protobuf_c_message_unpack(type, &allocator, s.slim.bytes.length,
                                            (const uint8_t *)s.slim.bytes.chars);
    }
    encoder_free(&s.slim);
    if (!message)
        error_set(error, "not an ONNX %s, or a damaged one: a field has the wrong type",
                  type->short_name);
    return message;
}

bool onnx_recognise(Bytes bytes)
{
    // Writers put the fields in order, so ir_version (1, a varint) comes first where it is set.
    if (bytes_start_with(bytes, "\x08"))
        return true;
    bool has_graph = false;
    for (Field field; bytes.size;) {
        if (!wire_take_field(&bytes, &field))
            return false;
        has_graph |= field.number == 7 && field.wire_type == WIRE_BYTES;
    }
    return has_graph;
}

// Its data_type is field 2 and a number. In a model that field is a string.
bool onnx_recognise_tensor_file(Bytes bytes)
{
    for (Field field; wire_take_field(&bytes, &field);)
        if (field.number == 2)
            return field.wire_type == WIRE_VARINT;
    return false;
}
