/* Uploads of pictures. They precede their row, so a resume that finds the row has them too. */
#ifndef WANDB_MEDIA_H
#define WANDB_MEDIA_H

#include "stream.h"

typedef struct Media {
    Stream *stream;
    bool is_store_down, has_warned;
} Media;

/* A picture that the file store will not take, though the server is up, is cut from the row. */
ThStatus media_upload(Media *media, const ThRecord *record, json_t *row, ThError *error);

#endif
