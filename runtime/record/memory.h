// Where elements lie, and how they get to the backend that needs them. Nothing here is written
// after it has been computed, so a copy never goes stale.
#pragma once

#include "runtime/kernels/backend.h"

// Backend memory, counted by its users.
typedef struct Buffer {
    const Backend *backend;
    void *memory;
    size_t size;
    size_t users;
    struct Buffer *twin; // its copy on the other side of the bus, once one was needed
} Buffer;

// Elements that exist. With no buffer, they are borrowed from a file or an arena on the host.
typedef struct Array {
    View view;
    Buffer *buffer;
    bool symbolic; // they are Dims, some not known
} Array;

// Makes `array` a packed one of F64 or I64 cells. NULL if there is no room.
Cell *array_allocate(Array *array, const Backend *backend, DType dtype, const Shape *shape);
Array array_share(const Array *array);
void array_release(Array *array);

bool array_is_on_device(const Array *array);
// The elements where the host can read them, for as long as the array lasts.
bool array_fetch(const Array *array, View *view, Error *error);
// Brings back just one.
bool array_element(const Array *array, int64_t index, Cell *element, Error *error);

enum { MAX_MIRRORS = 64 }; // few enough to search in turn

typedef struct Mirror {
    const void *base;
    int64_t first, end; // in bytes from there
    Buffer *copy;
} Mirror;

// One device's copies of the borrowed memory that was used last, which must outlast them.
// Zero-initialise one to make it.
typedef struct Mirrors {
    Mirror latest_last[MAX_MIRRORS];
    int count;
} Mirrors;

void mirrors_clear(Mirrors *mirrors);
// Starts to copy a borrowed view that will soon be needed, if `backend` is a device.
void mirrors_prefetch(Mirrors *mirrors, const Backend *backend, const View *view);

// A share of `array` that `backend` can read. False if there is no room, or a device has failed.
bool array_place(const Array *array, const Backend *backend, Mirrors *mirrors, Array *placed);
