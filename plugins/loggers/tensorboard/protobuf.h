/* As much of the Protocol Buffers encoding as event files need. */
#ifndef TENSORBOARD_PROTOBUF_H
#define TENSORBOARD_PROTOBUF_H

#include <trainhost/base.h>

/* Zero is empty; free `data`. */
typedef struct Message {
    uint8_t *data;
    size_t length, capacity;
    bool is_cut; /* memory ran out: to be checked once, before use */
} Message;

enum { WIRE_VARINT = 0, WIRE_DOUBLE = 1, WIRE_BYTES = 2, WIRE_FLOAT = 5 };

void put_raw(Message *message, const void *data, size_t bytes);
void put_integer(Message *message, int field, int64_t value);
void put_double(Message *message, int field, double value);
void put_float(Message *message, int field, float value);
void put_bytes(Message *message, int field, const void *data, size_t bytes);
void put_text(Message *message, int field, const char *text);

/* All that is put between these two is the field's value. Give the second what the first gave. */
size_t begin_field(Message *message, int field);
void end_field(Message *message, size_t begun);

/* Moves `at` past it. */
uint64_t take_varint(const uint8_t **at, const uint8_t *end);

#endif
