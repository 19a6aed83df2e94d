/* Ops defined by a plugin, and gradient hooks. The built-in ops are written in the same way.
 *
 * An op needs a `define`, or an `infer` and a kernel for the device in use. `gradient` runs only
 * when a plan is made, so it may depend on nothing but its node: pass whatever changes from step
 * to step as a further input. */
#ifndef TRAINHOST_CUSTOM_OP_H
#define TRAINHOST_CUSTOM_OP_H

#include "kernel.h"
#include "ops.h"

/* One use of an op. */
typedef struct ThNode {
    size_t size;
    ThScope scope;
    ThAttributes attributes;
    int64_t input_count;
    const ThTensor *inputs;
    const ThTensor *outputs; /* for `gradient` only */
} ThNode;

/* Its inputs are dense, and reals are never 16-bit. It gets no workspace, and may keep nothing. On
 * a device with a stream it only queues its work there. */
typedef ThStatus (*ThKernel)(const ThCall *call, ThError *error);

/* Must live as long as the plugin: make it static. */
typedef struct ThOp {
    size_t size;
    const char *name;
    /* The shape rule: fills in the type of each output, at most TH_MAX_OUTPUTS, or refuses. */
    ThStatus (*infer)(const ThNode *node, ThType *outputs, ThError *error);
    /* Records the same result in other ops. */
    void (*define)(const ThNode *node, ThTensor *outputs);
    /* Given the gradient of each output, records that of each input that has one. A broadcast
     * input's may be left in the output's shape. Without this, `define` supplies the gradient. */
    void (*gradient)(const ThNode *node, const ThTensor *of_outputs, ThTensor *of_inputs);
    /* The kernel for a back end, by its name, or NULL. */
    ThKernel (*kernel)(const char *device);
} ThOp;

/* `outputs` has room for TH_MAX_OUTPUTS. The first input must be present. */
static inline void th_record_custom(const ThOp *op, const ThTensor *inputs, int64_t count,
                                    ThAttributes attributes, ThTensor *outputs) {
    for (int64_t i = 0; i < TH_MAX_OUTPUTS; i++)
        outputs[i] = TH_NONE;
    if (count > 0 && th_present(inputs[0]))
        inputs[0].graph->api->apply(TH_OP_CUSTOM, op, inputs, count, &attributes, outputs);
}

/* An op with one output and no attributes: th_custom(&op, TH_TENSORS(x, y)). */
static inline ThTensor th_custom(const ThOp *op, const ThTensor *inputs, int64_t count) {
    ThTensor outputs[TH_MAX_OUTPUTS];
    th_record_custom(op, inputs, count, (ThAttributes){.flags = 0}, outputs);
    return outputs[0];
}

static inline void th_define_identity(const ThNode *node, ThTensor *outputs) {
    outputs[0] = node->inputs[0];
}

/* An op that hands its first input on unchanged, and changes the gradient of each micro-batch:
 *     static const ThOp halve = TH_GRADIENT_HOOK("halve", halve_gradient); */
#define TH_GRADIENT_HOOK(hook_name, function)                                                      \
    {                                                                                              \
        .size = sizeof(ThOp), .name = (hook_name), .define = th_define_identity,                   \
        .gradient = (function)                                                                     \
    }

#endif
