/* Another model plugin as a tool, such as a text encoder. It is loaded from a published folder,
 * does what `trainhost predict --batch` would, and holds memory only while it is open. For one that
 * takes part in training, see th_submodel. */
#ifndef TRAINHOST_FROZEN_H
#define TRAINHOST_FROZEN_H

#include "plugin.h"

struct ThFrozenSource {
    size_t size;
    const char *plugin;
    const char *folder; /* as for model.pretrained */
    ThStrings settings; /* as for --set, such as "predict.beam=4"; NULL ones are passed over */
};

struct ThFrozen {
    size_t size;
    ThBatch *inputs;        /* the caller fills it, and `predict` empties it */
    const ThBatch *results; /* what the model gave to th_keep, until the next `predict` */
    ThStatus (*predict)(ThFrozen *model, ThError *error);
    void (*close)(ThFrozen *model);
};

/* The caller closes the model, by `stop` at the latest. `*model` stays NULL on failure. */
static inline ThStatus th_frozen_open(const ThHost *host, ThFrozenSource source, ThFrozen **model,
                                      ThError *error) {
    source.size = sizeof source;
    return host->open_frozen(host, &source, model, error);
}

/* Also takes a pointer to NULL, which it leaves. */
static inline void th_frozen_close(ThFrozen **model) {
    if (*model)
        (*model)->close(*model);
    *model = NULL;
}

#endif
