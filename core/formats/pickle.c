#include "formats/pickle.h"

#include "formats/pickle_opcodes.h"

/* Instructions, items and memo slots: each takes a bounded amount of memory. */
enum { MOST_STEPS = 20000000, LATEST_PROTOCOL = 5 };

typedef struct Machine {
    Pickles *pickles;
    LIST(Pickled *) stack, memo;
    LIST(int64_t) marks; /* heights of the stack */
    int64_t steps;
    ThError *error;
} Machine;

#define damaged(m, cause)                                                                          \
    th_refuse((m)->error, "its pickle is damaged near byte %lld: %s",                              \
              (long long)(m)->pickles->position, cause)

static ThStatus count_step(Machine *m) {
    if (++m->steps > MOST_STEPS)
        return th_refuse(m->error, "its pickle has more than the limit of %d parts", MOST_STEPS);
    return TH_OK;
}

/* ---- Operands ---- */

static ThStatus take(Machine *m, int64_t count, const uint8_t **bytes) {
    Pickles *pickles = m->pickles;
    if (count < 0 || count > pickles->size - pickles->position) {
        pickles->ran_out = true;
        return th_refuse(m->error, "its pickle ends too early: it is truncated or damaged");
    }
    *bytes = pickles->bytes + pickles->position;
    pickles->position += count;
    return TH_OK;
}

/* Little-endian, without a sign below 8 bytes. */
static ThStatus take_number(Machine *m, int width, int64_t *number) {
    const uint8_t *bytes;
    TH_TRY(take(m, width, &bytes));
    *number = 0;
    memcpy(number, bytes, (size_t)width);
    return TH_OK;
}

static ThStatus take_counted(Machine *m, int width, const uint8_t **bytes, int64_t *count) {
    TH_TRY(take_number(m, width, count));
    return take(m, *count, bytes);
}

static ThStatus take_line(Machine *m, const uint8_t **line, int *length) {
    TH_TRY(take(m, 1, line));
    const uint8_t *last = *line;
    while (*last != '\n')
        TH_TRY(take(m, 1, &last));
    *length = (int)(last - *line);
    return TH_OK;
}

/* ---- The stack ---- */

static ThStatus push(Machine *m, Pickled *value) {
    return value && LIST_PUSH(m->stack, value) ? TH_OK : th_out_of_memory(m->error);
}

static ThStatus push_new(Machine *m, Pickled value) {
    return push(m, pool_copy(&m->pickles->pool, &value, 1, sizeof value));
}

/* `*values` are the top `count`, oldest first, and last until the next push. */
static ThStatus peek(Machine *m, int64_t count, Pickled ***values) {
    int64_t floor = m->marks.count ? m->marks.items[m->marks.count - 1] : 0;
    if (m->stack.count - floor < count)
        return damaged(m, "an instruction lacks its operands");
    *values = count ? &m->stack.items[m->stack.count - count] : NULL;
    return TH_OK;
}

static ThStatus pop(Machine *m, int64_t count, Pickled ***values) {
    TH_TRY(peek(m, count, values));
    m->stack.count -= count;
    return TH_OK;
}

static ThStatus drop(Machine *m, int64_t count) {
    Pickled **values;
    return pop(m, count, &values);
}

/* Removes the newest mark, and does `action` with the number of values above it. */
static ThStatus since_mark(Machine *m, ThStatus (*action)(Machine *m, int64_t count)) {
    if (!m->marks.count)
        return damaged(m, "an instruction lacks its mark");
    return action(m, m->stack.count - m->marks.items[--m->marks.count]);
}

static ThStatus duplicate(Machine *m) {
    Pickled **top;
    TH_TRY(peek(m, 1, &top));
    return push(m, *top);
}

/* ---- The memo ---- */

/* A width of 0 means the next free slot. */
static ThStatus remember(Machine *m, int width) {
    int64_t slot = m->memo.count;
    Pickled **top;
    if (width)
        TH_TRY(take_number(m, width, &slot));
    TH_TRY(peek(m, 1, &top));
    if (slot >= MOST_STEPS)
        return damaged(m, "it numbers a value absurdly");
    while (m->memo.count <= slot)
        if (!LIST_PUSH(m->memo, NULL))
            return th_out_of_memory(m->error);
    m->memo.items[slot] = *top;
    return TH_OK;
}

static ThStatus recall(Machine *m, int width) {
    int64_t slot;
    TH_TRY(take_number(m, width, &slot));
    if (slot < 0 || slot >= m->memo.count || !m->memo.items[slot])
        return damaged(m, "it refers to a value that it never stored");
    return push(m, m->memo.items[slot]);
}

/* ---- Plain values ---- */

static ThStatus push_integer(Machine *m, int width) {
    int64_t number;
    TH_TRY(take_number(m, width, &number));
    return push_new(m,
                    (Pickled){PICKLED_INTEGER, .integer = width == 4 ? (int32_t)number : number});
}

static ThStatus push_long(Machine *m, int width) {
    const uint8_t *bytes;
    int64_t count;
    TH_TRY(take_counted(m, width, &bytes, &count));
    if (count > 8)
        return push_new(m, (Pickled){PICKLED_OPAQUE});
    int64_t number = count && bytes[count - 1] >= 0x80 ? -1 : 0;
    memcpy(&number, bytes, (size_t)count);
    return push_new(m, (Pickled){PICKLED_INTEGER, .integer = number});
}

static ThStatus push_real(Machine *m) {
    int64_t bits;
    TH_TRY(take_number(m, 8, &bits));
    uint64_t swapped = __builtin_bswap64((uint64_t)bits);
    Pickled value = {PICKLED_REAL};
    memcpy(&value.real, &swapped, sizeof value.real);
    return push_new(m, value);
}

static ThStatus push_string(Machine *m, PickledKind kind, int width) {
    const uint8_t *bytes;
    int64_t count;
    TH_TRY(take_counted(m, width, &bytes, &count));
    if (kind == PICKLED_OPAQUE || memchr(bytes, 0, (size_t)count))
        return push_new(m, (Pickled){PICKLED_OPAQUE});
    char *text = POOL_NEW(&m->pickles->pool, char, count + 1);
    if (!text)
        return th_out_of_memory(m->error);
    return push_new(m, (Pickled){PICKLED_TEXT, .text = memcpy(text, bytes, (size_t)count)});
}

/* ---- Containers ---- */

static ThStatus append(Machine *m, Pickled *container, Pickled *const *values, int64_t count) {
    if (container->count + count > container->capacity) {
        container->capacity = 2 * container->count + count;
        Pickled **items = POOL_NEW(&m->pickles->pool, Pickled *, container->capacity);
        if (!items)
            return th_out_of_memory(m->error);
        for (int64_t i = 0; i < container->count; i++)
            items[i] = container->items[i];
        container->items = items;
    }
    for (int64_t i = 0; i < count; i++) {
        TH_TRY(count_step(m));
        container->items[container->count++] = values[i];
    }
    return TH_OK;
}

static ThStatus make_tuple(Machine *m, int64_t count) {
    Pickled tuple = {PICKLED_LIST}, **values;
    TH_TRY(pop(m, count, &values));
    TH_TRY(append(m, &tuple, values, count));
    return push_new(m, tuple);
}

static ThStatus make_set(Machine *m, int64_t count) {
    TH_TRY(drop(m, count));
    return push_new(m, (Pickled){PICKLED_OPAQUE});
}

static ThStatus fill(Machine *m, PickledKind kind, int64_t count) {
    Pickled **values, **container;
    TH_TRY(pop(m, count, &values));
    TH_TRY(peek(m, 1, &container));
    if ((*container)->kind == PICKLED_CALL) /* an instance of a subclass */
        (*container)->kind = kind;
    if ((*container)->kind != kind || (kind == PICKLED_DICT && count % 2))
        return damaged(m, "it adds items to a value that cannot take them");
    return append(m, *container, values, count);
}

static ThStatus fill_list(Machine *m, int64_t count) {
    return fill(m, PICKLED_LIST, count);
}

static ThStatus fill_dict(Machine *m, int64_t count) {
    return fill(m, PICKLED_DICT, count);
}

/* ---- Names and calls ---- */

static ThStatus push_global(Machine *m, const char *module, int module_length, const char *name,
                            int name_length) {
    enum { LONGEST_PART = 100 }; /* longer ones are foreign, and only ever shown */
    const char *text =
        pool_format(&m->pickles->pool, "%.*s.%.*s", (int)th_min_int(module_length, LONGEST_PART),
                    module, (int)th_min_int(name_length, LONGEST_PART), name);
    return text ? push_new(m, (Pickled){PICKLED_GLOBAL, .text = text}) : th_out_of_memory(m->error);
}

static ThStatus global_from_lines(Machine *m) {
    const uint8_t *module, *name;
    int module_length, name_length;
    TH_TRY(take_line(m, &module, &module_length));
    TH_TRY(take_line(m, &name, &name_length));
    return push_global(m, (const char *)module, module_length, (const char *)name, name_length);
}

static ThStatus global_from_stack(Machine *m) {
    Pickled **parts;
    TH_TRY(pop(m, 2, &parts));
    if (parts[0]->kind != PICKLED_TEXT || parts[1]->kind != PICKLED_TEXT)
        return damaged(m, "a class has no name");
    return push_global(m, parts[0]->text, INT32_MAX, parts[1]->text, INT32_MAX);
}

/* Python 2 passes the items as a list of pairs; Python 3 adds them afterwards. */
static ThStatus make_ordered_dict(Machine *m, const Pickled *pairs) {
    Pickled dict = {PICKLED_DICT};
    for (int64_t i = 0; pickled_item(pairs, i); i++) {
        if (!pickled_item(pairs->items[i], 1))
            return damaged(m, "an OrderedDict is not made of pairs");
        TH_TRY(append(m, &dict, pairs->items[i]->items, 2));
    }
    return push_new(m, dict);
}

static ThStatus record_call(Machine *m, int64_t operand_count) {
    Pickled **operands;
    TH_TRY(pop(m, operand_count, &operands));
    if (pickled_says(operands[0], PICKLED_GLOBAL, "collections.OrderedDict"))
        return make_ordered_dict(m, pickled_item(operands[1], 0));
    return push_new(m, (Pickled){PICKLED_CALL, .callable = operands[0], .arguments = operands[1]});
}

static ThStatus record_persistent(Machine *m) {
    Pickled **id;
    TH_TRY(pop(m, 1, &id));
    if (!LIST_PUSH(m->pickles->persistent_ids, *id))
        return th_out_of_memory(m->error);
    return push_new(m, (Pickled){PICKLED_PERSISTENT, .arguments = *id});
}

/* ---- Instructions ---- */

static ThStatus check_protocol(Machine *m) {
    int64_t protocol;
    TH_TRY(take_number(m, 1, &protocol));
    return protocol > LATEST_PROTOCOL ? damaged(m, "its protocol is unknown") : TH_OK;
}

static ThStatus step(Machine *m, PickleOpcode opcode) {
    switch (opcode) {
    case OP_PROTO: return check_protocol(m);
    case OP_FRAME: return take_number(m, 8, &(int64_t){0});
    case OP_MARK: return LIST_PUSH(m->marks, m->stack.count) ? TH_OK : th_out_of_memory(m->error);
    case OP_DUP: return duplicate(m);
    case OP_POP:
    case OP_BUILD: return drop(m, 1); /* an object's state is of no use without its class */
    case OP_POP_MARK:
    case OP_ADDITEMS: return since_mark(m, drop);

    case OP_MEMOIZE: return remember(m, 0);
    case OP_BINPUT: return remember(m, 1);
    case OP_LONG_BINPUT: return remember(m, 4);
    case OP_BINGET: return recall(m, 1);
    case OP_LONG_BINGET: return recall(m, 4);

    case OP_NONE: return push_new(m, (Pickled){PICKLED_NONE});
    case OP_NEWFALSE: return push_new(m, (Pickled){PICKLED_BOOL, .integer = 0});
    case OP_NEWTRUE: return push_new(m, (Pickled){PICKLED_BOOL, .integer = 1});
    case OP_BININT1: return push_integer(m, 1);
    case OP_BININT2: return push_integer(m, 2);
    case OP_BININT: return push_integer(m, 4);
    case OP_LONG1: return push_long(m, 1);
    case OP_LONG4: return push_long(m, 4);
    case OP_BINFLOAT: return push_real(m);
    case OP_SHORT_BINSTRING:
    case OP_SHORT_BINUNICODE: return push_string(m, PICKLED_TEXT, 1);
    case OP_BINSTRING:
    case OP_BINUNICODE: return push_string(m, PICKLED_TEXT, 4);
    case OP_BINUNICODE8: return push_string(m, PICKLED_TEXT, 8);
    case OP_SHORT_BINBYTES: return push_string(m, PICKLED_OPAQUE, 1);
    case OP_BINBYTES: return push_string(m, PICKLED_OPAQUE, 4);
    case OP_BINBYTES8:
    case OP_BYTEARRAY8: return push_string(m, PICKLED_OPAQUE, 8);

    case OP_EMPTY_LIST:
    case OP_EMPTY_TUPLE: return make_tuple(m, 0);
    case OP_TUPLE1: return make_tuple(m, 1);
    case OP_TUPLE2: return make_tuple(m, 2);
    case OP_TUPLE3: return make_tuple(m, 3);
    case OP_TUPLE: return since_mark(m, make_tuple);
    case OP_APPEND: return fill_list(m, 1);
    case OP_APPENDS: return since_mark(m, fill_list);
    case OP_EMPTY_DICT: return push_new(m, (Pickled){PICKLED_DICT});
    case OP_SETITEM: return fill_dict(m, 2);
    case OP_SETITEMS: return since_mark(m, fill_dict);
    case OP_EMPTY_SET: return make_set(m, 0);
    case OP_FROZENSET: return since_mark(m, make_set);

    case OP_GLOBAL: return global_from_lines(m);
    case OP_STACK_GLOBAL: return global_from_stack(m);
    case OP_REDUCE:
    case OP_NEWOBJ: return record_call(m, 2);
    case OP_NEWOBJ_EX: return record_call(m, 3);
    case OP_BINPERSID: return record_persistent(m);
    default: return damaged(m, "an instruction is not one of protocols 2 to 5");
    }
}

static ThStatus run(Machine *m, Pickled **value) {
    for (const uint8_t *opcode;;) {
        TH_TRY(count_step(m));
        TH_TRY(take(m, 1, &opcode));
        if (*opcode == OP_STOP)
            break;
        TH_TRY(step(m, *opcode));
    }
    Pickled **top;
    TH_TRY(peek(m, 1, &top));
    *value = *top;
    return TH_OK;
}

ThStatus pickles_read(Pickles *pickles, Pickled **value, ThError *error) {
    Machine machine = {.pickles = pickles, .error = error};
    ThStatus status = run(&machine, value);
    LIST_FREE(machine.stack);
    LIST_FREE(machine.memo);
    LIST_FREE(machine.marks);
    return status;
}

void pickles_free(Pickles *pickles) {
    LIST_FREE(pickles->persistent_ids);
    pool_free(&pickles->pool);
}
