/* What fine-tuning does to normalised clips. The host chooses the boxes and weights, and they enter
 * the graph as constants, so that every choice shares one plan. */
#include "videomae.h"

/* ---- Boxes ---- */

typedef struct Box {
    int64_t top, bottom, left, right; /* the ends are not included */
} Box;

/* A plane has a value for each pixel of a frame, in the order of cubes: [places, patch pixels]. */
static void fill_box(const VideoMae *m, float *plane, Box box, double value) {
    int64_t p = m->patch_size;
    for (int64_t y = box.top; y < box.bottom; y++)
        for (int64_t x = box.left; x < box.right; x++)
            plane[((y / p * m->grid + x / p) * p + y % p) * p + x % p] = (float)value;
}

/* Each pixel moves from `cubes` to `other` by its share in `count` planes: one, or one a clip. */
static ThTensor blend(const VideoMae *m, ThTensor cubes, ThTensor other, const float *planes,
                      int64_t count) {
    int64_t area = m->patch_size * m->patch_size;
    ThTensor shares =
        th_constant(th_scope_of(cubes), TH_F32, TH_SHAPE(count, 1, m->places, 1, area), planes);
    ThTensor gap = th_reshape(th_sub(other, cubes),
                              TH_SHAPE(-1, m->slices, m->places, 3 * m->tubelet_size, area));
    return th_add(cubes, th_reshape(th_mul(gap, shares), th_shape(cubes)));
}

/* ---- Random erasing ---- */

enum { ERASE_ATTEMPTS = 10 };
enum { DRAW_AREA, DRAW_ASPECT, DRAW_TOP, DRAW_LEFT, BOX_DRAWS };

/* 2% to a third of the frame, with a log-uniform aspect in [0.3, 1 / 0.3]. Empty if none fits. */
static Box draw_erased_box(int64_t side, ThTensor draws, int64_t clip) {
    for (int64_t attempt = 0; attempt < ERASE_ATTEMPTS; attempt++) {
        int64_t at = (clip * ERASE_ATTEMPTS + attempt) * BOX_DRAWS;
        double share = 0.02 + (1 / 3.0 - 0.02) * th_value(draws, at + DRAW_AREA);
        double aspect = pow(0.3, 1 - 2 * th_value(draws, at + DRAW_ASPECT));
        int64_t height = llround((double)side * sqrt(share * aspect));
        int64_t width = llround((double)side * sqrt(share / aspect));
        int64_t top = (int64_t)(th_value(draws, at + DRAW_TOP) * (double)(side - height + 1));
        int64_t left = (int64_t)(th_value(draws, at + DRAW_LEFT) * (double)(side - width + 1));
        if (height < side && width < side)
            return (Box){top, top + height, left, left + width};
    }
    return (Box){0};
}

ThTensor erase_boxes(const VideoMae *m, ThScope s, ThTensor normalised_cubes) {
    int64_t clips = th_dim(normalised_cubes, 0), pixels = m->img_size * m->img_size;
    float *planes = TH_SCRATCH(s, float, clips *pixels);
    ThTensor chances = th_uniform(s, "chance", TH_SHAPE(clips));
    ThTensor draws = th_uniform(s, "box", TH_SHAPE(clips, ERASE_ATTEMPTS, BOX_DRAWS));
    for (int64_t clip = 0; planes && clip < clips; clip++)
        if (th_value(chances, clip) < m->reprob)
            fill_box(m, planes + clip * pixels, draw_erased_box(m->img_size, draws, clip), 1);
    ThTensor noise = th_normal(s, "noise", th_shape(normalised_cubes));
    return th_trace(s, blend(m, normalised_cubes, noise, planes, clips));
}

/* ---- Mixup and cutmix ---- */

/* The logarithm of a Gamma(shape) draw: Marsaglia and Tsang's for shape + 1, scaled down by a power
 * of a uniform one. Each attempt succeeds 95 times in 100. */
static double draw_log_gamma(ThScope s, double shape) {
    enum { ATTEMPTS = 16 };
    ThTensor normals = th_normal(s, "normal", TH_SHAPE(ATTEMPTS));
    ThTensor uniforms = th_uniform(s, "uniform", TH_SHAPE(ATTEMPTS + 1));
    double d = shape + 2 / 3.0, accepted = 1;
    for (int64_t i = 0; i < ATTEMPTS; i++) {
        double x = th_value(normals, i), v = pow(1 + x / sqrt(9 * d), 3);
        if (v > 0 && log(1 - th_value(uniforms, i)) < x * x / 2 + d * (1 - v + log(v))) {
            accepted = v;
            break;
        }
    }
    return log(d * accepted) + log(1 - th_value(uniforms, ATTEMPTS)) / shape;
}

static double draw_beta(ThScope s, double alpha) {
    return 1 / (1 + exp(draw_log_gamma(th_scope(s, "second"), alpha) -
                        draw_log_gamma(th_scope(s, "first"), alpha)));
}

static int64_t within(int64_t position, int64_t side) {
    return th_min_int(th_max_int(position, 0), side);
}

/* A square of that share of the frame around any pixel, cut off at the edges. */
static Box draw_cut_box(ThScope s, int64_t side, double share) {
    ThTensor centre = th_uniform(s, "centre", TH_SHAPE(2));
    int64_t y = (int64_t)(th_value(centre, 0) * (double)side);
    int64_t x = (int64_t)(th_value(centre, 1) * (double)side);
    int64_t half = (int64_t)((double)side * sqrt(share)) / 2;
    return (Box){within(y - half, side), within(y + half, side), within(x - half, side),
                 within(x + half, side)};
}

static bool happens(ThScope s, const char *name, double chance) {
    return th_value(th_uniform(s, name, TH_SCALAR_SHAPE), 0) < chance;
}

/* Fills the plane with the other clip's share in each pixel, and gives its share in all. */
static double draw_mix(const VideoMae *m, ThScope s, float *plane) {
    int64_t side = m->img_size;
    if (!happens(s, "chance", m->mixup_prob))
        return 0;
    if (m->mixup == 0 || (m->cutmix > 0 && happens(s, "switch", m->mixup_switch_prob))) {
        Box box = draw_cut_box(s, side, draw_beta(s, m->cutmix));
        fill_box(m, plane, box, 1);
        return (double)((box.bottom - box.top) * (box.right - box.left)) / (double)(side * side);
    }
    double share = draw_beta(s, m->mixup);
    fill_box(m, plane, (Box){0, side, 0, side}, share);
    return share;
}

static ThTensor reversed(ThScope s, ThTensor x) {
    int64_t count = th_dim(x, 0);
    int64_t *index = TH_SCRATCH(s, int64_t, count);
    for (int64_t i = 0; index && i < count; i++)
        index[i] = count - 1 - i;
    return th_take(x, 0, th_constant(s, TH_I64, TH_SHAPE(count), index));
}

void mix_batch(const VideoMae *m, ThScope s, ThTensor *cubes, ThTensor *targets) {
    float *plane = TH_SCRATCH(s, float, m->img_size * m->img_size);
    double share = plane ? draw_mix(m, s, plane) : 0;
    *cubes = th_trace(s, blend(m, *cubes, reversed(s, *cubes), plane, 1));
    *targets = th_add(th_scale(*targets, 1 - share), th_scale(reversed(s, *targets), share));
    th_trace(th_scope(s, "targets"), *targets);
}
