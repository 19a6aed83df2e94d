/* The runtime's streams and events. A stream runs only when someone waits for it, and only as far
 * as they wait, so that a missing dependency gives wrong numbers every time. */
#include <stdlib.h>
#include <unistd.h>

#include "internal.h"

enum { MOST_STREAMS = 64, PAUSE_MICROSECONDS = 50 };

typedef struct Item {
    struct Item *next;
    EmulatedWork *work;
    _Alignas(16) char context[];
} Item;

struct CUstream_st {
    bool exists, descends, is_running;
    int gpu;
    Item *first, *last;
    int64_t queued, done; /* these go on counting when the place is used again */
};

/* The point in a stream where it was recorded. */
struct CUevent_st {
    cudaStream_t stream;
    int64_t position;
};

static struct CUstream_st streams[MOST_STREAMS];

/* The legacy stream is not one: it would wait for nothing on a non-blocking stream. */
static bool is_a_stream(cudaStream_t stream) {
    return (uintptr_t)stream - (uintptr_t)streams < sizeof streams && stream->exists;
}

bool stream_descends(cudaStream_t stream) {
    return is_a_stream(stream) && stream->descends;
}

cudaError_t emulator_enqueue(cudaStream_t stream, EmulatedWork *work, const void *context,
                             size_t context_bytes) {
    if (!is_a_stream(stream) || stream->gpu != current_gpu())
        return answer(cudaErrorInvalidResourceHandle);
    Item *item = malloc(sizeof *item + context_bytes);
    if (!item)
        return answer(cudaErrorMemoryAllocation);
    item->next = NULL;
    item->work = work;
    memcpy(item->context, context, context_bytes);
    *(stream->first ? &stream->last->next : &stream->first) = item;
    stream->last = item;
    stream->queued++;
    return answer(cudaSuccess);
}

/* Runs what it can before the point, and tells whether that was all. */
static bool advance(void *point) {
    cudaStream_t stream = ((cudaEvent_t)point)->stream;
    int64_t position = ((cudaEvent_t)point)->position;
    if (!stream || stream->done >= position || stream->is_running)
        return !stream || stream->done >= position;
    stream->is_running = true;
    memory_open();
    while (stream->done < position &&
           (has_faulted() || stream->first->work(stream->first->context))) {
        Item *finished = stream->first;
        stream->first = finished->next;
        stream->done++;
        free(finished);
    }
    memory_close();
    stream->is_running = false;
    return stream->done >= position;
}

static struct CUevent_st end_of(cudaStream_t stream) {
    return (struct CUevent_st){stream, stream->queued};
}

static cudaError_t wait_for(struct CUevent_st point) {
    if (point.stream && point.stream->done < point.position)
        emulator_trace("wait");
    /* CMocka catches a kernel's crash and jumps out of it. That stream can never finish. */
    if (point.stream && point.stream->is_running) {
        emulator_fault("the host waits for a stream whose work has crashed");
        exit(EXIT_FAILURE);
    }
    while (!advance(&point))
        usleep(PAUSE_MICROSECONDS);
    return answer(cudaSuccess);
}

static cudaError_t ask_about(struct CUevent_st point) {
    return advance(&point) ? answer(cudaSuccess) : cudaErrorNotReady;
}

/* ---- Streams ---- */

cudaError_t cudaStreamCreateWithFlags(cudaStream_t *made, unsigned flags) {
    const char *order = getenv("EMULATED_CUDA_ORDER");
    if (flags > cudaStreamNonBlocking)
        return answer(cudaErrorInvalidValue);
    for (cudaStream_t stream = streams; stream < streams + MOST_STREAMS; stream++)
        if (!stream->exists) {
            stream->exists = true;
            stream->descends = order && !strcmp(order, "descending");
            stream->gpu = current_gpu();
            *made = stream;
            return answer(cudaSuccess);
        }
    return answer(cudaErrorMemoryAllocation);
}

cudaError_t cudaStreamSynchronize(cudaStream_t stream) {
    return is_a_stream(stream) ? wait_for(end_of(stream)) : answer(cudaErrorInvalidResourceHandle);
}

cudaError_t cudaStreamDestroy(cudaStream_t stream) {
    cudaError_t result = cudaStreamSynchronize(stream);
    if (is_a_stream(stream))
        stream->exists = false;
    return result;
}

cudaError_t cudaDeviceSynchronize(void) {
    for (cudaStream_t stream = streams; stream < streams + MOST_STREAMS; stream++)
        (void)wait_for(end_of(stream));
    return answer(cudaSuccess);
}

/* ---- Events ---- */

cudaError_t cudaEventCreateWithFlags(cudaEvent_t *event, unsigned flags) {
    (void)flags;
    return answer((*event = calloc(1, sizeof **event)) ? cudaSuccess : cudaErrorMemoryAllocation);
}

cudaError_t cudaEventDestroy(cudaEvent_t event) {
    cudaError_t result = event ? cudaSuccess : cudaErrorInvalidResourceHandle;
    free(event);
    return answer(result);
}

cudaError_t cudaEventRecord(cudaEvent_t event, cudaStream_t stream) {
    if (!event || !is_a_stream(stream))
        return answer(cudaErrorInvalidResourceHandle);
    *event = end_of(stream);
    return answer(cudaSuccess);
}

cudaError_t cudaEventSynchronize(cudaEvent_t event) {
    return event ? wait_for(*event) : answer(cudaErrorInvalidResourceHandle);
}

cudaError_t cudaEventQuery(cudaEvent_t event) {
    return event ? ask_about(*event) : answer(cudaErrorInvalidResourceHandle);
}

cudaError_t cudaStreamWaitEvent(cudaStream_t stream, cudaEvent_t event, unsigned flags) {
    if (!event || flags)
        return answer(event ? cudaErrorInvalidValue : cudaErrorInvalidResourceHandle);
    return emulator_enqueue(stream, advance, event, sizeof *event);
}
