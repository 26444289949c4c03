// What the readers and writers of the formats share.
#pragma once

#include "ir/tensorio/pickle.h"
#include "ir/tensorio/shard_marks.h"

enum { MAX_HEADER = 100 << 20 }; // of all in a file that is not elements; safetensors' own limit

typedef struct TensorReader TensorReader;

// For a file whose tensors take their keys from its name, and not from what it calls them.
typedef struct EntryKeys {
    const char *key; // the file's
    // That of one entry of the dict which the file is, or NULL to pass it over. `value` may be
    // NULL.
    const char *(*of_entry)(TensorReader *r, const char *key, const char *entry,
                            const Pickled *value);
} EntryKeys;

struct TensorReader {
    TensorSteps *steps;
    Arena *arena; // theirs
    const TensorHints *hints;
    Error *error;
    Map values;              // the graph's, by name
    const char *file;        // the absolute path of the one being read
    bool is_alone;           // it is the only one
    bool is_of_one_rank;     // so nothing in it is taken for a rank
    size_t step;             // the place of the set that its tensors go to
    VEC(const char *) order; // of execution, as far as the files of this step tell it
    ShardMarks marks;
    const EntryKeys *entries; // or NULL
};

// One row of the table of formats.
typedef struct TensorFormat {
    const char *extensions;         // with spaces between
    bool (*recognise)(Bytes bytes); // or NULL
    bool (*read)(TensorReader *r, Bytes bytes);
    void (*write)(const TensorSteps *steps, OutputFile *file, Error *error); // or NULL
    bool has_signature; // no raw file starts like one by chance
    bool holds_steps;
} TensorFormat;

extern const TensorFormat GGUF_FORMAT, GOLDEN_FORMAT, MAX_FORMAT, NPY_FORMAT, NPZ_FORMAT,
    POLYGRAPHY_FORMAT, RAW_FORMAT, SAFETENSORS_FORMAT, TENSOR_PROTO_FORMAT, TORCH_FORMAT;

// format.c
const TensorFormat *format_of_content(Bytes bytes);
const TensorFormat *format_of_name(const char *path);
// These consume the start of `rest`. Past its end they fail, and give nothing or 0.
Bytes take_bytes(Bytes *rest, uint64_t size, Error *error);
uint64_t take_number(Bytes *rest, size_t size, Error *error); // little-endian, of up to 8 bytes
// For a real dtype that a format lacks: f32, i8 or u8, whichever holds all of its values.
DType dtype_widened(DType dtype);

// reader.c
// The set of the current step.
TensorSet *reader_set(TensorReader *r);
bool reader_wants_step(TensorReader *r);
bool reader_add(TensorReader *r, const char *name, Data *data);
bool reader_add_scalar(TensorReader *r, const char *name, DType dtype, Cell cell);
void reader_add_metadata(TensorReader *r, const char *key, const char *value);
// The name for a tensor that has none: its file's stem, unless it serves as the only input.
const char *reader_default_name(const TensorReader *r);
// The key for what the file calls `entry`. NULL if it is to be passed over.
const char *reader_key(TensorReader *r, const char *entry, const Pickled *value);
// What the hints say of a tensor.
Type reader_hint(const TensorReader *r, const char *name);
bool reader_read_file(TensorReader *r, const char *path);
// Puts the current step's tensors in `order`, and empties that.
void reader_finish_step(TensorReader *r);

// safetensors.c. `origin` says in the metadata what wrote the file.
bool safetensors_can_store(const char *name, const Data *data);
void safetensors_write(const TensorSet *set, const char *origin, OutputFile *file, Error *error);

// tensor_steps.c
// A reader with steps of its own, which last as long as those of `r`.
TensorReader reader_of_rank(const TensorReader *r, const char *path);
// Reads the file or folder that its steps name.
bool reader_read_all(TensorReader *r);

// ranks.c
typedef struct RankCapture {
    int number;
    const char *name; // for messages
    const TensorSteps *steps;
    size_t joined; // how many of them
} RankCapture;

typedef VEC(RankCapture) RankCaptures;

// Makes the current step and those after it from the ranks of `folder`, of which there are some.
bool reader_join_ranks(TensorReader *r, const char *folder, RankCaptures ranks);

// folder.c
bool reader_read_folder(TensorReader *r, const char *path);

// npy.c. `name` is for the hints. An array that is not of numbers is absent, or is refused if it
// `is_alone`, with nothing else to read.
Data *npy_read(TensorReader *r, const char *name, Bytes bytes, bool is_alone);
// The header's size is a multiple of 3, so that each part can be put into base64 by itself.
bool npy_encode(Arena *arena, const NamedTensor *tensor, Bytes *header, Bytes *elements,
                Error *error);

// torch.c. Adds the tensors of a .pt file. With `name`, their names start with that. If it
// `enters_objects`, such as named tuples and dataclasses, only the tensors' order means anything.
bool torch_read(TensorReader *r, const char *name, Bytes bytes, bool enters_objects);
