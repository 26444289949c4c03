// Buffers and their copies across the bus. A computed array keeps its copy as a twin. A borrowed
// one has no owner to keep it, so its copy is a mirror, and the one that was used longest ago goes
// first.
#include "runtime/record/memory.h"

#include <stdlib.h>

enum { COPY_ALIGNMENT = 16 }; // a whole number of elements of any dtype

// Most weights are read once, so old copies must not crowd out what is computed.
static const size_t MOST_MIRRORED_BYTES = (size_t)4 << 30;

static Buffer *buffer_owning(const Backend *backend, void *memory, size_t size)
{
    if (!memory)
        return NULL;
    Buffer *buffer = memory_resize(NULL, sizeof *buffer);
    *buffer = (Buffer){backend, memory, size, 1};
    return buffer;
}

static void buffer_release(Buffer *buffer)
{
    if (!buffer || --buffer->users > 0)
        return;
    buffer_release(buffer->twin);
    buffer->backend->release(buffer->backend, buffer->memory, buffer->size);
    free(buffer);
}

static Buffer *uploaded(const Backend *device, const void *source, size_t size)
{
    return buffer_owning(device, device->upload(device, source, size), size);
}

static Buffer *downloaded(const Buffer *source)
{
    const Backend *device = source->backend, *host = device->host;
    Buffer *copy = buffer_owning(host, host->allocate(host, source->size), source->size);
    if (!copy || device->download(device, copy->memory, source->memory, source->size))
        return copy;
    buffer_release(copy);
    return NULL;
}

// NULL if it cannot be had.
static Buffer *buffer_on(Buffer *buffer, const Backend *backend)
{
    if (buffer->backend == backend)
        return buffer;
    if (!buffer->twin)
        buffer->twin =
            backend->host ? uploaded(backend, buffer->memory, buffer->size) : downloaded(buffer);
    return buffer->twin;
}

Cell *array_allocate(Array *array, const Backend *backend, DType dtype, const Shape *shape)
{
    size_t size = (size_t)shape_count(shape) * sizeof(Cell);
    Cell *cells = backend->allocate(backend, size);
    array->buffer = buffer_owning(backend, cells, size);
    array->view = view_packed(cells, dtype, shape);
    return cells;
}

Array array_share(const Array *array)
{
    if (array->buffer)
        array->buffer->users++;
    return *array;
}

void array_release(Array *array)
{
    buffer_release(array->buffer);
    array->buffer = NULL;
    array->view.base = NULL;
}

bool array_is_on_device(const Array *array)
{
    return array->buffer && array->buffer->backend->host;
}

static bool fail_to_download(const Backend *device, Error *error)
{
    return FAIL(error, "%s",
                backend_failed(device) ? device->status->failure.text
                                       : "there is not enough memory");
}

bool array_fetch(const Array *array, View *view, Error *error)
{
    *view = array->view;
    if (!array_is_on_device(array))
        return true;
    const Buffer *copy = buffer_on(array->buffer, array->buffer->backend->host);
    view->base = copy ? copy->memory : NULL;
    return copy || fail_to_download(array->buffer->backend, error);
}

bool array_element(const Array *array, int64_t index, Cell *element, Error *error)
{
    const View *view = &array->view;
    if (!array_is_on_device(array)) {
        *element = view_get(view, index);
        return true;
    }
    const Backend *device = array->buffer->backend;
    const Cell *source = (const Cell *)view->base + view_locate(view, view->shape.rank, index);
    return device->download(device, element, source, sizeof *element) ||
           fail_to_download(device, error);
}

static Mirror take_mirror(Mirrors *mirrors, int place)
{
    Mirror *all = mirrors->latest_last, taken = all[place];
    mirrors->count--;
    for (int i = place; i < mirrors->count; i++)
        all[i] = all[i + 1];
    return taken;
}

static size_t mirrored_bytes(const Mirrors *mirrors)
{
    size_t total = 0;
    for (int i = 0; i < mirrors->count; i++)
        total += mirrors->latest_last[i].copy->size;
    return total;
}

// Its copy is NULL if none can be had.
static Mirror mirror_of(Mirrors *mirrors, const Backend *device, const View *view)
{
    ByteRange range = view_byte_range(view);
    Mirror wanted = {view->base, range.first - range.first % COPY_ALIGNMENT, range.end};
    for (int i = mirrors->count; i-- > 0 && !wanted.copy;) {
        const Mirror *old = &mirrors->latest_last[i];
        if (old->base == wanted.base && old->first <= wanted.first && old->end >= wanted.end)
            wanted = take_mirror(mirrors, i);
    }
    while (mirrors->count == MAX_MIRRORS || mirrored_bytes(mirrors) > MOST_MIRRORED_BYTES)
        buffer_release(take_mirror(mirrors, 0).copy);
    if (!wanted.copy) {
        wanted.copy = uploaded(device, (const char *)wanted.base + wanted.first,
                               (size_t)(wanted.end - wanted.first));
        view_note_read(view);
    }
    if (wanted.copy)
        mirrors->latest_last[mirrors->count++] = wanted;
    return wanted;
}

void mirrors_clear(Mirrors *mirrors)
{
    while (mirrors->count)
        buffer_release(mirrors->latest_last[--mirrors->count].copy);
}

void mirrors_prefetch(Mirrors *mirrors, const Backend *backend, const View *view)
{
    if (backend->host && shape_count(&view->shape) > 0)
        mirror_of(mirrors, backend, view);
}

bool array_place(const Array *array, const Backend *backend, Mirrors *mirrors, Array *placed)
{
    *placed = *array;
    if (array->buffer) {
        placed->buffer = buffer_on(array->buffer, backend);
    } else if (!backend->host) {
        return true;
    } else if (shape_count(&array->view.shape) == 0) {
        placed->view.base = NULL;
        return true;
    } else {
        Mirror mirror = mirror_of(mirrors, backend, &array->view);
        placed->buffer = mirror.copy;
        placed->view.offset -= mirror.first * 8 / MAX(dtype_traits(array->view.dtype).bits, 1);
    }
    if (!placed->buffer)
        return false;
    placed->view.base = placed->buffer->memory;
    placed->buffer->users++;
    return true;
}
