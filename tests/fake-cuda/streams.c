// Streams and events. Work is done as late as it may be, and vector clocks find what could race.
#include "tests/fake-cuda/fake.h"

#include <stdlib.h>
#include <string.h>

typedef struct Work {
    struct Work *next;
    Clock after; // what must have been done before it
    void (*run)(void *payload);
    max_align_t payload[];
} Work;

struct CUstream_st {
    int place;
    Clock clock; // what its next work comes after
    uint64_t done;
    Work *first, *last;
};

struct CUevent_st {
    Clock clock;
};

static CUstream streams[MAX_STREAMS];
static Clock host; // what it has waited for

static void join(Clock *clock, const Clock *other)
{
    for (int i = 0; i < MAX_STREAMS; i++)
        clock->ticks[i] = MAX(clock->ticks[i], other->ticks[i]);
}

static bool has_reached(const Clock *clock, const Clock *other)
{
    Clock both = *clock;
    join(&both, other);
    return memcmp(&both, clock, sizeof both) == 0;
}

static void run_until(Clock clock)
{
    for (int i = 0; i < MAX_STREAMS; i++)
        for (CUstream stream = streams[i]; stream && stream->done < clock.ticks[i];) {
            Work *work = stream->first;
            run_until(work->after);
            work->run(work->payload);
            stream->first = work->next;
            stream->done++;
            free(work);
        }
}

// A failed wait still lets the work finish, as a real device would.
static CUresult wait_for(const Clock *clock, const char *call)
{
    fake_require_context(call);
    run_until(*clock);
    join(&host, clock);
    return fake_call_fails(call) ? CUDA_ERROR_UNKNOWN : CUDA_SUCCESS;
}

void fake_enqueue(CUstream stream, void (*run)(void *payload), const void *payload, size_t size)
{
    Work *work = malloc(sizeof *work + size);
    REQUIRE(stream && work);
    *work = (Work){NULL, stream->clock, run};
    memcpy(work->payload, payload, size);
    *(stream->first ? &stream->last->next : &stream->first) = work;
    stream->last = work;
    stream->clock.ticks[stream->place]++;
}

void fake_touch(CUstream stream, Clock *touched)
{
    REQUIRE(stream);
    join(&stream->clock, &host);
    touched->ticks[stream->place] = 0;
    if (!has_reached(&stream->clock, touched))
        fake_misuse("two streams race on one block of memory");
    touched->ticks[stream->place] = stream->clock.ticks[stream->place] + 1;
}

void fake_require_idle(const Clock *touched)
{
    if (!has_reached(&host, touched))
        fake_misuse("memory is freed while queued work will touch it");
}

CUresult cuStreamCreate(CUstream *phStream, unsigned Flags)
{
    ENTER();
    int place = 0;
    while (place < MAX_STREAMS && streams[place])
        place++;
    REQUIRE(Flags == CU_STREAM_NON_BLOCKING && place < MAX_STREAMS);
    *phStream = streams[place] = fake_create(RESOURCE_STREAM, sizeof **phStream);
    **phStream = (struct CUstream_st){place, host, host.ticks[place]};
    return CUDA_SUCCESS;
}

CUresult cuStreamDestroy(CUstream hStream)
{
    fake_require_context(__func__);
    REQUIRE(hStream && has_reached(&host, &hStream->clock));
    streams[hStream->place] = NULL;
    return fake_destroy(RESOURCE_STREAM, hStream, __func__);
}

CUresult cuStreamSynchronize(CUstream hStream)
{
    REQUIRE(hStream);
    return wait_for(&hStream->clock, __func__);
}

CUresult cuStreamWaitEvent(CUstream hStream, CUevent hEvent, unsigned Flags)
{
    ENTER();
    REQUIRE(hStream && hEvent && Flags == CU_EVENT_WAIT_DEFAULT);
    join(&hStream->clock, &hEvent->clock);
    return CUDA_SUCCESS;
}

CUresult cuEventCreate(CUevent *phEvent, unsigned Flags)
{
    ENTER();
    REQUIRE(Flags == CU_EVENT_DISABLE_TIMING);
    *phEvent = fake_create(RESOURCE_EVENT, sizeof **phEvent);
    return CUDA_SUCCESS;
}

CUresult cuEventRecord(CUevent hEvent, CUstream hStream)
{
    ENTER();
    REQUIRE(hEvent && hStream);
    hEvent->clock = hStream->clock;
    return CUDA_SUCCESS;
}

CUresult cuEventSynchronize(CUevent hEvent)
{
    REQUIRE(hEvent);
    return wait_for(&hEvent->clock, __func__);
}

CUresult cuEventDestroy(CUevent hEvent)
{
    fake_require_context(__func__);
    return fake_destroy(RESOURCE_EVENT, hEvent, __func__);
}
