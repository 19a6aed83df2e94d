#include "protobuf.h"

#include <stdlib.h>

void put_raw(Message *message, const void *data, size_t bytes) {
    if (!message->is_cut && message->length + bytes > message->capacity) {
        size_t capacity = 2 * (message->length + bytes);
        uint8_t *larger = realloc(message->data, capacity);
        message->is_cut = !larger;
        if (larger)
            *message = (Message){larger, message->length, capacity};
    }
    if (message->is_cut || !bytes)
        return;
    memcpy(message->data + message->length, data, bytes);
    message->length += bytes;
}

static void put_varint(Message *message, uint64_t value) {
    for (; value >= 0x80; value >>= 7)
        put_raw(message, &(uint8_t){(uint8_t)(value | 0x80)}, 1);
    put_raw(message, &(uint8_t){(uint8_t)value}, 1);
}

static void put_key(Message *message, int field, int wire) {
    put_varint(message, (uint64_t)(field << 3 | wire));
}

void put_integer(Message *message, int field, int64_t value) {
    put_key(message, field, WIRE_VARINT);
    put_varint(message, (uint64_t)value);
}

void put_double(Message *message, int field, double value) {
    put_key(message, field, WIRE_DOUBLE);
    put_raw(message, &value, sizeof value);
}

void put_float(Message *message, int field, float value) {
    put_key(message, field, WIRE_FLOAT);
    put_raw(message, &value, sizeof value);
}

void put_bytes(Message *message, int field, const void *data, size_t bytes) {
    put_key(message, field, WIRE_BYTES);
    put_varint(message, bytes);
    put_raw(message, data, bytes);
}

void put_text(Message *message, int field, const char *text) {
    put_bytes(message, field, text, strlen(text));
}

size_t begin_field(Message *message, int field) {
    put_key(message, field, WIRE_BYTES);
    return message->length;
}

/* The length is put after the value, and then moved in front of it. */
void end_field(Message *message, size_t begun) {
    size_t end = message->length;
    put_varint(message, end - begun);
    if (message->is_cut)
        return;
    uint8_t length[10];
    size_t bytes = message->length - end;
    memcpy(length, message->data + end, bytes);
    memmove(message->data + begun + bytes, message->data + begun, end - begun);
    memcpy(message->data + begun, length, bytes);
}

uint64_t take_varint(const uint8_t **at, const uint8_t *end) {
    uint64_t value = 0;
    for (int shift = 0; *at < end && shift < 64; shift += 7) {
        uint8_t byte = *(*at)++;
        value |= (uint64_t)(byte & 0x7f) << shift;
        if (byte < 0x80)
            break;
    }
    return value;
}
