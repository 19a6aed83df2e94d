#include "ranks/combine.h"

#include "formats/convert.h"

enum { BLOCK = 1024 };

typedef union Block {
    float singles[BLOCK];
    double doubles[BLOCK];
    int64_t integers[BLOCK];
} Block;

#define DEFINE_FOLD(name, Type)                                                                    \
    static void name(Type total[restrict], const Type part[restrict], ThCombine combine,           \
                     int64_t count) {                                                              \
        if (combine == TH_COMBINE_SUM)                                                             \
            for (int64_t i = 0; i < count; i++)                                                    \
                total[i] += part[i];                                                               \
        else                                                                                       \
            for (int64_t i = 0; i < count; i++)                                                    \
                total[i] = part[i] > total[i] || isnan((double)part[i]) ? part[i] : total[i];      \
    }

DEFINE_FOLD(fold_singles, float)
DEFINE_FOLD(fold_doubles, double)
DEFINE_FOLD(fold_integers, int64_t)

void combine_parts(void *to, const void *const *parts, int64_t part_count, ThCombine combine,
                   ThDtype dtype, int64_t count) {
    ThDtype wide = dtype == TH_F32 || dtype == TH_I64 ? dtype : TH_F64;
    Block total, widened;
    for (int64_t done = 0; done < count; done += BLOCK) {
        int64_t now = th_min_int(count - done, BLOCK), offset = done * th_dtype_size(dtype);
        elements_convert(&total, wide, (const char *)parts[0] + offset, dtype, now);
        for (int64_t i = 1; i < part_count; i++) {
            const void *part = (const char *)parts[i] + offset;
            if (wide != dtype) {
                elements_convert(&widened, wide, part, dtype, now);
                part = &widened;
            }
            if (wide == TH_F32)
                fold_singles(total.singles, part, combine, now);
            else if (wide == TH_F64)
                fold_doubles(total.doubles, part, combine, now);
            else
                fold_integers(total.integers, part, combine, now);
        }
        elements_convert((char *)to + offset, dtype, &total, wide, now);
    }
}
