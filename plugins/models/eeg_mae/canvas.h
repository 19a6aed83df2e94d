/* Drawing into an RGB picture. Whatever falls outside it is cut off. */
#ifndef EEG_MAE_CANVAS_H
#define EEG_MAE_CANVAS_H

#include <trainhost/base.h>

enum { LETTER_WIDTH = 8, LETTER_HEIGHT = 10 }; /* the width includes the gap */

typedef struct Canvas {
    uint8_t *pixels; /* [height, width, 3] */
    int64_t width, height;
} Canvas;

typedef uint32_t Colour; /* 0xRRGGBB */

typedef struct Point {
    double x, y;
} Point;

void canvas_fill(Canvas canvas, Point from, Point to, Colour colour);
/* Smoothed. One with an end that is not finite is left out. */
void canvas_line(Canvas canvas, Point from, Point to, Colour colour);
/* In capitals, from the top left corner on. Returns where it ends. */
Point canvas_text(Canvas canvas, Point at, const char *text, Colour colour);

#endif
