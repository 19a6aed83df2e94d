/* Running graphs from plain C, as a sampler or a beam search does:
 *
 *     ThScope s = th_begin(session);
 *     th_output(s, "x", denoise(s, th_input(s, "x")));
 *     TH_TRY(th_run(session, error));
 *
 * A session holds named tensors on the device: first those of `--batch`, then each th_output. */
#ifndef TRAINHOST_SESSION_H
#define TRAINHOST_SESSION_H

#include "batch.h"
#include "graph.h"
#include "weights.h"

typedef struct ThSession ThSession;
struct ThSession {
    size_t size;
    const char *const *arguments; /* the command line's INPUT... */
    int64_t argument_count;
    bool has_batch; /* the inputs came as tensors */

    ThScope (*begin)(ThSession *session);
    ThStatus (*run)(ThSession *session, ThError *error);
    ThStatus (*fetch)(ThSession *session, const char *name, ThArray *array, ThError *error);
    ThStatus (*keep)(ThSession *session, const char *name, ThError *error);
    ThStatus (*write_clip)(ThSession *session, const char *file_name, const ThArray *frames,
                           double frames_per_second, ThError *error);
    ThStatus (*write_array)(ThSession *session, const char *file_name, const ThArray *array,
                            ThError *error);
    ThStatus (*open_samples)(ThSession *session, const char *path, int64_t *count, ThError *error);
    ThStatus (*read_samples)(ThSession *session, int64_t first, int64_t count, ThError *error);
    int64_t (*sample_origin)(ThSession *session, int64_t index);
    const char *(*sample_fact)(ThSession *session, const char *name);
    ThStatus (*write_text)(ThSession *session, const char *file_name, const char *text,
                           ThError *error);
    const ThBatch *(*batch)(ThSession *session);
    void (*log)(ThSession *session, const char *name, const char *text, const ThArray *frames,
                double frames_per_second);
    void *(*keep_array)(ThSession *session, const char *name, ThDtype dtype, ThShape shape,
                        ThError *error);
    ThBatch *(*new_batch)(ThSession *session);
};

/* Starts a recording, and gives the model's root scope. */
static inline ThScope th_begin(ThSession *session) {
    return session->begin(session);
}

/* Runs it. This is where a mistake in the recording is reported. */
static inline ThStatus th_run(ThSession *session, ThError *error) {
    return session->run(session, error);
}

/* Copies a tensor to the host, floating-point ones as float32. Valid until the next th_fetch. */
static inline ThStatus th_fetch(ThSession *session, const char *name, ThArray *array,
                                ThError *error) {
    return session->fetch(session, name, array, error);
}

/* A field of the batch that recordings now see, as it is on the host; NULL if it has none. Valid
 * until that batch is changed or replaced. */
static inline const ThArray *th_batch_field(ThSession *session, const char *name) {
    return th_batch_find(session->batch(session), name);
}

/* An empty batch to fill, for the recordings that begin later. Not between th_begin and th_run. */
static inline ThBatch *th_new_batch(ThSession *session) {
    return session->new_batch(session);
}

/* One item along the first axis, in the same memory. */
static inline ThArray th_array_row(const ThArray *array, int64_t index) {
    ThArray row = {NULL, array->dtype, {array->shape.rank - 1, {0}}};
    for (int64_t axis = 0; axis < row.shape.rank; axis++)
        row.shape.dims[axis] = array->shape.dims[axis + 1];
    row.data = (char *)array->data + index * th_array_bytes(&row);
    return row;
}

/* Puts the tensor, as it is now, into prediction.safetensors. */
static inline ThStatus th_keep(ThSession *session, const char *name, ThError *error) {
    return session->keep(session, name, error);
}

/* As th_keep, for a result that is put together on the host: gives a zeroed array to fill, which
 * stays where it is until `predict` returns. NULL, with `error` set, if there is no memory. */
static inline void *th_keep_array(ThSession *session, const char *name, ThDtype dtype,
                                  ThShape shape, ThError *error) {
    return session->keep_array(session, name, dtype, shape, error);
}

/* Writes uint8 [frames, height, width, 3] to a .gif, .mp4 or .png file in the output folder. */
static inline ThStatus th_write_clip(ThSession *session, const char *file_name,
                                     const ThArray *frames, double frames_per_second,
                                     ThError *error) {
    return session->write_clip(session, file_name, frames, frames_per_second, error);
}

/* Writes a .npy file in the output folder. */
static inline ThStatus th_write_array(ThSession *session, const char *file_name,
                                      const ThArray *array, ThError *error) {
    return session->write_array(session, file_name, array, error);
}

static inline ThStatus th_write_text(ThSession *session, const char *file_name, const char *text,
                                     ThError *error) {
    return session->write_text(session, file_name, text, error);
}

/* ---- For a model's `preview`; elsewhere they do nothing. No two names may be alike ---- */

/* uint8 [frames, height, width, 3]: an image if there is one frame, else a clip. */
static inline void th_log_picture(ThSession *session, const char *name, const char *caption,
                                  const ThArray *frames, double frames_per_second) {
    session->log(session, name, caption, frames, frames_per_second);
}

static inline void th_log_text(ThSession *session, const char *name, const char *text) {
    session->log(session, name, text, NULL, 0);
}

/* ---- Files as inputs ---- */

/* Starts the config's dataset with `path` for its own, in place of any that was open. `count`
 * comes out positive. */
static inline ThStatus th_open_samples(ThSession *session, const char *path, int64_t *count,
                                       ThError *error) {
    return session->open_samples(session, path, count, error);
}

/* Reads those samples, without augmentation, as the batch of the recordings that begin later. */
static inline ThStatus th_read_samples(ThSession *session, int64_t first, int64_t count,
                                       ThError *error) {
    return session->read_samples(session, first, count, error);
}

/* As in ThSampleInfo: the same for all the samples of one file. */
static inline int64_t th_sample_origin(ThSession *session, int64_t index) {
    return session->sample_origin(session, index);
}

/* "003-bird.gif", after a sample's number and the last name in its input's path. */
static inline ThName th_sample_file_name(int64_t number, const char *input, const char *ending) {
    const char *end = input + strlen(input), *start;
    while (end > input && end[-1] == '/')
        end--;
    for (start = end; start > input && start[-1] != '/';)
        start--;
    return th_name("%03lld-%.*s.%s", (long long)number,
                   (int)th_min_int((int64_t)strcspn(start, "./"), 200), start, ending);
}

/* A fact as the open dataset tells it, or with none open the host; else NULL. The host's facts stay
 * those of the weights. Valid until the next th_open_samples. */
static inline const char *th_sample_fact(ThSession *session, const char *name) {
    return session->sample_fact(session, name);
}

#endif
