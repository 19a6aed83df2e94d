#include "canvas.h"

#include <math.h>

static void blend(Canvas canvas, int64_t x, int64_t y, Colour colour, double cover) {
    uint8_t *pixel = canvas.pixels + (y * canvas.width + x) * 3;
    for (int i = 0; i < 3; i++)
        pixel[i] =
            (uint8_t)lround(pixel[i] + cover * ((int)(colour >> (16 - 8 * i) & 255) - pixel[i]));
}

static int64_t within(double position, int64_t size) {
    return llround(fmin(fmax(position, 0), (double)size));
}

void canvas_fill(Canvas canvas, Point from, Point to, Colour colour) {
    for (int64_t y = within(from.y, canvas.height); y < within(to.y, canvas.height); y++)
        for (int64_t x = within(from.x, canvas.width); x < within(to.x, canvas.width); x++)
            blend(canvas, x, y, colour, 1);
}

static double distance_to_line(Point at, Point from, Point to) {
    double dx = to.x - from.x, dy = to.y - from.y;
    double along = ((at.x - from.x) * dx + (at.y - from.y) * dy) / fmax(dx * dx + dy * dy, 1e-9);
    along = fmin(fmax(along, 0), 1);
    return hypot(at.x - from.x - along * dx, at.y - from.y - along * dy);
}

void canvas_line(Canvas canvas, Point from, Point to, Colour colour) {
    const double reach = 1.1; /* the distance at which it has faded out */
    if (!isfinite(from.x + from.y + to.x + to.y))
        return;
    int64_t left = within(fmin(from.x, to.x) - reach, canvas.width);
    int64_t right = within(fmax(from.x, to.x) + reach + 1, canvas.width);
    int64_t bottom = within(fmax(from.y, to.y) + reach + 1, canvas.height);
    for (int64_t y = within(fmin(from.y, to.y) - reach, canvas.height); y < bottom; y++)
        for (int64_t x = left; x < right; x++) {
            double cover = reach - distance_to_line((Point){(double)x, (double)y}, from, to);
            if (cover > 0)
                blend(canvas, x, y, colour, fmin(cover, 1));
        }
}

/* ---- Text ---- */

enum { GLYPH_COLUMNS = 3, GLYPH_ROWS = 5, DOT = LETTER_HEIGHT / GLYPH_ROWS };

/* Each octal digit is a row of three dots, from the top down. */
static const uint16_t glyphs[128] = {
    ['0'] = 075557, ['1'] = 026227, ['2'] = 071747, ['3'] = 071317, ['4'] = 055711, ['5'] = 074717,
    ['6'] = 074757, ['7'] = 071122, ['8'] = 075757, ['9'] = 075717, ['A'] = 025755, ['B'] = 065656,
    ['C'] = 034443, ['D'] = 065556, ['E'] = 074647, ['F'] = 074644, ['G'] = 034553, ['H'] = 055755,
    ['I'] = 072227, ['J'] = 011152, ['K'] = 055655, ['L'] = 044447, ['M'] = 057755, ['N'] = 075555,
    ['O'] = 025552, ['P'] = 065644, ['Q'] = 025563, ['R'] = 065655, ['S'] = 034216, ['T'] = 072222,
    ['U'] = 055557, ['V'] = 055552, ['W'] = 055775, ['X'] = 055255, ['Y'] = 055222, ['Z'] = 071247,
    ['-'] = 000700, ['+'] = 002720, ['.'] = 000002, ['_'] = 000007,
};

Point canvas_text(Canvas canvas, Point at, const char *text, Colour colour) {
    at = (Point){round(at.x), round(at.y)};
    for (; *text; text++, at.x += LETTER_WIDTH) {
        int code = *text >= 'a' && *text <= 'z' ? *text - 'a' + 'A' : (unsigned char)*text;
        unsigned dots = code < TH_COUNT(glyphs) ? glyphs[code] : 0;
        for (int row = GLYPH_ROWS - 1; row >= 0; row--)
            for (int column = GLYPH_COLUMNS - 1; column >= 0; column--, dots >>= 1) {
                Point corner = {at.x + column * DOT, at.y + row * DOT};
                if (dots & 1)
                    canvas_fill(canvas, corner, (Point){corner.x + DOT, corner.y + DOT}, colour);
            }
    }
    return at;
}
