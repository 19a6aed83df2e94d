/* As much of the wire format of protocol buffers as it takes to read spiece.model. */
#ifndef TEXT_ENCODERS_PROTOBUF_H
#define TEXT_ENCODERS_PROTOBUF_H

#include "../unicode.h"

typedef struct Field {
    uint64_t tag;
    uint64_t number; /* an integer, or the bits of a float */
    Span bytes;      /* a string or a message; not checked for UTF-8 */
} Field;

/* Takes the first field off. False, with nothing taken, at the end or if it is damaged. */
bool protobuf_next(Span *message, Field *field);
/* The last field with that tag; zero and empty if none. False if the message is damaged. */
bool protobuf_find(Span message, uint64_t tag, Field *found);

#endif
