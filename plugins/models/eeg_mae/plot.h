/* A picture of windows side by side: a row for each channel, with the reconstruction on top. */
#ifndef EEG_MAE_PLOT_H
#define EEG_MAE_PLOT_H

#include <trainhost/base.h>

enum { MOST_PLOT_ROWS = 256, MOST_LABEL_LETTERS = 11 };

typedef struct PlotRow {
    int64_t channel;
    char label[MOST_LABEL_LETTERS + 1];
} PlotRow;

typedef struct Plot {
    /* float32 [2, windows, channels, samples]: the signal, then the reconstruction, which is NaN
     * where the signal was visible. */
    ThArray curves;
    int64_t first_window; /* the number that is written under it */
    double rate;          /* in hertz, or 0 */
    int64_t row_count;
    PlotRow rows[MOST_PLOT_ROWS];
} Plot;

/* uint8 [1, height, width, 3]. Free its data, which is NULL if there was no memory for it. */
ThArray plot_draw(const Plot *plot);

#endif
