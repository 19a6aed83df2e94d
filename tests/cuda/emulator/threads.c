/* Running a kernel. Blocks run one at a time, each thread as a fiber. A warp runs alone up to the
 * next barrier and a lane up to the next shuffle, which is as unfair as CUDA allows. */
#include <link.h>
#include <stdlib.h>

#include "internal.h"

enum { WARP = 32, MOST_THREADS = 1024, MOST_ARGUMENT_BYTES = 4096 };
enum { STACK_BYTES = (64 << 10) + 320 }; /* uneven, so that the tops do not share cache sets */

typedef enum State { READY, AT_SHUFFLE, AT_BARRIER, FINISHED } State;

typedef struct Fiber {
    void *stack_pointer;
    const void *stack; /* for AddressSanitizer */
    size_t stack_bytes;
    State state;
    uint3 index;
    uint64_t value; /* given to a shuffle, and then taken from it */
    int source;
} Fiber;

typedef struct Launch {
    EmulatedKernel kernel;
    bool descends;
    _Alignas(16) char arguments[MOST_ARGUMENT_BYTES];
} Launch;

uint3 threadIdx, blockIdx;
dim3 blockDim, gridDim;

static _Alignas(16) char stacks[MOST_THREADS][STACK_BYTES];
static Fiber fibers[MOST_THREADS], scheduler, *running;
static const Launch *launch;

/* ---- Fibers ---- */

enum { SAVED_REGISTERS = 6 };

void switch_stacks(void **leaving, void *entering);
__asm__(".text\n.hidden switch_stacks\n.globl switch_stacks\nswitch_stacks:\n"
        "push %rbp\npush %rbx\npush %r12\npush %r13\npush %r14\npush %r15\n"
        "mov %rsp, (%rdi)\nmov %rsi, %rsp\n"
        "pop %r15\npop %r14\npop %r13\npop %r12\npop %rbx\npop %rbp\npop %rax\njmp *%rax\n");

static void arrive(const Fiber *at, void *fake_stack) {
#ifdef __SANITIZE_ADDRESS__
    bool left_scheduler = at != &scheduler;
    __sanitizer_finish_switch_fiber(fake_stack, left_scheduler ? &scheduler.stack : NULL,
                                    left_scheduler ? &scheduler.stack_bytes : NULL);
#else
    (void)at, (void)fake_stack;
#endif
}

static void switch_fibers(Fiber *from, const Fiber *to) {
    void *fake_stack = NULL;
#ifdef __SANITIZE_ADDRESS__
    __sanitizer_start_switch_fiber(&fake_stack, to->stack, to->stack_bytes);
#endif
    switch_stacks(&from->stack_pointer, to->stack_pointer);
    arrive(from, fake_stack);
}

static void pause_at(State state) {
    running->state = state;
    switch_fibers(running, &scheduler);
}

static void fiber_main(void) {
    arrive(running, NULL);
    for (;;) {
        launch->kernel.run(launch->arguments);
        pause_at(FINISHED);
    }
}

/* One that has finished a kernel is ready for the next; any other starts afresh. */
static void reset_fiber(int number) {
    Fiber *fiber = &fibers[number];
    if (fiber->state != FINISHED) {
        void (**top)(void) = (void (**)(void))(stacks[number] + STACK_BYTES);
        ASAN_UNPOISON_MEMORY_REGION(stacks[number], STACK_BYTES);
        top[-1] = NULL;
        top[-2] = fiber_main;
        *fiber = (Fiber){top - 2 - SAVED_REGISTERS, stacks[number], STACK_BYTES};
    }
    fiber->state = READY;
}

void emulator_barrier(void) {
    pause_at(AT_BARRIER);
}

uint64_t emulator_shuffle(unsigned mask, uint64_t value, int lane) {
    if (mask != UINT32_MAX || lane < 0 || lane >= WARP)
        emulator_fault("%s: only shuffles within a whole warp are emulated", launch->kernel.name);
    running->value = value;
    running->source = lane & (WARP - 1);
    pause_at(AT_SHUFFLE);
    return running->value;
}

/* ---- Scheduling ---- */

static int64_t in_order(int64_t turn, int64_t count) {
    return launch->descends ? count - 1 - turn : turn;
}

static uint3 index_within(dim3 size, int64_t number) {
    return (uint3){(unsigned)(number % size.x), (unsigned)(number / size.x % size.y),
                   (unsigned)(number / size.x / size.y)};
}

/* Until each lane has finished or is at a barrier. Returns how many are at one. */
static int run_warp(Fiber *lanes, int count) {
    for (;;) {
        int in_state[FINISHED + 1] = {0};
        uint64_t given[WARP];
        for (int turn = 0; turn < count; turn++) {
            running = &lanes[in_order(turn, count)];
            threadIdx = running->index;
            switch_fibers(&scheduler, running);
            in_state[running->state]++;
        }
        if (in_state[AT_SHUFFLE] != WARP) {
            if (in_state[AT_SHUFFLE])
                emulator_fault("%s: only %d lanes came to a shuffle", launch->kernel.name,
                               in_state[AT_SHUFFLE]);
            return in_state[AT_BARRIER];
        }
        for (int lane = 0; lane < WARP; lane++)
            given[lane] = lanes[lane].value;
        for (int lane = 0; lane < WARP; lane++)
            lanes[lane].value = given[lanes[lane].source];
    }
}

static void run_block(int threads) {
    int warps = (int)th_ceil_div(threads, WARP), waiting;
    do {
        waiting = 0;
        for (int turn = 0; turn < warps; turn++) {
            int64_t first = in_order(turn, warps) * WARP;
            waiting += run_warp(&fibers[first], (int)th_min_int(WARP, threads - first));
        }
    } while (waiting == threads && !has_faulted());
    if (waiting && !has_faulted())
        emulator_fault("%s: only %d of %d threads came to a barrier", launch->kernel.name, waiting,
                       threads);
}

/* Fills with NaN the thread-local data of the module that holds `anchor`. */
static int spoil_shared_memory(struct dl_phdr_info *module, size_t size, void *anchor) {
    (void)size;
    for (int i = 0; module->dlpi_tls_data && i < module->dlpi_phnum; i++) {
        size_t bytes = module->dlpi_phdr[i].p_memsz;
        if (module->dlpi_phdr[i].p_type == PT_TLS &&
            (uintptr_t)anchor - (uintptr_t)module->dlpi_tls_data < bytes) {
            memset(module->dlpi_tls_data, 0xff, bytes);
            return 1;
        }
    }
    return 0;
}

static bool run_kernel(void *context) {
    launch = context;
    gridDim = launch->kernel.grid;
    blockDim = launch->kernel.block;
    int threads = (int)(blockDim.x * blockDim.y * blockDim.z);
    int64_t blocks = (int64_t)gridDim.x * gridDim.y * gridDim.z;
    dl_iterate_phdr(spoil_shared_memory, launch->kernel.shared_memory());
    for (int i = 0; i < threads; i++) {
        reset_fiber(i);
        fibers[i].index = index_within(blockDim, i);
    }
    for (int64_t turn = 0; turn < blocks && !has_faulted(); turn++) {
        blockIdx = index_within(gridDim, in_order(turn, blocks));
        run_block(threads);
    }
    return true;
}

static bool is_within(dim3 size, unsigned x, unsigned y, unsigned z) {
    return size.x && size.y && size.z && size.x <= x && size.y <= y && size.z <= z;
}

void emulator_launch(const EmulatedKernel *kernel, const void *arguments, cudaStream_t stream) {
    dim3 block = kernel->block;
    if (!is_within(kernel->grid, INT32_MAX, UINT16_MAX, UINT16_MAX) ||
        !is_within(block, MOST_THREADS, MOST_THREADS, 64) ||
        block.x * block.y * block.z > MOST_THREADS ||
        kernel->argument_bytes > MOST_ARGUMENT_BYTES) {
        (void)answer(cudaErrorInvalidConfiguration);
        return;
    }
    Launch queued;
    queued.kernel = *kernel;
    queued.descends = stream_descends(stream);
    memcpy(queued.arguments, arguments, kernel->argument_bytes);
    emulator_trace("kernel %s", kernel->name);
    (void)emulator_enqueue(stream, run_kernel, &queued,
                           offsetof(Launch, arguments) + kernel->argument_bytes);
}
