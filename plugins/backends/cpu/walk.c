#include "walk.h"

#include "cpu.h"

enum {
    MAX_AXES = TH_MAX_RANK + 2,
    /* Where columns are far apart, blocks are this narrow, so the next rows find them cached. */
    SCATTERED_COLUMNS = 128,
    SMALL_BLOCK = 256, /* elements that take less time than the step to the next block */
};

/* Axis 0 is the columns and axis 1 the rows: the order is the reverse of a shape's. */
typedef struct Walk {
    int operands, axes;
    int64_t sizes[MAX_AXES];
    int64_t strides[MAX_AXES][MAX_OPERANDS];
    int64_t layers, layer_strides[MAX_OPERANDS]; /* an axis that is walked within each task */
    const ThView *const *views;
    int64_t rows; /* over all axes but the columns */
    int64_t task_rows, task_columns, column_tasks;
    Map *map;
    const void *context;
} Walk;

static bool continues_last_axis(const Walk *w, const int64_t *strides) {
    int last = w->axes - 1;
    for (int i = 0; i < w->operands; i++)
        if (strides[i] != w->strides[last][i] * w->sizes[last])
            return false;
    return true;
}

static void add_axis(Walk *w, int64_t size, const int64_t *strides) {
    w->sizes[w->axes] = size;
    memcpy(w->strides[w->axes++], strides, sizeof w->strides[0]);
}

/* Drops the axes of size 1, and joins those that every operand walks as one. */
static void find_axes(Walk *w) {
    static const int64_t unit[MAX_OPERANDS] = {1, 1, 1, 1, 1, 1, 1};
    const ThShape *shape = &w->views[0]->shape;
    for (int64_t axis = shape->rank - 1; axis >= 0; axis--) {
        int64_t size = shape->dims[axis], strides[MAX_OPERANDS] = {0};
        if (size == 1)
            continue;
        for (int i = 0; i < w->operands; i++)
            strides[i] = w->views[i]->shape.rank ? w->views[i]->strides[axis] : 0;
        if (w->axes == 0 && strides[0] != 1)
            add_axis(w, 1, unit);
        if (w->axes > 0 && continues_last_axis(w, strides))
            w->sizes[w->axes - 1] *= size;
        else
            add_axis(w, size, strides);
    }
    while (w->axes < 2)
        add_axis(w, 1, unit);
}

/* If the rows are few and short, the next axis takes their place. */
static void find_layers(Walk *w) {
    w->layers = 1;
    if (w->axes < 3 || w->sizes[0] * w->sizes[1] > SMALL_BLOCK || w->sizes[2] <= w->sizes[1])
        return;
    w->layers = w->sizes[1];
    memcpy(w->layer_strides, w->strides[1], sizeof w->layer_strides);
    size_t later_axes = (size_t)--w->axes - 1;
    memmove(&w->sizes[1], &w->sizes[2], later_axes * sizeof w->sizes[0]);
    memmove(&w->strides[1], &w->strides[2], later_axes * sizeof w->strides[0]);
}

static void size_tasks(Walk *w) {
    int64_t widest = TASK_ELEMENTS;
    w->rows = 1;
    for (int axis = 1; axis < w->axes; axis++)
        w->rows *= w->sizes[axis];
    for (int i = 0; i < w->operands; i++)
        if (w->strides[0][i] > 1 && w->rows > 1)
            widest = SCATTERED_COLUMNS;
    w->task_columns = th_min_int(w->sizes[0], widest);
    w->column_tasks = th_ceil_div(w->sizes[0], w->task_columns);
    w->task_rows = TASK_ELEMENTS / (w->task_columns * w->layers);
}

/* A row of a walk, and where it starts in each operand. */
typedef struct Position {
    int64_t along[MAX_AXES], offsets[MAX_OPERANDS];
} Position;

static void move(const Walk *w, Position *position, int axis, int64_t steps) {
    position->along[axis] += steps;
    for (int i = 0; i < w->operands; i++)
        position->offsets[i] += steps * w->strides[axis][i];
}

static void advance_rows(const Walk *w, Position *position, int64_t rows) {
    move(w, position, 1, rows);
    for (int axis = 1; axis + 1 < w->axes && position->along[axis] == w->sizes[axis]; axis++) {
        move(w, position, axis, -w->sizes[axis]);
        move(w, position, axis + 1, 1);
    }
}

static void map_layers(const Walk *w, const Position *position, int64_t rows, int64_t columns) {
    Block block = {rows, columns};
    for (int64_t layer = 0; layer < w->layers; layer++) {
        for (int i = 0; i < w->operands; i++) {
            int64_t size = th_dtype_size(w->views[i]->dtype);
            int64_t offset = position->offsets[i] + layer * w->layer_strides[i];
            block.operands[i] = (Operand){(char *)w->views[i]->data + offset * size,
                                          w->strides[1][i] * size, w->strides[0][i]};
        }
        w->map(&block, w->context);
    }
}

static void walk_task(const void *job, int64_t task, int64_t thread) {
    (void)thread;
    const Walk *w = job;
    int64_t row = task / w->column_tasks * w->task_rows;
    int64_t column = task % w->column_tasks * w->task_columns;
    Position position = {{0}};
    move(w, &position, 0, column);
    for (int64_t axis = 1, rest = row; rest; rest /= w->sizes[axis++])
        move(w, &position, (int)axis, rest % w->sizes[axis]);
    int64_t columns = th_min_int(w->task_columns, w->sizes[0] - column);
    for (int64_t left = th_min_int(w->task_rows, w->rows - row), rows; left; left -= rows) {
        rows = th_min_int(left, w->sizes[1] - position.along[1]);
        map_layers(w, &position, rows, columns);
        advance_rows(w, &position, rows);
    }
}

void walk(Pool *pool, const ThView *const *views, int count, Map *map, const void *context) {
    if (th_shape_count(&views[0]->shape) == 0)
        return;
    Walk w = {.operands = count, .views = views, .map = map, .context = context};
    find_axes(&w);
    find_layers(&w);
    size_tasks(&w);
    pool_run(pool, th_ceil_div(w.rows, w.task_rows) * w.column_tasks, walk_task, &w);
}
