/* The packets of a local file's video stream. Messages here and in the layers above it, up to
 * clip.c, leave out the file's name. */
#ifndef VIDEO_CONTAINER_H
#define VIDEO_CONTAINER_H

#include <libavformat/avformat.h>

#include <trainhost/location.h>

typedef struct Container {
    AVFormatContext *format;
    AVStream *stream;
    AVPacket *packet; /* the last one read */
    bool met_damage;
} Container;

/* Close it also after a failure. */
ThStatus container_open(Container *container, const ThLocation *location, ThError *error);
void container_close(Container *container);

/* Gives 0, AVERROR_EOF or another of FFmpeg's codes. The stream ends at a damaged packet. */
int container_read(Container *container);
/* After the last packet: whether there should have been more. */
bool container_is_cut_short(const Container *container);
/* Whether its format gives frames no length, so that only decoding shows the last to be whole. */
bool container_may_end_within_frame(const Container *container);
/* What the header claims; 0 if it does not say. */
double container_frame_rate(const Container *container);
/* Nine numbers, or NULL. */
const int32_t *container_display_matrix(const Container *container);

/* Turns a negative code of FFmpeg's into a status. */
static inline ThStatus ffmpeg_failure(int code, const char *what, ThError *error) {
    if (code == AVERROR(ENOMEM))
        return th_out_of_memory(error);
    return th_refuse(error, "%s: %s", what, av_err2str(code));
}

#endif
