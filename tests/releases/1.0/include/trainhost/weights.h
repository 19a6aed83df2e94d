/* Fitting a file of weights to a model, and a model's weights to another program.
 *
 * A model edits the file's list of tensors: it renames and drops some, and derives new ones from
 * others. Each edit sees the result of those before it. No values are read until a tensor is
 * loaded or written, and then only those that it comes from, so a model of any size can pass.
 *
 * No call needs a check: the list keeps the first mistake, and the host reports it. */
#ifndef TRAINHOST_WEIGHTS_H
#define TRAINHOST_WEIGHTS_H

#include "base.h"

/* A tensor that is made from others of the list. It has the type of the first, or float32. */
typedef struct ThDerivation {
    size_t size;
    ThShape shape;
    const char *const *sources;
    int64_t source_count;
    /* Without `compute`: the sources' elements end to end, from this one on; zeros if there are no
     * sources. That reshapes, and splits and joins along the first axis. */
    int64_t first;
    /* Optional. Fills the zeroed result. All the arrays are float64. */
    void (*compute)(const void *context, const ThArray *sources, const ThArray *result);
    const void *context; /* must live as long as the instance */
} ThDerivation;

typedef struct ThWeights ThWeights;
struct ThWeights {
    size_t size;
    /* The weights are a run's train.init, so that parts of the model may start afresh. */
    bool starts_training;

    int64_t (*count)(const ThWeights *weights);
    const char *(*name)(const ThWeights *weights, int64_t index);
    bool (*shape)(const ThWeights *weights, const char *name, bool in_model, ThShape *shape);
    void (*rename)(ThWeights *weights, const char *from, const char *to);
    void (*derive)(ThWeights *weights, const char *name, const ThDerivation *derivation);
    void (*start_afresh)(ThWeights *weights, const char *name);
    void (*attach)(ThWeights *weights, const char *file_name, const char *text);
};

/* Places in the list. A tensor keeps its place when renamed, and new ones are added at the end. */
static inline int64_t th_weights_count(const ThWeights *weights) {
    return weights->count(weights);
}

/* NULL where a tensor was dropped. Names stay valid until the model's function returns. */
static inline const char *th_weights_name(const ThWeights *weights, int64_t index) {
    return weights->name(weights, index);
}

/* Whether the list has the tensor. `shape` may be NULL. */
static inline bool th_weights_find(const ThWeights *weights, const char *name, ThShape *shape) {
    return weights->shape(weights, name, false, shape);
}

/* Whether the model, as configured, has it. */
static inline bool th_weights_wanted(const ThWeights *weights, const char *name, ThShape *shape) {
    return weights->shape(weights, name, true, shape);
}

static inline void th_weights_rename(ThWeights *weights, const char *from, const char *to) {
    weights->rename(weights, from, to);
}

/* Does nothing if there is no such tensor. */
static inline void th_weights_drop(ThWeights *weights, const char *name) {
    weights->rename(weights, name, NULL);
}

/* Adds a tensor, in place of any of that name. Its sources stay in the list until dropped. */
static inline void th_weights_derive(ThWeights *weights, const char *name,
                                     ThDerivation derivation) {
    derivation.size = sizeof derivation;
    weights->derive(weights, name, &derivation);
}

/* If the weights start a training run: the model's tensor takes its initial value, whatever the
 * file has under that name. Otherwise this does nothing, and the tensor must fit as usual. */
static inline void th_weights_start_afresh(ThWeights *weights, const char *name) {
    weights->start_afresh(weights, name);
}

/* For an export: a text file that goes beside the weights, such as config.json. */
static inline void th_weights_attach(ThWeights *weights, const char *file_name, const char *text) {
    weights->attach(weights, file_name, text);
}

/* ---- Common edits ---- */

typedef struct ThName {
    char text[1025];
} ThName;

/* A formatted name: pass `th_name("blocks.%d", i).text` straight on. */
TH_PRINTF(1, 2) static inline ThName th_name(const char *format, ...) {
    ThName name;
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(name.text, sizeof name.text, format, arguments);
    va_end(arguments);
    return name;
}

/* Replaces the start of every name that has it. A `to` of NULL drops those tensors. */
static inline void th_weights_rename_prefix(ThWeights *weights, const char *from, const char *to) {
    for (int64_t i = 0; i < th_weights_count(weights); i++) {
        const char *name = th_weights_name(weights, i);
        if (name && !strncmp(name, from, strlen(from)))
            th_weights_rename(weights, name,
                              to ? th_name("%s%s", to, name + strlen(from)).text : NULL);
    }
}

/* Replaces a tensor by equal parts of its first axis. */
static inline void th_weights_split(ThWeights *weights, const char *name, const char *const *parts,
                                    int64_t count) {
    ThShape shape = {0, {0}};
    if (!th_weights_find(weights, name, &shape) || shape.rank == 0 || shape.dims[0] % count != 0)
        return;
    shape.dims[0] /= count;
    for (int64_t i = 0; i < count; i++)
        th_weights_derive(weights, parts[i],
                          (ThDerivation){.shape = shape,
                                         .sources = &name,
                                         .source_count = 1,
                                         .first = i * th_shape_count(&shape)});
    th_weights_drop(weights, name);
}

/* The reverse. Both leave the list alone if the tensors are absent or do not fit each other, and
 * the host then names what is missing. */
static inline void th_weights_join(ThWeights *weights, const char *name, const char *const *parts,
                                   int64_t count) {
    ThShape shape = {0, {0}}, other;
    if (!th_weights_find(weights, parts[0], &shape) || shape.rank == 0)
        return;
    for (int64_t i = 1; i < count; i++)
        if (!th_weights_find(weights, parts[i], &other) || !th_shape_equal(&shape, &other))
            return;
    shape.dims[0] *= count;
    th_weights_derive(weights, name,
                      (ThDerivation){.shape = shape, .sources = parts, .source_count = count});
    for (int64_t i = 0; i < count; i++)
        th_weights_drop(weights, parts[i]);
}

#endif
