/* Attention for one tile of queries, against one tile of keys after another.
 *
 * Every panel has a column for each query, so softmax needs no sums across lanes. */
#include "functions.h"
#include "kernels.h"

enum { TILE_VECTORS = QUERY_TILE / LANES };

typedef struct Tile {
    Ints limits[TILE_VECTORS]; /* the keys that each query sees */
    const Head *head;
    int64_t first, queries;
    int64_t vectors;         /* that hold the queries; the lanes past them are never used */
    int64_t shared, reached; /* the keys that all its queries see, and that any does */
    int64_t first_key, keys; /* the present tile of keys */
    float *unused_scratch;
    Matrix q, scores;
    Matrix k, v; /* the rows of the present keys */
} Tile;

INLINE Floats *panel_at(Matrix panel, int64_t row, int64_t vector) {
    return (Floats *)panel.data + row * TILE_VECTORS + vector;
}

static Matrix take_panel(Tile *tile, int64_t rows) {
    Matrix panel = {tile->unused_scratch, QUERY_TILE, 1};
    tile->unused_scratch += rows * QUERY_TILE;
    return panel;
}

static Matrix take_zero_panel(Tile *tile, int64_t rows) {
    Matrix panel = take_panel(tile, rows);
    memset(panel.data, 0, (size_t)rows * QUERY_TILE * sizeof(float));
    return panel;
}

/* A panel with the tile's rows of `tokens`. */
static Matrix pack(Tile *tile, Matrix tokens, int64_t width) {
    Matrix panel = take_panel(tile, width);
    for (int64_t row = 0; row < width; row++)
        *panel_at(panel, row, tile->vectors - 1) = ZEROS;
    OWN(matrices).transpose(panel, matrix_from(tokens, tile->first, 0), tile->queries, width);
    return panel;
}

static Matrix take_rows(Tile *tile, int64_t rows, int64_t width) {
    Matrix matrix = {tile->unused_scratch, attention_row_floats(width), 1};
    tile->unused_scratch += rows * matrix.row_stride;
    return matrix;
}

/* The tokens of one head lie far apart, often by a multiple of the size at which they would crowd
 * each other out of the cache. */
static Matrix copy_rows(Matrix to, Matrix tokens, int64_t first, int64_t rows, int64_t width) {
    OWN(matrices).copy(to, matrix_from(tokens, first, 0), rows, width);
    return to;
}

static Matrix copy_queries(Tile *tile, Matrix tokens, int64_t width) {
    return copy_rows(take_rows(tile, QUERY_TILE, width), tokens, tile->first, tile->queries, width);
}

static void unpack(const Tile *tile, Matrix tokens, Matrix panel, int64_t width) {
    OWN(matrices).transpose(matrix_from(tokens, tile->first, 0), panel, width, tile->queries);
}

INLINE void scale_columns(Matrix panel, int64_t rows, int64_t vector, Floats factors) {
    for (int64_t row = 0; row < rows; row++)
        *panel_at(panel, row, vector) *= factors;
}

/* out [rows, queries] = a [rows, depth] b [depth, queries] */
static void set_panel(const Tile *tile, Matrix out, Matrix a, Matrix b, int64_t rows,
                      int64_t depth) {
    OWN(products).multiply(&(Product){rows, tile->vectors * LANES, depth, out, a, b});
}

/* out [width, queries] += the rows of the present keys, weighted by `weights`. */
static void add_to_queries(const Tile *tile, Matrix out, Matrix rows, int64_t width,
                           Matrix weights) {
    OWN(products).multiply(&(Product){width, tile->vectors * LANES, tile->keys, out,
                                      matrix_transposed(rows), weights, out});
}

/* The present keys' part of `out` += the rows of the tile's queries, weighted by `weights`. */
static void add_to_keys(const Tile *tile, Matrix out, Matrix rows, int64_t width, Matrix weights) {
    Matrix sums = matrix_from(out, tile->first_key, 0);
    OWN(products).multiply(&(Product){tile->keys, width, tile->queries, sums, weights, rows, sums});
}

static void find_limits(Tile *tile) {
    const Head *head = tile->head;
    tile->shared = head->keys;
    tile->reached = head->visible ? 0 : head->keys;
    for (int64_t i = 0; head->visible && i < tile->queries; i++) {
        int64_t position = head->visible[(tile->first + i) * head->visible_stride];
        int64_t limit = th_max_int(0, th_min_int(position - head->first_key, head->keys));
        tile->limits[i / LANES][i % LANES] = (int32_t)limit;
        tile->shared = th_min_int(tile->shared, limit);
        tile->reached = th_max_int(tile->reached, limit);
    }
}

static void open_tile(Tile *tile, const Head *head, int64_t first, float *scratch) {
    *tile = (Tile){.head = head, first, th_min_int(QUERY_TILE, head->queries - first)};
    tile->vectors = th_ceil_div(tile->queries, LANES);
    tile->unused_scratch = scratch;
    tile->scores = take_panel(tile, KEY_TILE);
    tile->k = take_rows(tile, KEY_TILE, head->key_width);
    tile->v = take_rows(tile, KEY_TILE, head->value_width);
    tile->q = pack(tile, head->q, head->key_width);
    for (int64_t v = 0; v < tile->vectors; v++)
        scale_columns(tile->q, head->key_width, v, splat(head->scale));
    find_limits(tile);
}

/* ---- Scores ---- */

/* Puts the bias in the place of the scores. False if it hides them all. */
static bool load_bias(const Tile *tile) {
    Matrix bias = matrix_from(tile->head->bias, tile->first, tile->first_key);
    Ints seen = {0};
    for (int64_t v = 0; v < tile->vectors; v++) {
        int64_t count = tile->queries - v * LANES;
        for (int64_t key = 0; key < tile->keys; key++) {
            const float *from = matrix_from(bias, v * LANES, key).data;
            Floats values = load_strided(from, bias.row_stride, count);
            *panel_at(tile->scores, key, v) = values;
            seen |= (values != -INFINITY) & first_lanes(count);
        }
    }
    return any_lane(seen);
}

static void hide_invisible(const Tile *tile) {
    for (int64_t key = th_max_int(0, tile->shared - tile->first_key); key < tile->keys; key++)
        for (int64_t v = 0; v < tile->vectors; v++) {
            Floats *scores = panel_at(tile->scores, key, v);
            Ints visible = tile->limits[v] > (int32_t)(tile->first_key + key);
            *scores = choose(visible, *scores, splat(-INFINITY));
        }
}

/* Moves on to the next tile of keys that is not hidden, and scores it. False if none is left. */
static bool score_next_keys(Tile *tile) {
    const Head *head = tile->head;
    do {
        tile->first_key += tile->keys;
        tile->keys = th_min_int(KEY_TILE, tile->reached - tile->first_key);
        if (tile->keys == 0)
            return false;
    } while (head->bias.data && !load_bias(tile));
    copy_rows(tile->k, head->k, tile->first_key, tile->keys, head->key_width);
    copy_rows(tile->v, head->v, tile->first_key, tile->keys, head->value_width);
    Product product = {tile->keys, tile->vectors * LANES, head->key_width, tile->scores, tile->k,
                       tile->q};
    if (head->bias.data)
        product.addend = tile->scores;
    OWN(products).multiply(&product);
    hide_invisible(tile);
    return true;
}

/* Replaces one vector's scores by e^(score - level), and gives their sums. */
INLINE Floats weigh_scores(const Tile *tile, int64_t vector, Floats level) {
    Matrix panel = tile->scores;
    Floats sums = ZEROS;
    for (int64_t key = 0, keys = tile->keys; key < keys; key++) {
        Floats *scores = panel_at(panel, key, vector);
        sums += *scores = exp_or_zero(*scores - level);
    }
    return sums;
}

/* The level of a query that has seen no key must not be subtracted from its scores. */
INLINE Floats finite_level(Floats level) {
    return choose(level == -INFINITY, ZEROS, level);
}

/* ---- Forward ---- */

/* A softmax so far: the weights are relative to the largest score. */
typedef struct Running {
    Floats largest, total;
} Running;

static void advance_softmax(const Tile *tile, int64_t vector, Running *running, Matrix mixed) {
    Floats largest = running->largest;
    for (int64_t key = 0; key < tile->keys; key++)
        largest = at_least(largest, *panel_at(tile->scores, key, vector));
    Floats level = finite_level(largest), fading = exp_or_zero(running->largest - level);
    *running = (Running){largest, running->total * fading + weigh_scores(tile, vector, level)};
    if (tile->first_key > 0)
        scale_columns(mixed, tile->head->value_width, vector, fading);
}

static void forward(const Head *head, int64_t first, float *scratch) {
    Tile tile;
    open_tile(&tile, head, first, scratch);
    Matrix mixed = take_zero_panel(&tile, head->value_width);
    Running running[TILE_VECTORS];
    for (int v = 0; v < TILE_VECTORS; v++)
        running[v] = (Running){splat(-INFINITY), ZEROS};
    while (score_next_keys(&tile)) {
        for (int64_t v = 0; v < tile.vectors; v++)
            advance_softmax(&tile, v, &running[v], mixed);
        add_to_queries(&tile, mixed, tile.v, head->value_width, tile.scores);
    }
    for (int64_t v = 0; v < tile.vectors; v++) {
        Floats total = running[v].total;
        scale_columns(mixed, head->value_width, v, choose(total == 0, ZEROS, 1 / total));
        store(head->log_sums + first + v * LANES, running[v].largest + vector_log(total),
              tile.queries - v * LANES);
    }
    unpack(&tile, head->out, mixed, head->value_width);
}

/* ---- Backward ---- */

/* out . dy for each query: the weighted mean of the gradients of its weights. */
static void find_mean_grads(const Tile *tile, float *means) {
    const Head *head = tile->head;
    for (int64_t query = 0; query < tile->queries; query++) {
        const float *out = matrix_from(head->out, tile->first + query, 0).data;
        const float *dy = matrix_from(head->dy, tile->first + query, 0).data;
        Floats sum = ZEROS;
        for (int64_t i = 0; i < head->value_width; i += LANES)
            sum += load(out + i, head->value_width - i) * load(dy + i, head->value_width - i);
        means[query] = sum_lanes(sum);
    }
}

/* Turns the scores into weights, and the weights' gradients into those of q . k. */
static void differentiate_softmax(const Tile *tile, Matrix grads, const float *means) {
    float scale = tile->head->scale;
    Matrix weights = tile->scores;
    for (int64_t v = 0; v < tile->vectors; v++) {
        int64_t count = tile->queries - v * LANES;
        Floats log_sums = load(tile->head->log_sums + tile->first + v * LANES, count);
        Floats mean = load(means + v * LANES, count);
        weigh_scores(tile, v, finite_level(log_sums));
        for (int64_t key = 0, keys = tile->keys; key < keys; key++) {
            Floats *grad = panel_at(grads, key, v);
            *grad = (*grad - mean) * *panel_at(weights, key, v) * scale;
        }
    }
}

static void backward(const Head *head, int64_t first, float *scratch) {
    Tile tile;
    open_tile(&tile, head, first, scratch);
    Matrix dy = pack(&tile, head->dy, head->value_width), grads = take_panel(&tile, KEY_TILE);
    Matrix dq = take_zero_panel(&tile, head->key_width);
    Matrix q_rows = copy_queries(&tile, head->q, head->key_width);
    Matrix dy_rows = copy_queries(&tile, head->dy, head->value_width);
    float means[QUERY_TILE];
    find_mean_grads(&tile, means);
    while (score_next_keys(&tile)) {
        set_panel(&tile, grads, tile.v, dy, tile.keys, head->value_width);
        differentiate_softmax(&tile, grads, means);
        add_to_keys(&tile, head->dv, dy_rows, head->value_width, tile.scores);
        add_to_keys(&tile, head->dk, q_rows, head->key_width, grads);
        add_to_queries(&tile, dq, tile.k, head->key_width, grads);
    }
    unpack(&tile, head->dq, dq, head->key_width);
}

const AttentionKernels OWN(attention) = {forward, backward};
