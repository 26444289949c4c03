// Builds a protobuf message in memory, with gaps for tensors' elements, which are copied only from
// where they lie to the file.
#pragma once

#include "ir/onnx/reader.h"

typedef struct Gap {
    size_t at; // in the encoder's bytes
    const View *elements;
} Gap;

// Zero-initialise one to make it; the owner calls encoder_free. It borrows the views.
typedef struct Encoder {
    Arena arena;
    Text bytes;
    VEC(Gap) gaps;
    size_t gap_bytes;
} Encoder;

// Where an open message's content starts.
typedef struct Opening {
    size_t at, gap_count, gap_bytes;
} Opening;

// Each adds the field `number` to the message that is open.
void put_int(Encoder *e, int number, int64_t value);
void put_float(Encoder *e, int number, float value);
void put_bytes(Encoder *e, int number, const void *bytes, size_t size);
void put_string(Encoder *e, int number, const char *string);
void put_elements(Encoder *e, int number, const View *elements);
// A StringStringEntryProto.
void put_entry(Encoder *e, int number, const char *key, const char *value);
// The fields that `message` has of that number.
void put_copies(Encoder *e, int number, Bytes message);
// The fields of `message` that our schema of it leaves out.
void put_unread(Encoder *e, const ProtobufCMessageDescriptor *type, Bytes message);

Opening open_message(Encoder *e, int number);
void close_message(Encoder *e, Opening opening);

size_t encoder_size(const Encoder *e);
void encoder_write(const Encoder *e, OutputFile *file);
void encoder_free(Encoder *e);
