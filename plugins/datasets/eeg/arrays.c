/* Recordings in tensor files: one array, or the dictionary of `dataset`, `images` and `labels`. */
#include "recording.h"
#include "words.h"

typedef struct Arrays {
    const Opening *opening;
    int64_t first; /* where this file's recordings begin among those found */
    ThStored lone; /* without its name */
    int64_t lone_count;
    bool lone_is_named;
    int64_t *image_numbers; /* for each recording */
    char **images;
    int64_t image_count, image_capacity;
} Arrays;

/* [time], [channels, time] or [trials, channels, time]; the trials become segments. */
static ThStatus add_array(const Opening *opening, const ThStored *array, ThError *error) {
    const ThShape *shape = &array->shape;
    if (shape->rank < 1 || shape->rank > 3 || array->dtype == TH_BOOL || !th_shape_count(shape))
        return th_refuse(error, "it holds %s %s, not numbers as [channels, time]",
                         th_dtype_name(array->dtype), th_shape_text(shape).text);
    if (array->offset < 0)
        return th_refuse(error, "it is compressed; save it with numpy.save or torch.save");
    bool time_first = opening->assumed->time_first;
    int64_t time = shape->rank == 1 ? 0 : shape->rank - 1 - time_first;
    int64_t across = shape->rank == 1 ? -1 : shape->rank - 2 + time_first;
    int64_t channels = across < 0 ? 1 : shape->dims[across];
    if (channels > 512 && channels > shape->dims[time])
        return th_refuse(error,
                         "its shape %s gives %lld channels of %lld samples; set time_first to %s",
                         th_shape_text(shape).text, (long long)channels,
                         (long long)shape->dims[time], time_first ? "false" : "true");
    Recording *recording;
    TH_TRY(recording_add(opening, channels, &recording, error));
    recording->encoding = encoding_of(array->dtype, array->is_big_endian);
    recording->record_bytes = array->strides[time];
    for (int64_t i = 1; i < channels; i++)
        recording->channels[i].position = i * array->strides[across];
    for (int64_t trial = 0; trial < (shape->rank == 3 ? shape->dims[0] : 1); trial++) {
        Segment segment = {array->offset + trial * array->strides[0], shape->dims[time], 0};
        TH_TRY(recording_add_segment(recording, segment, error));
    }
    return TH_OK;
}

/* For "dataset/12/eeg" and "dataset/", gives 12 and "/eeg". NO_NUMBER for any other form. */
static int64_t number_after(const char *name, const char *start, const char **rest) {
    if (!starts_with(name, start) || !is_digit(name[strlen(start)]))
        return NO_NUMBER;
    char *end;
    int64_t number = strtoll(name + strlen(start), &end, 10);
    *rest = end;
    return number;
}

static int64_t record_count(const Arrays *arrays) {
    return arrays->opening->found->count - arrays->first;
}

static ThStatus take_tensor(Arrays *arrays, const ThStored *item, ThError *error) {
    const char *key = "";
    int64_t number = number_after(item->name, "dataset/", &key);
    if (number == NO_NUMBER) {
        bool is_named = is_listed(item->name, strlen(item->name), "eeg data x");
        if (is_named && !arrays->lone_is_named)
            arrays->lone_count = 0;
        if (is_named || (!arrays->lone_is_named && item->shape.rank > 0)) {
            arrays->lone = *item;
            arrays->lone_count++;
            arrays->lone_is_named = is_named;
        }
        return TH_OK;
    }
    if (strcmp(key, "/eeg") != 0)
        return TH_OK;
    if (number != record_count(arrays))
        return th_refuse(error, "dataset/%lld has no tensor \"eeg\"",
                         (long long)record_count(arrays));
    TH_TRY(th_within(item->name, add_array(arrays->opening, item, error), error));
    Recording *recording = &arrays->opening->found->items[arrays->first + number];
    free(recording->name);
    recording->name = th_text_format("%s, record %lld", arrays->opening->path, (long long)number);
    return recording->name ? TH_OK : th_out_of_memory(error);
}

static ThStatus take_image_name(Arrays *arrays, const char *name, ThError *error) {
    if (!th_grow((void *)&arrays->images, arrays->image_count, &arrays->image_capacity,
                 sizeof(char *)) ||
        !(arrays->images[arrays->image_count++] = strdup(name)))
        return th_out_of_memory(error);
    return TH_OK;
}

static ThStatus take_value(Arrays *arrays, const ThStored *item, ThError *error) {
    const char *key = "";
    if (item->text && number_after(item->name, "images/", &key) == arrays->image_count && !*key)
        return take_image_name(arrays, item->text, error);
    int64_t number = number_after(item->name, "dataset/", &key);
    if (number == NO_NUMBER || number >= record_count(arrays))
        return TH_OK;
    Recording *recording = &arrays->opening->found->items[arrays->first + number];
    if (item->text && !strcmp(key, "/image") && !recording->image)
        return (recording->image = strdup(item->text)) ? TH_OK : th_out_of_memory(error);
    if (item->text || item->number < 0 || item->number > INT32_MAX)
        return TH_OK;
    if (!strcmp(key, "/label"))
        recording->label = (int64_t)item->number;
    if (!strcmp(key, "/subject"))
        recording->subject = (int64_t)item->number;
    if (strcmp(key, "/image") != 0)
        return TH_OK;
    /* Kept from 1, so that 0 is none. All the tensors have come by now. */
    if (!arrays->image_numbers &&
        !(arrays->image_numbers = calloc((size_t)record_count(arrays), sizeof(int64_t))))
        return th_out_of_memory(error);
    arrays->image_numbers[number] = (int64_t)item->number + 1;
    return TH_OK;
}

static ThStatus take_item(void *context, const ThStored *item, ThError *error) {
    return item->dtype ? take_tensor(context, item, error) : take_value(context, item, error);
}

static ThStatus name_images(const Arrays *arrays, ThError *error) {
    for (int64_t i = 0; arrays->image_numbers && i < record_count(arrays); i++) {
        Recording *recording = &arrays->opening->found->items[arrays->first + i];
        int64_t number = arrays->image_numbers[i] - 1;
        if (number < 0 || recording->image)
            continue;
        if (arrays->image_count && number >= arrays->image_count)
            return th_refuse(error, "dataset/%lld has image %lld, but `images` lists only %lld",
                             (long long)i, (long long)number, (long long)arrays->image_count);
        recording->image = arrays->image_count ? strdup(arrays->images[number])
                                               : th_text_format("%lld", (long long)number);
        if (!recording->image)
            return th_out_of_memory(error);
    }
    return TH_OK;
}

static ThStatus add_recordings(Arrays *arrays, ThError *error) {
    const Opening *opening = arrays->opening;
    TH_TRY(opening->host->list_tensors(opening->host, opening->path, take_item, arrays, error));
    if (record_count(arrays) > 0)
        return name_images(arrays, error);
    if (arrays->lone_count != 1)
        return th_refuse(error, "it holds neither one array, nor one named \"eeg\", nor a list "
                                "\"dataset\" of records that each have a tensor \"eeg\"");
    return add_array(opening, &arrays->lone, error);
}

ThStatus arrays_open(const Opening *opening, ThError *error) {
    Arrays arrays = {.opening = opening, .first = opening->found->count};
    ThStatus status = add_recordings(&arrays, error);
    for (int64_t i = 0; i < arrays.image_count; i++)
        free(arrays.images[i]);
    free((void *)arrays.images);
    free(arrays.image_numbers);
    return status;
}
