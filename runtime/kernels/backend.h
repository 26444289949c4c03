// A backend holds memory and runs the primitives. It knows nothing of operators or of noise.
//
// It is either the host, or a device whose memory the host cannot read. A device works
// asynchronously, but as if each call took effect in order.
#pragma once

#include "ir/base/error.h"
#include "runtime/kernels/kernels.h"

#include <stddef.h>

// What has happened to a device since it was opened.
typedef struct DeviceStatus {
    Error failure;       // once it has failed, nothing that it computed may be used
    int64_t crowded_out; // how often work went to the host for lack of memory
} DeviceStatus;

// Is asked often during a walk over a graph. It may ask in turn what share of that is done, which
// takes a while the first time.
typedef struct Watcher {
    bool (*may_go_on)(void *context, double (*share_done)(void *walk), void *walk);
    void *context;
} Watcher;

typedef struct Backend {
    const char *name; // as --device spells it
    int threads;      // of the host
    // The size of temporary that it is worth cutting large work down to.
    int64_t block_elements;

    // Each of these gives NULL or false if there is not enough memory, or the device has failed.
    void *(*allocate)(const struct Backend *backend, size_t size);
    // Runs work-items 0 to `items` - 1, of which there is at least one. The views of a map, of rows
    // and of a score have been coalesced.
    bool (*launch)(const struct Backend *backend, Kernel kernel, const void *args, int64_t items);
    // `size` is the one that it was allocated with.
    void (*release)(const struct Backend *backend, void *memory, size_t size);

    Watcher watcher; // of the host, if it has one

    // The rest are NULL on the host.
    const struct Backend *host;
    const char *product; // the maker's name for it
    DeviceStatus *status;
    // A new copy of host memory, for the caller to release.
    void *(*upload)(const struct Backend *backend, const void *source, size_t size);
    bool (*download)(const struct Backend *backend, void *target, const void *source, size_t size);
} Backend;

static inline const Backend *backend_host(const Backend *backend)
{
    return backend->host ? backend->host : backend;
}

// A tensor with more is computed in tiles.
static inline int64_t backend_large_elements(const Backend *backend)
{
    return 2 * backend->block_elements;
}

static inline bool backend_failed(const Backend *backend)
{
    return backend->status && backend->status->failure.failed;
}
