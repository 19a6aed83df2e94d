/* A step in the form that the service's pages draw. */
#ifndef WANDB_ROW_H
#define WANDB_ROW_H

#include <jansson.h>
#include <trainhost/logger.h>

/* NULL if there is no memory for it. A picture's value names its file under "path". */
json_t *row_of(const ThRecord *record);
void row_drop_histograms(json_t *row);

static inline bool is_picture(const ThAttachment *attachment) {
    return attachment->kind == TH_IMAGE || attachment->kind == TH_CLIP;
}

#endif
