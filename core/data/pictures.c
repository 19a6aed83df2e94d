#include "data/pictures.h"

#include "plugins/clips.h"
#include "support/files.h"
#include "support/message.h"

enum { GAP = 2, MOST_ROWS = 32, MOST_COLUMNS = 32 };
enum { LEAST_MATRIX_HEIGHT = 4, MOST_MATRIX_HEIGHT = 128, MOST_MATRIX_WIDTH = 4096 };

/* uint8 [samples, frames, height, width, 3], or the same without frames. */
static bool is_rgb(const ThArray *array) {
    const ThShape *shape = &array->shape;
    return array->dtype == TH_U8 && (shape->rank == 4 || shape->rank == 5) &&
           shape->dims[shape->rank - 1] == 3 && th_shape_count(shape) > 0;
}

static ThStatus write_sheet(Host *host, const ThArray *array, const char *path, ThError *error) {
    const int64_t *dims = array->shape.dims, rank = array->shape.rank;
    int64_t frames = rank == 5 ? dims[1] : 1, height = dims[rank - 3], width = dims[rank - 2];
    int64_t rows = th_min_int(dims[0], MOST_ROWS), columns = th_min_int(frames, MOST_COLUMNS);
    ThArray sheet = {NULL, TH_U8,
                     TH_SHAPE(1, rows * (height + GAP) - GAP, columns * (width + GAP) - GAP, 3)};
    uint8_t *pixels = sheet.data = NEW(uint8_t, th_array_bytes(&sheet));
    if (!pixels)
        return th_out_of_memory(error);
    memset(pixels, 255, (size_t)th_array_bytes(&sheet));
    for (int64_t row = 0; row < rows; row++)
        for (int64_t column = 0; column < columns; column++)
            for (int64_t y = 0; y < height; y++)
                memcpy(pixels + ((row * (height + GAP) + y) * sheet.shape.dims[2] +
                                 column * (width + GAP)) *
                                    3,
                       (uint8_t *)array->data + ((row * frames + column) * height + y) * width * 3,
                       (size_t)width * 3);
    ThStatus status = clip_write(host, path, &sheet, 1, error);
    memory_free(pixels);
    return status;
}

/* float32 [samples, a, b], with one axis short enough to stand upright: spectra, or signals. */
static bool is_matrix(const ThArray *array) {
    const int64_t *dims = array->shape.dims;
    return array->dtype == TH_F32 && array->shape.rank == 3 && dims[0] > 0 &&
           th_min_int(dims[1], dims[2]) >= LEAST_MATRIX_HEIGHT &&
           th_min_int(dims[1], dims[2]) <= MOST_MATRIX_HEIGHT;
}

/* From black for the least value through red and yellow to white. The longer axis runs across, and
 * the shorter one upwards. */
static ThStatus write_heat_maps(Host *host, const ThArray *array, const char *path,
                                ThError *error) {
    const int64_t *dims = array->shape.dims;
    const float *values = array->data;
    bool is_turned = dims[1] > dims[2];
    int64_t rows = th_min_int(dims[0], MOST_ROWS), height = th_min_int(dims[1], dims[2]);
    int64_t width = th_min_int(th_max_int(dims[1], dims[2]), MOST_MATRIX_WIDTH);
    float least = INFINITY, most = -INFINITY;
    for (int64_t i = 0; i < rows * dims[1] * dims[2]; i++) {
        least = fminf(least, values[i]);
        most = fmaxf(most, values[i]);
    }
    ThArray maps = {NULL, TH_U8, TH_SHAPE(rows, height, width, 3)};
    uint8_t *pixel = maps.data = NEW(uint8_t, th_array_bytes(&maps));
    if (!pixel)
        return th_out_of_memory(error);
    for (int64_t row = 0; row < rows; row++, values += dims[1] * dims[2])
        for (int64_t y = height - 1; y >= 0; y--)
            for (int64_t x = 0; x < width; x++) {
                float value = values[is_turned ? x * dims[2] + y : y * dims[2] + x];
                float heat = 3 * (value - least) / (most - least);
                for (int channel = 0; channel < 3; channel++)
                    *pixel++ = (uint8_t)(255 * fminf(fmaxf(heat - (float)channel, 0), 1));
            }
    ThStatus status = write_sheet(host, &maps, path, error);
    memory_free(maps.data);
    return status;
}

/* Every row must end as th_batch_add_text ends it, and hold no other control code. */
static bool is_text(const ThArray *array) {
    if (array->dtype != TH_U8 || array->shape.rank != 2 || array->shape.dims[1] == 0)
        return false;
    const uint8_t *bytes = array->data;
    for (int64_t i = 0, length = array->shape.dims[1]; i < th_shape_count(&array->shape); i++)
        if ((i % length == length - 1 && bytes[i]) || (bytes[i] && bytes[i] < '\t'))
            return false;
    return true;
}

static ThStatus write_lines(const ThArray *array, const char *path, ThError *error) {
    char *lines = NEW(char, th_array_bytes(array)), *end = lines;
    if (!lines)
        return th_out_of_memory(error);
    for (int64_t row = 0; row < array->shape.dims[0]; row++) {
        for (const char *c = (char *)array->data + row * array->shape.dims[1]; *c; c++)
            *end++ = (char)(*c == '\n' || *c == '\r' ? ' ' : *c);
        *end++ = '\n';
    }
    ThStatus status = file_write(path, lines, end - lines, error);
    memory_free(lines);
    return status;
}

ThStatus pictures_write(Host *host, const Batch *batch, const char *stem, ThError *error) {
    for (int64_t i = 0; i < batch->fields.count; i++) {
        const Field *field = &batch->fields.items[i];
        if (strchr(field->name, '/')) /* a name from a file must not choose a folder */
            continue;
        if (is_text(&field->array))
            TH_TRY(write_lines(&field->array, path_format("%s-%s.txt", stem, field->name).text,
                               error));
        else if (is_rgb(&field->array) && !clips_can_be_written(host))
            message(TH_WARNING, "no picture of \"%s\": this build has no media plugin",
                    field->name);
        else if (is_rgb(&field->array))
            TH_TRY(write_sheet(host, &field->array,
                               path_format("%s-%s.png", stem, field->name).text, error));
        else if (is_matrix(&field->array) && clips_can_be_written(host))
            TH_TRY(write_heat_maps(host, &field->array,
                                   path_format("%s-%s.png", stem, field->name).text, error));
    }
    return TH_OK;
}
