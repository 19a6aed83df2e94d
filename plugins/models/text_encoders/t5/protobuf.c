#include "protobuf.h"

enum { WIRE_VARINT = 0, WIRE_64_BITS = 1, WIRE_BYTES = 2, WIRE_32_BITS = 5 };

static bool take_varint(Span *bytes, uint64_t *number) {
    for (int shift = 0; bytes->at < bytes->end && shift < 64; shift += 7) {
        *number |= (uint64_t)(*bytes->at & 0x7f) << shift;
        if (!(*bytes->at++ & 0x80))
            return true;
    }
    return false;
}

static bool take_fixed(Span *bytes, int count, uint64_t *number) {
    if (span_bytes(*bytes) < count)
        return false;
    for (int i = 0; i < count; i++)
        *number |= (uint64_t)(uint8_t)*bytes->at++ << 8 * i;
    return true;
}

static bool take_bytes(Span *bytes, Span *taken) {
    uint64_t count = 0;
    if (!take_varint(bytes, &count) || count > (uint64_t)span_bytes(*bytes))
        return false;
    *taken = (Span){bytes->at, bytes->at + count};
    bytes->at = taken->end;
    return true;
}

static bool take_value(Span *bytes, uint64_t wire, Field *field) {
    switch (wire) {
    case WIRE_VARINT: return take_varint(bytes, &field->number);
    case WIRE_64_BITS: return take_fixed(bytes, 8, &field->number);
    case WIRE_BYTES: return take_bytes(bytes, &field->bytes);
    case WIRE_32_BITS: return take_fixed(bytes, 4, &field->number);
    default: return false;
    }
}

bool protobuf_next(Span *message, Field *field) {
    Span rest = *message;
    uint64_t key = 0;
    if (!take_varint(&rest, &key))
        return false;
    *field = (Field){.tag = key / 8, .bytes = span_of("")};
    if (!field->tag || !take_value(&rest, key % 8, field))
        return false;
    *message = rest;
    return true;
}

bool protobuf_find(Span message, uint64_t tag, Field *found) {
    *found = (Field){.bytes = span_of("")};
    for (Field field; protobuf_next(&message, &field);)
        if (field.tag == tag)
            *found = field;
    return message.at == message.end;
}
