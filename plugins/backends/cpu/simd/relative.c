/* The inner loops of relative scores. Each query reads a window of the table's rows that lies one
 * place before the last query's. */
#include "kernels.h"
#include "vector.h"

enum { AT_ONCE = 4 }; /* rows of the table */

static int64_t window_start(const Band *band, int64_t row) {
    return band->rows - 1 - row;
}

INLINE void add_rows(const Band *band, int64_t row, int64_t first, int64_t count,
                     const float *from) {
    const float *table = matrix_from(band->table, first, window_start(band, row)).data;
    float *to = band->out + row * band->keys;
    int64_t keys = band->keys, stride = band->table.row_stride;
    Floats query[AT_ONCE];
    UNROLLED
    for (int64_t e = 0; e < count; e++)
        query[e] = splat(*matrix_from(band->queries, row, first + e).data);
    for (int64_t j = 0; j < keys; j += LANES) {
        Floats sum = load(from + j, keys - j);
        UNROLLED
        for (int64_t e = 0; e < count; e++)
            sum += query[e] * load(table + e * stride + j, keys - j);
        store(to + j, sum, keys - j);
    }
}

static void forward(const Band *band) {
    for (int64_t row = 0; row < band->rows; row++) {
        const float *from = matrix_from(band->scores, row, 0).data;
        for (int64_t first = 0; first < band->depth; from = band->out + row * band->keys) {
            bool is_full = band->depth - first >= AT_ONCE;
            if (is_full)
                add_rows(band, row, first, AT_ONCE, from);
            else
                add_rows(band, row, first, 1, from);
            first += is_full ? AT_ONCE : 1;
        }
    }
}

static void backward(const Band *band) {
    int64_t keys = band->keys, offsets = band->rows + keys - 1;
    memset(band->table_grad, 0, (size_t)(band->depth * offsets) * sizeof(float));
    for (int64_t row = 0; row < band->rows; row++) {
        const float *dy = matrix_from(band->scores, row, 0).data;
        for (int64_t e = 0; e < band->depth; e++) {
            const float *table = matrix_from(band->table, e, window_start(band, row)).data;
            float *table_grad = band->table_grad + e * offsets + window_start(band, row);
            Floats query = splat(*matrix_from(band->queries, row, e).data), sum = ZEROS;
            for (int64_t j = 0; j < keys; j += LANES) {
                Floats gradient = load(dy + j, keys - j);
                sum += gradient * load(table + j, keys - j);
                accumulate(table_grad + j, gradient * query, keys - j);
            }
            band->out[row * band->depth + e] = sum_lanes(sum);
        }
    }
}

const RelativeKernels OWN(relative) = {forward, backward};
