// protobuf-c copies every bytes field and does not bound nesting. So it is given a slim copy of
// the message, in which each tensor's elements are replaced by their place in the file.
#include "ir/onnx/onnx.h"
#include "ir/onnx/reader.h"

enum { MAPPED = 2000, PLACE };
enum { LENGTH_BYTES = 5, MESSAGES_PER_REGION = 3 };
enum { MAX_DEPTH = MESSAGES_PER_REGION * MAX_NESTING };

typedef struct Slimmer {
    Bytes file;
    Text slim;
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

void wire_add_varint(Text *out, uint64_t number)
{
    for (; number >= 0x80; number >>= 7)
        text_add_char(out, (char)(number | 0x80));
    text_add_char(out, (char)number);
}

void wire_add_tag(Text *out, uint64_t number, unsigned wire_type)
{
    wire_add_varint(out, number << 3 | wire_type);
}

static void add_mapped(Slimmer *s, const Field *field)
{
    Run run = {field->number, (uint64_t)(field->payload.start - s->file.start),
               field->payload.size};
    wire_add_tag(&s->slim, MAPPED, WIRE_BYTES);
    text_add_char(&s->slim, sizeof run);
    text_add_bytes(&s->slim, &run, sizeof run);
}

static bool slim_message(Slimmer *s, const ProtobufCMessageDescriptor *type, Bytes rest, int depth);

// The length is not known until afterwards, so it gets a fixed number of bytes.
static bool slim_child(Slimmer *s, const ProtobufCMessageDescriptor *type, const Field *field,
                       int depth)
{
    wire_add_tag(&s->slim, field->number, WIRE_BYTES);
    text_add_bytes(&s->slim, (char[LENGTH_BYTES]){0}, LENGTH_BYTES);
    size_t start = s->slim.length;
    if (!slim_message(s, type, field->payload, depth + 1))
        return false;
    if (type->fields[type->n_fields - 1].id == PLACE) {
        uint64_t place = (uint64_t)(field->whole.start - s->file.start);
        wire_add_tag(&s->slim, PLACE, WIRE_FIXED64);
        text_add_bytes(&s->slim, &place, sizeof place);
    }
    size_t length = s->slim.length - start;
    for (int i = 0; i < LENGTH_BYTES; i++, length >>= 7)
        s->slim.chars[start - LENGTH_BYTES + i] =
            (char)((length & 0x7F) | (i < LENGTH_BYTES - 1 ? 0x80 : 0));
    return true;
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

        if (is_tensor && holds_plain_elements(&field))
            add_mapped(s, &field);
        else if (known->type != PROTOBUF_C_TYPE_MESSAGE || field.wire_type != WIRE_BYTES)
            text_add_bytes(&s->slim, field.whole.start, field.whole.size);
        else if (!slim_child(s, known->descriptor, &field, depth))
            return false;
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
        message = protobuf_c_message_unpack(type, &allocator, s.slim.length,
                                            (const uint8_t *)s.slim.chars);
    }
    text_free(&s.slim);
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
