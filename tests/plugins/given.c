/* A model whose gradients are given. Its loss is the sum, over `names`, of the parameter of that
 * name times the input "grad.<name>". */
#include <trainhost/model.h>

typedef struct Given {
    ThStrings names;
} Given;

static const ThOption options[] = {TH_STRINGS(Given, names, "[]", "The parameters")};

static void forward(const void *self, ThScope s) {
    const Given *given = self;
    for (int64_t i = 0; i < given->names.count; i++) {
        char input[128];
        snprintf(input, sizeof input, "grad.%s", given->names.items[i]);
        ThTensor gradients = th_input(s, input);
        ThTensor gradient = th_at(gradients, 0, 0);
        ThTensor parameter = th_param(s, given->names.items[i], th_shape(gradient), TH_ZEROS);
        th_loss_term(s, NULL, th_sum_all(th_mul(parameter, gradient)), 1, 1);
    }
}

TH_MODEL_PLUGIN("given", Given, options, .forward = forward)
