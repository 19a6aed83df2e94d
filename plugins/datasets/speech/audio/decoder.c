/* Audio files through FFmpeg. */
#include <libavcodec/avcodec.h>
#include <libavformat/avformat.h>

#include "bytes.h"

/* Formats that hold their own data. Playlists and the like would open other files or hosts. */
#define FORMATS "wav,w64,flac,mp3,ogg,mov,matroska,aac,aiff,au,caf,nistsphere,asf,wv,avi"
#define LEAD_SECONDS 0.5 /* decoded before a stretch, for a lossy codec to settle */
#define ROUNDING_SECONDS 0.01
#define SHORT_SECONDS 5.0 /* up to here, a lossy codec's padding in the header's length matters */

enum { LEAST_RATE = 1000, MOST_RATE = 768000, MOST_CHANNELS = 64 };

typedef struct Decoder {
    Bytes bytes;
    AVFormatContext *format;
    AVStream *stream;
    AVCodecContext *codec;
    AVPacket *packet;
    AVFrame *frame; /* has no samples after the last */
    bool met_damage;
    int64_t first_stamp, position; /* the frame's first sample, counted from the stream's */
} Decoder;

void decoder_silence_library(void) {
    av_log_set_level(AV_LOG_QUIET);
}

ThStatus within_source(const AudioSource *source, ThStatus status, ThError *error) {
    return source->command ? th_within(source->command, status, error)
                           : th_within_location(&source->location, status, error);
}

/* FFmpeg 5 reads the header of a big-endian WAV file, but takes its samples for little-endian. */
static void mend_byte_order(AVCodecParameters *codec, const Bytes *bytes) {
    static const enum AVCodecID swapped[][2] = {{AV_CODEC_ID_PCM_S16LE, AV_CODEC_ID_PCM_S16BE},
                                                {AV_CODEC_ID_PCM_S24LE, AV_CODEC_ID_PCM_S24BE},
                                                {AV_CODEC_ID_PCM_S32LE, AV_CODEC_ID_PCM_S32BE},
                                                {AV_CODEC_ID_PCM_F32LE, AV_CODEC_ID_PCM_F32BE},
                                                {AV_CODEC_ID_PCM_F64LE, AV_CODEC_ID_PCM_F64BE}};
    for (int64_t i = 0; bytes_are_big_endian_wav(bytes) && i < TH_COUNT(swapped); i++)
        if (codec->codec_id == swapped[i][0])
            codec->codec_id = swapped[i][1];
}

/* Here and below, FFmpeg's "out of memory" counts as damage: it is its answer to an absurd size. */
static ThStatus open_format(Decoder *decoder, const char *name, ThError *error) {
    /* Trying every format takes longer than decoding a short utterance. */
    const char *evident = bytes_format(&decoder->bytes);
    const AVInputFormat *kind = evident ? av_find_input_format(evident) : NULL;
    int code = kind ? 0 : av_probe_input_buffer(decoder->bytes.io, &kind, name, NULL, 0, 0);
    AVFormatContext *format = decoder->format = avformat_alloc_context();
    if (!format || !(format->format_whitelist = av_strdup(FORMATS)) ||
        !(format->protocol_whitelist = av_strdup("none")))
        return th_out_of_memory(error);
    format->pb = decoder->bytes.io;
    format->flags |= AVFMT_FLAG_CUSTOM_IO;
    format->max_probe_packets = 1;
    if (code < 0 || avformat_open_input(&decoder->format, "", kind, NULL) < 0)
        return th_refuse(error, "it is truncated, damaged or not in an audio format");
    for (unsigned i = format->nb_streams; i-- > 0;) {
        format->streams[i]->discard = AVDISCARD_ALL;
        if (format->streams[i]->codecpar->codec_type == AVMEDIA_TYPE_AUDIO)
            decoder->stream = format->streams[i];
    }
    if (!decoder->stream)
        return th_refuse(error, "it has no audio stream");
    decoder->stream->discard = AVDISCARD_DEFAULT;
    mend_byte_order(decoder->stream->codecpar, &decoder->bytes);
    /* Or else FFmpeg would search plain samples for a hidden compressed stream. */
    format->audio_codec_id = decoder->stream->codecpar->codec_id;
    return TH_OK;
}

static ThStatus open_codec(Decoder *decoder, ThError *error) {
    const AVCodecParameters *parameters = decoder->stream->codecpar;
    const AVCodec *kind = avcodec_find_decoder(parameters->codec_id);
    if (!kind)
        return th_refuse(error, "FFmpeg has no decoder for its encoding; convert it to FLAC");
    decoder->packet = av_packet_alloc();
    decoder->frame = av_frame_alloc();
    AVCodecContext *codec = decoder->codec = avcodec_alloc_context3(kind);
    if (!codec || !decoder->packet || !decoder->frame ||
        avcodec_parameters_to_context(codec, parameters) < 0)
        return th_out_of_memory(error);
    codec->pkt_timebase = decoder->stream->time_base;
    if (kind->id == AV_CODEC_ID_FLAC)
        codec->err_recognition = AV_EF_CRCCHECK | AV_EF_EXPLODE;
    return avcodec_open2(codec, kind, NULL) < 0 ? th_refuse(error, "its header is damaged") : TH_OK;
}

static int feed(Decoder *decoder) {
    int code;
    do {
        av_packet_unref(decoder->packet);
        code = av_read_frame(decoder->format, decoder->packet);
    } while (code >= 0 &&
             (decoder->packet->stream_index != decoder->stream->index || !decoder->packet->size));
    return avcodec_send_packet(decoder->codec, code < 0 ? NULL : decoder->packet);
}

/* What cannot be decoded is let pass only at the end, where it is most often a tag. */
static ThStatus next_frame(Decoder *decoder, ThError *error) {
    decoder->position += decoder->frame->nb_samples;
    for (;;) {
        int code = avcodec_receive_frame(decoder->codec, decoder->frame);
        if (code == 0 && decoder->met_damage)
            return th_refuse(error, "it is damaged at %.2f s",
                             (double)decoder->position / decoder->frame->sample_rate);
        if (code == 0 && decoder->frame->nb_samples > 0)
            return TH_OK;
        if (code == AVERROR(EAGAIN))
            code = feed(decoder);
        if (decoder->bytes.io->error < 0)
            return th_refuse(error, "cannot read it: %s", av_err2str(decoder->bytes.io->error));
        if (code == AVERROR_EOF)
            return TH_OK;
        decoder->met_damage |= code < 0;
    }
}

/* Decodes the first frame, which says more surely than a header what the stream is. */
static ThStatus decoder_open(Decoder *decoder, const AudioSource *source, Sound *sound,
                             ThError *error) {
    const ThLocation *location = &source->location;
    *sound = (Sound){0};
    TH_TRY(bytes_open(&decoder->bytes, source, error));
    TH_TRY(open_format(decoder, location->member ? location->member : location->path, error));
    TH_TRY(open_codec(decoder, error));
    TH_TRY(next_frame(decoder, error));
    const AVFrame *frame = decoder->frame;
    if (frame->nb_samples == 0)
        return th_refuse(error, "it holds no samples, or is truncated");
    *sound = (Sound){frame->sample_rate, frame->ch_layout.nb_channels,
                     .codec = avcodec_get_name(decoder->codec->codec_id)};
    decoder->first_stamp = frame->pts;
    if (sound->rate < LEAST_RATE || sound->rate > MOST_RATE || sound->channels > MOST_CHANNELS)
        return th_refuse(error,
                         "%lld channels at %lld Hz are outside the limits of %d channels "
                         "and %d to %d Hz",
                         (long long)sound->channels, (long long)sound->rate, MOST_CHANNELS,
                         LEAST_RATE, MOST_RATE);
    return TH_OK;
}

static void decoder_close(Decoder *decoder) {
    av_frame_free(&decoder->frame);
    av_packet_free(&decoder->packet);
    avcodec_free_context(&decoder->codec);
    avformat_close_input(&decoder->format);
    bytes_close(&decoder->bytes);
    *decoder = (Decoder){0};
}

/* Moves to a frame at or before a sample. After false, the decoder is of no more use. */
static bool seek(Decoder *decoder, int rate, int64_t sample) {
    AVRational tick = decoder->stream->time_base, period = {1, rate};
    int64_t lead = (int64_t)(LEAD_SECONDS * rate);
    bool has_exact_stamps = decoder->first_stamp != AV_NOPTS_VALUE && av_cmp_q(tick, period) <= 0;
    if (sample < 4 * lead || !has_exact_stamps)
        return true;
    int64_t stamp = av_sat_add64(decoder->first_stamp, av_rescale_q(sample - lead, period, tick));
    if (av_seek_frame(decoder->format, decoder->stream->index, stamp, AVSEEK_FLAG_BACKWARD) < 0)
        return false;
    avcodec_flush_buffers(decoder->codec);
    ThError ignored;
    if (next_frame(decoder, &ignored) != TH_OK || decoder->frame->pts == AV_NOPTS_VALUE)
        return false;
    decoder->position =
        av_rescale_q(av_sat_sub64(decoder->frame->pts, decoder->first_stamp), tick, period);
    return decoder->position >= 0 && decoder->position <= sample - lead / 2;
}

#define CONVERT(Type, zero, full_scale)                                                            \
    for (int64_t t = 0; t < count; t++)                                                            \
    to[t * to_step] = (float)(((const Type *)data)[at + t * step] - (zero)) * (1.0f / (full_scale))

static void convert_channel(const AVFrame *frame, int64_t channel, int64_t first, int64_t count,
                            float *to) {
    bool is_planar = av_sample_fmt_is_planar(frame->format);
    const void *data = frame->extended_data[is_planar ? channel : 0];
    int64_t to_step = frame->ch_layout.nb_channels, step = is_planar ? 1 : to_step;
    int64_t at = first * step + (is_planar ? 0 : channel);
    switch (av_get_packed_sample_fmt(frame->format)) {
    case AV_SAMPLE_FMT_U8: CONVERT(uint8_t, 128, 0x1p7f); break;
    case AV_SAMPLE_FMT_S16: CONVERT(int16_t, 0, 0x1p15f); break;
    case AV_SAMPLE_FMT_S32: CONVERT(int32_t, 0, 0x1p31f); break;
    case AV_SAMPLE_FMT_S64: CONVERT(int64_t, 0, 0x1p63f); break;
    case AV_SAMPLE_FMT_DBL: CONVERT(double, 0, 1); break;
    default: CONVERT(float, 0, 1); break;
    }
}

static ThStatus append(Sound *sound, const AVFrame *frame, int64_t first, int64_t count,
                       ThError *error) {
    int64_t used = sound->length * sound->channels, needed = used + count * sound->channels;
    if (needed > MOST_SOUND_VALUES)
        return th_refuse(error, "it is too long to be one utterance; list segments of it");
    if (needed > sound->capacity) {
        float *values = realloc(sound->values, 2 * (size_t)needed * sizeof *values);
        if (!values)
            return th_out_of_memory(error);
        sound->values = values;
        sound->capacity = 2 * needed;
    }
    for (int64_t channel = 0; channel < sound->channels; channel++)
        convert_channel(frame, channel, first, count, sound->values + used + channel);
    bool is_finite = true;
    for (int64_t i = used; i < needed; i++)
        is_finite &= fabsf(sound->values[i]) <= 0x1p32f;
    sound->length += count;
    return is_finite ? TH_OK : th_refuse(error, "it has samples that are not finite");
}

/* Samples `first` to `end` - 1. Without `keeps` they are only counted. */
static ThStatus read_frames(Decoder *decoder, Sound *sound, int64_t first, int64_t end, bool keeps,
                            ThError *error) {
    const AVFrame *frame = decoder->frame;
    while (frame->nb_samples > 0) {
        if (frame->sample_rate != sound->rate || frame->ch_layout.nb_channels != sound->channels)
            return th_refuse(error, "its rate or its channels change on the way; convert it");
        int64_t from = th_max_int(first - decoder->position, 0),
                to = th_min_int(end - decoder->position, frame->nb_samples);
        if (!keeps)
            sound->length += to - from;
        else if (to > from)
            TH_TRY(append(sound, frame, from, to - from, error));
        if (to < frame->nb_samples)
            break;
        TH_TRY(next_frame(decoder, error));
    }
    return TH_OK;
}

/* In samples; 0 if the header does not say. */
static int64_t claimed_length(const Decoder *decoder, const Sound *sound) {
    const AVStream *stream = decoder->stream;
    return stream->duration <= 0 ? 0
                                 : av_rescale_q(stream->duration, stream->time_base,
                                                (AVRational){1, (int)sound->rate});
}

static bool is_lossless(const Decoder *decoder) {
    return avcodec_descriptor_get(decoder->codec->codec_id)->props & AV_CODEC_PROP_LOSSLESS;
}

/* After the last frame. */
static ThStatus check_whole(const Decoder *decoder, const Sound *sound, ThError *error) {
    const char *flaw = bytes_wav_flaw(&decoder->bytes);
    if (flaw)
        return th_refuse(error, "%s", flaw);
    double missing =
        (double)(claimed_length(decoder, sound) - decoder->position) / (double)sound->rate;
    double slack = decoder->codec->codec_id == AV_CODEC_ID_FLAC ? 0
                   : is_lossless(decoder)                       ? ROUNDING_SECONDS
                                                                : LEAD_SECONDS;
    if (missing > slack)
        return th_refuse(error, "it is truncated: %.2f s that its header promises are missing",
                         missing);
    return TH_OK;
}

static ThStatus decode(Decoder *decoder, Sound *sound, const AudioSource *source, Stretch stretch,
                       ThError *error) {
    TH_TRY(decoder_open(decoder, source, sound, error));
    double rate = (double)sound->rate;
    int64_t first = llround(stretch.start * rate);
    int64_t end = stretch.length < 0 ? INT64_MAX : first + llround(stretch.length * rate);
    if (!seek(decoder, (int)sound->rate, first)) {
        decoder_close(decoder);
        TH_TRY(decoder_open(decoder, source, sound, error));
    }
    TH_TRY(read_frames(decoder, sound, first, end, true, error));
    ThStatus status = decoder->frame->nb_samples == 0 ? check_whole(decoder, sound, error) : TH_OK;
    sound->is_partial = status != TH_OK;
    return status;
}

ThStatus sound_decode(Sound *sound, const AudioSource *source, Stretch stretch, ThError *error) {
    Decoder decoder = {0};
    ThStatus status = decode(&decoder, sound, source, stretch, error);
    decoder_close(&decoder);
    return within_source(source, status, error);
}

static ThStatus measure(Decoder *decoder, Sound *sound, const AudioSource *source, ThError *error) {
    TH_TRY(decoder_open(decoder, source, sound, error));
    sound->length = claimed_length(decoder, sound);
    if (sound_seconds(sound) > (is_lossless(decoder) ? 0 : SHORT_SECONDS))
        return TH_OK;
    sound->length = 0;
    return read_frames(decoder, sound, 0, INT64_MAX, false, error);
}

ThStatus sound_measure(Sound *sound, const AudioSource *source, ThError *error) {
    Decoder decoder = {0};
    ThStatus status = measure(&decoder, sound, source, error);
    decoder_close(&decoder);
    return within_source(source, status, error);
}
