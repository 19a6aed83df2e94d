/* The dataset: its options, its buckets and its samples. */
#include <unistd.h>

#include "latents.h"

#define EMPTY_PROMPT_NAME "empty_prompt.pt"
#define EMPTY_PREFIX "null_"

enum { FILES_BETWEEN_REPORTS = 10000 };

typedef struct Latents {
    ThStrings path;
    const char *empty_prompt;
    int64_t max_frames;
    ThInts shape, text_shape;

    const ThHost *host;
    Annotations annotations;
    /* The first sound sample: all others must have its channels and its widths of text. */
    const Entry *pattern;
    TextShape pattern_text;
    char *usual_empty_prompt;
    TextFile empty; /* without a path if there is none */
} Latents;

static const ThOption options[] = {
    TH_PATHS(Latents, path, NULL,
             "An annotation file in JSON Lines, a folder with " ANNOTATIONS_NAME ", or several",
             .required = true),
    TH_INT(Latents, max_frames, TH_UNSET, "Longer clips are cut to this many latent frames",
           .range = "[1, 65535]"),
    TH_PATH(Latents, empty_prompt, NULL,
            "The text features of the empty prompt; by default " EMPTY_PROMPT_NAME
            " beside an annotation file, if that is there"),
    TH_INTS(Latents, shape, NULL,
            "To plan with no data: channels, frames, height and width of the largest latents. "
            "Without it, the model's options give all shapes",
            .range = "[1, 65535]", .length = CLIP_AXES),
    TH_INTS(Latents, text_shape, "[128, 4096, 768]",
            "Goes with shape: a prompt's tokens, their width and the pooled width",
            .range = "[1, 65535]", .length = 3),
};

/* As it is served. A file that could not be measured passes for the pattern until it is read, so
 * that its bucket has sound samples to take its place. */
static ClipShape served_shape(const Latents *latents, const Entry *entry) {
    ClipShape shape = entry->shape.dims[FRAMES] ? entry->shape : latents->pattern->shape;
    if (latents->max_frames != TH_UNSET_INT)
        shape.dims[FRAMES] = th_min_int(shape.dims[FRAMES], latents->max_frames);
    return shape;
}

/* ---- A sample's files ---- */

typedef struct Files {
    char *latent_path, *text_path;
    LatentFile latent;
    TextFile text; /* without a path if the lines name none */
} Files;

/* Call close_files whatever the result. */
static ThStatus open_latent(Files *files, const Entry *entry, const ThHost *host, ThError *error) {
    *files = (Files){0};
    TH_TRY(entry_find_file(entry, entry->latent, &files->latent_path, error));
    TH_TRY(latent_open(&files->latent, host, files->latent_path, error));
    ThShape listed = clip_as_shape(entry->shape), stored = clip_as_shape(files->latent.shape);
    if (listed.dims[FRAMES] && !th_shape_equal(&listed, &stored))
        return th_refuse(error, "%s is %s, but was listed as %s; mend or remove the \"shape\"",
                         entry->latent, th_shape_text(&stored).text, th_shape_text(&listed).text);
    return TH_OK;
}

static ThStatus open_files(Files *files, const Entry *entry, const ThHost *host, ThError *error) {
    TH_TRY(open_latent(files, entry, host, error));
    if (!entry->text_fea)
        return TH_OK;
    TH_TRY(entry_find_file(entry, entry->text_fea, &files->text_path, error));
    return text_open(&files->text, host, files->text_path, error);
}

static ThStatus close_files(Files *files, const Entry *entry, ThStatus status, ThError *error) {
    free(files->latent_path);
    free(files->text_path);
    return within_entry(entry, status, error);
}

ThStatus entry_measure(Entry *entry, const ThHost *host, ThError *error) {
    if (entry->shape.dims[FRAMES])
        return TH_OK;
    Files files;
    ThStatus status = open_latent(&files, entry, host, error);
    if (status == TH_OK)
        entry->shape = files.latent.shape;
    return close_files(&files, entry, status, error);
}

/* The host would pad a narrower one with zeros. */
static ThStatus check_widths(const Latents *latents, const TextFile *file, ThError *error) {
    TextShape has = file->shape, wanted = latents->pattern_text;
    if (has.width == wanted.width && has.pooled_width == wanted.pooled_width)
        return TH_OK;
    return th_refuse(error,
                     "%s has features %lld and %lld wide, but %s has %lld and %lld; make all with "
                     "the same text encoders",
                     file->path, (long long)has.width, (long long)has.pooled_width,
                     latents->pattern->text_fea, (long long)wanted.width,
                     (long long)wanted.pooled_width);
}

/* ---- Starting ---- */

static ThStatus choose_pattern(Latents *latents, ThError *error) {
    ThError later;
    for (int64_t i = 0; i < latents->annotations.count; i++) {
        Entry *entry = &latents->annotations.entries[i];
        ThError *cause = i == 0 ? error : &later;
        Files files;
        ThStatus status = open_files(&files, entry, latents->host, cause);
        if (close_files(&files, entry, status, cause) == TH_FAILED)
            return th_fail(error, "%s", cause->message);
        if (status == TH_OK) {
            entry->shape = files.latent.shape;
            latents->pattern = entry;
            latents->pattern_text = files.text.shape;
            return TH_OK;
        }
    }
    return th_refuse(error, "no sample can be read: %s", error->message);
}

/* A bad file is reported when its turn comes. */
static ThStatus measure_all(Latents *latents, ThError *error) {
    const Annotations *all = &latents->annotations;
    for (int64_t i = 0, opened = 0; i < all->count; i++) {
        if (!all->entries[i].shape.dims[FRAMES] && ++opened % FILES_BETWEEN_REPORTS == 0)
            th_message(latents->host, TH_PROGRESS, "reading the shape of latents %lld of %lld",
                       (long long)i + 1, (long long)all->count);
        if (entry_measure(&all->entries[i], latents->host, error) == TH_FAILED)
            return TH_FAILED;
    }
    return TH_OK;
}

static ThStatus open_empty_prompt(Latents *latents, ThError *error) {
    for (int64_t i = 0; !latents->empty_prompt && i < latents->annotations.list_count; i++) {
        free(latents->usual_empty_prompt);
        latents->usual_empty_prompt = beside_list(latents->annotations.lists[i], EMPTY_PROMPT_NAME);
        if (!latents->usual_empty_prompt)
            return th_out_of_memory(error);
        if (access(latents->usual_empty_prompt, F_OK) == 0)
            latents->empty_prompt = latents->usual_empty_prompt;
    }
    if (!latents->empty_prompt)
        return TH_OK;
    TH_TRY(text_open(&latents->empty, latents->host, latents->empty_prompt, error));
    return check_widths(latents, &latents->empty, error);
}

/* The first batch may be one of images, so the model is told of the longest clip. */
static ThStatus tell_longest(const Latents *latents, ThError *error) {
    ClipShape longest = served_shape(latents, latents->pattern);
    for (int64_t i = 0; i < latents->annotations.count; i++) {
        ClipShape shape = served_shape(latents, &latents->annotations.entries[i]);
        if (shape.dims[FRAMES] > longest.dims[FRAMES])
            longest = shape;
    }
    const char *facts[] = {
        [FRAMES] = "latent_frames", [HEIGHT] = "latent_height", [WIDTH] = "latent_width"};
    for (int64_t axis = FRAMES; axis < CLIP_AXES; axis++)
        TH_TRY(th_set_fact_number(latents->host, facts[axis], (double)longest.dims[axis], error));
    return TH_OK;
}

static ThStatus start(void *self, const ThHost *host, ThError *error) {
    Latents *latents = self;
    latents->host = host;
    if (latents->path.count == 0)
        return th_refuse(error, "path is an empty list; name an annotation file");
    for (int64_t i = 0; i < latents->path.count; i++)
        TH_TRY(annotations_read(&latents->annotations, host, latents->path.items[i], error));
    TH_TRY(choose_pattern(latents, error));
    if (latents->pattern->text_fea)
        TH_TRY(th_within("empty_prompt", open_empty_prompt(latents, error), error));
    TH_TRY(measure_all(latents, error));
    return tell_longest(latents, error);
}

static void stop(void *self) {
    Latents *latents = self;
    annotations_free(&latents->annotations);
    free(latents->usual_empty_prompt);
}

/* ---- Samples ---- */

static int64_t count(const void *self) {
    return ((const Latents *)self)->annotations.count;
}

static void describe(const void *self, int64_t index, ThSampleInfo *info) {
    const Latents *latents = self;
    const Entry *entry = &latents->annotations.entries[index];
    ClipShape shape = served_shape(latents, entry);
    info->origin = entry->origin;
    info->bucket = 0;
    for (int64_t axis = FRAMES; axis < CLIP_AXES; axis++)
        info->bucket = info->bucket * (LARGEST_SIZE + 1) + shape.dims[axis];
}

static ThStatus add_fields(const Latents *latents, const Entry *entry, const Files *files,
                           ThBatch *sample, ThError *error) {
    int64_t channels = latents->pattern->shape.dims[CHANNELS];
    if (!entry->shape.dims[FRAMES])
        return th_refuse(error, "%s could not be read when the run started", entry->latent);
    if (entry->shape.dims[CHANNELS] != channels)
        return th_refuse(error, "%s has %lld channels, but %s has %lld; make all with the same VAE",
                         entry->latent, (long long)entry->shape.dims[CHANNELS],
                         latents->pattern->latent, (long long)channels);
    TH_TRY(latent_read(&files->latent, served_shape(latents, entry).dims[FRAMES], sample, error));
    if (files->text.path) {
        TH_TRY(check_widths(latents, &files->text, error));
        TH_TRY(text_read(&files->text, "", sample, error));
    }
    if (latents->empty.path)
        TH_TRY(text_read(&latents->empty, EMPTY_PREFIX, sample, error));
    return th_batch_add_text(sample, "text", entry->text ? entry->text : "", error);
}

static ThStatus read_sample(const void *self, const ThSampleRequest *request, ThBatch *sample,
                            ThError *error) {
    const Latents *latents = self;
    const Entry *entry = &latents->annotations.entries[request->index];
    Files files;
    ThStatus status = open_files(&files, entry, latents->host, error);
    if (status == TH_OK)
        status = add_fields(latents, entry, &files, sample, error);
    return close_files(&files, entry, status, error);
}

static ThStatus example(const void *self, ThBatch *sample, ThError *error) {
    const Latents *latents = self;
    const int64_t *text = latents->text_shape.items;
    Entry largest = {0};
    if (!latents->shape.items)
        return TH_OK;
    memcpy(largest.shape.dims, latents->shape.items, sizeof largest.shape.dims);
    if (!th_batch_add(sample, "latents", TH_F32, clip_as_shape(served_shape(latents, &largest)),
                      error))
        return TH_FAILED;
    TH_TRY(text_add_blank((TextShape){text[0], text[1], text[2]}, "", sample, error));
    return text_add_blank((TextShape){text[0], text[1], text[2]}, EMPTY_PREFIX, sample, error);
}

/* Whether the files are sound is for `read` to say, as an origin may have several. */
static ThStatus survey(const void *self, int64_t index, ThBatch *figures, ThError *error) {
    const int64_t *dims = ((const Latents *)self)->annotations.entries[index].shape.dims;
    const char *names[] = {[FRAMES] = "frames", [HEIGHT] = "height", [WIDTH] = "width"};
    for (int64_t axis = FRAMES; dims[FRAMES] && axis < CLIP_AXES; axis++)
        TH_TRY(th_batch_add_int(figures, names[axis], dims[axis], error));
    return TH_OK;
}

TH_DATASET_PLUGIN("latents", Latents, options,
                  .summary = "Stored VAE latents and text features, as Pyramid-Flow lists them",
                  .start = start, .stop = stop, .count = count, .read = read_sample,
                  .describe = describe, .example = example, .inspect = inspect_file,
                  .suits = inspect_suits, .survey = survey)
