// Python's pickle, read as plain data. A call is recorded, and never made.
#pragma once

#include "ir/base/file.h"

typedef enum PickleKind {
    PICKLE_NONE,
    PICKLE_BOOL,
    PICKLE_INT,
    PICKLE_FLOAT,
    PICKLE_STRING,    // or bytes
    PICKLE_LIST,      // or a tuple or a set
    PICKLE_DICT,      // its parts are keys and values by turns
    PICKLE_GLOBAL,    // its string is module.name
    PICKLE_CALL,      // of the global that its string names; its parts are the arguments
    PICKLE_PERSISTENT // its parts name something outside the pickle
} PickleKind;

// Objects may be shared, and may hold themselves.
typedef struct Pickled {
    PickleKind kind;
    union {
        int64_t integer; // for PICKLE_BOOL too
        double real;
        const char *string;
    };
    VEC(struct Pickled *) parts;
    const struct Pickled *state; // the attributes that the result of a call was given, or NULL
} Pickled;

// The result lives in `arena`. A global is refused unless it is a kind of dict or `is_known` says
// so. If that is NULL, none is.
const Pickled *pickle_read(Arena *arena, Bytes bytes, bool (*is_known)(const char *global),
                           Error *error);
