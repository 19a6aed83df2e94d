/* Relative scores and their gradient. Neighbouring threads take neighbouring keys, or offsets. */
#include "rows.cuh"

enum { SCORES, QUERIES, TABLE };

struct Band {
    Tensor out, table_grad;
    Rows scores;    /* or their gradient */
    Tensor queries; /* dense */
    Rows table;
    int64_t matrices, rows, keys, depth;
    int lanes;
};

/* Where the window of a query, counted across all matrices, starts in a row of its table. */
DEVICE int64_t window_start(const Band &band, int64_t query, int64_t e) {
    int64_t matrix = query / band.rows, row = query - matrix * band.rows;
    return row_start(band.table, matrix * band.depth + e) + band.rows - 1 - row;
}

KERNEL add_relative(IN_PLACE Band band) {
    Team team = join_team(band.matrices * band.rows, band.keys, band.lanes);
    int64_t start = row_start(band.scores, team.row);
    EACH_PACK (team) {
        Pack sum = load_pack(band.scores.tensor, start + column, count);
        for (int64_t e = 0; e < band.depth; e++) {
            float query = load_float(band.queries, team.row * band.depth + e);
            Pack key =
                load_pack(band.table.tensor, window_start(band, team.row, e) + column, count);
            EACH (i)
                sum.at[i] += query * key.at[i];
        }
        store_pack(band.out, team.row * band.keys + column, sum, count);
    }
}

KERNEL query_gradient(IN_PLACE Band band) {
    Team team = join_team(band.matrices * band.rows, band.keys, band.lanes);
    int64_t start = row_start(band.scores, team.row);
    for (int64_t e = 0; e < band.depth; e++) {
        int64_t window = window_start(band, team.row, e);
        float sum = 0;
        EACH_PACK (team) {
            Pack dy = load_pack(band.scores.tensor, start + column, count);
            Pack key = load_pack(band.table.tensor, window + column, count);
            EACH (i)
                sum += dy.at[i] * key.at[i];
        }
        sum = fold_team(sum, team.lanes, Add());
        if (team.width && team.lane == 0)
            store_float(band.out, team.row * band.depth + e, sum);
    }
}

/* A thread sums one diagonal of a matrix, for a pack of the table's rows. */
KERNEL table_gradient(IN_PLACE Band band) {
    int64_t offsets = band.rows + band.keys - 1, packs = packs_in(band.depth);
    int64_t offset = thread_number() % offsets, strip = thread_number() / offsets;
    int64_t matrix = strip / packs, first = strip % packs * PACK;
    if (matrix >= band.matrices)
        return;
    int count = pack_size(first, band.depth);
    Pack sum = {};
    for (int64_t row = 0; row < band.rows; row++) {
        int64_t key = offset + row + 1 - band.rows, query = matrix * band.rows + row;
        if (key < 0 || key >= band.keys)
            continue;
        float dy = load_float(band.scores.tensor, row_start(band.scores, query) + key);
        Pack factors = load_pack(band.queries, query * band.depth + first, count);
        EACH (i)
            sum.at[i] += dy * factors.at[i];
    }
    store_pack(band.table_grad, (matrix * band.depth + first) * offsets + offset, sum, count,
               offsets);
}

static ThStatus launch_relative(Gpu *gpu, const ThCall *call, ThError *) {
    const ThView *in = call->inputs;
    int64_t rows = in->shape.dims[in->shape.rank - 2], keys = view_width(in);
    Band band = {tensor_of(call->outputs),
                 {},
                 rows_of(&in[SCORES]),
                 tensor_of(&in[QUERIES]),
                 rows_of(&in[TABLE]),
                 view_rows(in) / rows,
                 rows,
                 keys,
                 view_width(&in[QUERIES]),
                 lanes_for(keys)};
    int64_t blocks = blocks_for(view_rows(in) * band.lanes);
    if (call->op == TH_OP_RELATIVE_SCORES) {
        LAUNCH(gpu, add_relative, blocks, band);
        return TH_OK;
    }
    band.table_grad = tensor_of(&call->outputs[1]);
    LAUNCH(gpu, query_gradient, blocks, band);
    LAUNCH(gpu, table_gradient,
           blocks_for(band.matrices * packs_in(band.depth) * (rows + keys - 1)), band);
    return TH_OK;
}

static ThStatus prepare_relative(Gpu *gpu, const ThCall *call, ThPrepared *prepared,
                                 ThError *error) {
    require_dense_unless(th_view_is_dense(&call->inputs[QUERIES]), QUERIES, prepared);
    return prepare_rows(gpu, call, prepared, error);
}

const Op relative_op = {launch_relative, prepare_relative};
