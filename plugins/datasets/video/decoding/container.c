#include "container.h"

#include <libavcodec/version.h>

#include <trainhost/heap.h>

#include "truncation.h"

/* Formats that hold their own data. Playlists and the like would open other files or hosts. */
#define FORMATS                                                                                    \
    "mov,matroska,avi,gif,mpeg,mpegts,mpegvideo,flv,asf,ogg,mxf,nut,yuv4mpegpipe,h264,hevc,m4v,"   \
    "ivf"

static ThStatus open_format(Container *container, const ThLocation *location, ThError *error) {
    char *url =
        location->member
            ? th_text_format("subfile,,start,%lld,end,%lld,,:file:%s", (long long)location->offset,
                             (long long)location->offset + location->size, location->path)
            : th_text_format("file:%s", location->path);
    AVDictionary *options = NULL;
    int code = AVERROR(ENOMEM);
    if (url && av_dict_set(&options, "protocol_whitelist", "file,subfile", 0) >= 0 &&
        av_dict_set(&options, "format_whitelist", FORMATS, 0) >= 0)
        code = avformat_open_input(&container->format, url, NULL, &options);
    av_dict_free(&options);
    free(url);
    if (code == AVERROR(EINVAL))
        return th_refuse(error,
                         "it is not in a video format (playlists and pictures are not read)");
    if (code == AVERROR_INVALIDDATA || code == AVERROR_EOF)
        return th_refuse(error, "it is truncated, damaged or not a video");
    return code < 0 ? ffmpeg_failure(code, "cannot open it", error) : TH_OK;
}

/* Probing decodes frames, which can take longer than the clip itself. */
static bool needs_probing(const AVFormatContext *format) {
    const char *name = format->iformat->name;
    return strncmp(name, "mov,", 4) != 0 && strncmp(name, "matroska,", 9) != 0;
}

static int64_t stream_area(const AVStream *stream) {
    return (int64_t)stream->codecpar->width * stream->codecpar->height;
}

/* The largest, so as to pass over previews. */
static AVStream *choose_stream(const AVFormatContext *format) {
    const int stills = AV_DISPOSITION_ATTACHED_PIC | AV_DISPOSITION_TIMED_THUMBNAILS;
    AVStream *chosen = NULL;
    for (unsigned i = 0; i < format->nb_streams; i++) {
        AVStream *stream = format->streams[i];
        stream->discard = AVDISCARD_ALL;
        if (stream->codecpar->codec_type == AVMEDIA_TYPE_VIDEO && !(stream->disposition & stills) &&
            (!chosen || stream_area(stream) > stream_area(chosen)))
            chosen = stream;
    }
    if (chosen)
        chosen->discard = AVDISCARD_DEFAULT;
    return chosen;
}

ThStatus container_open(Container *container, const ThLocation *location, ThError *error) {
    *container = (Container){.packet = av_packet_alloc()};
    if (!container->packet)
        return th_out_of_memory(error);
    int64_t size;
    TH_TRY(th_location_measure(location, &size, error));
    TH_TRY(open_format(container, location, error));
    int code =
        needs_probing(container->format) ? avformat_find_stream_info(container->format, NULL) : 0;
    if (code < 0)
        return ffmpeg_failure(code, "it is truncated or damaged", error);
    container->stream = choose_stream(container->format);
    return container->stream ? TH_OK : th_refuse(error, "it has no video stream");
}

void container_close(Container *container) {
    avformat_close_input(&container->format);
    av_packet_free(&container->packet);
    *container = (Container){0};
}

int container_read(Container *container) {
    AVPacket *packet = container->packet;
    int code;
    do {
        av_packet_unref(packet);
        code = av_read_frame(container->format, packet);
    } while (code >= 0 && (packet->stream_index != container->stream->index || !packet->size));
    if (code == AVERROR_INVALIDDATA || (code >= 0 && (packet->flags & AV_PKT_FLAG_CORRUPT))) {
        container->met_damage = true;
        return AVERROR_EOF;
    }
    return code < 0 ? code : 0;
}

bool container_is_cut_short(const Container *container) {
    int count = avformat_index_get_entries_count(container->stream);
    const AVIndexEntry *last = avformat_index_get_entry(container->stream, count - 1);
    return container->met_damage || (last && last->pos >= avio_size(container->format->pb)) ||
           truncation_is_evident(container->format);
}

bool container_may_end_within_frame(const Container *container) {
    const char *name = container->format->iformat->name;
    return !strcmp(name, "mpegts") || !strcmp(name, "mpeg") || !strcmp(name, "gif");
}

double container_frame_rate(const Container *container) {
    AVRational rate = container->stream->avg_frame_rate;
    if (rate.num <= 0 || rate.den <= 0)
        rate = container->stream->r_frame_rate;
    return rate.num > 0 && rate.den > 0 ? av_q2d(rate) : 0;
}

const int32_t *container_display_matrix(const Container *container) {
#if LIBAVCODEC_VERSION_INT >= AV_VERSION_INT(60, 31, 0)
    const AVCodecParameters *codec = container->stream->codecpar;
    const AVPacketSideData *side = av_packet_side_data_get(
        codec->coded_side_data, codec->nb_coded_side_data, AV_PKT_DATA_DISPLAYMATRIX);
    const void *data = side ? side->data : NULL;
    size_t size = side ? side->size : 0;
#else
    size_t size = 0;
    const void *data = av_stream_get_side_data(container->stream, AV_PKT_DATA_DISPLAYMATRIX, &size);
#endif
    return size >= 9 * sizeof(int32_t) ? data : NULL;
}
