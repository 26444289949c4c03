// Making the room of a readback on the device, and fetching it in one copy.
#include "runtime/record/readback.h"

#include <assert.h>
#include <string.h>

ReadbackRoom *readback_room(Readback *readback, const Backend *device)
{
    if (!readback || !device->host)
        return NULL;
    Array *room = &readback->room;
    if (!room->buffer) {
        Cell *flag = array_allocate(room, device, DTYPE_I64,
                                    &(Shape){1, {sizeof(ReadbackRoom) / sizeof(Cell)}});
        MapArgs clear = {view_packed(flag, DTYPE_I64, &(Shape){0}),
                         .ops = {{.function = FN_CONSTANT}}, .op_count = 1};
        if (!flag || !device->launch(device, KERNEL_MAP, &clear, 1)) {
            array_release(room);
            return NULL;
        }
    }
    assert(room->buffer->backend == device);
    return room->buffer->memory;
}

bool readback_fetch(Readback *readback)
{
    const Buffer *buffer = readback->room.buffer;
    if (!buffer)
        return true;
    ReadbackRoom copy;
    size_t used = offsetof(ReadbackRoom, scores) + (size_t)readback->count * sizeof(Score);
    bool is_valid = buffer->backend->download(buffer->backend, &copy, buffer->memory, used) &&
                    !copy.index_flag.i;
    for (int i = 0; is_valid && i < readback->count; i++)
        *readback->targets[i] = copy.scores[i];
    array_release(&readback->room);
    readback->count = 0;
    return is_valid;
}
