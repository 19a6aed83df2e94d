/* Recording a graph: scopes, inputs, parameters, random draws and branches. ops.h has the ops.
 *
 * Nothing is computed while recording and no call needs a check. The graph keeps the first
 * mistake, later calls do nothing, and the host reports it with the module's name. Handles are
 * valid until the function that was given the first of them returns. */
#ifndef TRAINHOST_GRAPH_H
#define TRAINHOST_GRAPH_H

#include <math.h>

#include "opcodes.h"

typedef struct ThGraph ThGraph;

/* A module, in PyTorch's sense: a dotted name under which parameters and draws are found. */
typedef struct ThScope {
    ThGraph *graph;
    int64_t id;
} ThScope;

typedef struct ThTensor {
    ThGraph *graph;
    int64_t id;
} ThTensor;

/* An optional tensor that is absent. */
#define TH_NONE ((ThTensor){NULL, 0})

typedef struct ThType {
    ThDtype dtype; /* 0 for a tensor that is absent */
    ThShape shape;
} ThType;

typedef struct ThPass {
    size_t size;
    bool training;
    /* The pass that fixes the set of parameters and sizes the memory. It is never run. Take every
     * branch, and the largest shapes that the batch allows. */
    bool declaring;
    bool failed;         /* a mistake has been recorded */
    int64_t steps_done;  /* optimizer steps before this one */
    int64_t micro_batch; /* counted from 0 across the run and across ranks */
} ThPass;

typedef int32_t ThInitKind;
enum { TH_INIT_CONSTANT = 0, TH_INIT_UNIFORM = 1, TH_INIT_NORMAL = 2, TH_INIT_TABLE = 3 };

/* Initial values depend on the run's seed and the tensor's name alone. */
typedef struct ThInit {
    ThInitKind kind;
    double scale; /* the constant, the bound or the deviation */
    double limit; /* if not 0, a normal is truncated at plus and minus this */
    double (*table)(const void *context, int64_t index); /* element `index`, in row-major order */
    const void *context;                                 /* must live as long as the instance */
    uint64_t draw; /* if not 0, it stands for the name: tensors that share it begin alike */
} ThInit;

#define TH_ZEROS ((ThInit){.kind = TH_INIT_CONSTANT})
#define TH_CONSTANT(value) ((ThInit){.kind = TH_INIT_CONSTANT, .scale = (value)})
#define TH_UNIFORM(bound) ((ThInit){.kind = TH_INIT_UNIFORM, .scale = (bound)})
#define TH_NORMAL(deviation) ((ThInit){.kind = TH_INIT_NORMAL, .scale = (deviation)})

typedef int32_t ThRole;
enum { TH_PARAMETER = 1, TH_BUFFER = 2, TH_STATE = 3 };
enum { TH_NO_DECAY = 1, TH_PER_ELEMENT = 2, TH_NOT_A_WEIGHT = 4 };

typedef struct ThVariable {
    size_t size;
    ThRole role;
    ThDtype dtype;
    ThShape shape;
    ThInit init;
    uint32_t flags;
} ThVariable;

/* The host's side of this header, ops.h, model.h and custom_op.h. Plugins use the wrappers. */
struct ThOp;
struct ThSubmodel;
struct ThFigure;
typedef struct ThGraphApi {
    size_t size;
    const ThPass *(*pass)(ThScope s);
    void (*reject)(ThScope s, const char *message);
    void *(*scratch)(ThScope s, int64_t bytes);
    ThScope (*scope)(ThScope s, const char *name, bool is_block);
    const ThType *(*type)(ThTensor x);
    bool (*needs_gradient)(ThTensor x);
    ThScope (*scope_of)(ThTensor x);
    double (*value)(ThTensor x, int64_t index);

    ThTensor (*input)(ThScope s, const char *name, bool required);
    ThTensor (*constant)(ThScope s, const ThArray *array, ThDtype dtype);
    ThTensor (*draw)(ThScope s, const char *name, ThShape shape, uint32_t flags);
    ThTensor (*variable)(ThScope s, const char *name, const ThVariable *variable);
    ThTensor (*loss_scale)(ThScope s);

    void (*apply)(ThOpCode code, const struct ThOp *custom, const ThTensor *inputs,
                  int64_t input_count, const ThAttributes *attributes, ThTensor *outputs);
    void (*when)(ThTensor flag);
    ThTensor (*otherwise)(ThTensor result, ThTensor fallback);

    void (*assign)(ThTensor state, ThTensor value);
    void (*update)(ThTensor buffer, ThTensor keep, ThTensor add);
    void (*output)(ThScope s, const char *name, ThTensor x);
    void (*trace)(ThScope s, ThTensor x);
    void (*figure)(ThScope s, const struct ThFigure *figure);
    ThScope (*submodel)(ThScope s, const struct ThSubmodel *submodel);
} ThGraphApi;

struct ThGraph {
    const ThGraphApi *api;
};

/* ---- The pass ---- */

static inline const ThPass *th_pass(ThScope s) {
    return s.graph->api->pass(s);
}

static inline bool th_training(ThScope s) {
    return th_pass(s)->training;
}

static inline bool th_declaring(ThScope s) {
    return th_pass(s)->declaring;
}

static inline bool th_failed(ThScope s) {
    return th_pass(s)->failed;
}

/* Records a mistake unless `condition` holds. True if it holds and there was no earlier one. */
TH_PRINTF(3, 4) static inline bool th_require(ThScope s, bool condition, const char *format, ...) {
    if (!condition) {
        ThError text;
        va_list arguments;
        va_start(arguments, format);
        vsnprintf(text.message, sizeof text.message, format, arguments);
        va_end(arguments);
        s.graph->api->reject(s, text.message);
    }
    return !th_failed(s);
}

/* Zeroed memory that lasts for this recording. NULL, with a mistake recorded, if there is none. */
#define TH_SCRATCH(s, Type, count)                                                                 \
    ((Type *)(s).graph->api->scratch(s, (int64_t)sizeof(Type) * (count)))

/* ---- Scopes ---- */

static inline ThScope th_scope(ThScope s, const char *name) {
    return s.graph->api->scope(s, name, false);
}

/* The scope "name.index", which is also a unit of sharding and recomputation. */
static inline ThScope th_block(ThScope s, const char *name, int64_t index) {
    char number[24];
    snprintf(number, sizeof number, "%lld", (long long)index);
    return s.graph->api->scope(th_scope(s, name), number, true);
}

/* ---- What is known of a tensor while recording ---- */

static inline bool th_present(ThTensor x) {
    return x.graph != NULL;
}

/* Valid until the next call that records. All zero if x is absent, or after a mistake. */
static inline const ThType *th_type(ThTensor x) {
    static const ThType none = {0, {0, {0}}};
    return th_present(x) ? x.graph->api->type(x) : &none;
}

static inline ThShape th_shape(ThTensor x) {
    return th_type(x)->shape;
}

static inline ThDtype th_dtype(ThTensor x) {
    return th_type(x)->dtype;
}

static inline bool th_needs_gradient(ThTensor x) {
    return th_present(x) && x.graph->api->needs_gradient(x);
}

/* Of a tensor that is present. */
static inline ThScope th_scope_of(ThTensor x) {
    return x.graph->api->scope_of(x);
}

static inline int64_t th_rank(ThTensor x) {
    return th_type(x)->shape.rank;
}

static inline int64_t th_count(ThTensor x) {
    return th_shape_count(&th_type(x)->shape);
}

/* Negative axes count from the last, here and in every op. After a mistake every size is 1. */
static inline int64_t th_dim(ThTensor x, int64_t axis) {
    const ThShape *shape = &th_type(x)->shape;
    if (axis >= -shape->rank && axis < shape->rank)
        return shape->dims[axis < 0 ? axis + shape->rank : axis];
    if (th_present(x))
        th_require(th_scope_of(x), false, "a tensor of shape %s has no axis %lld",
                   th_shape_text(shape).text, (long long)axis);
    return 1;
}

/* Element `index`, in row-major order, of an input, constant, draw or buffer, or of a view of one,
 * so that shapes and branches may depend on it. Other tensors have none yet. 0 after a mistake. */
static inline double th_value(ThTensor x, int64_t index) {
    return th_present(x) ? x.graph->api->value(x, index) : 0;
}

/* ---- Sources ---- */

/* A tensor of the batch. Floating-point types arrive as TH_F32. */
static inline ThTensor th_input(ThScope s, const char *name) {
    return s.graph->api->input(s, name, true);
}

/* TH_NONE if the batch has no such tensor. */
static inline ThTensor th_optional_input(ThScope s, const char *name) {
    return s.graph->api->input(s, name, false);
}

/* Constants are copied. Their values may differ on every pass without causing a new plan. */
static inline ThTensor th_constant(ThScope s, ThDtype dtype, ThShape shape, const void *data) {
    ThArray array = {(void *)data, dtype, shape};
    return s.graph->api->constant(s, &array, dtype);
}

/* A TH_F32 constant from doubles, rounded only if the back end computes in less. */
static inline ThTensor th_reals(ThScope s, ThShape shape, const double *values) {
    ThArray array = {(void *)values, TH_F64, shape};
    return s.graph->api->constant(s, &array, TH_F32);
}

static inline ThTensor th_scalar_as(ThScope s, ThDtype dtype, double value) {
    ThArray array = {&value, TH_F64, TH_SCALAR_SHAPE};
    return s.graph->api->constant(s, &array, dtype);
}

static inline ThTensor th_scalar(ThScope s, double value) {
    return th_scalar_as(s, TH_F32, value);
}

/* A draw depends on the seed, the micro-batch's number and its name under the scope. A batch tensor
 * called "random.<that name>" takes its place. */
static inline ThTensor th_uniform(ThScope s, const char *name, ThShape shape) {
    return s.graph->api->draw(s, name, shape, 0);
}

static inline ThTensor th_normal(ThScope s, const char *name, ThShape shape) {
    return s.graph->api->draw(s, name, shape, TH_RANDOM_NORMAL);
}

/* A trained tensor. To tie weights, ask twice under the same name: it is stored, updated and
 * averaged once. Tensors of rank 0 or 1, and those flagged TH_NO_DECAY, have no weight decay. */
static inline ThTensor th_param_with(ThScope s, const char *name, ThShape shape, ThInit init,
                                     uint32_t flags) {
    ThVariable parameter = {sizeof parameter, TH_PARAMETER, TH_F32, shape, init, flags};
    return s.graph->api->variable(s, name, &parameter);
}

static inline ThTensor th_param(ThScope s, const char *name, ThShape shape, ThInit init) {
    return th_param_with(s, name, shape, init, 0);
}

/* A tensor that is saved with the weights but not trained. It reads as at the start of the step. */
static inline ThTensor th_buffer(ThScope s, const char *name, ThDtype dtype, ThShape shape,
                                 ThInit init) {
    ThVariable buffer = {sizeof buffer, TH_BUFFER, dtype, shape, init, 0};
    return s.graph->api->variable(s, name, &buffer);
}

/* A buffer that only training needs: checkpoints have it, and files of weights do not. */
static inline ThTensor th_training_buffer(ThScope s, const char *name, ThDtype dtype, ThShape shape,
                                          ThInit init) {
    ThVariable buffer = {sizeof buffer, TH_BUFFER, dtype, shape, init, TH_NOT_A_WEIGHT};
    return s.graph->api->variable(s, name, &buffer);
}

/* The factor that all gradients of this pass carry, for hooks that add a term of their own. */
static inline ThTensor th_loss_scale(ThScope s) {
    return s.graph->api->loss_scale(s);
}

/* ---- Effects ---- */

/* buffer <- keep * buffer + add. The updates of a step apply in the order of its micro-batches and
 * show in the next step. Passes that do not train, and skipped steps, change nothing. */
static inline void th_update(ThTensor buffer, double keep, ThTensor add) {
    buffer.graph->api->update(buffer, th_scalar(th_scope_of(buffer), keep), add);
}

/* For optimizers: the new value of a weight or a state. Reads in this graph see the old one. */
static inline void th_assign(ThTensor state, ThTensor value) {
    state.graph->api->assign(state, value);
}

/* Keeps a result: see th_run and th_submodel. Ignored in training. */
static inline void th_output(ThScope s, const char *name, ThTensor x) {
    s.graph->api->output(s, name, x);
}

/* Marks x as the module's output, which `trainhost grad` writes and compares as "out.<module>". */
static inline ThTensor th_trace(ThScope s, ThTensor x) {
    s.graph->api->trace(s, x);
    return x;
}

/* ---- Branches that share one plan ----
 *
 *     th_when(th_flag(s, heads));
 *     ThTensor y = expensive(s, x);
 *     x = th_otherwise(y, x);
 *
 * The ops in between are always recorded and planned, but run, forward and backward, only if the
 * flag is set. Only th_otherwise can take a tensor out of the region. Regions nest. */

static inline ThTensor th_flag(ThScope s, bool value) {
    return th_scalar_as(s, TH_BOOL, value);
}

static inline void th_when(ThTensor flag) {
    flag.graph->api->when(flag);
}

static inline ThTensor th_otherwise(ThTensor result, ThTensor fallback) {
    return result.graph->api->otherwise(result, fallback);
}

#endif
