/* The tensor files that annotations name: a clip's latents, and a prompt's features. */
#include "latents.h"

static ThShape without_batch_axis(ThShape shape, int64_t rank) {
    if (shape.rank == rank + 1 && shape.dims[0] == 1)
        memmove(shape.dims, shape.dims + 1, (size_t)--shape.rank * sizeof *shape.dims);
    return shape;
}

static ThStatus check_finite(const char *path, const ThArray *floats, ThError *error) {
    const float *values = floats->data;
    for (int64_t i = 0, count = th_shape_count(&floats->shape); i < count; i++)
        if (!isfinite(values[i]))
            return th_refuse(error, "%s holds values that are not finite; encode it again", path);
    return TH_OK;
}

/* ---- Latents ---- */

bool clip_shape_of(ThShape stored, ClipShape *shape) {
    stored = without_batch_axis(stored, CLIP_AXES);
    for (int64_t axis = 0; axis < CLIP_AXES; axis++)
        if (stored.rank != CLIP_AXES || stored.dims[axis] < 1 || stored.dims[axis] > LARGEST_SIZE)
            return false;
    memcpy(shape->dims, stored.dims, sizeof shape->dims);
    return true;
}

ThShape clip_as_shape(ClipShape shape) {
    return TH_SHAPE(shape.dims[CHANNELS], shape.dims[FRAMES], shape.dims[HEIGHT],
                    shape.dims[WIDTH]);
}

static ThStatus note_latent(void *context, const ThStored *item, ThError *error) {
    LatentFile *file = context;
    if (!item->dtype)
        return TH_OK;
    /* It might as well be an image with a batch axis as a clip of one channel. */
    bool is_ambiguous = item->shape.rank == CLIP_AXES && item->shape.dims[0] == 1;
    if (file->dtype || is_ambiguous || !th_dtype_is_float(item->dtype) ||
        !clip_shape_of(item->shape, &file->shape))
        return th_refuse(error,
                         "%s must hold one tensor of floats [1, channels, frames, height, width], "
                         "but has %s%s %s",
                         file->path, file->dtype ? "a second, " : "", th_dtype_name(item->dtype),
                         th_shape_text(&item->shape).text);
    file->dtype = item->dtype;
    file->name = th_name("%s", item->name);
    return TH_OK;
}

ThStatus latent_open(LatentFile *file, const ThHost *host, const char *path, ThError *error) {
    *file = (LatentFile){host, path};
    TH_TRY(host->list_tensors(host, path, note_latent, file, error));
    return file->dtype ? TH_OK : th_refuse(error, "%s holds no tensor", path);
}

static ThStatus add_first_frames(const LatentFile *file, const float *whole, int64_t frames,
                                 ThBatch *sample, ThError *error) {
    ThArray cut = {NULL, TH_F32, clip_as_shape(file->shape)};
    int64_t stored = th_shape_span(&cut.shape, FRAMES, CLIP_AXES);
    cut.shape.dims[FRAMES] = th_min_int(frames, cut.shape.dims[FRAMES]);
    int64_t kept = th_shape_span(&cut.shape, FRAMES, CLIP_AXES);
    if (!(cut.data = th_batch_add(sample, "latents", TH_F32, cut.shape, error)))
        return TH_FAILED;
    for (int64_t channel = 0; channel < cut.shape.dims[CHANNELS]; channel++)
        memcpy((float *)cut.data + channel * kept, whole + channel * stored,
               (size_t)kept * sizeof *whole);
    return check_finite(file->path, &cut, error);
}

ThStatus latent_read(const LatentFile *file, int64_t frames, ThBatch *sample, ThError *error) {
    ThArray whole = {NULL, TH_F32, clip_as_shape(file->shape)};
    if (!(whole.data = malloc((size_t)th_array_bytes(&whole))))
        return th_out_of_memory(error);
    ThStatus status =
        file->host->read_tensor(file->host, file->path, file->name.text, &whole, error);
    if (status == TH_OK)
        status = add_first_frames(file, whole.data, frames, sample, error);
    free(whole.data);
    return status;
}

/* ---- Text features ---- */

enum { TOKENS, MASK, POOLED, PARTS };

static const struct {
    const char *stored, *field;
    ThDtype dtype;
    int64_t rank;
} parts[PARTS] = {
    {"prompt_embed", "prompt_embeds", TH_F32, 2},
    {"prompt_attention_mask", "prompt_attention_mask", TH_I64, 1},
    {"pooled_prompt_embed", "pooled_prompt_embeds", TH_F32, 1},
};

static ThShape part_shape(TextShape shape, int64_t part) {
    return part == TOKENS ? TH_SHAPE(shape.tokens, shape.width)
                          : TH_SHAPE(part == MASK ? shape.tokens : shape.pooled_width);
}

static ThStatus note_part(void *context, const ThStored *item, ThError *error) {
    ThArray *found = context;
    (void)error;
    for (int64_t part = 0; part < PARTS; part++)
        if (item->dtype && !strcmp(item->name, parts[part].stored))
            found[part] = (ThArray){NULL, item->dtype, item->shape};
    return TH_OK;
}

ThStatus text_open(TextFile *file, const ThHost *host, const char *path, ThError *error) {
    ThArray found[PARTS] = {{0}};
    ThShape shapes[PARTS];
    TH_TRY(host->list_tensors(host, path, note_part, found, error));
    for (int64_t part = 0; part < PARTS; part++) {
        if (!found[part].dtype)
            return th_refuse(error, "%s lacks the tensor \"%s\", so it holds no text features",
                             path, parts[part].stored);
        shapes[part] = without_batch_axis(found[part].shape, parts[part].rank);
    }
    *file = (TextFile){
        host, path, {shapes[TOKENS].dims[0], shapes[TOKENS].dims[1], shapes[POOLED].dims[0]}};
    for (int64_t part = 0; part < PARTS; part++) {
        ThShape wanted = part_shape(file->shape, part);
        if (!th_shape_equal(&shapes[part], &wanted) || th_shape_count(&wanted) == 0)
            return th_refuse(error,
                             "%s: its features, mask and pooled features must be [1, tokens, "
                             "width], [1, tokens] and [1, width], but are %s, %s and %s",
                             path, th_shape_text(&found[TOKENS].shape).text,
                             th_shape_text(&found[MASK].shape).text,
                             th_shape_text(&found[POOLED].shape).text);
    }
    return TH_OK;
}

static ThStatus add_part(TextShape shape, const char *prefix, int64_t part, ThBatch *sample,
                         ThArray *array, ThError *error) {
    *array = (ThArray){NULL, parts[part].dtype, part_shape(shape, part)};
    array->data = th_batch_add(sample, th_name("%s%s", prefix, parts[part].field).text,
                               array->dtype, array->shape, error);
    return array->data ? TH_OK : TH_FAILED;
}

static ThStatus check_mask(const char *path, const ThArray *mask, ThError *error) {
    for (int64_t i = 0; i < mask->shape.dims[0]; i++)
        if (((const int64_t *)mask->data)[i] != 0)
            return TH_OK;
    return th_refuse(error, "%s: its mask hides every token; 1 must mark the real ones", path);
}

ThStatus text_read(const TextFile *file, const char *prefix, ThBatch *sample, ThError *error) {
    for (int64_t part = 0; part < PARTS; part++) {
        ThArray array;
        TH_TRY(add_part(file->shape, prefix, part, sample, &array, error));
        TH_TRY(file->host->read_tensor(file->host, file->path, parts[part].stored, &array, error));
        TH_TRY((part == MASK ? check_mask : check_finite)(file->path, &array, error));
    }
    return TH_OK;
}

ThStatus text_add_blank(TextShape shape, const char *prefix, ThBatch *sample, ThError *error) {
    ThArray unused;
    for (int64_t part = 0; part < PARTS; part++)
        TH_TRY(add_part(shape, prefix, part, sample, &unused, error));
    return TH_OK;
}
