/* Running graphs from plain C, as a sampler or a beam search does:
 *
 *     ThScope s = th_begin(session);
 *     th_output(s, "x", denoise(s, th_input(s, "x")));
 *     TH_TRY(th_run(session, error));
 *
 * A session holds named tensors on the device: first those of `--batch`, then each th_output. */
#ifndef TRAINHOST_SESSION_H
#define TRAINHOST_SESSION_H

#include "graph.h"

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

/* Puts the tensor, as it is now, into prediction.safetensors. */
static inline ThStatus th_keep(ThSession *session, const char *name, ThError *error) {
    return session->keep(session, name, error);
}

/* Writes uint8 [frames, height, width, 3] to a .gif, .mp4 or .png file in the output folder. */
static inline ThStatus th_write_clip(ThSession *session, const char *file_name,
                                     const ThArray *frames, double frames_per_second,
                                     ThError *error) {
    return session->write_clip(session, file_name, frames, frames_per_second, error);
}

#endif
