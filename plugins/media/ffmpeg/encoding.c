#include "encoding.h"

#include <libavfilter/avfilter.h>
#include <libavfilter/buffersink.h>
#include <libavfilter/buffersrc.h>
#include <libavformat/avformat.h>

#define TRY(call)                                                                                  \
    do {                                                                                           \
        int try_code = (call);                                                                     \
        if (try_code < 0)                                                                          \
            return try_code;                                                                       \
    } while (0)

typedef struct Pipeline {
    const Format *format;
    int height, width;
    AVRational rate;
    AVFilterGraph *graph;
    AVFilterContext *source, *sink;
    AVCodecContext *encoder;
    AVFormatContext *muxer;
    AVFrame *frame;
    AVPacket *packet;
} Pipeline;

static int open_filters(Pipeline *pipeline) {
    char text[512];
    snprintf(text, sizeof text,
             "buffer@in=video_size=%dx%d:pix_fmt=rgb24:time_base=%d/%d:pixel_aspect=1/1,%s,"
             "buffersink@out",
             pipeline->width, pipeline->height, pipeline->rate.den, pipeline->rate.num,
             pipeline->format->filters);
    pipeline->graph->nb_threads = 1;
    TRY(avfilter_graph_parse_ptr(pipeline->graph, text, NULL, NULL, NULL));
    pipeline->source = avfilter_graph_get_filter(pipeline->graph, "buffer@in");
    pipeline->sink = avfilter_graph_get_filter(pipeline->graph, "buffersink@out");
    if (!pipeline->source || !pipeline->sink)
        return AVERROR_FILTER_NOT_FOUND;
    return avfilter_graph_config(pipeline->graph, NULL);
}

static void describe_frames(const Pipeline *pipeline, AVCodecContext *encoder) {
    encoder->height = pipeline->height;
    encoder->width = pipeline->width;
    encoder->pix_fmt = av_buffersink_get_format(pipeline->sink);
    encoder->framerate = pipeline->rate;
    encoder->time_base = av_inv_q(pipeline->rate);
    encoder->thread_count = 1;
    if (pipeline->muxer->oformat->flags & AVFMT_GLOBALHEADER)
        encoder->flags |= AV_CODEC_FLAG_GLOBAL_HEADER;
    if (pipeline->format->is_yuv420) {
        encoder->colorspace = AVCOL_SPC_SMPTE170M;
        encoder->color_range = AVCOL_RANGE_MPEG;
        encoder->color_primaries = AVCOL_PRI_BT709;
        encoder->color_trc = AVCOL_TRC_IEC61966_2_1;
    }
}

static int open_encoder(Pipeline *pipeline) {
    const Format *format = pipeline->format;
    for (int64_t i = 0; i < TH_COUNT(format->encoders) && format->encoders[i].name; i++) {
        const AVCodec *codec = avcodec_find_encoder_by_name(format->encoders[i].name);
        if (!codec)
            continue;
        if (!(pipeline->encoder = avcodec_alloc_context3(codec)))
            return AVERROR(ENOMEM);
        describe_frames(pipeline, pipeline->encoder);
        AVDictionary *options = NULL;
        int code = av_dict_parse_string(&options, format->encoders[i].options, "=", ":", 0);
        if (code >= 0)
            code = avcodec_open2(pipeline->encoder, codec, &options);
        av_dict_free(&options);
        return code;
    }
    return AVERROR_ENCODER_NOT_FOUND;
}

static int open_file(Pipeline *pipeline, const char *url) {
    AVStream *stream = avformat_new_stream(pipeline->muxer, NULL);
    if (!stream)
        return AVERROR(ENOMEM);
    stream->time_base = pipeline->encoder->time_base;
    stream->avg_frame_rate = pipeline->rate;
    TRY(avcodec_parameters_from_context(stream->codecpar, pipeline->encoder));
    TRY(avio_open(&pipeline->muxer->pb, url, AVIO_FLAG_WRITE));
    AVDictionary *options = NULL;
    int code = av_dict_parse_string(&options, pipeline->format->muxer_options, "=", ":", 0);
    if (code >= 0)
        code = avformat_write_header(pipeline->muxer, &options);
    av_dict_free(&options);
    return code;
}

static bool is_drained(int code) {
    return code == AVERROR(EAGAIN) || code == AVERROR_EOF;
}

/* NULL ends the stream. */
static int encode(Pipeline *pipeline, const AVFrame *frame) {
    TRY(avcodec_send_frame(pipeline->encoder, frame));
    int code;
    while ((code = avcodec_receive_packet(pipeline->encoder, pipeline->packet)) >= 0) {
        pipeline->packet->duration = 1; /* or the last frame would last no time */
        av_packet_rescale_ts(pipeline->packet, pipeline->encoder->time_base,
                             pipeline->muxer->streams[0]->time_base);
        TRY(av_interleaved_write_frame(pipeline->muxer, pipeline->packet));
    }
    return is_drained(code) ? 0 : code;
}

/* NULL ends the stream. */
static int filter(Pipeline *pipeline, AVFrame *frame) {
    TRY(av_buffersrc_add_frame(pipeline->source, frame));
    int code;
    while ((code = av_buffersink_get_frame(pipeline->sink, pipeline->frame)) >= 0) {
        pipeline->frame->quality = pipeline->encoder->global_quality;
        code = encode(pipeline, pipeline->frame);
        av_frame_unref(pipeline->frame);
        TRY(code);
    }
    return is_drained(code) ? 0 : code;
}

/* Where the size was made even, the last row and column are repeated. */
static int load_frame(Pipeline *pipeline, const ThArray *frames, int64_t index) {
    AVFrame *frame = pipeline->frame;
    frame->format = AV_PIX_FMT_RGB24;
    frame->height = pipeline->height;
    frame->width = pipeline->width;
    frame->pts = index;
    TRY(av_frame_get_buffer(frame, 0));
    int64_t height = frames->shape.dims[1], row_bytes = frames->shape.dims[2] * 3;
    const uint8_t *pixels = (const uint8_t *)frames->data + index * height * row_bytes;
    for (int64_t y = 0; y < frame->height; y++) {
        uint8_t *row = frame->data[0] + y * frame->linesize[0];
        memcpy(row, pixels + th_min_int(y, height - 1) * row_bytes, (size_t)row_bytes);
        if (frame->width > frames->shape.dims[2])
            memcpy(row + row_bytes, row + row_bytes - 3, 3);
    }
    return 0;
}

static int run(Pipeline *pipeline, const char *url, const ThArray *frames) {
    if (!pipeline->graph || !pipeline->frame || !pipeline->packet)
        return AVERROR(ENOMEM);
    TRY(avformat_alloc_output_context2(&pipeline->muxer, NULL, pipeline->format->muxer, url));
    TRY(open_filters(pipeline));
    TRY(open_encoder(pipeline));
    TRY(open_file(pipeline, url));
    for (int64_t index = 0; index < frames->shape.dims[0]; index++) {
        TRY(load_frame(pipeline, frames, index));
        TRY(filter(pipeline, pipeline->frame));
    }
    TRY(filter(pipeline, NULL));
    TRY(encode(pipeline, NULL));
    TRY(av_write_trailer(pipeline->muxer));
    return avio_closep(&pipeline->muxer->pb);
}

int encode_clip(const Format *format, const char *url, const ThArray *frames, AVRational rate) {
    int height = (int)frames->shape.dims[1], width = (int)frames->shape.dims[2];
    Pipeline pipeline = {.format = format,
                         .height = format->is_yuv420 ? height + height % 2 : height,
                         .width = format->is_yuv420 ? width + width % 2 : width,
                         .rate = rate,
                         .graph = avfilter_graph_alloc(),
                         .frame = av_frame_alloc(),
                         .packet = av_packet_alloc()};
    int code = run(&pipeline, url, frames);
    if (pipeline.muxer)
        avio_closep(&pipeline.muxer->pb);
    avformat_free_context(pipeline.muxer);
    avcodec_free_context(&pipeline.encoder);
    avfilter_graph_free(&pipeline.graph);
    av_frame_free(&pipeline.frame);
    av_packet_free(&pipeline.packet);
    return code < 0 ? code : 0;
}
