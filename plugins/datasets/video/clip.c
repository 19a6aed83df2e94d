#include "clip.h"

#include "reader.h"

typedef struct Clip {
    const ClipSource *source;
    const ThSampleRequest *request;
    CachedVideo *cached; /* or NULL */
    Timeline uncached_timeline;
    Reader reader;
    Scaler scaler;
} Clip;

static ThStatus find_timeline(Clip *clip, ThError *error) {
    const ClipSource *source = clip->source;
    if (!(clip->cached = source->slot->video)) {
        Timeline *timeline = &clip->uncached_timeline;
        TH_TRY(timeline_read(timeline, source->entry->path, error));
        if (timeline->is_cut_short && !atomic_exchange(&source->slot->was_warned_of, true))
            th_message(source->host, TH_WARNING,
                       "%s is truncated or damaged; using its first %lld frames",
                       source->entry->path, (long long)timeline->count);
        clip->cached = cache_keep_timeline(source->cache, source->slot, timeline);
    }
    clip->reader.timeline = clip->cached ? &clip->cached->timeline : &clip->uncached_timeline;
    return TH_OK;
}

static ThStatus decode_picture(Clip *clip, int64_t number, Picture **picture, ThError *error) {
    TH_TRY(reader_decode(&clip->reader, number, error));
    return scaler_convert(&clip->scaler, &clip->reader.decoder, picture, error);
}

/* The frames on the way to this one must be decoded anyway, and a later epoch will want them. */
static ThStatus keep_frames_before(Clip *clip, int64_t number, ThError *error) {
    const Reader *reader = &clip->reader;
    int64_t key = timeline_key_of(reader->timeline, number), first = number;
    int64_t passed = reader->decoded > 0 && reader->number < number ? reader->number : -1;
    while (first - 1 > passed && timeline_key_of(reader->timeline, first - 1) == key)
        first--;
    for (int64_t frame = first; frame < number && cache_is_roomy(clip->source->cache); frame++) {
        if (clip->cached->pictures[frame])
            continue;
        Picture *picture;
        TH_TRY(decode_picture(clip, frame, &picture, error));
        cache_offer_picture(clip->source->cache, clip->cached, frame, picture);
    }
    return TH_OK;
}

static void crop(const Picture *picture, const Sampling *size, Framing framing, uint8_t *to) {
    int64_t top = (int64_t)(framing.top * (double)(picture->height - size->height + 1));
    int64_t left = (int64_t)(framing.left * (double)(picture->width - size->width + 1));
    for (int64_t y = 0; y < size->height; y++, to += size->width * 3) {
        const uint8_t *row = picture->pixels + ((top + y) * picture->width + left) * 3;
        if (!framing.is_flipped)
            memcpy(to, row, (size_t)size->width * 3);
        else
            for (int64_t x = 0; x < size->width; x++)
                memcpy(to + x * 3, row + (size->width - 1 - x) * 3, 3);
    }
}

static ThStatus copy_frame(Clip *clip, int64_t number, Framing framing, uint8_t *to,
                           ThError *error) {
    const Sampling *sampling = clip->source->sampling;
    Picture *picture = clip->cached ? clip->cached->pictures[number] : NULL;
    if (picture) {
        crop(picture, sampling, framing, to);
        return TH_OK;
    }
    bool starts_vary = clip->request->training && sampling->clip_start == START_RANDOM;
    if (clip->cached && starts_vary && !clip->source->entry->frames)
        TH_TRY(keep_frames_before(clip, number, error));
    TH_TRY(decode_picture(clip, number, &picture, error));
    crop(picture, sampling, framing, to);
    cache_offer_picture(clip->source->cache, clip->cached, number, picture);
    return TH_OK;
}

static ThStatus copy_frames(Clip *clip, int64_t *numbers, uint8_t *pixels, ThError *error) {
    const Sampling *sampling = clip->source->sampling;
    TH_TRY(find_timeline(clip, error));
    TH_TRY(sampling_choose_frames(sampling, clip->request, clip->source->entry,
                                  clip->reader.timeline, numbers, error));
    Framing framing = sampling_choose_framing(sampling, clip->request);
    int64_t frame_bytes = sampling->height * sampling->width * 3;
    for (int64_t i = 0; i < sampling->frames; i++)
        TH_TRY(copy_frame(clip, numbers[i], framing, pixels + i * frame_bytes, error));
    return TH_OK;
}

ThStatus clip_read(const ClipSource *source, const ThSampleRequest *request, uint8_t *pixels,
                   ThError *error) {
    const Sampling *sampling = source->sampling;
    int64_t *numbers = malloc((size_t)sampling->frames * sizeof *numbers);
    if (!numbers)
        return th_out_of_memory(error);
    Clip clip = {source, request, .reader.decoder.path = source->entry->path,
                 .scaler = {sampling->height, sampling->width}};
    ThStatus status = copy_frames(&clip, numbers, pixels, error);
    scaler_free(&clip.scaler);
    decoder_close(&clip.reader.decoder);
    timeline_free(&clip.uncached_timeline);
    free(numbers);
    return th_within(source->entry->path, status, error);
}
