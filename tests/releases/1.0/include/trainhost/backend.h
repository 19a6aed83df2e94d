/* A back end owns a device's memory and runs ops on it. The host plans everything else. The same
 * call on the same data must give the same bits, whatever the number of threads. */
#ifndef TRAINHOST_BACKEND_H
#define TRAINHOST_BACKEND_H

#include "kernel.h"
#include "plugin.h"

typedef struct ThPrepared {
    size_t size;
    /* Bit i asks for input i to be copied to a dense tensor; `prepare` is then called again. */
    uint64_t dense_inputs;
    /* Likewise, for a 16-bit input to be copied to a TH_F32 one. Bit 63 covers all later ones. */
    uint64_t wide_inputs;
    int64_t workspace_bytes;
    const void *kernel; /* anything that lives until `stop`; handed back to `launch` */
} ThPrepared;

typedef struct ThBackend {
    TH_TABLE_HEAD;

    ThDtype real; /* what it computes in where a graph says TH_F32 */

    /* Aligned to at least 64 bytes. The host releases all of it before `stop`. */
    ThStatus (*allocate)(void *self, int64_t bytes, void **memory, ThError *error);
    void (*release)(void *self, void *memory);
    /* Both are ordered with launches, and are done with the host's memory when they return. */
    ThStatus (*upload)(void *self, void *to, const void *from, int64_t bytes, ThError *error);
    ThStatus (*download)(void *self, void *to, const void *from, int64_t bytes, ThError *error);

    /* Called when a plan is made: the views have strides but no data yet. */
    ThStatus (*prepare)(void *self, const ThCall *call, ThPrepared *prepared, ThError *error);
    /* May return before the work is done, or even begun: launches may be collected until the next
     * call of `upload`, `download` or `stream`. */
    ThStatus (*launch)(void *self, const void *kernel, const ThCall *call, ThError *error);

    /* The rest is optional. Whether it has a kernel for a fused op, judged from the types, shapes
     * and attributes of the inputs alone. A later host may ask about ops, activations and flags
     * that this header lacks: decline them. */
    bool (*accepts)(const void *self, const ThCall *call);
    /* Whether this machine has such a device, and if not, why. Needs no instance. */
    ThStatus (*probe)(ThError *error);
    /* A few words on the device, for the start of a run. */
    const char *(*describe)(const void *self);
    /* What a plugin's own kernels must be queued on. */
    void *(*stream)(void *self);

    /* Set where the device's memory is not the host's: the bytes that `allocate` could still give,
     * and the communicator plugin that moves them between ranks. */
    int64_t (*free_bytes)(const void *self);
    const char *communicator;

    /* Under mixed precision, tensors that a graph calls TH_F32 may be held as TH_BF16 or TH_F16:
     * - Products, attention and convolution get all their floating-point inputs in that type and
     *   write it too, but for attention's log-sum-exp. They sum in float32, and the outputs of a
     *   TH_OP_MATMUL or of a weight's gradient may be TH_F32. A product with TH_FULL_PRECISION is
     *   TH_F32 throughout.
     * - An activation, its gradient, RoPE and a concatenation write their first input's type. Their
     *   other inputs are of that type too, but for RoPE's angles.
     * - TH_OP_CAST goes from any of the three types to any other.
     * - Any other op writes TH_F32, and any of its TH_F32 inputs may be 16-bit instead: see
     *   `wide_inputs`. `accepts` is only ever asked about TH_F32.
     * If this is false, the host gives those values to the back end's own type with TH_OP_ROUND. */
    bool has_narrow_types;
    /* Without `has_narrow_types`: TH_OP_CAST still takes TH_BF16, and gives `real` or TH_BF16.
     * That is all it takes to hold frozen weights in that type. */
    bool widens_bfloat16;
    /* Without `has_narrow_types`: whether TH_OP_MATMUL and TH_OP_LINEAR can round their two factors
     * to this 16-bit type themselves. They are then asked to by the attribute `dtype`. */
    bool (*rounds_factors)(const void *self, ThDtype dtype);
} ThBackend;

#define TH_BACKEND_PLUGIN(name, Type, options, ...)                                                \
    TH_PLUGIN(TH_KIND_BACKEND, ThBackend, name, Type, options, __VA_ARGS__)

#endif
