/* Convolution and its gradients. Tiles of pixels are gathered into patches, which stay in the
 * cache, and multiplied by the filters. Depthwise ones need no patches: their channels fill the
 * vectors. */
#include "blocks.h"
#include "sweep.h"
#include "views.h"

enum {
    TILE_PIXELS = 192,
    TILE_DEPTH = 512, /* of a patch, unless a single tap has more channels */
    TILE_WIDTH = 256,
    FEW_COLUMNS = 32,      /* too few to repay packing */
    DEPTHWISE_WIDTH = 128, /* the channels of one task */
    ENOUGH_TASKS = 32,     /* a weight's gradient is summed in parts until there are as many */
};

/* How a sweep is cut. A depthwise one is cut along its lines, and its columns are its groups. */
typedef struct Tiling {
    bool is_depthwise;
    int64_t groups, columns;
    int64_t tile_taps, tile_columns;
    int64_t line_tiles, pixel_tiles, tap_tiles, column_tiles;
    int64_t parts; /* of a weight's gradient */
} Tiling;

typedef struct Job {
    const Cpu *cpu;
    Sweep sweep;
    Tiling tiling;
    bool is_backward;
    const float *source, *bias;
    float *target; /* for a weight's gradient this is dy, and only read */
    float *weight;
    float *filters; /* [parts, groups, taps, depth, columns], with the tiling's groups */
    float *scratch;
} Job;

static Tiling cut(const Sweep *sweep) {
    Tiling t = {sweep->depth == 1 && sweep->width == 1};
    t.groups = t.is_depthwise ? 1 : sweep->groups;
    t.columns = t.is_depthwise ? sweep->groups : sweep->width;
    t.tile_columns = th_min_int(t.columns, t.is_depthwise ? DEPTHWISE_WIDTH : TILE_WIDTH);
    t.column_tiles = th_ceil_div(t.columns, t.tile_columns);
    t.tile_taps = th_max_int(
        t.is_depthwise ? sweep->taps : th_min_int(TILE_DEPTH / sweep->depth, sweep->taps), 1);
    t.tap_tiles = th_max_int(th_ceil_div(sweep->taps, t.tile_taps), 1);
    int64_t line = t.is_depthwise ? sweep->axes[LAST_AXIS].targets.count : sweep->pixels;
    t.line_tiles = th_ceil_div(line, TILE_PIXELS);
    t.pixel_tiles = sweep->pixels / line * t.line_tiles;
    t.parts = th_min_int(th_ceil_div(ENOUGH_TASKS, t.groups * t.tap_tiles * t.column_tiles),
                         t.pixel_tiles);
    return t;
}

static Range tile_of(int64_t number, int64_t tile_size, int64_t size) {
    return (Range){number * tile_size, th_min_int(tile_size, size - number * tile_size)};
}

static Range pixels_of(const Job *job, int64_t tile) {
    int64_t tiles = job->tiling.line_tiles;
    int64_t line = job->sweep.pixels / (job->tiling.pixel_tiles / tiles);
    Range pixels = tile_of(tile % tiles, TILE_PIXELS, line);
    return (Range){tile / tiles * line + pixels.first, pixels.count};
}

/* ---- The workspace ---- */

static int64_t whole_lines(int64_t floats) {
    return th_ceil_div(floats, 16) * 16; /* of the cache */
}

static int64_t filter_floats(const Sweep *sweep) {
    return sweep->groups * sweep->taps * sweep->depth * sweep->width;
}

static int64_t patch_floats(const Job *job) {
    return TILE_PIXELS * job->tiling.tile_taps * job->sweep.depth;
}

/* A thread's patches, and a tile of results for a sweep whose pixels are not neighbours. */
static int64_t scratch_floats(const Job *job) {
    return job->tiling.is_depthwise ? 0
                                    : patch_floats(job) + TILE_PIXELS * job->tiling.tile_columns;
}

static int64_t all_filter_floats(const Job *job, const ThCall *call) {
    int64_t parts = call->op == TH_OP_CONVOLUTION_WEIGHT_GRAD ? job->tiling.parts : 1;
    return whole_lines(parts * filter_floats(&job->sweep));
}

/* ---- Filters: between the weight's order and the products' ---- */

static Matrix filters_at(const Job *job, int64_t part, int64_t group, int64_t tap, int64_t column) {
    int64_t row = ((part * job->tiling.groups + group) * job->sweep.taps + tap) * job->sweep.depth;
    return matrix_from((Matrix){job->filters, job->tiling.columns, 1}, row, column);
}

/* The same [depth, columns] of one tap, in the weight. */
static Matrix weights_at(const Job *job, int64_t group, int64_t tap) {
    const Sweep *s = &job->sweep;
    int64_t taps = s->axes[0].taps.size * s->axes[1].taps.size * s->axes[2].taps.size;
    float *first = job->weight + group * s->depth * s->width * taps + sweep_filter_tap(s, tap);
    return job->is_backward ? (Matrix){first, s->width * taps, taps}
                            : (Matrix){first, taps, s->depth * taps};
}

static void pack_task(const void *argument, int64_t task, int64_t thread) {
    (void)thread;
    const Job *job = argument;
    int64_t group = task / job->sweep.depth, row = task % job->sweep.depth;
    for (int64_t tap = 0; tap < job->sweep.taps; tap++) {
        Matrix from = matrix_from(weights_at(job, group, tap), row, 0);
        float *to = matrix_from(filters_at(job, 0, group, tap, 0), row, 0).data;
        for (int64_t column = 0; column < job->tiling.columns; column++)
            to[column] = from.data[column * from.column_stride];
    }
}

static void total_task(const void *argument, int64_t task, int64_t thread) {
    (void)thread;
    const Job *job = argument;
    int64_t group = task / job->sweep.depth, row = task % job->sweep.depth;
    int64_t part_size = filter_floats(&job->sweep);
    for (int64_t tap = 0; tap < job->sweep.taps; tap++) {
        Matrix to = matrix_from(weights_at(job, group, tap), row, 0);
        const float *from = matrix_from(filters_at(job, 0, group, tap, 0), row, 0).data;
        for (int64_t column = 0; column < job->tiling.columns; column++) {
            double total = 0;
            for (int64_t part = 0; part < job->tiling.parts; part++)
                total += from[part * part_size + column];
            to.data[column * to.column_stride] = (float)total;
        }
    }
}

/* ---- Tiles ---- */

typedef struct Tile {
    int64_t group, part;
    Range pixels, taps, columns;
    float *scratch;
    Packs *packs;
} Tile;

/* Takes the columns and the group off a task's number. */
static Tile start_tile(const Job *job, int64_t *task, int64_t thread) {
    const Tiling *t = &job->tiling;
    Tile tile = {.group = *task / t->column_tiles % t->groups,
                 .columns = tile_of(*task % t->column_tiles, t->tile_columns, t->columns),
                 .scratch = job->scratch + thread * scratch_floats(job),
                 .packs = &job->cpu->packs[thread]};
    *task /= t->column_tiles * t->groups;
    return tile;
}

static Matrix target_at(const Job *job, const Tile *tile, int64_t pixel) {
    const Sweep *s = &job->sweep;
    Matrix whole = {job->target, s->groups * s->width, 1};
    return matrix_from(whole, sweep_target(s, pixel), tile->group * s->width + tile->columns.first);
}

static Matrix patches_of(const Job *job, const Tile *tile) {
    const Sweep *s = &job->sweep;
    Matrix source = {(float *)job->source + tile->group * s->depth, s->groups * s->depth, 1};
    if (sweep_is_pointwise(s))
        return matrix_from(source, tile->pixels.first, 0);
    Matrix patches = {tile->scratch, tile->taps.count * s->depth, 1};
    sweep_gather(job->cpu->kernels.matrices, s, source.data, tile->pixels, tile->taps, patches);
    return patches;
}

static void multiply(const Job *job, const Tile *tile, const Product *product) {
    const Kernels *kernels = &job->cpu->kernels;
    if (product->columns <= FEW_COLUMNS && !is_narrow(kernels, product))
        kernels->products->multiply(product);
    else
        multiply_alone(kernels, product, tile->packs);
}

static void multiply_tile(const Job *job, Tile tile) {
    const Sweep *s = &job->sweep;
    bool is_in_place = sweep_fills_target(s);
    Product p = {tile.pixels.count, tile.columns.count};
    p.out = is_in_place ? target_at(job, &tile, tile.pixels.first)
                        : (Matrix){tile.scratch + patch_floats(job), p.columns, 1};
    if (job->bias)
        p.addend = (Matrix){(float *)job->bias + tile.group * s->width + tile.columns.first, 0, 1};
    for (int64_t i = 0; i < job->tiling.tap_tiles; i++) {
        tile.taps = tile_of(i, job->tiling.tile_taps, s->taps);
        p.depth = tile.taps.count * s->depth;
        p.a = patches_of(job, &tile);
        p.b = filters_at(job, 0, tile.group, tile.taps.first, tile.columns.first);
        multiply(job, &tile, &p);
        p.addend = p.out;
    }
    if (!is_in_place)
        sweep_scatter(job->cpu->kernels.matrices, s,
                      job->target + tile.group * s->width + tile.columns.first, tile.pixels, p.out,
                      p.columns);
}

/* Adds to the tile's part of the weight's gradient. */
static void multiply_tile_by_dy(const Job *job, Tile tile) {
    Matrix sums = filters_at(job, tile.part, tile.group, tile.taps.first, tile.columns.first);
    multiply(job, &tile,
             &(Product){tile.taps.count * job->sweep.depth, tile.columns.count, tile.pixels.count,
                        sums, matrix_transposed(patches_of(job, &tile)),
                        target_at(job, &tile, tile.pixels.first), sums});
}

/* With zeros if there are no values. */
static void fill_rows(const Job *job, Matrix rows, int64_t count, int64_t columns,
                      const float *values) {
    job->cpu->kernels.matrices->copy(rows, (Matrix){(float *)values, 0, 1}, count, columns);
}

/* For a weight's gradient the pixels and the taps change places. */
static void correlate_tile(const Job *job, Tile tile, bool is_for_weight) {
    const Sweep *s = &job->sweep;
    const SweepAxis *axis = &s->axes[LAST_AXIS];
    Comb pixels = {target_at(job, &tile, tile.pixels.first), tile.pixels.count, axis->stride};
    pixels.rows.row_stride *= axis->targets.step;
    if (!is_for_weight)
        fill_rows(job, pixels.rows, pixels.count, tile.columns.count,
                  job->bias ? job->bias + tile.columns.first : NULL);
    for (int64_t tap = 0; tap < s->taps; tap += axis->taps.count) {
        Comb taps = {filters_at(job, tile.part, 0, tap, tile.columns.first), axis->taps.count,
                     axis->dilation};
        int64_t line = sweep_source_line(s, tile.pixels.first, tap);
        if (line >= 0)
            job->cpu->kernels.correlate(&(Correlation){
                .sums = is_for_weight ? taps : pixels,
                .factors = is_for_weight ? pixels : taps,
                .source = matrix_from((Matrix){(float *)job->source, s->groups, 1}, line,
                                      tile.columns.first),
                .sources = axis->sources,
                .offset = axis->offset + tile.pixels.first % axis->targets.count * axis->stride,
                .columns = tile.columns.count});
    }
}

static void sweep_task(const void *argument, int64_t task, int64_t thread) {
    const Job *job = argument;
    Tile tile = start_tile(job, &task, thread);
    tile.pixels = pixels_of(job, task);
    if (job->tiling.is_depthwise)
        correlate_tile(job, tile, false);
    else
        multiply_tile(job, tile);
}

static void weight_task(const void *argument, int64_t task, int64_t thread) {
    const Job *job = argument;
    const Tiling *t = &job->tiling;
    Tile tile = start_tile(job, &task, thread);
    tile.taps = tile_of(task % t->tap_tiles, t->tile_taps, job->sweep.taps);
    tile.part = task / t->tap_tiles;
    fill_rows(job, filters_at(job, tile.part, tile.group, tile.taps.first, tile.columns.first),
              tile.taps.count * job->sweep.depth, tile.columns.count, NULL);
    int64_t end = (tile.part + 1) * t->pixel_tiles / t->parts;
    for (int64_t i = tile.part * t->pixel_tiles / t->parts; i < end; i++) {
        tile.pixels = pixels_of(job, i);
        if (t->is_depthwise)
            correlate_tile(job, tile, true);
        else
            multiply_tile_by_dy(job, tile);
    }
}

/* ---- The ops ---- */

static int64_t count_sweeps(const ThCall *call) {
    ThConvolution c = th_convolution_of(call);
    return call->op == TH_OP_CONVOLUTION_INPUT_GRAD ? sweep_count_backward(&c) : 1;
}

static Job describe(const Cpu *cpu, const ThCall *call, int64_t sweep) {
    ThConvolution c = th_convolution_of(call);
    Job job = {cpu, .is_backward = call->op == TH_OP_CONVOLUTION_INPUT_GRAD};
    job.sweep = job.is_backward ? sweep_backward(&c, sweep) : sweep_forward(&c);
    job.tiling = cut(&job.sweep);
    return job;
}

static void prepare_convolution(const Cpu *cpu, const ThCall *call, ThPrepared *prepared) {
    for (int i = 0; i < call->input_count; i++)
        require_dense_unless(!call->inputs[i].dtype || th_view_is_dense(&call->inputs[i]), i,
                             prepared);
    for (int64_t i = 0; i < count_sweeps(call); i++) {
        Job job = describe(cpu, call, i);
        int64_t floats = all_filter_floats(&job, call) + cpu->threads * scratch_floats(&job);
        prepared->workspace_bytes =
            th_max_int(prepared->workspace_bytes, floats * (int64_t)sizeof(float));
    }
}

static void run_sweep(Job *job, const ThCall *call) {
    const Tiling *t = &job->tiling;
    Pool *pool = job->sweep.pixels * th_max_int(filter_floats(&job->sweep), 1) >= TASK_PRODUCTS
                     ? job->cpu->pool
                     : NULL;
    int64_t strips = t->groups * t->column_tiles, filter_rows = t->groups * job->sweep.depth;
    job->source = call->inputs[0].data;
    job->filters = call->workspace;
    job->scratch = job->filters + all_filter_floats(job, call);
    if (call->op == TH_OP_CONVOLUTION_WEIGHT_GRAD) {
        job->target = call->inputs[1].data;
        job->weight = call->outputs[0].data;
        pool_run(pool, strips * t->tap_tiles * t->parts, weight_task, job);
        pool_run(pool, filter_rows, total_task, job);
    } else {
        job->weight = call->inputs[1].data;
        job->target = call->outputs[0].data;
        job->bias =
            call->op == TH_OP_CONVOLUTION && call->inputs[2].dtype ? call->inputs[2].data : NULL;
        pool_run(pool, filter_rows, pack_task, job);
        pool_run(pool, strips * t->pixel_tiles, sweep_task, job);
    }
}

static ThStatus launch_convolution(const Cpu *cpu, const ThCall *call, ThError *error) {
    (void)error;
    for (int64_t i = 0; i < count_sweeps(call); i++) {
        Job job = describe(cpu, call, i);
        run_sweep(&job, call);
    }
    return TH_OK;
}

const Op convolution_op = {launch_convolution, prepare_convolution};
