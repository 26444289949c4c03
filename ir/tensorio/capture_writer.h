// Writing a capture as it is computed, as docs/reference/captures.md has it: a folder of shards, or
// of a folder of them for each step.
#pragma once

#include "ir/base/output_folder.h"
#include "ir/tensorio/shard_marks.h"

enum { SHARD_BYTES = 32 << 20 }; // the tensor that passes this is a shard's last

// Zero-initialise one to make it. The owner calls capture_writer_free.
typedef struct CaptureWriter {
    Arena arena;
    const char *folder; // absolute, as the process may move to another meanwhile
    OutputFolder output;
    Map metadata;
    ShardMark mark;
    const char *last_name; // of the shard that was written last, or NULL
    bool cannot_write;
    size_t steps;  // that have been begun
    size_t shards; // that the last of them has on disk
    bool is_in_step;
    Arena step;
    Map names; // of the step's tensors
    TensorSet waiting;
    size_t waiting_bytes;
} CaptureWriter;

// Fails if something of another's would spoil the new capture.
bool capture_writer_open(CaptureWriter *writer, const char *folder, const Warnings *warnings,
                         Error *error);
// Only before the first tensor, so that every shard says the same.
bool capture_writer_describe(CaptureWriter *writer, const char *key, const char *value,
                             Error *error);
// `data` is packed, and is copied or written at once. A shard that cannot be written is lost.
bool capture_writer_add(CaptureWriter *writer, const char *name, const Data *data, Error *error);
bool capture_writer_end_step(CaptureWriter *writer, Error *error);
// Marks the capture as ended, and has it replace the earlier one. One that `has_failed` is marked
// so, and replaces none.
bool capture_writer_close(CaptureWriter *writer, bool has_failed, Error *error);
void capture_writer_free(CaptureWriter *writer);
