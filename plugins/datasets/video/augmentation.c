#include "augmentation.h"

#include <stdlib.h>

#include "draws.h"
#include "retouch.h"

enum { FULL_MAGNITUDE = 10 };

typedef enum Growth { EITHER_WAY, IN_WHOLE_STEPS } Growth;

/* The amount is `neutral` at magnitude 0, and `reach` away from that at the full one. */
typedef struct Operation {
    const char *name;
    Retouch *retouch;
    double neutral, reach;
    Growth growth;
} Operation;

static const Operation operations[] = {
    {"auto_contrast", retouch_auto_contrast},
    {"equalize", retouch_equalize},
    {"invert", retouch_invert},
    {"posterize", retouch_posterize, 4, -4, IN_WHOLE_STEPS},
    {"solarize", retouch_solarize, 256, -256, IN_WHOLE_STEPS},
    {"solarize_add", retouch_solarize_add, 0, 110, IN_WHOLE_STEPS},
    {"color", retouch_color, 1, 0.9},
    {"contrast", retouch_contrast, 1, 0.9},
    {"brightness", retouch_brightness, 1, 0.9},
    {"sharpness", retouch_sharpness, 1, 0.9},
    {"rotate", retouch_rotate, 0, 30},
    {"shear_x", retouch_shear_x, 0, 0.3},
    {"shear_y", retouch_shear_y, 0, 0.3},
    {"translate_x", retouch_translate_x, 0, 0.45},
    {"translate_y", retouch_translate_y, 0, 0.45},
};

static const Operation *find_operation(const char *name) {
    for (int64_t i = 0; i < TH_COUNT(operations); i++)
        if (!strcmp(operations[i].name, name))
            return &operations[i];
    return NULL;
}

ThStatus augmentation_check(const Augmentation *augmentation, ThError *error) {
    for (int64_t i = 0; i < augmentation->augment_ops.count; i++) {
        const char *name = augmentation->augment_ops.items[i];
        if (find_operation(name))
            continue;
        th_set_error(error, "augment_ops has \"%s\", which is none of", name);
        for (int64_t known = 0; known < TH_COUNT(operations); known++)
            th_set_error(error, "%s%s %s", error->message, known ? "," : "",
                         operations[known].name);
        return TH_BAD_INPUT;
    }
    return TH_OK;
}

static const Operation *draw_operation(ThStrings names, uint64_t key) {
    if (names.count == 0)
        return &operations[draw_below(key, "operation", TH_COUNT(operations))];
    return find_operation(names.items[draw_below(key, "operation", names.count)]);
}

static double draw_amount(const Augmentation *augmentation, const Operation *operation,
                          uint64_t key) {
    double noise = th_random_normal(th_random_named(key, "magnitude"), 0);
    double magnitude = augmentation->augment_magnitude + augmentation->augment_deviation * noise;
    double change = fmin(fmax(magnitude / FULL_MAGNITUDE, 0), 1) * operation->reach;
    if (operation->growth == IN_WHOLE_STEPS)
        return operation->neutral + trunc(change);
    return operation->neutral + (draw_below(key, "sign", 2) ? change : -change);
}

ThStatus augmentation_retouch(const Augmentation *augmentation, uint64_t key,
                              const Picture *picture, Picture **changed, ThError *error) {
    *changed = NULL;
    for (int64_t i = 0; i < augmentation->rand_augment; i++) {
        uint64_t own = th_random_fork(th_random_named(key, "rand_augment"), (uint64_t)i);
        if (draw_below(own, "applies", 2) == 0)
            continue;
        const Operation *operation = draw_operation(augmentation->augment_ops, own);
        Picture *next = picture_create(picture->size);
        if (next)
            operation->retouch(picture, draw_amount(augmentation, operation, own), next);
        free(*changed);
        if (!(picture = *changed = next))
            return th_out_of_memory(error);
    }
    return TH_OK;
}
