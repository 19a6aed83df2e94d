/* Writes GIF, MP4 and PNG files. */
#include <errno.h>
#include <fcntl.h>
#include <strings.h>
#include <sys/stat.h>
#include <unistd.h>

#include <trainhost/media.h>

#include "encoding.h"

#define SCHEME "file:"
#define MOST_SIDE 16384
#define LEAST_FRAMES_PER_SECOND 0.01
#define MOST_RATE_TERM 65535 /* MPEG-4's limit */

static const Format formats[] = {
    {.ending = ".gif",
     .muxer = "gif",
     .muxer_options = "loop=0",
     /* One palette and an ordered dither, so that what stands still does not flicker. */
     .filters = "split[frames][sample];[sample]palettegen[palette];"
                "[frames][palette]paletteuse=dither=bayer:bayer_scale=5",
     .encoders = {{"gif", ""}},
     .most_frames_per_second = 50}, /* browsers play anything faster at 10 */
    {.ending = ".mp4",
     .muxer = "mp4",
     .muxer_options = "movflags=+faststart",
     /* BT.601 is also what a program assumes that ignores the tags. */
     .filters =
         "scale=out_color_matrix=bt601:out_range=tv:flags=bicubic+accurate_rnd+full_chroma_inp,"
         "format=yuv420p",
     .encoders = {{"libx264", "crf=16:preset=fast"},
                  {"libopenh264", "b=20M:qmin=10:qmax=20"},
                  {"mpeg4", "flags=+qscale:global_quality=236"}},
     .most_frames_per_second = 1000,
     .is_yuv420 = true},
    {.ending = ".png",
     .muxer = "image2pipe",
     .muxer_options = "",
     .filters = "format=rgb24",
     .encoders = {{"png", ""}},
     .is_still = true},
};

typedef struct Ffmpeg {
    char unused;
} Ffmpeg;

static const ThOption options[] = {TH_NO_OPTIONS};

static const Format *find_format(const char *path) {
    const char *ending = strrchr(path, '.');
    for (int64_t i = 0; ending && i < TH_COUNT(formats); i++)
        if (!strcasecmp(ending, formats[i].ending))
            return &formats[i];
    return NULL;
}

static ThStatus check_clip(const Format *format, const ThArray *frames, double frames_per_second,
                           ThError *error) {
    const ThShape *shape = &frames->shape;
    if (frames->dtype != TH_U8 || shape->rank != 4 || shape->dims[3] != 3 ||
        th_shape_count(shape) <= 0)
        return th_refuse(error, "the frames are %s %s, not uint8 [frames,height,width,3]",
                         th_dtype_name(frames->dtype), th_shape_text(shape).text);
    if (th_max_int(shape->dims[1], shape->dims[2]) > MOST_SIDE)
        return th_refuse(error, "the frames %s are more than %d pixels high or wide",
                         th_shape_text(shape).text, MOST_SIDE);
    if (format->is_still && shape->dims[0] != 1)
        return th_refuse(error, "a %s file holds one frame, not %lld; use .gif or .mp4",
                         format->ending, (long long)shape->dims[0]);
    if (!format->is_still && !(frames_per_second >= LEAST_FRAMES_PER_SECOND))
        return th_refuse(error, "%g frames a second is less than %g", frames_per_second,
                         LEAST_FRAMES_PER_SECOND);
    return TH_OK;
}

/* Gives 0 or a negative code of FFmpeg's. */
static int flush_and_rename(const char *aside, const char *path) {
    int descriptor = open(aside, O_WRONLY | O_CLOEXEC);
    if (descriptor < 0)
        return AVERROR(errno);
    int code = fsync(descriptor) < 0 || rename(aside, path) < 0 ? AVERROR(errno) : 0;
    close(descriptor);
    return code;
}

static ThStatus write_file(const char *path, const ThArray *frames, double frames_per_second,
                           ThError *error) {
    const Format *format = find_format(path);
    if (!format)
        return th_refuse(error, "its name must end in .gif, .mp4 or .png");
    TH_TRY(check_clip(format, frames, frames_per_second, error));
    struct stat info;
    if (stat(path, &info) == 0 && !S_ISREG(info.st_mode)) /* a rename would replace a device */
        return th_refuse(error, "it is not a regular file");
    char *url;
    if (asprintf(&url, SCHEME "%s.partial", path) < 0)
        return th_out_of_memory(error);
    const char *aside = url + strlen(SCHEME);
    unlink(aside); /* it may be a link to a file elsewhere */
    double rate = format->is_still ? 1 : fmin(frames_per_second, format->most_frames_per_second);
    int code = encode_clip(format, url, frames, av_d2q(rate, MOST_RATE_TERM));
    if (code == 0)
        code = flush_and_rename(aside, path);
    if (code < 0)
        unlink(aside);
    free(url);
    return code < 0 ? th_fail(error, "%s", av_err2str(code)) : TH_OK;
}

static ThStatus write_clip(void *self, const char *path, const ThArray *frames,
                           double frames_per_second, ThError *error) {
    (void)self;
    av_log_set_level(AV_LOG_QUIET);
    ThStatus status = write_file(path, frames, frames_per_second, error);
    if (status != TH_OK)
        th_set_error(error, "cannot write %s: %s", path, error->message);
    return status;
}

TH_MEDIA_PLUGIN("ffmpeg", Ffmpeg, options, .summary = "Writes GIF, MP4 and PNG files",
                .write_clip = write_clip)
