/* IDX, the format of MNIST: a file of images and one of labels beside it, gzipped or not. */
#include <unistd.h>
#include <zlib.h>

#include <trainhost/text.h>

#include "listing.h"

#define MOST_IDX_BYTES ((int64_t)8 << 30)

enum { IDX_UNSIGNED_BYTE = 8, MOST_IDX_RANK = 4, MOST_IDX_SIDE = 8192, MOST_DEFLATION = 1032 };

static ThStatus read_exactly(gzFile file, void *to, int64_t bytes, ThError *error) {
    if (gzfread(to, 1, (size_t)bytes, file) == (size_t)bytes)
        return TH_OK;
    return th_refuse(error, "it is truncated or damaged: it holds less than its header says");
}

static ThStatus read_shape(gzFile file, ThShape *shape, ThError *error) {
    uint8_t word[4];
    TH_TRY(read_exactly(file, word, sizeof word, error));
    if (word[0] || word[1] || word[3] < 1 || word[3] > MOST_IDX_RANK)
        return th_refuse(error, "it is not an IDX file of images or labels");
    if (word[2] != IDX_UNSIGNED_BYTE)
        return th_refuse(error, "its values are not unsigned bytes, the only type that is read");
    shape->rank = word[3];
    double bytes = 1;
    for (int64_t axis = 0; axis < shape->rank; axis++) {
        TH_TRY(read_exactly(file, word, sizeof word, error));
        shape->dims[axis] = (int64_t)word[0] << 24 | word[1] << 16 | word[2] << 8 | word[3];
        bytes *= (double)shape->dims[axis];
    }
    if (bytes == 0 || bytes > (double)MOST_IDX_BYTES)
        return th_refuse(error, "its shape of %s is empty, or above the limit of 8 GiB",
                         th_shape_text(shape).text);
    return TH_OK;
}

static ThStatus read_contents(Listing *listing, gzFile file, int64_t file_bytes, ThArray *array,
                              ThError *error) {
    TH_TRY(read_shape(file, &array->shape, error));
    if (th_array_bytes(array) / (gzdirect(file) ? 1 : MOST_DEFLATION) > file_bytes)
        return th_refuse(error, "it is truncated: its shape of %s needs more than it holds",
                         th_shape_text(&array->shape).text);
    if (!(array->data = listing_keep(listing, malloc((size_t)th_array_bytes(array) + 1))))
        return th_out_of_memory(error);
    TH_TRY(read_exactly(file, array->data, th_array_bytes(array), error));
    char more;
    int code, count = gzread(file, &more, 1); /* which also checks the checksum */
    gzerror(file, &code);
    if (count != 0 || code != Z_OK)
        return th_refuse(error, "it is damaged, or holds more than its header says");
    return TH_OK;
}

static ThStatus read_array(Listing *listing, const char *path, ThArray *array, ThError *error) {
    int64_t size;
    *array = (ThArray){.dtype = TH_U8};
    TH_TRY(th_within(path, th_location_measure(&(ThLocation){path}, &size, error), error));
    gzFile file = gzopen(path, "rbe");
    if (!file)
        return th_refuse(error, "cannot read %s: %s", path, strerror(errno));
    ThStatus status = read_contents(listing, file, size, array, error);
    gzclose(file);
    return th_within(path, status, error);
}

static int length_without_gz(const char *path) {
    size_t length = strlen(path);
    return (int)(length > 3 && !strcmp(path + length - 3, ".gz") ? length - 3 : length);
}

/* train-images-idx3-ubyte has its labels in train-labels-idx1-ubyte. Without them, `labels` stays
 * as it is. */
static ThStatus read_labels(Listing *listing, const char *images, ThArray *labels, ThError *error) {
    int length = length_without_gz(images);
    char *path = listing_keep(listing, th_text_format("%.*s.gz", length, images));
    if (!path)
        return th_out_of_memory(error);
    char *word = strstr(th_file_name(path), "images"), *rank = word ? strstr(word, "idx") : NULL;
    if (rank) {
        memcpy(word, (char[]){'l', 'a', 'b', 'e', 'l', 's'}, strlen("images"));
        rank[strlen("idx")] = '1';
        if (access(path, F_OK) != 0)
            path[length] = '\0';
    }
    if (rank && access(path, F_OK) == 0)
        return read_array(listing, path, labels, error);
    th_message(listing->host, TH_WARNING, "%s has no file of labels beside it", images);
    return TH_OK;
}

static ThStatus read_stack(Listing *listing, const char *path, Stack *stack, int64_t *count,
                           ThError *error) {
    ThArray images;
    TH_TRY(read_array(listing, path, &images, error));
    const int64_t *dims = images.shape.dims;
    *count = dims[0];
    *stack = (Stack){{dims[1], dims[2]}, images.shape.rank == 4 ? dims[3] : 1, images.data};
    if (images.shape.rank < 3 || (stack->channels != 1 && stack->channels != 3) ||
        th_max_int(dims[1], dims[2]) > MOST_IDX_SIDE)
        return th_refuse(error, "%s: its shape is %s, not that of grey or RGB images", path,
                         th_shape_text(&images.shape).text);
    return TH_OK;
}

/* A download folder often has each file both packed and unpacked. */
static ThStatus check_second(const Listing *listing, const char *path, ThError *error) {
    const char *first = listing->idx_path;
    if ((int)strlen(first) == length_without_gz(path) && !strncmp(first, path, strlen(first)))
        return TH_OK;
    return th_refuse(error,
                     "both %s and %s hold images; choose one with include, such as \"train-*\"",
                     first, th_file_name(path));
}

ThStatus idx_list(Listing *listing, const char *path, ThError *error) {
    if (listing->idx_path)
        return check_second(listing, path, error);
    Stack *stack = listing_keep(listing, malloc(sizeof *stack));
    if (!stack || !(path = listing->idx_path = listing_keep(listing, strdup(path))))
        return th_out_of_memory(error);
    int64_t count;
    ThArray labels = {0};
    TH_TRY(read_stack(listing, path, stack, &count, error));
    if (listing->options->labels == LABELS_AUTO)
        TH_TRY(read_labels(listing, path, &labels, error));
    if (labels.data && !th_shape_equal(&labels.shape, &TH_SHAPE(count)))
        return th_refuse(error, "%s has %lld images, but its labels have the shape %s", path,
                         (long long)count, th_shape_text(&labels.shape).text);
    for (int64_t i = 0; i < count; i++) {
        Label label = {labels.data ? ((const uint8_t *)labels.data)[i] : NO_LABEL};
        Entry entry = {{path, .offset = i},
                       th_file_name(path),
                       .label = label,
                       .stack = stack,
                       .is_stacked = true};
        TH_TRY(listing_add(listing, entry, error));
    }
    return TH_OK;
}

Picture *stack_picture(const Stack *stack, int64_t number) {
    Picture *picture = picture_create(stack->size);
    int64_t area = stack->size.height * stack->size.width, step = stack->channels == 3;
    const uint8_t *from = stack->pixels + number * area * stack->channels;
    for (int64_t i = 0; picture && i < area; i++, from += stack->channels)
        for (int64_t channel = 0; channel < 3; channel++)
            picture->pixels[i * 3 + channel] = from[channel * step];
    return picture;
}
