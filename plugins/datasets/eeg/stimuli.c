#include "stimuli.h"

#include <sys/stat.h>

#include "words.h"

#define IMAGE_ENDINGS ".jpg .jpeg .png .bmp .webp .tif .tiff"
#define TENSOR_ENDINGS ".npy .npz .safetensors .pt .pth"
#define RECORDING_ENDINGS ".edf .bdf .rec .vhdr .csv .tsv .txt"

/* ---- Names ---- */

typedef struct Stem {
    char text[1024];
} Stem;

static Stem stem_of(const char *path) {
    const char *name = strrchr(path, '/') ? strrchr(path, '/') + 1 : path;
    bool has_known_ending =
        has_ending(name, IMAGE_ENDINGS " " TENSOR_ENDINGS " " RECORDING_ENDINGS);
    Stem stem;
    snprintf(stem.text, sizeof stem.text, "%.*s",
             (int)(has_known_ending ? (size_t)(strrchr(name, '.') - name) : strlen(name)), name);
    return stem;
}

static int by_name(const void *a, const void *b) {
    return strcmp(((const Stimulus *)a)->name, ((const Stimulus *)b)->name);
}

static Stem stem_wanted_by(const Recording *recording) {
    return stem_of(recording->image ? recording->image : recording->name);
}

static const Stimulus *stimulus_of(const Stimuli *stimuli, const Recording *recording) {
    Stem stem = stem_wanted_by(recording);
    return bsearch(&(Stimulus){stem.text}, stimuli->items, (size_t)stimuli->count, sizeof(Stimulus),
                   by_name);
}

static ThStatus add_stimulus(Stimuli *stimuli, const char *name, const char *path, ThStored stored,
                             ThError *error) {
    if (!th_grow((void *)&stimuli->items, stimuli->count, &stimuli->capacity, sizeof(Stimulus)))
        return th_out_of_memory(error);
    Stimulus *added = &stimuli->items[stimuli->count++];
    *added = (Stimulus){strdup(stem_of(name).text), strdup(path), stored};
    return added->name && added->path ? TH_OK : th_out_of_memory(error);
}

static ThStatus take_file(void *context, const char *path, ThError *error) {
    Stimuli *stimuli = context;
    return has_ending(path, stimuli->settings->images ? IMAGE_ENDINGS : TENSOR_ENDINGS)
               ? add_stimulus(stimuli, path, path, (ThStored){0}, error)
               : TH_OK;
}

static ThStatus take_named_tensor(void *context, const ThStored *item, ThError *error) {
    Stimuli *stimuli = context;
    const char *path = stimuli->settings->image_features;
    return item->dtype ? add_stimulus(stimuli, *item->name ? item->name : path, path, *item, error)
                       : TH_OK;
}

/* ---- Stored features ---- */

static ThStatus take_only_tensor(void *context, const ThStored *item, ThError *error) {
    ThStored *only = context;
    if (item->dtype && only->dtype)
        return th_refuse(error, "it holds several tensors, not one image's features");
    *only = item->dtype ? *item : *only;
    return TH_OK;
}

/* Gives [channels, height, width], without any batch axis of 1. */
static ThStatus locate_features(const Stimuli *stimuli, const Stimulus *stimulus, ThStored *stored,
                                ThError *error) {
    *stored = stimulus->stored;
    if (!stored->dtype)
        TH_TRY(stimuli->host->list_tensors(stimuli->host, stimulus->path, take_only_tensor, stored,
                                           error));
    const int64_t *dims = stored->shape.dims;
    if (stored->shape.rank == 4 && dims[0] == 1) {
        stored->shape = TH_SHAPE(dims[1], dims[2], dims[3]);
        memmove(stored->strides, stored->strides + 1, 3 * sizeof(int64_t));
    }
    if (stored->shape.rank != 3 || !th_shape_count(&stored->shape))
        return th_refuse(error, "the features of %s are %s, not [channels, height, width]",
                         stimulus->name, th_shape_text(&stored->shape).text);
    if (stored->offset < 0)
        return th_refuse(error, "it is compressed; save it with numpy.save or torch.save");
    return TH_OK;
}

static ThStatus read_stored(const char *path, const ThStored *stored, float *to, ThError *error) {
    const int64_t *dims = stored->shape.dims, *strides = stored->strides;
    Encoding encoding = encoding_of(stored->dtype, stored->is_big_endian);
    int64_t size = encoding.bytes;
    for (int64_t axis = 0; axis < 3; axis++)
        size += (dims[axis] - 1) * strides[axis];
    uint8_t *bytes = malloc((size_t)size);
    File file;
    ThStatus status = file_open(&file, path, error);
    if (status == TH_OK)
        status =
            bytes ? file_read(&file, stored->offset, bytes, size, error) : th_out_of_memory(error);
    for (int64_t row = 0; status == TH_OK && row < dims[0] * dims[1]; row++) {
        const uint8_t *from = bytes + row / dims[1] * strides[0] + row % dims[1] * strides[1];
        decode_series(encoding, (Series){from, strides[2], dims[2], 1, 0}, to + row * dims[2]);
    }
    for (int64_t i = 0; status == TH_OK && i < dims[0] * dims[1] * dims[2]; i++)
        if (!isfinite(to[i]))
            status = th_refuse(error, "it holds a value that is not finite");
    file_close(&file);
    free(bytes);
    return status;
}

static ThShape feature_shape(const Settings *settings) {
    const int64_t *dims = settings->image_feature_shape.items;
    return settings->image_feature_shape.count ? TH_SHAPE(dims[0], dims[1], dims[2])
                                               : TH_SHAPE(512, 28, 28);
}

static ThStatus read_features(const Stimuli *stimuli, const Stimulus *stimulus, float *to,
                              ThError *error) {
    ThStored stored;
    ThShape wanted = feature_shape(stimuli->settings);
    TH_TRY(locate_features(stimuli, stimulus, &stored, error));
    if (!th_shape_equal(&stored.shape, &wanted))
        return th_refuse(error, "the features of %s are %s, but image_feature_shape is %s",
                         stimulus->name, th_shape_text(&stored.shape).text,
                         th_shape_text(&wanted).text);
    return read_stored(stimulus->path, &stored, to, error);
}

/* ---- Image files ---- */

/* A batch for the images dataset to fill: its one frame goes straight into `pixels`. */
typedef struct Catcher {
    ThBatch handle; /* first, so that a ThBatch * is a Catcher * */
    ThArray frame;
    void *other_field; /* such as a caption, which nothing reads */
} Catcher;

static void *catch_field(ThBatch *batch, const char *name, ThDtype dtype, ThShape shape,
                         ThError *error) {
    Catcher *catcher = (Catcher *)batch;
    if (!strcmp(name, "video") && dtype == TH_U8 && th_shape_equal(&shape, &catcher->frame.shape))
        return catcher->frame.data;
    if (strcmp(name, "video") != 0) {
        free(catcher->other_field);
        catcher->other_field =
            calloc((size_t)th_array_bytes(&(ThArray){NULL, dtype, shape}) + 1, 1);
        if (!catcher->other_field)
            th_set_error(error, "out of memory");
        return catcher->other_field;
    }
    th_set_error(error, "the images dataset gave \"%s\" as %s", name, th_shape_text(&shape).text);
    return NULL;
}

static const ThArray *find_frame(const ThBatch *batch, const char *name) {
    return strcmp(name, "video") ? NULL : &((const Catcher *)batch)->frame;
}

static const char *name_frame(const ThBatch *batch, int64_t index) {
    (void)batch;
    return index == 0 ? "video" : NULL;
}

/* As in the original, a picture that is all black stands for none. */
static ThStatus read_image(const Stimuli *stimuli, const Stimulus *stimulus, uint8_t *pixels,
                           bool *is_valid, ThError *error) {
    static const ThBatchApi api = {sizeof api, catch_field, find_frame, name_frame};
    long long size = stimuli->settings->image_size;
    Catcher catcher = {{&api}, {pixels, TH_U8, TH_SHAPE(1, size, size, 3)}};
    char options[128];
    snprintf(options, sizeof options, "{\"height\": %lld, \"width\": %lld, \"short_side\": %lld}",
             size, size, (long long)stimuli->settings->image_short_side);
    ThStatus status = stimuli->host->read_sample(stimuli->host, "images", stimulus->path, options,
                                                 &catcher.handle, error);
    free(catcher.other_field);
    TH_TRY(status);
    for (int64_t i = 0; !*is_valid && i < size * size * 3; i++)
        *is_valid = pixels[i] != 0;
    return TH_OK;
}

/* ---- The fields ---- */

static ThStatus add_fields(const Settings *settings, ThBatch *sample, void **content,
                           bool **is_valid, ThError *error) {
    ThShape picture = TH_SHAPE(settings->image_size, settings->image_size, 3);
    *content = settings->images
                   ? th_batch_add(sample, "image", TH_U8, picture, error)
                   : th_batch_add(sample, "image_features", TH_F32, feature_shape(settings), error);
    *is_valid = th_batch_add(sample, "image_valid", TH_BOOL, TH_SCALAR_SHAPE, error);
    return *content && *is_valid ? TH_OK : TH_FAILED;
}

ThStatus stimuli_add_example(const Settings *settings, ThBatch *sample, ThError *error) {
    void *content;
    bool *is_valid;
    if (!settings->images && !settings->image_features && !settings->image_feature_shape.count)
        return TH_OK;
    TH_TRY(add_fields(settings, sample, &content, &is_valid, error));
    *is_valid = true;
    return TH_OK;
}

ThStatus stimuli_add(const Stimuli *stimuli, const Recording *recording, ThBatch *sample,
                     ThError *error) {
    void *content;
    bool *is_valid;
    if (stimuli->count == 0)
        return TH_OK;
    TH_TRY(add_fields(stimuli->settings, sample, &content, &is_valid, error));
    const Stimulus *stimulus = stimulus_of(stimuli, recording);
    if (!stimulus)
        return TH_OK;
    if (stimuli->settings->images)
        return read_image(stimuli, stimulus, content, is_valid, error);
    *is_valid = true;
    return th_within(stimulus->path, read_features(stimuli, stimulus, content, error), error);
}

/* ---- Finding them ---- */

static ThStatus match(const Stimuli *stimuli, Corpus *corpus, const char *path, ThError *error) {
    const Recording *all = corpus->recordings.items, *first_without = NULL;
    int64_t without = 0;
    for (const Recording *recording = all; recording < all + corpus->recordings.count;
         recording++) {
        const Stimulus *found = stimulus_of(stimuli, recording);
        if (!found && without++ == 0)
            first_without = recording;
        for (int side = -1; found && side <= 1; side += 2) {
            int64_t at = found - stimuli->items + side;
            if (at >= 0 && at < stimuli->count && !by_name(found, found + side))
                return th_refuse(error, "both %s and %s are named \"%s\"; keep one", found->path,
                                 found[side].path, found->name);
        }
    }
    if (first_without)
        corpus_warn(corpus,
                    "%lld of %lld recordings have no image: %s has nothing named \"%s\", for one",
                    (long long)without, (long long)corpus->recordings.count, path,
                    stem_wanted_by(first_without).text);
    return TH_OK;
}

ThStatus stimuli_find(Stimuli *stimuli, Settings *settings, Corpus *corpus, ThError *error) {
    const ThHost *host = corpus->host;
    const char *path = settings->images ? settings->images : settings->image_features;
    *stimuli = (Stimuli){host, settings};
    if (!path)
        return TH_OK;
    struct stat info;
    TH_TRY(settings->images || (stat(path, &info) == 0 && S_ISDIR(info.st_mode))
               ? host->walk_folder(host, path, take_file, stimuli, error)
               : host->list_tensors(host, path, take_named_tensor, stimuli, error));
    if (stimuli->count == 0)
        return th_refuse(error, "%s holds no %s", path, settings->images ? "images" : "tensors");
    qsort(stimuli->items, (size_t)stimuli->count, sizeof(Stimulus), by_name);
    if (settings->image_features && !settings->image_feature_shape.count) {
        ThStored first;
        TH_TRY(th_within(stimuli->items->path,
                         locate_features(stimuli, stimuli->items, &first, error), error));
        memcpy(stimuli->feature_dims, first.shape.dims, sizeof stimuli->feature_dims);
        settings->image_feature_shape = (ThInts){3, stimuli->feature_dims};
    }
    return match(stimuli, corpus, path, error);
}

void stimuli_free(Stimuli *stimuli) {
    for (int64_t i = 0; i < stimuli->count; i++) {
        free(stimuli->items[i].name);
        free(stimuli->items[i].path);
    }
    free(stimuli->items);
}
