#include "framing.h"

#include "draws.h"

enum { RESIZED_CROP_ATTEMPTS = 10 };

static bool resizes(const Framing *framing) {
    return framing->crop == CROP_MULTI_SCALE || framing->crop == CROP_RANDOM_RESIZED;
}

ThStatus framing_check(const Framing *framing, ThError *error) {
    if (framing->crop_area.items[0] > framing->crop_area.items[1])
        return th_refuse(error, "crop_area must give the smaller share first");
    if (framing->crop_aspect.items[0] > framing->crop_aspect.items[1])
        return th_refuse(error, "crop_aspect must give the smaller ratio first");
    if (framing->heights.count != framing->widths.count)
        return th_refuse(error, "heights and widths must be lists of one length");
    int64_t least = th_min_int(framing->height, framing->width);
    if (!resizes(framing) && framing->short_side > 0 && framing->short_side < least)
        return th_refuse(error, "a short_side of %lld leaves no room for a crop of %lld; raise it",
                         (long long)framing->short_side, (long long)least);
    return augmentation_check(&framing->augmentation, error);
}

Framing framing_fit(Framing framing, Size picture) {
    double aspect = (double)picture.width / (double)picture.height, least = INFINITY;
    for (int64_t i = 0; i < framing.heights.count; i++) {
        int64_t height = framing.heights.items[i], width = framing.widths.items[i];
        double gap = fabs((double)width / (double)height - aspect);
        if (gap < least) {
            least = gap;
            framing.height = height;
            framing.width = width;
        }
    }
    return framing;
}

Cover framing_cover(const Framing *framing) {
    Size size = resizes(framing) ? (Size){0} : (Size){framing->height, framing->width};
    return (Cover){size, framing->short_side, .rounds = framing->round_size};
}

int64_t framing_crop_count(const Framing *framing, const ThSampleRequest *request) {
    return request->training ? 1 : framing->test_crops;
}

/* With a uniform share of the area and a log-uniform width over height. It may not fit. */
static Size draw_part(uint64_t key, Size whole, const double shares[2], const double aspects[2]) {
    double area =
        (double)(whole.height * whole.width) * draw_between(key, "area", shares[0], shares[1]);
    double aspect = exp(draw_between(key, "aspect", log(aspects[0]), log(aspects[1])));
    return (Size){llrint(sqrt(area / aspect)), llrint(sqrt(area * aspect))};
}

static Box draw_place(uint64_t key, Size part, Size whole) {
    double top = draw_between(key, "top", 0, (double)(whole.height - part.height + 1));
    double left = draw_between(key, "left", 0, (double)(whole.width - part.width + 1));
    return (Box){part, (int64_t)top, (int64_t)left};
}

/* Halves go to the even side, as in torchvision. */
static Box centred(Size size, Size picture) {
    return (Box){size, llrint((double)(picture.height - size.height) / 2),
                 llrint((double)(picture.width - size.width) / 2)};
}

/* The largest part of a picture with this ratio of width to height. */
static Size largest_part(Size picture, double aspect) {
    int64_t height = th_max_int(1, llrint((double)picture.width / aspect));
    int64_t width = th_max_int(1, llrint((double)picture.height * aspect));
    return (Size){th_min_int(height, picture.height), th_min_int(width, picture.width)};
}

/* A side that is nearly the wanted one becomes it, which spares the resizing. */
static int64_t multi_scale_side(int64_t short_side, int scale, int64_t wanted, int64_t most) {
    static const double scales[] = {1, 0.875, 0.75, 0.66};
    int64_t side = th_max_int(1, (int64_t)((double)short_side * scales[scale]));
    return llabs(side - wanted) <= 2 && wanted <= most ? wanted : side;
}

static Box multi_scale(const Framing *framing, Size picture, uint64_t key) {
    static const uint8_t pairs[][2] = {{0, 0}, {0, 1}, {1, 0}, {1, 1}, {1, 2},
                                       {2, 1}, {2, 2}, {2, 3}, {3, 2}, {3, 3}};
    static const uint8_t quarters[][2] = {{0, 0}, {0, 2}, {0, 4}, {2, 0}, {2, 2}, {2, 4}, {4, 0},
                                          {4, 2}, {4, 4}, {1, 1}, {1, 3}, {3, 1}, {3, 3}};
    const uint8_t *pair = pairs[draw_below(key, "scales", TH_COUNT(pairs))];
    const uint8_t *place = quarters[draw_below(key, "place", TH_COUNT(quarters))];
    int64_t short_side = th_min_int(picture.height, picture.width);
    Size size = {multi_scale_side(short_side, pair[0], framing->height, picture.height),
                 multi_scale_side(short_side, pair[1], framing->width, picture.width)};
    return (Box){size, place[0] * ((picture.height - size.height) / 4),
                 place[1] * ((picture.width - size.width) / 4)};
}

static Box random_resized(const Framing *framing, Size picture, uint64_t key) {
    const double *shares = framing->crop_area.items, *aspects = framing->crop_aspect.items;
    for (uint64_t attempt = 0; attempt < RESIZED_CROP_ATTEMPTS; attempt++) {
        uint64_t own = th_random_fork(key, attempt);
        Size size = draw_part(own, picture, shares, aspects);
        if (size.height > 0 && size.height <= picture.height && size.width > 0 &&
            size.width <= picture.width)
            return draw_place(own, size, picture);
    }
    double aspect = (double)picture.width / (double)picture.height;
    return centred(largest_part(picture, fmin(fmax(aspect, aspects[0]), aspects[1])), picture);
}

static Box training_box(const Framing *framing, Size picture, uint64_t key) {
    Size size = {framing->height, framing->width};
    switch (framing->crop) {
    case CROP_RANDOM: return draw_place(key, size, picture);
    case CROP_MULTI_SCALE: return multi_scale(framing, picture, key);
    case CROP_RANDOM_RESIZED: return random_resized(framing, picture, key);
    default: return centred(size, picture);
    }
}

/* Several crops go from end to end of the axis that has more room. */
static Box test_box(const Framing *framing, Size picture, int64_t crop) {
    Size size = {framing->height, framing->width};
    if (resizes(framing))
        size = largest_part(picture, (double)size.width / (double)size.height);
    Box box = centred(size, picture);
    Size room = {picture.height - size.height, picture.width - size.width};
    if (framing->test_crops > 1 && room.height > room.width)
        box.top = crop * room.height / (framing->test_crops - 1);
    else if (framing->test_crops > 1)
        box.left = crop * room.width / (framing->test_crops - 1);
    return box;
}

Framer framer_start(const Framing *framing, const ThSampleRequest *request, int64_t frames) {
    return (Framer){
        framing, request, frames, {{framing->height, framing->width}, framing->antialias}};
}

static ThStatus cut_for_training(Framer *framer, const Picture *picture, uint8_t *to,
                                 ThError *error) {
    const Framing *framing = framer->framing;
    uint64_t key = framer->request->key;
    Box box = training_box(framing, picture->size, key);
    box.is_flipped = framing->flip && draw_below(key, "flip", 2);
    Picture *changed;
    TH_TRY(augmentation_retouch(&framing->augmentation, key, picture, &changed, error));
    ThStatus status = resizer_cut(&framer->resizer, changed ? changed : picture, box, to, error);
    free(changed);
    return status;
}

ThStatus framer_cut(Framer *framer, const Picture *picture, int64_t frame, uint8_t *pixels,
                    ThError *error) {
    int64_t frame_bytes = rgb_bytes(framer->resizer.to);
    if (framer->request->training)
        return cut_for_training(framer, picture, pixels + frame * frame_bytes, error);
    for (int64_t crop = 0; crop < framer->framing->test_crops; crop++)
        TH_TRY(resizer_cut(&framer->resizer, picture,
                           test_box(framer->framing, picture->size, crop),
                           pixels + (crop * framer->frames + frame) * frame_bytes, error));
    return TH_OK;
}

void framer_free(Framer *framer) {
    resizer_free(&framer->resizer);
}
