#include "still.h"

#include <fcntl.h>
#include <unistd.h>

#include "exif.h"
#include "scaler.h"

#define MOST_FILE_BYTES (1 << 30)
#define MOST_IMAGE_PIXELS ((int64_t)16384 * 8192)

typedef struct Still {
    AVPacket *packet;
    AVCodecContext *codec;
    AVFrame *frame;
} Still;

static ThStatus read_packet(const ThLocation *location, AVPacket *packet, ThError *error) {
    int64_t size;
    TH_TRY(th_location_measure(location, &size, error));
    if (size > MOST_FILE_BYTES)
        return th_refuse(error, "it is larger than the limit of 1 GiB");
    if (av_new_packet(packet, (int)size) < 0)
        return th_out_of_memory(error);
    packet->flags |= AV_PKT_FLAG_KEY;
    int file = open(location->path, O_RDONLY | O_CLOEXEC);
    if (file < 0)
        return th_refuse(error, "%s", strerror(errno));
    int64_t done = 0;
    for (ssize_t count = 1; done < size && (count > 0 || (count < 0 && errno == EINTR));) {
        count = pread(file, packet->data + done, (size_t)(size - done), location->offset + done);
        done += th_max_int(count, 0);
    }
    close(file);
    return done == size ? TH_OK : th_refuse(error, "it cannot be read in full");
}

static ThStatus identify(const AVPacket *packet, enum AVCodecID *id, ThError *error) {
    static const struct {
        int offset, length;
        const char *bytes;
        enum AVCodecID id;
    } signatures[] = {
        {0, 3, "\xff\xd8\xff", AV_CODEC_ID_MJPEG},
        {0, 4, "\x89PNG", AV_CODEC_ID_PNG},
        {8, 4, "WEBP", AV_CODEC_ID_WEBP},
        {0, 2, "BM", AV_CODEC_ID_BMP},
        {0, 4, "GIF8", AV_CODEC_ID_GIF},
        {0, 4, "II*\0", AV_CODEC_ID_TIFF},
        {0, 4, "MM\0*", AV_CODEC_ID_TIFF},
        {0, 2, "P5", AV_CODEC_ID_PGM},
        {0, 2, "P6", AV_CODEC_ID_PPM},
    };
    /* A packet is followed by zeros, so a short one is safe to compare. */
    for (int64_t i = 0; i < TH_COUNT(signatures); i++)
        if (!memcmp(packet->data + signatures[i].offset, signatures[i].bytes,
                    (size_t)signatures[i].length)) {
            *id = signatures[i].id;
            return TH_OK;
        }
    if (!memcmp(packet->data, "\0\5\26\7", 4))
        return th_refuse(error, "it is a hidden file of macOS metadata, not an image");
    return th_refuse(error, "it is not an image in JPEG, PNG, WebP, BMP, GIF, TIFF or PPM");
}

static bool is_animated_webp(const AVPacket *file) {
    enum { CHUNK_AT = 12, FLAGS_AT = 20, ANIMATED = 2 };
    return !memcmp(file->data + CHUNK_AT, "VP8X", 4) && (file->data[FLAGS_AT] & ANIMATED);
}

static ThStatus decode(Still *still, ThError *error) {
    enum AVCodecID id;
    TH_TRY(identify(still->packet, &id, error));
    if (id == AV_CODEC_ID_WEBP && is_animated_webp(still->packet))
        return th_refuse(error, "it is an animated WebP, which FFmpeg cannot decode");
    const AVCodec *codec = avcodec_find_decoder(id);
    if (!codec)
        return th_refuse(error, "this build of FFmpeg has no decoder for %s", avcodec_get_name(id));
    if (!(still->codec = avcodec_alloc_context3(codec)))
        return th_out_of_memory(error);
    still->codec->thread_count = 1;
    still->codec->max_pixels = MOST_IMAGE_PIXELS;
    still->codec->flags |= AV_CODEC_FLAG_BITEXACT;
    /* Or else half a JPEG passes for a whole one. But a TIFF would fail for any unknown tag. */
    still->codec->err_recognition = id == AV_CODEC_ID_TIFF ? 0 : AV_EF_EXPLODE;
    int code = avcodec_open2(still->codec, codec, NULL);
    if (code >= 0)
        code = avcodec_send_packet(still->codec, still->packet);
    if (code >= 0)
        code = avcodec_receive_frame(still->codec, still->frame);
    if (code == AVERROR(ENOMEM))
        return th_out_of_memory(error);
    if (code < 0)
        return th_refuse(error, "it is truncated, damaged or above the limit of 16384x8192 pixels");
    return TH_OK;
}

static const int32_t *display_matrix(const Still *still) {
    const AVFrameSideData *side = av_frame_get_side_data(still->frame, AV_FRAME_DATA_DISPLAYMATRIX);
    return side && side->size >= 9 * sizeof(int32_t)
               ? (const void *)side->data
               : exif_display_matrix(still->packet, still->codec->codec_id);
}

ThStatus still_decode(const ThLocation *location, Cover cover, Picture **picture, ThError *error) {
    Still still = {av_packet_alloc(), NULL, av_frame_alloc()};
    Scaler scaler = {cover, .is_bilinear = true};
    ThStatus status = still.packet && still.frame ? read_packet(location, still.packet, error)
                                                  : th_out_of_memory(error);
    if (status == TH_OK)
        status = decode(&still, error);
    if (status == TH_OK)
        status = scaler_convert_still(&scaler, still.frame, display_matrix(&still), picture, error);
    scaler_free(&scaler);
    av_frame_free(&still.frame);
    avcodec_free_context(&still.codec);
    av_packet_free(&still.packet);
    return status;
}
