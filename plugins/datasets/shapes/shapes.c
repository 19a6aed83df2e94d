/* Generated clips of one coloured shape that crosses a dark background, with their captions. */
#include <trainhost/dataset.h>

static const struct {
    const char *name;
    uint8_t rgb[3];
} colours[] = {
    {"red", {230, 40, 40}},     {"green", {40, 200, 60}},   {"blue", {50, 90, 240}},
    {"yellow", {240, 220, 40}}, {"purple", {170, 60, 220}}, {"white", {240, 240, 240}},
};

static const struct {
    const char *name;
    int x, y;
} directions[] = {{"left", -1, 0}, {"right", 1, 0}, {"up", 0, -1}, {"down", 0, 1}};

enum { CIRCLE, SQUARE, TRIANGLE };
static const char *const forms[] = {"circle", "square", "triangle"};

enum { BACKGROUND = 16 };
static const double TRAVEL = 0.5; /* of the picture's shorter side, over the whole clip */

typedef struct Shapes {
    int64_t count, frames, height, width;
} Shapes;

static const ThOption options[] = {
    TH_INT(Shapes, count, 100000, "Clips in an epoch; in training each is new",
           .range = "[0, 1e12]"),
    TH_INT(Shapes, frames, 4, "Frames in a clip", .range = "[1, 1024]"),
    TH_INT(Shapes, height, 32, "In pixels", .range = "[4, 4096]"),
    TH_INT(Shapes, width, 32, "In pixels", .range = "[4, 4096]"),
};

static ThStatus start(void *self, const ThHost *host, ThError *error) {
    (void)self;
    TH_TRY(th_set_fact_number(host, "frames_per_second", 4, error));
    return th_set_fact_number(host, "classes", TH_COUNT(colours), error);
}

static int64_t count(const void *self) {
    return ((const Shapes *)self)->count;
}

typedef struct Figure {
    int64_t colour, form, direction;
    double radius, x, y, travel; /* in pixels; x and y are its centre halfway through the clip */
} Figure;

/* Stays inside the picture from the first frame to the last. */
static Figure choose_figure(const Shapes *shapes, uint64_t key) {
    double side = (double)th_min_int(shapes->height, shapes->width);
    Figure f = {
        th_random_below(key, 0, TH_COUNT(colours)), th_random_below(key, 1, TH_COUNT(forms)),
        th_random_below(key, 2, TH_COUNT(directions)),
        .radius = side * (0.18 + 0.04 * th_random_uniform(key, 3)), .travel = side * TRAVEL};
    double x_margin = f.radius + abs(directions[f.direction].x) * f.travel / 2;
    double y_margin = f.radius + abs(directions[f.direction].y) * f.travel / 2;
    f.x = x_margin + ((double)shapes->width - 2 * x_margin) * th_random_uniform(key, 4);
    f.y = y_margin + ((double)shapes->height - 2 * y_margin) * th_random_uniform(key, 5);
    return f;
}

/* How far a point lies outside the figure's edge, from its centre; negative inside. */
static double outside(const Figure *f, double x, double y) {
    switch (f->form) {
    case CIRCLE: return sqrt(x * x + y * y) - f->radius;
    case SQUARE: return fmax(fabs(x), fabs(y)) - 0.9 * f->radius;
    default: return fmax(y - f->radius, (2 * fabs(x) - y - f->radius) / sqrt(5));
    }
}

static void draw_frame(const Shapes *shapes, const Figure *f, int64_t frame, uint8_t *pixels) {
    double moved =
        shapes->frames > 1 ? f->travel * ((double)frame / (double)(shapes->frames - 1) - 0.5) : 0;
    double x = f->x + directions[f->direction].x * moved,
           y = f->y + directions[f->direction].y * moved;
    memset(pixels, BACKGROUND, (size_t)(shapes->height * shapes->width * 3));
    int64_t bottom = th_min_int((int64_t)(y + f->radius) + 2, shapes->height);
    int64_t right = th_min_int((int64_t)(x + f->radius) + 2, shapes->width);
    for (int64_t row = th_max_int((int64_t)(y - f->radius) - 1, 0); row < bottom; row++)
        for (int64_t column = th_max_int((int64_t)(x - f->radius) - 1, 0); column < right;
             column++) {
            double cover =
                fmin(fmax(0.5 - outside(f, (double)column + 0.5 - x, (double)row + 0.5 - y), 0), 1);
            for (int channel = 0; channel < 3; channel++)
                pixels[(row * shapes->width + column) * 3 + channel] = (uint8_t)lround(
                    BACKGROUND + cover * (colours[f->colour].rgb[channel] - BACKGROUND));
        }
}

static ThStatus read_clip(const void *self, const ThSampleRequest *request, ThBatch *sample,
                          ThError *error) {
    const Shapes *shapes = self;
    Figure f = choose_figure(
        shapes, request->training ? request->key : th_random_fork(0, (uint64_t)request->index));
    uint8_t *video = th_batch_add(
        sample, "video", TH_U8, TH_SHAPE(shapes->frames, shapes->height, shapes->width, 3), error);
    if (!video)
        return TH_FAILED;
    for (int64_t frame = 0; frame < shapes->frames; frame++)
        draw_frame(shapes, &f, frame, video + frame * shapes->height * shapes->width * 3);
    char caption[64];
    snprintf(caption, sizeof caption, "a %s %s moving %s", colours[f.colour].name, forms[f.form],
             directions[f.direction].name);
    TH_TRY(th_batch_add_text(sample, "text", caption, error));
    return th_batch_add_int(sample, "label", f.colour, error);
}

TH_DATASET_PLUGIN(
    "shapes", Shapes, options,
    .summary = "Generated clips such as \"a red circle moving left\", labelled by colour",
    .start = start, .count = count, .read = read_clip)
