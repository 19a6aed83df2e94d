/* Images as clips of one frame, with their captions and labels. */
#include "decoding/still.h"
#include "findings.h"

static const Medium medium = {
    "image",
    (const char *const[]){".jpg", ".png", ".webp", ".jpeg", ".jfif", ".bmp", ".tif", ".tiff",
                          ".ppm", ".pgm", NULL},
    .takes_idx = true,
};

static const ThOption options[] = {
    WITHIN(Collection, source, path, PATH,
           "A folder of images, a list, CSV or JSON Lines file, a tar, an IDX file or one image",
           .required = true),
#include "common_options.inc"
};

static ThStatus start(void *self, const ThHost *host, ThError *error) {
    return collection_start(self, host, &medium, error);
}

static int64_t count(const void *self) {
    return ((const Collection *)self)->listing.count;
}

static ThStatus example(const void *self, ThBatch *sample, ThError *error) {
    return collection_example(self, 1, sample, error);
}

static ThStatus take_from_stack(const Entry *entry, Cover cover, Picture **picture,
                                ThError *error) {
    Size own = entry->stack->size, size;
    TH_TRY(cover_size(&cover, (double)own.height, (double)own.width, &size, error));
    if (!(*picture = stack_picture(entry->stack, entry->location.offset)))
        return th_out_of_memory(error);
    return picture_resize(picture, size, error);
}

static ThStatus load(const Entry *entry, Cover cover, Picture **picture, ThError *error) {
    ThStatus status = entry->is_stacked ? take_from_stack(entry, cover, picture, error)
                                        : still_decode(&entry->location, cover, picture, error);
    return th_within_location(&entry->location, status, error);
}

static ThStatus measure(const Entry *entry, Size *size, ThError *error) {
    Picture *picture = NULL;
    ThStatus status = load(entry, (Cover){0}, &picture, error);
    *size = picture ? picture->size : (Size){0};
    free(picture);
    return status;
}

static ThStatus read_image(const Collection *images, const ThSampleRequest *request,
                           ThBatch *sample, ThError *error) {
    const Framing *framing = &images->framing;
    const Entry *entry = &images->listing.entries[request->index];
    uint8_t *pixels =
        collection_add_pixels(images, framing_crop_count(framing, request), 1, sample, error);
    if (!pixels)
        return TH_FAILED;
    CachedPicture *place = &images->cache->slots[request->index].still;
    Picture *cached = *place, *picture = cached;
    if (!cached)
        TH_TRY(load(entry, framing_cover(framing), &picture, error));
    Framer framer = framer_start(framing, request, 1);
    ThStatus status = framer_cut(&framer, picture, 0, pixels, error);
    framer_free(&framer);
    if (!cached)
        cache_offer_picture(images->cache, place, picture);
    return status == TH_OK ? collection_add_notes(images, entry, sample, error) : status;
}

static ThStatus read_sample(const void *self, const ThSampleRequest *request, ThBatch *sample,
                            ThError *error) {
    Collection fitted = *(const Collection *)self;
    if (fitted.framing.heights.count) {
        Size size;
        TH_TRY(measure(&fitted.listing.entries[request->index], &size, error));
        fitted.framing = framing_fit(fitted.framing, size);
    }
    return read_image(&fitted, request, sample, error);
}

static ThStatus survey(const void *self, int64_t index, ThBatch *figures, ThError *error) {
    const Entry *entry = &((const Collection *)self)->listing.entries[index];
    Size size;
    TH_TRY(measure(entry, &size, error));
    return findings_add_sizes(entry, size, figures, error);
}

static ThStatus copy_image(const Entry *entry, Size size, uint8_t *to, ThError *error) {
    Picture *picture = NULL;
    ThStatus status = load(entry, (Cover){size, .stretches = true}, &picture, error);
    if (picture)
        memcpy(to, picture->pixels, (size_t)rgb_bytes(size));
    free(picture);
    return status;
}

static ThStatus add_tensor(const Entry *entries, int64_t frames, Size size, ThBatch *tensors,
                           ThError *error) {
    uint8_t *pixels =
        th_batch_add(tensors, "video", TH_U8, TH_SHAPE(frames, size.height, size.width, 3), error);
    for (int64_t i = 0; pixels && i < frames; i++)
        TH_TRY(copy_image(&entries[i], size, pixels + i * rgb_bytes(size), error));
    return pixels ? TH_OK : TH_FAILED;
}

/* The images of an IDX file count as its frames. */
static ThStatus inspect_images(const Entry *entries, int64_t frames, const ThInspection *inspection,
                               ThError *error) {
    Size size;
    TH_TRY(measure(entries, &size, error));
    if (inspection->tensors)
        TH_TRY(add_tensor(entries, frames, size, inspection->tensors, error));
    return findings_report(inspection,
                           json_pack("{s:I, s:I, s:I}", "frames", (json_int_t)frames, "width",
                                     (json_int_t)size.width, "height", (json_int_t)size.height),
                           error);
}

static ThStatus inspect(void *self, const ThInspection *inspection, ThError *error) {
    const Listing *listing = &((const Collection *)self)->listing;
    av_log_set_level(AV_LOG_QUIET);
    if (medium_is_one_file(&medium, inspection->path))
        return inspect_images(&(Entry){{inspection->path}}, 1, inspection, error);
    TH_TRY(findings_report_listing(self, &medium, inspection, error));
    return is_idx_name(inspection->path)
               ? inspect_images(listing->entries, listing->count, inspection, error)
               : TH_OK;
}

static ThLocation locate(const void *self, int64_t index) {
    return ((const Collection *)self)->listing.entries[index].location;
}

static ThSuitability suits(const char *path) {
    return medium_suits(&medium, path);
}

TH_DATASET_PLUGIN("images", Collection, options,
                  .summary = "Images as clips of one frame, with captions or labels",
                  .start = start, .stop = collection_stop, .count = count, .read = read_sample,
                  .example = example, .most_bytes = collection_most_bytes, .inspect = inspect,
                  .suits = suits, .survey = survey, .locate = locate)
