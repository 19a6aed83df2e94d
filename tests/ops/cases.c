#include "cases.h"

const Case *case_at(int64_t index) {
    static const CaseList *const lists[] = {&elementwise_cases, &primitive_cases,   &fused_cases,
                                            &attention_cases,   &convolution_cases, &trellis_cases,
                                            &layer_cases,       &worked_cases};
    for (int64_t i = 0; i < TH_COUNT(lists); index -= lists[i++]->count)
        if (index < lists[i]->count)
            return &lists[i]->cases[index];
    return NULL;
}
