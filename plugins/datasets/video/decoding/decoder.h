/* The frames of a file, one after another, from its start or from a key frame. */
#ifndef VIDEO_DECODER_H
#define VIDEO_DECODER_H

#include <libavcodec/avcodec.h>

#include "container.h"

typedef struct KeyFrame {
    int64_t shown_at, decoded_at; /* time stamps in the stream's unit */
} KeyFrame;

/* Starts as {.location = ...}; the file is opened on first use. */
typedef struct Decoder {
    const ThLocation *location;
    Container container;
    AVCodecContext *codec;
    AVFrame *frame;          /* the last one decoded */
    bool has_waiting_packet; /* the container's is yet to be decoded */
} Decoder;

ThStatus decoder_rewind(Decoder *decoder, ThError *error);
/* From the first key frame, which needs no seeking. */
ThStatus decoder_start(Decoder *decoder, KeyFrame first, ThError *error);
ThStatus decoder_seek(Decoder *decoder, KeyFrame key, ThError *error);
/* After one of those three. A frame that was decoded with errors is refused. */
ThStatus decoder_next(Decoder *decoder, bool *has_ended, ThError *error);
void decoder_close(Decoder *decoder);

#endif
