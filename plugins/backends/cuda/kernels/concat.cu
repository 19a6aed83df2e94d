/* Concatenation. A large part is a copy of its own; small ones, such as the norms of all the
 * gradients, share a launch. */
#include "common.cuh"

constexpr int MOST_PARTS = 120, SMALL_PART = 4 * BLOCK;

/* Dense, as [rows, width]. It starts at `column` of the output's rows. */
struct Part {
    Tensor tensor;
    int64_t column, width;
};

struct Parts {
    Tensor out;
    int64_t rows, width;
    Part at[MOST_PARTS];
};

KERNEL join_small_parts(IN_PLACE Parts parts) {
    const Part &part = parts.at[blockIdx.x];
    for (int64_t i = threadIdx.x; i < parts.rows * part.width; i += BLOCK)
        copy_element(parts.out, i / part.width * parts.width + part.column + i % part.width,
                     part.tensor, i);
}

static ThStatus launch_concat(Gpu *gpu, const ThCall *call, ThError *) {
    const ThView *out = call->outputs;
    int64_t rows = th_shape_span(&out->shape, 0, call->attributes.axis), column = 0;
    Parts parts = {tensor_of(out), rows, view_count(out) / rows};
    int waiting = 0;
    for (const ThView *part = call->inputs; part < call->inputs + call->input_count; part++) {
        int64_t width = view_count(part) / rows;
        if (view_count(part) <= SMALL_PART && th_view_is_dense(part)) {
            parts.at[waiting++] = {tensor_of(part), column, width};
        } else {
            ThView place = *out;
            place.data = view_at(out, column);
            place.shape = part->shape;
            copy_view(gpu, &place, part);
        }
        if (waiting == MOST_PARTS) {
            LAUNCH(gpu, join_small_parts, waiting, parts);
            waiting = 0;
        }
        column += width;
    }
    LAUNCH(gpu, join_small_parts, waiting, parts);
    return TH_OK;
}

const Op concat_op = {launch_concat};
