#include "plot.h"

#include <math.h>
#include <stdlib.h>

#include "canvas.h"

enum { WIDTH = 1600, ROW_HEIGHT = 56, MARGIN = 30, GAP = 8 };
enum { LEFT = (MOST_LABEL_LETTERS + 2) * LETTER_WIDTH };
enum { PAPER = 0xffffff, SHADE = 0xe9eef6, RULE = 0x9098a4, INK = 0x202428, RED = 0xe02818 };

typedef struct Sheet {
    Canvas canvas;
    const float *signal, *reconstruction;
    int64_t windows, channels, samples;
    double window_width, sample_width, bottom;
} Sheet;

static double left_edge(const Sheet *sheet, int64_t window, int64_t sample) {
    return LEFT + (double)window * sheet->window_width + (double)sample * sheet->sample_width;
}

static int64_t first_value(const Sheet *sheet, int64_t window, int64_t channel) {
    return (window * sheet->channels + channel) * sheet->samples;
}

static void draw_legend(const Sheet *sheet, double rate) {
    char length[64];
    if (rate > 0)
        snprintf(length, sizeof length, "windows of %.3g s", (double)sheet->samples / rate);
    else
        snprintf(length, sizeof length, "windows of %lld samples", (long long)sheet->samples);
    Point at = {LEFT, (MARGIN - LETTER_HEIGHT) / 2.0};
    at = canvas_text(sheet->canvas, at, "signal    ", INK);
    at = canvas_text(sheet->canvas, at, "reconstruction    ", RED);
    at = canvas_text(sheet->canvas, at, "shaded where hidden    ", RULE);
    canvas_text(sheet->canvas, at, length, RULE);
}

static void draw_background(const Sheet *sheet, int64_t window, int64_t number) {
    const float *reconstruction = sheet->reconstruction + first_value(sheet, window, 0);
    for (int64_t i = 0; i < sheet->samples; i++)
        if (!isnan(reconstruction[i]))
            canvas_fill(sheet->canvas, (Point){left_edge(sheet, window, i), MARGIN},
                        (Point){left_edge(sheet, window, i + 1), sheet->bottom}, SHADE);
    double left = left_edge(sheet, window, 0);
    canvas_fill(sheet->canvas, (Point){left - 1, MARGIN},
                (Point){left, sheet->bottom + MARGIN - GAP}, RULE);
    char text[24];
    snprintf(text, sizeof text, "%lld", (long long)number);
    canvas_text(sheet->canvas, (Point){left + GAP / 2.0, sheet->bottom + GAP}, text, RULE);
}

/* Where a row puts its values: the signal's own range fills it. */
typedef struct Scale {
    double middle_y, middle_value, pixels_per_unit;
} Scale;

static Scale scale_for(const Sheet *sheet, int64_t channel, double middle_y) {
    double low = INFINITY, high = -INFINITY;
    for (int64_t window = 0; window < sheet->windows; window++)
        for (int64_t i = 0; i < sheet->samples; i++) {
            double value = sheet->signal[first_value(sheet, window, channel) + i];
            low = fmin(low, value);
            high = fmax(high, value);
        }
    return (Scale){middle_y, (low + high) / 2, (ROW_HEIGHT - 4) / (high > low ? high - low : 1)};
}

static void draw_curve(const Sheet *sheet, Scale scale, int64_t window, const float *values,
                       Colour colour) {
    Point last = {NAN, NAN};
    for (int64_t i = 0; i < sheet->samples; i++) {
        double height = (values[i] - scale.middle_value) * scale.pixels_per_unit;
        if (fabs(height) > ROW_HEIGHT) /* a wild value must not cross the other rows */
            height = copysign(ROW_HEIGHT, height);
        Point next = {left_edge(sheet, window, i) + sheet->sample_width / 2,
                      scale.middle_y - height};
        canvas_line(sheet->canvas, isnan(last.y) ? next : last, next, colour);
        last = next;
    }
}

static void draw_row(const Sheet *sheet, const PlotRow *row, double middle_y) {
    Scale scale = scale_for(sheet, row->channel, middle_y);
    double label_x = LEFT - (double)(strlen(row->label) + 1) * LETTER_WIDTH;
    canvas_text(sheet->canvas, (Point){label_x, middle_y - LETTER_HEIGHT / 2.0}, row->label, INK);
    for (int64_t window = 0; window < sheet->windows; window++) {
        int64_t first = first_value(sheet, window, row->channel);
        draw_curve(sheet, scale, window, sheet->signal + first, INK);
        draw_curve(sheet, scale, window, sheet->reconstruction + first, RED);
    }
}

ThArray plot_draw(const Plot *plot) {
    const int64_t *dims = plot->curves.shape.dims;
    int64_t height = MARGIN + plot->row_count * ROW_HEIGHT + MARGIN;
    ThArray picture = {NULL, TH_U8, TH_SHAPE(1, height, WIDTH, 3)};
    if (!(picture.data = calloc(1, (size_t)th_array_bytes(&picture))))
        return picture;
    Sheet sheet = {{picture.data, WIDTH, height},
                   plot->curves.data,
                   .windows = dims[1],
                   .channels = dims[2],
                   .samples = dims[3],
                   .window_width = (double)(WIDTH - LEFT) / (double)dims[1],
                   .bottom = (double)(height - MARGIN)};
    sheet.reconstruction = sheet.signal + first_value(&sheet, sheet.windows, 0);
    sheet.sample_width = (sheet.window_width - GAP) / (double)sheet.samples;

    canvas_fill(sheet.canvas, (Point){0, 0}, (Point){WIDTH, (double)height}, PAPER);
    draw_legend(&sheet, plot->rate);
    for (int64_t window = 0; window < sheet.windows; window++)
        draw_background(&sheet, window, plot->first_window + window);
    for (int64_t row = 0; row < plot->row_count; row++)
        draw_row(&sheet, &plot->rows[row], MARGIN + ((double)row + 0.5) * ROW_HEIGHT);
    return picture;
}
