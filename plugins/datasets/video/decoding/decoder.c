#include "decoder.h"

#include <stdlib.h>

#define MOST_FRAME_PIXELS ((int64_t)8192 * 8192)
#define FIRST_SOUND_X264 151

#define key_frame_is_gone(error) th_refuse(error, "it has changed since it was first read")

static ThStatus open_codec(Decoder *decoder, ThError *error) {
    const AVStream *stream = decoder->container.stream;
    const AVCodec *codec = avcodec_find_decoder(stream->codecpar->codec_id);
    if (!codec)
        return th_refuse(error, "this build of FFmpeg has no decoder for its codec, %s",
                         avcodec_get_name(stream->codecpar->codec_id));
    if ((int64_t)stream->codecpar->width * stream->codecpar->height > MOST_FRAME_PIXELS)
        return th_refuse(error, "its frames of %dx%d exceed the limit of 8192x8192 pixels",
                         stream->codecpar->width, stream->codecpar->height);
    if (!(decoder->codec = avcodec_alloc_context3(codec)) || !(decoder->frame = av_frame_alloc()))
        return th_out_of_memory(error);
    int code = avcodec_parameters_to_context(decoder->codec, stream->codecpar);
    decoder->codec->thread_count = 1; /* the host reads several samples at once */
    decoder->codec->pkt_timebase = stream->time_base;
    decoder->codec->max_pixels = MOST_FRAME_PIXELS;
    if (code >= 0)
        code = avcodec_open2(decoder->codec, codec, NULL);
    return code < 0 ? ffmpeg_failure(code, "cannot start its decoder", error) : TH_OK;
}

void decoder_close(Decoder *decoder) {
    av_frame_free(&decoder->frame);
    avcodec_free_context(&decoder->codec);
    container_close(&decoder->container);
    decoder->has_waiting_packet = false;
}

/* Opens the file anew, since not every format can seek to its very start. */
ThStatus decoder_rewind(Decoder *decoder, ThError *error) {
    decoder_close(decoder);
    TH_TRY(container_open(&decoder->container, decoder->location, error));
    return open_codec(decoder, error);
}

/* Passes over packets without decoding them, until it holds the key frame's. */
static bool skip_to(Container *container, KeyFrame key) {
    while (container_read(container) == 0) {
        const AVPacket *packet = container->packet;
        if ((packet->flags & AV_PKT_FLAG_KEY) && packet->pts >= key.shown_at)
            return packet->pts == key.shown_at;
    }
    return false;
}

static bool jump_to(Container *container, int64_t stamp, KeyFrame key) {
    return av_seek_frame(container->format, container->stream->index, stamp,
                         AVSEEK_FLAG_BACKWARD) >= 0 &&
           skip_to(container, key);
}

ThStatus decoder_start(Decoder *decoder, KeyFrame first, ThError *error) {
    TH_TRY(decoder_rewind(decoder, error));
    decoder->has_waiting_packet = true;
    return skip_to(&decoder->container, first) ? TH_OK : key_frame_is_gone(error);
}

static bool names_faulty_encoder(const AVPacket *packet) {
    static const char mark[] = "x264 - core ";
    const char *found = memmem(packet->data, (size_t)packet->size, mark, strlen(mark));
    return found && strtol(found + strlen(mark), NULL, 10) < FIRST_SOUND_X264; /* it is padded */
}

/* Only the first packet of H.264 names the encoder, whose old faults the decoder must copy. Of any
 * other, the headers are enough. */
static ThStatus open_for_seeking(Decoder *decoder, ThError *error) {
    TH_TRY(decoder_rewind(decoder, error));
    if (decoder->codec->codec_id != AV_CODEC_ID_H264 || container_read(&decoder->container) != 0)
        return TH_OK;
    if (!names_faulty_encoder(decoder->container.packet))
        decoder->codec->skip_frame = AVDISCARD_ALL;
    int code = avcodec_send_packet(decoder->codec, decoder->container.packet);
    decoder->codec->skip_frame = AVDISCARD_DEFAULT;
    return code == AVERROR(ENOMEM) ? th_out_of_memory(error) : TH_OK;
}

ThStatus decoder_seek(Decoder *decoder, KeyFrame key, ThError *error) {
    if (!decoder->codec)
        TH_TRY(open_for_seeking(decoder, error));
    Container *container = &decoder->container;
    /* Formats differ in which stamp they seek by, and some land late or cannot seek at all. */
    if (!jump_to(container, key.shown_at, key) &&
        (key.decoded_at == AV_NOPTS_VALUE || !jump_to(container, key.decoded_at, key))) {
        container_close(container);
        TH_TRY(container_open(container, decoder->location, error));
        if (!skip_to(container, key))
            return key_frame_is_gone(error);
    }
    avcodec_flush_buffers(decoder->codec);
    decoder->has_waiting_packet = true;
    return TH_OK;
}

static int feed(Decoder *decoder) {
    int code = decoder->has_waiting_packet ? 0 : container_read(&decoder->container);
    decoder->has_waiting_packet = false;
    if (code < 0 && code != AVERROR_EOF)
        return code;
    return avcodec_send_packet(decoder->codec, code == 0 ? decoder->container.packet : NULL);
}

ThStatus decoder_next(Decoder *decoder, bool *has_ended, ThError *error) {
    int code;
    while ((code = avcodec_receive_frame(decoder->codec, decoder->frame)) == AVERROR(EAGAIN))
        if ((code = feed(decoder)) < 0)
            break;
    *has_ended = code == AVERROR_EOF;
    if (*has_ended)
        return TH_OK;
    if (code < 0)
        return ffmpeg_failure(code, "it is damaged", error);
    if (decoder->frame->decode_error_flags || (decoder->frame->flags & AV_FRAME_FLAG_CORRUPT))
        return th_refuse(error, "it is damaged: a frame cannot be decoded in full");
    return TH_OK;
}
