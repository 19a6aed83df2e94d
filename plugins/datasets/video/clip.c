#include "clip.h"

#include "decoding/reader.h"
#include "decoding/scaler.h"

/* A frame of the video, and its place among [segments, frames]. */
typedef struct Use {
    int64_t number, place;
} Use;

typedef struct Clip {
    const Collection *videos;
    const Sampling *sampling;
    const ThSampleRequest *request;
    const Entry *entry;
    CacheSlot *slot;
    atomic_bool *was_warned_of;
    uint8_t *pixels;
    int64_t use_count, kept;
    int64_t *numbers;
    Use *uses;
    CachedVideo *cached; /* or NULL */
    Timeline uncached_timeline;
    Reader reader;
    Scaler scaler;
    Framer framer;
} Clip;

static ThStatus find_timeline(Clip *clip, ThError *error) {
    if (!(clip->cached = clip->slot->video)) {
        Timeline *timeline = &clip->uncached_timeline;
        TH_TRY(timeline_read(timeline, &clip->entry->location, error));
        if (timeline->is_cut_short && !atomic_exchange(clip->was_warned_of, true))
            timeline_warn_of_cut(timeline, &clip->entry->location, clip->videos->listing.host);
        clip->cached = cache_keep_timeline(clip->videos->cache, clip->slot, timeline);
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
    Cache *cache = clip->videos->cache;
    int64_t key = timeline_key_of(reader->timeline, number), first = number;
    int64_t passed = reader->decoded > 0 && reader->number < number ? reader->number : -1;
    while (first - 1 > passed && timeline_key_of(reader->timeline, first - 1) == key)
        first--;
    for (int64_t frame = first; frame < number && cache_is_roomy(cache); frame++) {
        if (clip->cached->pictures[frame])
            continue;
        Picture *picture;
        TH_TRY(decode_picture(clip, frame, &picture, error));
        cache_offer_picture(cache, &clip->cached->pictures[frame], picture);
    }
    return TH_OK;
}

static ThStatus cut_uses(Clip *clip, const Picture *picture, const Use *uses, int64_t count,
                         ThError *error) {
    int64_t frames = clip->sampling->frames;
    int64_t segment_bytes = framing_crop_count(&clip->videos->framing, clip->request) * frames *
                            rgb_bytes(clip->framer.resizer.to);
    for (const Use *use = uses; use < uses + count; use++)
        TH_TRY(framer_cut(&clip->framer, picture, use->place % frames,
                          clip->pixels + use->place / frames * segment_bytes, error));
    return TH_OK;
}

/* For all the uses of one frame. */
static ThStatus copy_frame(Clip *clip, const Use *uses, int64_t count, ThError *error) {
    CachedPicture *place = clip->cached ? &clip->cached->pictures[uses->number] : NULL;
    Picture *picture = place ? *place : NULL;
    if (picture)
        return cut_uses(clip, picture, uses, count, error);
    bool starts_vary = clip->request->training && clip->sampling->clip_start == START_RANDOM;
    if (clip->cached && starts_vary && !clip->entry->frames)
        TH_TRY(keep_frames_before(clip, uses->number, error));
    TH_TRY(decode_picture(clip, uses->number, &picture, error));
    ThStatus status = cut_uses(clip, picture, uses, count, error);
    cache_offer_picture(clip->videos->cache, place, picture);
    return status;
}

static int by_number(const void *a, const void *b) {
    int64_t first = ((const Use *)a)->number, second = ((const Use *)b)->number;
    return (first > second) - (first < second);
}

/* In the video's order, so that views which overlap decode no frame twice. */
static ThStatus copy_frames(Clip *clip, ThError *error) {
    TH_TRY(find_timeline(clip, error));
    TH_TRY(sampling_choose_frames(clip->sampling, clip->request, clip->entry, clip->reader.timeline,
                                  clip->numbers, &clip->kept, error));
    Use *uses = clip->uses;
    for (int64_t i = 0; i < clip->use_count; i++)
        uses[i] = (Use){clip->numbers[i], i};
    qsort(uses, (size_t)clip->use_count, sizeof *uses, by_number);
    for (int64_t first = 0, end = 0; first < clip->use_count; first = end) {
        while (end < clip->use_count && uses[end].number == uses[first].number)
            end++;
        TH_TRY(copy_frame(clip, &uses[first], end - first, error));
    }
    return TH_OK;
}

ThStatus clip_read(const Collection *videos, const Sampling *sampling, int64_t file,
                   const ThSampleRequest *request, uint8_t *pixels, int64_t *kept, ThError *error) {
    const Entry *entry = &videos->listing.entries[file];
    int64_t count = sampling_segment_count(sampling, request) * sampling->frames;
    Clip clip = {videos,
                 sampling,
                 request,
                 entry,
                 &videos->cache->slots[file],
                 &videos->cache->was_warned_of[file],
                 .use_count = count,
                 .numbers = malloc((size_t)count * sizeof(int64_t)),
                 .uses = malloc((size_t)count * sizeof(Use)),
                 .reader.decoder.location = &entry->location,
                 .scaler = {framing_cover(&videos->framing)},
                 .framer = framer_start(&videos->framing, request, sampling->frames)};
    clip.pixels = pixels;
    ThStatus status =
        clip.numbers && clip.uses ? copy_frames(&clip, error) : th_out_of_memory(error);
    *kept = clip.kept;
    framer_free(&clip.framer);
    scaler_free(&clip.scaler);
    decoder_close(&clip.reader.decoder);
    timeline_free(&clip.uncached_timeline);
    free(clip.uses);
    free(clip.numbers);
    return th_within_location(&entry->location, status, error);
}
