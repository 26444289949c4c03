// The queue of readings, as it lies on the device.
#include "runtime/record/readings.h"

#include <assert.h>
#include <string.h>

typedef struct Room {
    Cell index_flag;
    Score scores[MAX_READINGS];
} Room;

// NULL if there is no queue, or no memory for one.
static Room *room_on(Readings *readings, const Backend *device)
{
    if (!readings || !device->host)
        return NULL;
    Array *room = &readings->room;
    if (!room->buffer) {
        Cell *flag =
            array_allocate(room, device, DTYPE_I64, &(Shape){1, {sizeof(Room) / sizeof(Cell)}});
        MapArgs clear = {view_packed(flag, DTYPE_I64, &(Shape){0}),
                         .steps = {{.function = FN_CONSTANT}}, .step_count = 1};
        if (!flag || !device->launch(device, KERNEL_MAP, &clear, 1)) {
            array_release(room);
            return NULL;
        }
    }
    assert(room->buffer->backend == device);
    return room->buffer->memory;
}

Cell *readings_index_flag(Readings *readings, const Backend *device)
{
    Room *room = room_on(readings, device);
    return room ? &room->index_flag : NULL;
}

Score *readings_next_score(Readings *readings, const Backend *device)
{
    Room *room = room_on(readings, device);
    return room && readings->count < MAX_READINGS ? &room->scores[readings->count] : NULL;
}

void readings_add(Readings *readings, Score *target)
{
    assert(readings->room.buffer && readings->count < MAX_READINGS);
    readings->targets[readings->count++] = target;
}

bool readings_fetch(Readings *readings)
{
    const Buffer *buffer = readings->room.buffer;
    if (!buffer)
        return true;
    Room copy;
    size_t used = offsetof(Room, scores) + (size_t)readings->count * sizeof(Score);
    bool is_valid = buffer->backend->download(buffer->backend, &copy, buffer->memory, used) &&
                    !copy.index_flag.i;
    for (int i = 0; is_valid && i < readings->count; i++)
        *readings->targets[i] = copy.scores[i];
    array_release(&readings->room);
    readings->count = 0;
    return is_valid;
}
