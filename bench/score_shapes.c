/* Judges clips of the dataset `shapes`, real or sampled: does each show the colour and the
 * direction that its prompt names? It shares no code with the dataset or the model.
 *
 *     score_shapes FILE.safetensors PROMPTS.txt
 *
 * The file holds "video", bytes [clips, frames, height, width, 3]; the text has a prompt a line. */
#include <math.h>

#include "data/batch.h"
#include "formats/tensor_file.h"

static const struct {
    const char *name;
    double rgb[3];
} colours[] = {
    {"red", {230, 40, 40}},     {"green", {40, 200, 60}},   {"blue", {50, 90, 240}},
    {"yellow", {240, 220, 40}}, {"purple", {170, 60, 220}}, {"white", {240, 240, 240}},
};

enum { BRIGHT = 110 };                  /* a pixel belongs to the shape if a channel exceeds this */
static const double LEAST_AREA = 0.02;  /* of the frame; the smallest real shape has 0.06 */
static const double LEAST_TRAVEL = 0.2; /* of the frame's side; a real shape travels 0.5 */

typedef struct Blob {
    bool exists;
    double x, y, rgb[3];
} Blob;

static Blob find_blob(const uint8_t *pixel, int64_t height, int64_t width) {
    Blob sum = {0};
    double area = 0;
    for (int64_t y = 0; y < height; y++)
        for (int64_t x = 0; x < width; x++, pixel += 3) {
            if (pixel[0] <= BRIGHT && pixel[1] <= BRIGHT && pixel[2] <= BRIGHT)
                continue;
            area++;
            sum.x += (double)x;
            sum.y += (double)y;
            for (int channel = 0; channel < 3; channel++)
                sum.rgb[channel] += pixel[channel];
        }
    if (area < LEAST_AREA * (double)(height * width))
        return (Blob){0};
    return (Blob){true,
                  sum.x / area,
                  sum.y / area,
                  {sum.rgb[0] / area, sum.rgb[1] / area, sum.rgb[2] / area}};
}

static const char *colour_of(Blob blob) {
    const char *nearest = "no colour";
    double least = INFINITY;
    for (int64_t i = 0; blob.exists && i < TH_COUNT(colours); i++) {
        const double *rgb = colours[i].rgb;
        double distance =
            hypot(hypot(blob.rgb[0] - rgb[0], blob.rgb[1] - rgb[1]), blob.rgb[2] - rgb[2]);
        if (distance < least) {
            least = distance;
            nearest = colours[i].name;
        }
    }
    return nearest;
}

static const char *direction_of(Blob first, Blob last, double side) {
    double x = last.x - first.x, y = last.y - first.y;
    if (!first.exists || !last.exists || fmax(fabs(x), fabs(y)) < LEAST_TRAVEL * side)
        return "no motion";
    return fabs(x) > fabs(y) ? (x < 0 ? "left" : "right") : y < 0 ? "up" : "down";
}

static ThStatus score(const ThArray *video, char *prompts, ThError *error) {
    if (!video || video->dtype != TH_U8 || video->shape.rank != 5 || !th_shape_count(&video->shape))
        return th_refuse(error, "the file has no \"video\" of bytes");
    const int64_t *dims = video->shape.dims, frame_bytes = dims[2] * dims[3] * 3;
    double right_colour = 0, right_direction = 0;
    for (int64_t clip = 0; clip < dims[0]; clip++) {
        const char *prompt = strsep(&prompts, "\n");
        if (!prompt || !prompt[0])
            return th_refuse(error, "there are fewer prompts than clips");
        Blob first = {0}, last = {0};
        bool has_colour = true; /* in every frame */
        for (int64_t frame = 0; frame < dims[1]; frame++) {
            last = find_blob((uint8_t *)video->data + (clip * dims[1] + frame) * frame_bytes,
                             dims[2], dims[3]);
            first = frame == 0 ? last : first;
            has_colour &= strstr(prompt, colour_of(last)) != NULL;
        }
        right_colour += has_colour;
        right_direction +=
            strstr(prompt, direction_of(first, last, (double)th_min_int(dims[2], dims[3]))) != NULL;
    }
    printf("%lld clips: colour %.1f%%, direction %.1f%%\n", (long long)dims[0],
           100 * right_colour / (double)dims[0], 100 * right_direction / (double)dims[0]);
    return TH_OK;
}

int main(int count, char **words) {
    ThError error = {"usage: score_shapes FILE.safetensors PROMPTS.txt"};
    Batch clips = batch_new();
    char *prompts = NULL;
    int64_t length;
    ThStatus status =
        count == 3 ? tensor_file_read_all(words[1], &clips.handle, &error) : TH_BAD_INPUT;
    if (status == TH_OK)
        status = file_read_text(words[2], INT32_MAX, &prompts, &length, &error);
    if (status == TH_OK)
        status = score(th_batch_find(&clips.handle, "video"), prompts, &error);
    if (status != TH_OK)
        fprintf(stderr, "%s\n", error.message);
    memory_free(prompts);
    batch_clear(&clips);
    return status;
}
